"""Modules, optimizers and training state count what their attributes hold."""

import collections
import types

import pytest

import compat
from compat import dense_bytes, numel, storage_bytes, total_bytes
from helpers import quietly, refused
from releases import require

torch = require("torch")
nn = torch.nn
HOLDERS = {
    "an attribute": lambda held: held,
    "a list": lambda held: [1, "two", held],
    "a tuple in a dict": lambda held: {"key": (held,)},
    "a set": lambda held: {held},
    "a dict's key": lambda held: {held: None},
    "a deque in an OrderedDict": lambda held: collections.OrderedDict(a=collections.deque([held])),
    "ten lists": lambda held: [[[[[[[[[[held]]]]]]]]]],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_tensor_in_an_attribute(holder):
    layer = nn.Linear(10, 10)
    layer.mask = HOLDERS[holder](torch.ones(1000, 1000))
    assert total_bytes(layer) == storage_bytes(layer) == 4_000_440


def test_a_module_in_a_plain_list_that_refers_back():
    outer = nn.Module()
    outer.layers = [nn.Linear(100, 100)]
    outer.layers.append(outer.layers)
    outer.layers[0].parent = [outer]
    assert total_bytes(outer) == 40_400


def test_other_objects_in_attributes_are_followed_only_by_the_walk():
    layer = nn.Linear(10, 10)
    layer.data_set = types.SimpleNamespace(images=torch.ones(100))
    layer.others = [object(), print, iter([torch.ones(1)])]
    assert total_bytes(layer) == storage_bytes(layer) == 440
    assert total_bytes(layer, unknown="walk") == storage_bytes(layer, unknown="walk") == 840


def test_a_container_in_an_attribute_is_not_asked_to_load_its_items():
    class Lazy(dict):
        def values(self):
            raise AssertionError

        __iter__ = __len__ = values

    layer = nn.Module()
    layer.cache = Lazy(stored=torch.ones(1))
    assert total_bytes(layer) == 4


def test_an_optimizer_with_master_copies():
    class WithMasters(torch.optim.SGD):
        def __init__(self, parameters):
            super().__init__(parameters, lr=1)
            self.masters = [p.detach().clone() for p in self.param_groups[0]["params"]]

    model = nn.Sequential(nn.Linear(100, 100), nn.Linear(100, 100))
    assert total_bytes(WithMasters(model.parameters())) == 161_600


@pytest.mark.parametrize("name", ["StepLR", "LambdaLR", "ReduceLROnPlateau"])
def test_a_scheduler_is_its_optimizer(name):
    optimizer = torch.optim.SGD(nn.Linear(10, 10).parameters(), lr=1)
    argument = {"StepLR": 1, "LambdaLR": lambda step: 1, "ReduceLROnPlateau": "min"}[name]
    scheduler = getattr(torch.optim.lr_scheduler, name)(optimizer, argument)
    assert total_bytes({"scheduler": scheduler, "step": 3}) == 440


@pytest.mark.needs("GradScaler on the CPU")
def test_a_grad_scaler_is_its_scale_and_its_counter():
    scaler = torch.amp.GradScaler("cpu")
    assert total_bytes({"scaler": scaler}) == 0
    scaler.scale(torch.ones(1))
    assert total_bytes({"scaler": scaler}) == 4 + 4


@pytest.mark.parametrize("measure", [total_bytes, storage_bytes, compat.bytes_breakdown])
def test_a_finished_generator_is_refused(measure):
    parameters = nn.Linear(1, 1).parameters()
    assert measure(parameters)
    with refused(ValueError, "used up"):
        measure(parameters)
    assert not measure(nn.ReLU().parameters())


def test_storage_bytes_counts_gradients_and_skips_the_unknown_on_request():
    layer = nn.Linear(10, 10, bias=False)
    layer.weight.grad = torch.ones(20, 10)[:10]
    assert storage_bytes([layer, object()], unknown="ignore", gradients=True) == 400 + 800


@pytest.mark.needs("lazy modules")
def test_the_refusal_of_a_lazy_parameter_names_the_way_out():
    with quietly():
        model = nn.Sequential(nn.Linear(10, 10), nn.LazyLinear(2, bias=False))
    with refused(ValueError, 'lazy parameter.*unknown="ignore"'):
        total_bytes(model)
    assert total_bytes(model, unknown="ignore") == 440
    with refused(ValueError, "lazy parameter"):
        numel(model)


def test_the_elements_of_a_module_are_its_parameters_with_a_tied_one_once():
    model = nn.Sequential(nn.Linear(10, 10), nn.BatchNorm1d(10).double(), nn.Linear(10, 10))
    model[2].weight = model[0].weight
    assert numel(model) == 110 + 20 + 10
    assert dense_bytes(model) == 4 * 120 + 8 * 20
    assert dense_bytes(model, dtype="bf16") == 2 * 140
    assert numel(nn.ReLU()) == dense_bytes(nn.ReLU()) == 0
    with refused(TypeError, "has no dtype"):
        dense_bytes(model, shape=(2, 2))


@pytest.mark.needs("packed weights")
def test_a_module_with_packed_weights_has_no_count():
    with quietly():
        model = torch.quantization.quantize_dynamic(nn.Sequential(nn.Linear(8, 8)))
    with refused(ValueError, "keeps its weights packed"):
        numel(model)


def test_the_elements_of_a_collection_with_a_tied_one_once():
    model = nn.Sequential(nn.Linear(10, 10), nn.Linear(10, 10), nn.Linear(10, 1).double())
    model[1].weight = model[0].weight
    model[0].bias.requires_grad = False
    whole = [list(model), model.parameters(), model.state_dict(), model.state_dict().values()]
    whole += [{"a": model, "b": [model[0].weight, None], "c": model.state_dict()}]
    assert list(map(numel, whole)) == [131] * len(whole)
    assert numel(p for p in model.parameters() if p.requires_grad) == 121
    assert dense_bytes(model.state_dict()) == 4 * 120 + 8 * 11
    assert dense_bytes(model.parameters(), dtype="bf16") == 2 * 131
    flat = torch.ones(10)
    assert (numel([flat[:4], flat[4:]]), numel([]), dense_bytes({})) == (10, 0, 0)


@pytest.mark.needs("meta modules")
def test_meta_tensors_are_not_taken_for_tied():
    assert numel([torch.empty(3, device="meta"), torch.empty(3, device="meta")]) == 6


@pytest.mark.parametrize("measure", [numel, dense_bytes])
def test_a_collection_that_cannot_be_counted(measure):
    parameters = filter(torch.is_tensor, nn.Linear(1, 1).parameters())
    assert measure(parameters)
    with refused(ValueError, "used up"):
        measure(parameters)
    with refused(TypeError, "int"):
        measure([torch.ones(1), 2])


def test_a_layer_that_refers_to_its_model_counts_only_itself():
    model = nn.Sequential(*(nn.Linear(10, 10) for _ in range(8)))
    for layer in model:
        layer.owner = [model]
    model[0].teacher = [nn.Linear(10, 10)]
    assert [total_bytes(each) for each in (model[1], model[0], model)] == [440, 880, 9 * 440]


@pytest.mark.needs("torch.func")
def test_an_output_that_was_cached_under_vmap():
    class Caching(nn.Module):
        def forward(self, x):
            self.last = x * 2
            return self.last

    model = Caching()
    torch.func.vmap(model)(torch.ones(3, 5))
    assert total_bytes(model) == 60


def test_an_attribute_that_only_looks_like_an_optimizer():
    class Stepper:
        param_groups = ()
        step = print

    layer = nn.Linear(10, 10)
    layer.stepper = Stepper()
    layer.stepper.average = torch.ones(10)
    assert total_bytes(layer) == 480


def test_a_tensor_among_a_vocabulary():
    layer = nn.Module()
    layer.words = {str(number): number for number in range(1000)}
    assert total_bytes(layer) == 0
    layer.words["mask"] = torch.ones(1)
    assert total_bytes(layer) == 4


def test_a_new_generator_over_an_empty_state_counts_as_0():
    optimizer = torch.optim.Adam(torch.nn.Linear(1, 1).parameters())
    for measure in (compat.total_bytes, compat.numel):
        assert measure(t for state in optimizer.state.values() for t in state.values()) == 0


def stating_features(**tensors):
    """tests/ecosystem/test_objects.py has the real libraries' layers."""
    layer = torch.nn.Module()
    layer.in_features, layer.out_features = 16, 8
    for name, tensor in tensors.items():
        if tensor.is_floating_point():
            layer.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            layer.register_buffer(name, tensor)
    return layer


def test_a_packed_layer_counts_its_weights_and_none_of_its_scales():
    words = torch.zeros(16, dtype=torch.int32)
    layer = stating_features(codes=words, scales=torch.ones(4), bias=torch.ones(8))
    assert compat.numel(layer) == compat.numel({"layer": layer}) == 16 * 8 + 8
    assert compat.dense_bytes(layer, dtype="float16") == 2 * (16 * 8 + 8)
    with refused(ValueError, "no dtype of their own"):
        compat.dense_bytes(layer)


def test_integers_beside_real_weights_are_not_packed_ones():
    steps, order = torch.zeros(1, dtype=torch.int64), torch.arange(16)
    low_rank = stating_features(up=torch.ones(16, 2), down=torch.ones(2, 8), steps=steps)
    permuted = stating_features(weight=torch.ones(8, 16), gain=torch.ones(3), order=order)
    assert [compat.numel(low_rank), compat.numel(permuted)] == [32 + 16, 128 + 3]


def test_packed_words_with_no_stated_features_are_refused():
    layer = torch.nn.Module()
    layer.register_buffer("qweight", torch.zeros(16, dtype=torch.int32))
    with refused(ValueError, "does not state in_features"):
        compat.numel(layer)
