"""Input that could crash or hang the process. Run with the name of one function below."""

import faulthandler
import itertools
import sys
from collections import UserString
from decimal import Decimal
from fractions import Fraction

import compat
from helpers import quietly, refused, torch_values


def endless_lists():
    cyclic, deep, doubled = [], [0], [0]
    cyclic.append(cyclic)
    for _ in range(2000):
        deep = [deep]
    for _ in range(31):
        doubled = [doubled, doubled]
    huge = [range(10**12), range(10**30), [[0], range(10**12)]]
    return [cyclic, deep, *huge], [doubled, [[0] * 10**5] * 10**5]


def numbers():
    huge = 1 << 10**7
    for number in (Decimal("1e999999999"), Decimal("9" * 10**6), Fraction(huge, 3), -huge):
        with refused(OverflowError, "outside float64's range"):
            compat.as_double(number)
        assert abs(compat.cast_scalar(number, "int8", overflow="saturate")) >= 127
    for number in (Decimal("1e-999999999"), Fraction(3, huge)):
        assert compat.as_double(number) == compat.cast_scalar(number, "int8") == 0
        assert compat.cast_scalar(number, "float64", underflow="saturate") == 5e-324
    assert compat.as_double(Fraction(huge + 1, huge)) == 1
    with refused(ValueError, "signalling NaN"):
        compat.as_double(Decimal("sNaN"))
    with refused(ValueError, "not a version"):
        compat.at_least("torch", (10**5000,))


def shapes_and_totals():
    for shape in [*endless_lists()[0], itertools.repeat(1), [10**5000] * 1000]:
        with refused((TypeError, ValueError), "shape"):
            compat.dense_bytes("float32", shape=shape)
    with refused(ValueError, "over 1,000,000 items"):
        compat.total_bytes(itertools.count())
    assert compat.total_bytes([UserString("a")]) == 0


def indices():
    import numpy as np

    table = np.zeros((4, 2), np.float32)
    endless, repeating = endless_lists()
    for value, unique in itertools.product(endless, (False, True)):
        with refused(ValueError, "nests over 32 deep|too many"):
            compat.params_bytes(table, value, unique=unique)
    repeating.append(np.broadcast_to(0, (10**12,)))
    assert [compat.params_bytes(table, value) / 8 for value in repeating] == [2**31, 1e10, 1e12]
    for value in repeating:
        with refused(ValueError, "too many"):
            compat.params_bytes(table, value, unique=True)


def feeds():
    import numpy as np

    import onnx_models

    session = onnx_models.identity(onnx_models.FLOAT)
    views = [np.broadcast_to(0.0, (10**12,)), [np.zeros(10**6)] * 10**6]
    for value in itertools.chain(*endless_lists(), views):
        with refused(ValueError, "input 'x'.*(nests over 32 deep|too many|that a call gathers)"):
            compat.coerce_feeds(session, {"x": value})


def tensors():
    import torch

    values = torch_values()
    shrunk = torch.ones(1, 10**6)
    with quietly():
        shrunk.storage().resize_(2)
    weight = torch.zeros(4, 1, requires_grad=True)  # torch 1.0 takes no sparse .grad by assignment
    torch.nn.functional.embedding(torch.arange(2), weight, sparse=True).sum().backward()
    values.freed(weight.grad._values())
    freed = values.freed(torch.ones(1, 1))
    for call in (
        lambda: compat.clip_grad_norm_(weight, 1),
        lambda: compat.clip_grad_value_(weight, 1),
        lambda: compat.clip_grads_with_norm_(weight, 1, 5),
        lambda: compat.get_total_norm(shrunk),
        lambda: compat.clip_tensors_(shrunk, 1),
        lambda: compat.clip_tensors_(torch.ones(2), freed),
        lambda: compat.lp_pool1d(freed, 2, 1),
        lambda: compat.lp_pool1d(shrunk, 2, 2),
        lambda: compat.as_double(freed),
        lambda: compat.params_bytes(shrunk, values.freed(torch.arange(9)), unique=True),
    ):
        with refused(ValueError, "storage is freed or shrunk"):
            call()
    with refused(TypeError, "expected tensors, but one is a int"):
        compat.get_total_norm(itertools.count())
    with refused(ValueError, "over 1,000,000 items"):
        compat.get_total_norm(itertools.repeat(weight))


def zero_tensor():
    import torch

    import onnx_models

    weight = torch.ones(3, requires_grad=True)
    [zeros] = torch.autograd.grad(weight.sgn().sum(), weight)
    session = onnx_models.identity(onnx_models.FLOAT)
    for value in (zeros, torch_values().zero_tensor(3)):
        binding = session.io_binding()
        compat.bind_feeds(binding, session, {"x": value})
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        assert binding.copy_outputs_to_cpu()[0].tolist() == [0, 0, 0]
        assert compat.lp_pool1d(value.reshape(1, 3), 2, 3).tolist() == [[0]]


faulthandler.dump_traceback_later(120, exit=True)
globals()[sys.argv[1]]()
