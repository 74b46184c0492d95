"""Objects that keep their data out of plain sight."""

import collections
import io
import itertools
import sys
import types

import pytest

import compat
from compat import byte_size, register_parts, storage_bytes, storage_id, total_bytes
from compat._core.buffers import address_space
from helpers import build, quietly, refused, torch_values
from releases import needs, require

np = require("numpy")


@pytest.fixture
def torch():
    return require("torch")


def holding(count, *bases):
    """An instance of a new class, with `count` bytes in an attribute."""
    holder = type("Holder", bases, {})()
    holder.held = np.zeros(count, np.uint8)
    return holder


def test_a_registration_covers_subclasses_and_the_latest_wins():
    base = type(holding(0))
    child = holding(10, base)
    register_parts(base, lambda h: [{"in a container": h.held}, h.held, None])
    assert (byte_size(child), total_bytes([child, child.held]), storage_bytes(child)) == (10,) * 3
    register_parts(base, lambda h: h.held[:4], shape=lambda h: (2, 4))
    assert (byte_size(child), compat.numel(child), storage_bytes(child)) == (4, 8, 10)
    assert compat.dense_bytes(child, dtype="bf16") == 16


@pytest.mark.parametrize("name", ["shop.parts.Packed", "shop.Packed"])
def test_a_dotted_name_imports_nothing(name):
    name = name.replace("Packed", f"Packed{len(name)}")
    register_parts(name, lambda packed: [np.zeros(3, np.uint8)])
    kind = type(name.rpartition(".")[2], (), {"__module__": "shop.parts"})
    assert total_bytes(kind()) == 3
    assert "shop" not in sys.modules


@pytest.mark.parametrize("own", [lambda t: t, lambda t: t.data, lambda t: t.detach()])
def test_a_registered_tensor_subclass(torch, own):
    kind = type("Packed", (torch.Tensor,), {})
    packed = torch.Tensor._make_subclass(kind, torch.zeros(8, dtype=torch.uint8))
    packed.scale = torch.ones(1)
    assert (byte_size(packed), total_bytes(packed, unknown="walk")) == (8, 12)
    register_parts(kind, lambda t: [own(t), t.scale], shape=lambda t: (4, 4))
    assert (byte_size(packed), total_bytes([packed]), compat.numel(packed)) == (12, 12, 16)
    assert byte_size(torch_values().wrapper(packed)) == 12


@pytest.mark.parametrize(
    ("kind", "parts", "error"),
    [
        (3, list, TypeError),
        ("Bare", list, ValueError),
        ("torch.Tensor", list, ValueError),
        ("a.B", 3, TypeError),
    ],
)
def test_bad_registrations(kind, parts, error):
    with refused(error, "kind|dotted|plain|functions"):
        register_parts(kind, parts)


def test_an_entry_that_does_not_fit():
    holder = holding(1)
    register_parts(type(holder), lambda h: [h.renamed])
    with refused(TypeError, "Holder.*does not fit.*renamed"):
        total_bytes(holder, unknown="ignore")


def test_the_walk_follows_attributes_and_runs_no_code():
    class Slotted:
        __slots__ = ("__private", "unset")
        shared = np.zeros(100, np.uint8)

        def __init__(self):
            self.__private = holding(3)

        def __getattr__(self, name):
            raise AssertionError(name)

        lazy = __class__ = __dict__ = property(lambda self: 1 / 0)

    def function():
        pass

    module = types.ModuleType("module")
    function.held = module.held = Slotted.shared
    everything = [Slotted(), Slotted, function, module, holding(4, dict), np.zeros(1, np.uint8)]
    assert total_bytes(everything, unknown="walk") == 8
    assert total_bytes(everything, unknown="ignore") == 1
    with refused(TypeError, "Slotted.*unknown='walk'"):
        total_bytes(everything)
    with refused(ValueError, "use one of raise, ignore, walk"):
        total_bytes([], unknown="skip")


def test_the_walk_enters_modules_optimizers_and_opaque_wrappers(torch):
    layer = torch.nn.Linear(2, 2, bias=False)
    optimizer = torch.optim.SGD(layer.parameters(), lr=1)
    layer.mask, optimizer.master, layer.weight.extra = torch.ones(1), torch.ones(2), torch.ones(4)
    assert total_bytes([layer, optimizer]) == 28
    assert total_bytes([layer, optimizer], unknown="walk") == 44
    opaque = torch_values().wrapper(torch.ones(5), flattens=False)
    assert [total_bytes(opaque, unknown=mode) for mode in ("ignore", "walk")] == [0, 20]


def test_an_optimizer_that_wraps_another(torch):
    weight = torch.ones(2, requires_grad=True)
    outer, inner = (torch.optim.SGD([weight], lr=1) for _ in range(2))
    inner.state[weight]["momentum"] = torch.ones(2)
    outer.chain = [inner]
    assert total_bytes(outer) == 16


def test_gradients(torch):
    layer = torch.nn.Linear(2, 2)
    layer.weight.grad, layer.bias.main_grad = torch.ones(2, 2), torch.ones(2).double()
    assert total_bytes([layer, layer.bias * 2], gradients=True) == 24 + 8 + 16 + 16


def test_a_partitioned_parameter(torch):
    """With the attributes that ZeRO-3 sets. `tox -e ecosystem` has the real one."""
    weight = torch.nn.Parameter(torch.empty(0))
    weight.ds_tensor, weight.ds_shape = torch.ones(5000), torch.Size([100, 100])
    sizes = [compat.numel, compat.dense_bytes, byte_size, total_bytes, storage_bytes]
    assert [size(weight) for size in sizes] == [10_000, 40_000, 20_000, 20_000, 20_000]
    weight.data = torch.ones(100, 100)
    assert [size(weight) for size in sizes] == [10_000, 40_000, 40_000, 60_000, 60_000]


def test_storages(torch):
    tensor = torch.ones(10)
    with quietly():
        storages = [tensor.storage(), getattr(tensor, "untyped_storage", tensor.storage)()]
    for storage in storages:
        assert byte_size(storage) == total_bytes([storage, tensor[:2]]) == 40
        assert storage_id(storage) == storage_id(tensor)


def test_a_checkpoint_with_versions():
    version = compat.parse_version("2.1")
    assert total_bytes({"v": version, "found": compat.detect("torch"), "w": np.ones(1)}) == 8


def quantized(torch, module, *kinds):
    def make():
        holder = torch.nn.Sequential(module)
        return torch.quantization.quantize_dynamic(holder, set(kinds), dtype=torch.qint8)

    return build("packed weights", make)


def test_dynamic_quantization(torch):
    linear = quantized(torch, torch.nn.Linear(100, 50), torch.nn.Linear)
    assert total_bytes(linear) == 5000 + 200
    assert total_bytes(linear.state_dict()) == pytest.approx(5200, abs=16)  # a scale, a zero point
    lstm = quantized(torch, torch.nn.LSTM(100, 50), torch.nn.LSTM)
    assert total_bytes(lstm) == total_bytes(lstm.state_dict()) == 200 * 150 + 2 * 200 * 4


def test_a_statically_quantized_convolution(torch):
    conv = build("packed weights", lambda: torch.nn.quantized.Conv2d(4, 8, 3))
    assert total_bytes(conv) == 8 * 4 * 9 + 8 * 4


def test_a_frozen_module(torch):
    network = torch.nn.Sequential(torch.nn.Linear(10, 10)).eval()
    frozen = build("jit.freeze", lambda: torch.jit.freeze(torch.jit.script(network)))
    assert total_bytes(frozen) == 440
    packed = quantized(torch, torch.nn.Linear(100, 50), torch.nn.Linear).eval()
    with quietly():
        scripted = torch.jit.script(packed)
        frozen = torch.jit.freeze(scripted)
    assert total_bytes(scripted) == total_bytes(frozen) == 5200


def test_storage_bytes_of_a_state_dict_is_what_is_saved(torch):
    flat = torch.ones(10_000)
    state = {"a": flat[:10], "b": flat[20:30], "c": torch.ones(1000)}
    file = io.BytesIO()
    torch.save(state, file)
    assert storage_bytes(state) == 44_000
    assert 44_000 < file.tell() < 47_000


def test_storage_id(torch):
    flat, other = torch.ones(10), torch.ones(10)
    assert storage_id(flat) == storage_id(flat[5:]) == storage_id(flat.numpy()[2:])
    assert len({storage_id(x) for x in (flat, other, [flat, other], [other, flat])}) == 3
    needs("untyped storages")
    first, second = (torch.empty(4, device="meta") for _ in range(2))
    assert storage_id(first) == storage_id(first[1:]) != storage_id(second)


def test_addresses_compare_only_where_they_are_real():
    assert address_space("cuda") == address_space("cuda:0") != address_space("cpu")
    assert address_space("mps:0") is address_space("dml") is None


def test_endless_containers():
    class Endless(collections.abc.Sequence):
        def __len__(self):
            return 10**12

        def __getitem__(self, index):
            return index

    for endless in (itertools.count(), [Endless()]):
        with refused(ValueError, "over 1,000,000 items"):
            total_bytes(endless)
    assert total_bytes([collections.UserString("a")]) == 0


def test_many_containers_that_are_endless_together():
    class Branching(collections.abc.Sequence):
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            if index == 1000:
                raise IndexError
            return Branching() if index == 0 else None

    with refused(ValueError, "Branching and its like gave over 1,000,000 items"):
        total_bytes(Branching())


def test_a_wrapper_that_names_no_tensor(torch):
    wrapper = torch_values().wrapper(None)
    wrapper.hidden = torch.ones(5)
    for size in (byte_size, total_bytes, storage_bytes):
        with refused(TypeError, "hides its contents"):
            size(wrapper)
    assert total_bytes(wrapper, unknown="walk") == 20
    register_parts(type(wrapper), lambda each: [each.hidden])
    assert byte_size(wrapper) == total_bytes(wrapper) == 20


def test_arrays_of_strings_and_objects_are_unknown_objects():
    objects = np.empty(1, object)
    objects[0] = np.zeros(5, np.uint8)
    holder = holding(3)
    holder.labels = [np.array(["cat"]), np.array([b"cat"]), objects]
    assert total_bytes(holder, unknown="walk") == 8
    assert total_bytes([holder.held, holder.labels], unknown="ignore") == 3
    with refused(ValueError, "no fixed size"):
        total_bytes(holder.labels)


def test_the_walk_does_not_ask_a_container_to_load_its_items():
    class OnDisk(collections.abc.Mapping):
        __getitem__ = __iter__ = __len__ = lambda *arguments: 1 / 0

    assert total_bytes(holding(7, OnDisk), unknown="walk") == 7


def test_a_quantizers_scales(torch):
    """In the places where hqq, bitsandbytes and ZeRO-3 keep them. `tox -e ecosystem` has those."""
    packed, parametrized = torch.nn.Module(), torch.nn.Module()
    packed.codes = torch.nn.Parameter(torch.zeros(8, dtype=torch.uint8), requires_grad=False)
    packed.meta = {"bits": 2, "scale": torch.ones(1), "inner": {"zero": torch.ones(2)}}
    assert total_bytes(packed) == 8 + 4 + 8
    parametrized.state = holding(5)
    register_parts(type(parametrized.state), lambda state: [state.held])
    assert total_bytes(parametrized) == 5

    weight = torch.nn.Parameter(torch.empty(0))
    weight.ds_tensor, weight.ds_shape = torch.zeros(50, dtype=torch.int8), torch.Size([100])
    weight.ds_tensor.ds_quant_scale = torch.ones(2)
    assert byte_size(weight) == total_bytes(weight) == 58


def test_an_optimizer_that_does_not_derive_from_torchs(torch):
    class Wrapper:
        param_groups = property(lambda self: self.inner.param_groups)

        def step(self):
            pass

    wrapper, master = Wrapper(), torch.ones(4, requires_grad=True)
    with refused(TypeError, "Wrapper"):
        total_bytes(wrapper)
    wrapper.inner = torch.optim.SGD([master], lr=1)
    wrapper.inner.state[master]["momentum"] = torch.ones(4)
    wrapper.weights = [[torch.ones(4).half().requires_grad_()]]
    wrapper.gradient_buffer = torch.ones(100)
    assert total_bytes(wrapper) == 16 + 16 + 8 + 400
