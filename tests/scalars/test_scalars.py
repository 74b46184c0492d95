import math
import struct
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat import as_double, cast_scalar
from helpers import INF, NAN, refused, torch_values
from releases import needs, require

# (exponent bits, mantissa bits, bias, how many of the highest codes are inf or NaN)
LAYOUTS = {
    "float16": (5, 10, 15, 2**10),
    "bfloat16": (8, 7, 127, 2**7),
    "float8_e4m3fn": (4, 3, 7, 1),
    "float8_e4m3fnuz": (4, 3, 8, 0),
    "float8_e5m2": (5, 2, 15, 4),
    "float8_e5m2fnuz": (5, 2, 16, 0),
    "float8_e5m3fnu": (5, 3, 15, 1),
    "float6e2m3": (2, 3, 1, 0),
    "float6e3m2": (3, 2, 3, 0),
    "float4e2m1": (2, 1, 1, 0),
}


def decode(name, code):
    _, mantissa_bits, bias, _ = LAYOUTS[name]
    exponent, mantissa = divmod(code, 2**mantissa_bits)
    significand = Fraction(mantissa, 2**mantissa_bits) + (exponent > 0)
    return significand * Fraction(2) ** (max(exponent, 1) - bias)


def finite_codes(name):
    exponent_bits, mantissa_bits, _, special = LAYOUTS[name]
    return 2 ** (exponent_bits + mantissa_bits) - special


def nudged(number, steps):
    return struct.unpack(
        "d", struct.pack("q", struct.unpack("q", struct.pack("d", number))[0] + steps)
    )[0]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_value_and_each_midpoint(name):
    """A double next to a midpoint is what rounding through float32 gets wrong."""
    count = finite_codes(name)
    for code in {*range(0, count, 1 if count < 300 else 97), count - 2, count - 1}:
        low, high = decode(name, code), decode(name, code + 1)
        middle = float((low + high) / 2)
        cases = [(float(low), low), (nudged(middle, -1), low), (nudged(middle, 1), high)]
        for number, expected in [*cases, (middle, high if code % 2 else low)]:
            if code == count - 1 and expected == high:
                with refused(OverflowError, f"outside {name}'s range"):
                    cast_scalar(number, name)
                expected = low
            assert cast_scalar(number, name, overflow="saturate") == expected
            if not name.endswith("fnu"):
                assert cast_scalar(-number, name, overflow="saturate") == -expected


@pytest.mark.parametrize("name", [name for name in LAYOUTS if name.startswith("float8")])
def test_the_layouts_above_are_torchs(name):
    torch = require("torch")
    needs(name)
    dtype = getattr(torch, name)
    decoded = torch.arange(256).to(torch.uint8).view(dtype)
    finite = {abs(number) for number in decoded.float().tolist() if math.isfinite(number)}
    assert finite == {decode(name, code) for code in range(finite_codes(name))}


@given(st.floats(allow_nan=False))
@pytest.mark.parametrize(
    ("name", "code"), [("float16", "<e"), ("float32", "<f"), ("float64", "<d")]
)
def test_against_struct(name, code, number):
    try:
        [expected] = struct.unpack(code, struct.pack(code, number))
    except OverflowError:
        with refused(OverflowError, "outside"):
            cast_scalar(number, name)
    else:
        assert repr(cast_scalar(number, name)) == repr(expected)


def test_powers_of_two_only():
    held = [cast_scalar(n, "float8_e8m0fnu", overflow="saturate") for n in (2.9, 3.1, 0, -1, INF)]
    assert held == [2, 4, 2.0**-127, 2.0**-127, 2.0**127]
    with refused(OverflowError, "outside"):
        cast_scalar(0, "float8_e8m0fnu")


def test_exact_inputs_are_not_first_rounded_to_a_double():
    assert cast_scalar(2**60 + 2**36 + 1, "float32") == 2**60 + 2**37
    just_over = Fraction(1) + Fraction(1, 2**11) + Fraction(1, 2**80)
    assert cast_scalar(just_over, "float16") == 1 + 2**-10
    assert cast_scalar(Decimal("2.5000000000000000000001"), "int8") == 3
    assert cast_scalar(10**5000, "float16", overflow="saturate") == 65504
    with refused(OverflowError, "an integer of 16610 bits"):
        as_double(10**5000)


def test_special_values():
    assert cast_scalar(-INF, "float16", overflow="saturate") == -INF
    assert cast_scalar(-INF, "float8_e4m3fn", overflow="saturate") == -448
    assert cast_scalar(INF, "int8", overflow="saturate") == 127
    assert math.isnan(cast_scalar(NAN, "float8_e4m3fn"))
    assert [repr(cast_scalar(-1e-30, t)) for t in ("fp16", "float8_e5m2fnuz")] == ["-0.0", "0.0"]
    for name in ("int8", "float4e2m1"):
        with refused(ValueError, "cannot hold NaN"):
            cast_scalar(NAN, name, overflow="saturate")
        with refused(OverflowError, "inf is outside"):
            cast_scalar(INF, name)


@pytest.mark.parametrize(
    ("name", "lowest", "highest"),
    [
        *[(f"int{n}", -(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)],
        *[(f"uint{n}", 0, 2**n - 1) for n in (8, 16, 32, 64)],
        ("torch.int4", -8, 7),
        ("tensor(uint2)", 0, 3),
        ("bool", False, True),
    ],
)
def test_integers(name, lowest, highest):
    for edge, past in [(lowest, lowest - 1), (highest, highest + 1)]:
        assert repr(cast_scalar(int(edge), name)) == repr(edge)
        assert cast_scalar(past, name, overflow="saturate") == edge
        with refused(OverflowError, f"{past} is outside"):
            cast_scalar(past, name)


def test_integers_round_to_nearest_even():
    assert [cast_scalar(n, "int8") for n in (0.5, 1.5, 1.9, -2.5, 127.4)] == [0, 2, 2, -2, 127]
    with refused(OverflowError, "outside"):
        cast_scalar(2.0**63, "int64")


def test_complex():
    assert cast_scalar(0.1 + 1e9j, "complex32", overflow="saturate") == 0.0999755859375 + 65504j
    assert cast_scalar(2, complex) == 2 + 0j
    with refused(TypeError, "must be real"):
        cast_scalar(1j, "float32")


def test_refusals():
    with refused(ValueError, "use one of raise, saturate"):
        cast_scalar(1, "int8", overflow="wrap")
    with refused(ValueError, "qint8 is not a number format"):
        cast_scalar(1, "qint8")
    for value in ("1.5", None, [1.0], 1j):
        with refused(TypeError, "the value must be"):
            as_double(value)


def test_as_double_of_python_numbers():
    found = [as_double(n) for n in (0.1, 3, True, Fraction(1, 3), Decimal("0.1"), 2**53 + 1)]
    assert list(map(repr, found)) == list(map(repr, [0.1, 3.0, 1.0, 1 / 3, 0.1, 2.0**53]))


def test_as_double_of_numpy_numbers():
    np = require("numpy")
    found = [as_double(n) for n in (np.float64(0.1), np.array([[0.1]]), np.longdouble(0.1))]
    assert [(type(n), n) for n in found] == [(float, 0.1)] * 3
    assert as_double(np.float32(0.1)) == 13421773 / 2**27
    assert cast_scalar(np.uint64(2**64 - 1), np.uint64) == 2**64 - 1
    with refused(ValueError, "it has 2 elements"):
        as_double(np.ones(2))
    with refused(ValueError, "no plain numbers"):
        as_double(np.timedelta64(1, "ns"))


def test_as_double_of_tensors():
    torch, values = require("torch"), torch_values()
    assert as_double(torch.tensor([[0.1]], dtype=torch.float64, requires_grad=True)) == 0.1
    assert as_double(torch.tensor([0.5]).half()) == 0.5
    assert cast_scalar(torch.tensor(2**62 + 1), torch.int64) == 2**62 + 1
    with refused(ValueError, "storage is freed"):
        as_double(values.freed(torch.ones(1)))
    with refused(ValueError, "plain dense tensor"):
        as_double(values.coo([[0]], torch.ones(1), (1,)))


@pytest.mark.parametrize("name", LAYOUTS)
def test_underflow(name):
    smallest = decode(name, 1)
    for sign in [1] if name.endswith("fnu") else [1, -1]:
        for lost in (sign * smallest / 2, sign * 5e-324):
            assert cast_scalar(lost, name) == cast_scalar(lost, name, underflow="zero") == 0
            assert cast_scalar(lost, name, underflow="saturate") == sign * smallest
            with refused(ValueError, f"underflows: {name} would hold it as zero"):
                cast_scalar(lost, name, underflow="raise")
        assert cast_scalar(sign * smallest * 0.51, name, underflow="raise") == sign * smallest
    assert [cast_scalar(0.0, name, underflow=mode) for mode in ("raise", "saturate")] == [0, 0]


def test_underflow_in_other_types():
    assert cast_scalar(1e-8 - 1e-8j, "complex32", underflow="saturate") == 2**-24 * (1 - 1j)
    assert cast_scalar(1e-60, "float8_e8m0fnu", underflow="saturate") == 2**-127
    assert cast_scalar(-0.2, "int8", underflow="saturate") == -1
    with refused(OverflowError, "outside uint8's range"):
        cast_scalar(-0.2, "uint8", underflow="saturate")
    with refused(ValueError, "use one of zero, raise, saturate"):
        cast_scalar(1, "int8", underflow="flush")


@given(st.fractions() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False))
def test_as_double_rounds_as_python_does(number):
    if math.isfinite(float(number)):
        assert repr(as_double(number)) == repr(float(number))


def test_a_long_decimal_is_not_rounded_twice():
    assert cast_scalar(Decimal("2.5" + "0" * 5000 + "1"), "int8") == 3
    assert cast_scalar(Decimal("3.4" + "9" * 5000), "int8") == 3
