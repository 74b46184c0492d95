"""No silent no-op, no double scaling, and no half-done change."""

import importlib
import itertools

import pytest

from compat import (
    Shards,
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    clip_tensors_,
    get_total_norm,
)
from gradients import both_paths, close, listed, owner, tensor
from helpers import INF, NAN, counting_compiler, quietly, refused, torch_values
from releases import needs, require

torch = require("torch")
values = torch_values()
pytestmark = pytest.mark.on_device
each_clip = pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])


def managed_by_deepspeed(mark):
    """With the attribute that ZeRO sets. `tox -e ecosystem` has the real one."""
    parameter = torch.nn.Parameter(torch.ones(1))
    setattr(parameter, mark, None)
    return parameter


def drained(iterator):
    list(iterator)
    return iterator


def used_up():
    return drained(torch.nn.Linear(1, 1).parameters())


def with_main_grad(grad):
    parameter = torch.nn.Parameter(torch.ones(1))
    parameter.grad, parameter.main_grad = grad, torch.ones(1)
    return parameter


def with_decoupled_grad():
    """As Megatron's precision-aware optimizer leaves it. That needs Transformer Engine."""
    parameter = torch.nn.Parameter(torch.ones(1))
    parameter.decoupled_grad = torch.ones(1)
    return parameter


MISTAKES = {
    "a finished generator": (lambda fine: used_up(), "used up"),
    "a Shards of a finished generator": (lambda fine: [fine, Shards(used_up(), [])], "used up"),
    "a used-up filter": (lambda fine: drained(filter(torch.is_tensor, [fine])), "used up"),
    "a used-up map": (lambda fine: drained(map(torch.detach, [fine])), "used up"),
    "a used-up chain": (lambda fine: drained(itertools.chain([fine])), "used up"),
    "a used-up iterator of a list": (lambda fine: drained(iter([fine])), "used up"),
    "a new generator over an old one": (lambda fine: (p for p in used_up()), "used up"),
    **{
        f"a new generator over a used-up {make.__name__}": (
            lambda fine, make=make: (p for p in drained(make(iter([fine])))),
            "used up",
        )
        for make in (itertools.chain, iter, enumerate, zip)
    },
    "a decoupled_grad": (lambda fine: [fine, with_decoupled_grad()], "decoupled_grad"),
    "a Shards of a used-up chain": (
        lambda fine: [fine, Shards(drained(itertools.chain([fine])), [])],
        "used up",
    ),
    "master weights that need no gradient": (lambda fine: [fine.detach()], "requires_grad_"),
    "gradients": (lambda fine: [fine.grad], "gradients themselves"),
    "only a main_grad": (lambda fine: [fine, with_main_grad(None)], "main_grad"),
    "a dummy grad": (lambda fine: [fine, with_main_grad(torch.zeros(1))], "main_grad"),
    "a main_grad in a Shards": (lambda fine: Shards([fine, with_main_grad(None)], []), "main_grad"),
    "ZeRO-3": (lambda fine: [fine, managed_by_deepspeed("ds_id")], "pass the engine"),
    "ZeRO-2": (lambda fine: [fine, managed_by_deepspeed("_hp_mapping")], "pass the engine"),
}
CALLS = {
    "norm": lambda given: clip_grad_norm_(given, 1),
    "measuring": lambda given: clip_grad_norm_(given, INF),
    "value": lambda given: clip_grad_value_(given, 1),
    "given norm": lambda given: clip_grads_with_norm_(given, 1, 2),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused_and_changes_nothing(mistake, call):
    (make, message), fine = MISTAKES[mistake], owner(tensor([3]))
    with refused(ValueError, message):
        CALLS[call](make(fine))
    assert fine.grad.item() == 3


@pytest.mark.slow
@pytest.mark.needs("torch.compile")
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused_when_compiled(mistake):
    (make, message), fine = MISTAKES[mistake], owner(tensor([3]))
    with quietly(), refused(ValueError, message):
        compiled, _ = counting_compiler(CALLS["norm"], fullgraph=False)
        compiled(make(fine))
    assert fine.grad.item() == 3


@pytest.mark.needs("optimizers in the backward pass")
def test_gradients_that_an_optimizer_has_consumed_are_refused():
    model = torch.nn.Linear(1, 1)
    with quietly():
        optim = importlib.import_module("torch.distributed.optim")
        optim._apply_optimizer_in_backward(torch.optim.SGD, model.parameters(), {"lr": 1})
    model(torch.ones(1)).backward()
    with refused(ValueError, "consumed"):
        clip_grad_norm_(model, 1)
    beside = torch.nn.ModuleList([model, layer()])
    with refused(ValueError, r"\[p for p in model.parameters\(\) if not hasattr"):
        clip_grad_norm_(beside, 1)
    others = [p for p in beside.parameters() if not hasattr(p, "_in_backward_optimizers")]
    assert clip_grad_norm_(others, 1).item() == 5


@pytest.mark.needs("hooks after accumulation")
@pytest.mark.parametrize("call", CALLS)
def test_gradients_that_a_hook_has_dropped_are_refused(call):
    model = torch.nn.Linear(1, 1, bias=False)
    hook = model.weight.register_post_accumulate_grad_hook(lambda p: setattr(p, "grad", None))
    model(torch.ones(1)).backward()
    with refused(ValueError, "register_post_accumulate_grad_hook"):
        CALLS[call](model)
    hook.remove()
    assert clip_grad_norm_(model, 1).item() == 0
    model.weight.register_post_accumulate_grad_hook(lambda p: None)  # this one only watches
    model(tensor([3])).backward()
    assert clip_grad_norm_(model, 1).item() == 3


def test_a_main_grad_that_is_the_grad_is_no_mistake():
    parameter = with_main_grad(None)
    parameter.grad = parameter.main_grad
    assert clip_grad_norm_(parameter, 0.5).item() == 1
    assert parameter.main_grad.item() == close(0.5, 1e-5)


def test_a_finished_generator_of_tensors_is_refused():
    for call in (get_total_norm, lambda given: clip_tensors_(given, 1)):
        with refused(ValueError, "used up"):
            call(used_up())


def test_a_weight_that_megatron_marks_is_whole_in_one_process():
    parameter = owner(tensor([3, 4]))
    parameter.tensor_model_parallel = True
    assert clip_grad_norm_(parameter, 1).item() == 5


def test_frozen_parameters_and_an_empty_rank_are_no_mistake():
    frozen = torch.nn.Parameter(torch.ones(1), requires_grad=False)
    for given in (
        [frozen],
        torch.nn.ReLU().parameters(),
        (p for p in torch.nn.Linear(1, 1).parameters() if p.dim() == 3),
        filter(lambda p: p.dim() == 3, torch.nn.Linear(1, 1).parameters()),
        (p for p in {}.values()),
        (p for _, p in {"frozen": frozen}.items() if p.requires_grad),
        (p for stage in torch.nn.ModuleList([torch.nn.ReLU()]) for p in stage.parameters()),
        (p for p in itertools.chain([frozen], [frozen]) if p.requires_grad),
        (p for _, p in enumerate([frozen]) if p.requires_grad),
        (p for p in {frozen} if p.requires_grad),
        Shards((p for p in [frozen] if p.requires_grad), []),
        [torch.ones(1).requires_grad_()],
        Shards([], []),
        [],
        torch.nn.Linear(1, 1),
    ):
        assert clip_grad_norm_(given, 1).item() == 0


def test_a_shards_of_a_generator_serves_every_step():
    shards = Shards((each for each in [tensor([3, 4])]), [])
    assert [get_total_norm(shards).item() for _ in range(2)] == [5, 5]


@both_paths
def test_one_buffer_behind_two_gradients_is_scaled_once():
    a, b = torch.zeros(2, 1, requires_grad=True), torch.zeros(1, 2, requires_grad=True)
    ((a.view(-1) + b.view(-1)) * tensor([30, 40])).sum().backward()
    assert clip_grad_norm_([a, b, a], 1).item() == close(50 * 2**0.5, 1e-7)
    assert listed(a.grad) == listed(b.grad) == close([0.6 / 2**0.5, 0.8 / 2**0.5], 1e-6)


@both_paths
@pytest.mark.parametrize(
    "views",
    [
        lambda t: [t[:8], t[4:]],
        lambda t: [t[2:4], t, t[:]],
        lambda t: [t[::2], t[1::2], t[:5]],
        lambda t: [t.view(3, 4).t(), t.view(3, 4)[:, 1]],
        lambda t: [t.unfold(0, 4, 2)],
    ],
)
def test_views_that_overlap_are_scaled_once(views):
    flat = torch.ones(12)
    count = sum(view.numel() for view in views(flat))
    assert clip_tensors_(views(flat), count / 2, 1).item() == count
    assert listed(flat) == close([0.5] * 12, 1e-6)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.lazy_lacks("sparse tensors")
def test_a_sparse_gradient_that_shares_values_with_a_dense_one(order):
    dense = tensor([3, -2])
    parameters = [owner(dense), owner(values.coo([[0, 0]], dense, (1,)))]
    clip_grad_value_(parameters[::order], 1.5)
    assert [listed(each.grad) for each in parameters] == [[1.5, -1.5], [1]]


@both_paths
@pytest.mark.parametrize("bad", [INF, NAN])
def test_an_infinite_limit_only_measures(bad):
    parameter = owner(tensor([1, bad]))
    assert clip_grad_norm_(parameter, INF).item() == close(bad, 0)
    assert listed(parameter.grad) == close([1, bad], 0)


def inference_tensor():
    needs("inference mode")
    with torch.inference_mode():
        return torch.full((1,), 4.0)


def negative_view():
    needs("negative views")
    return torch.tensor([-4j]).conj().imag


@both_paths
@pytest.mark.parametrize("make", [inference_tensor, negative_view])
def test_tensors_that_torch_will_not_change_in_place(make):
    tensors = [tensor([3]), make()]
    assert clip_tensors_(tensors, 1).item() == 5
    assert [each.item() for each in tensors] == close([0.6, 0.8], 1e-6)


@both_paths
@each_clip
@pytest.mark.lazy_lacks("zero tensors")
def test_a_zero_tensor(clip):
    parameters = [owner(tensor([2])), torch.ones(3, requires_grad=True)]
    parameters[1].grad = values.zero_tensor(3)
    clip(parameters, 1)
    assert [listed(each.grad) for each in parameters] == [close([1], 1e-6), [0, 0, 0]]


@both_paths
@pytest.mark.on_host
@pytest.mark.parametrize("p", [1, 2, 3])
def test_the_default_device_does_not_matter(p):
    needs("default devices")
    parameter = owner(tensor([4]))
    with torch.device("meta"):
        norms = clip_grad_norm_(parameter, 1, p, loss_scale=2), get_total_norm([])
        clip_grad_value_(parameter, 0.5)
    assert ([norm.item() for norm in norms], parameter.grad.item()) == ([2, 0], 0.5)


@both_paths
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("scale", [1024, torch.tensor([1024.0])], ids=["number", "tensor"])
@pytest.mark.parametrize(("limit", "expected"), [(2.5, [1.5, 2]), (9, [3, 4]), (INF, [3, 4])])
def test_loss_scale(dtype, scale, limit, expected):
    parameter = owner(tensor([3072, 4096], dtype))
    assert clip_grad_norm_(parameter, limit, loss_scale=scale).item() == close(5, 1e-7)
    assert listed(parameter.grad) == close(expected, 1e-6)


def test_a_given_norm_is_that_of_the_tensors_as_they_are():
    flat = tensor([30, 40])
    assert clip_tensors_(flat, 1, total_norm=100, loss_scale=10).item() == 10
    assert listed(flat) == close([0.3, 0.4], 1e-6)


@pytest.mark.parametrize("scale", [0, -1, INF, NAN])
def test_a_bad_loss_scale_changes_nothing(scale):
    flat = tensor([3, 4])
    with refused(ValueError, "loss_scale must be positive and finite"):
        clip_tensors_(flat, 1, loss_scale=scale)
    assert listed(flat) == [3, 4]


def test_dtype_is_the_type_of_the_result_only():
    norm = get_total_norm(tensor([3e19, 4e19]), dtype=torch.float32)
    assert (norm.dtype, norm.item()) == (torch.float32, close(5e19, 1e-7))
    with refused(TypeError, "floating-point"):
        get_total_norm([], dtype=torch.int64)


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_tensors_])
def test_dtype_does_not_change_what_is_clipped(clip):
    parameter = owner(tensor([3e200, 4e200], "float64"))
    given = parameter if clip is clip_grad_norm_ else parameter.grad
    with refused(TypeError, "floating-point"):
        clip(given, 1, dtype=torch.int64)
    norm = clip(given, 1, dtype=torch.float32)
    assert (norm.dtype, norm.item()) == (torch.float32, INF)
    assert listed(parameter.grad) == close([0.6, 0.8], 1e-15)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_tensors_, get_total_norm])
def test_a_result_that_overflows_only_in_its_dtype_is_not_finite(clip, dtype):
    parameter = owner(tensor([3e200, 4e200], "float64"))
    given = [parameter if clip is clip_grad_norm_ else parameter.grad]
    given += [] if clip is get_total_norm else [1]
    with refused(RuntimeError, "non-finite"):
        clip(*given, error_if_nonfinite=True, dtype=getattr(torch, dtype))
    assert listed(parameter.grad) == [3e200, 4e200]
    assert clip(*given, error_if_nonfinite=True).item() == close(5e200, 1e-13)


def layer():
    made = torch.nn.Linear(1, 1)
    made.weight.grad, made.bias.grad = tensor([[3]]), tensor([4])
    return made


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: [m, m.bias], torch.nn.Sequential, lambda m: Shards(m, [])]
)
def test_a_module_stands_for_its_parameters(wrap):
    module = layer()
    assert clip_grad_norm_(wrap(module), 2.5).item() == 5
    clip_grads_with_norm_(wrap(module), 2, 1)
    clip_grad_value_(wrap(module), 1.75)
    assert [each.grad.item() for each in module.parameters()] == close([1.5, 1.75], 1e-6)


def test_a_module_is_not_taken_for_its_weights():
    for call in (get_total_norm, lambda given: clip_tensors_([given], 0)):
        with refused(TypeError, "one is a module"):
            call(layer())
    assert get_total_norm(torch.nn.ParameterList([torch.nn.Parameter(tensor([3, 4]))])).item() == 5


@pytest.mark.parametrize("width", [1, 700])
def test_long_views_that_overlap_are_scaled_once(width):
    flat = torch.ones(700_000)
    views = [flat[:500_000], flat[3:], flat.view(-1, 1000)[:, :width]]
    clip_tensors_(views, 1, total_norm=2)
    assert [flat.min().item(), flat.max().item()] == close([0.5, 0.5], 1e-6)


def test_a_lazy_parameter_is_refused():
    needs("lazy modules")
    with quietly():
        weight = torch.nn.LazyLinear(2).weight
    with refused(ValueError, "lazy parameter"):
        get_total_norm(weight)
