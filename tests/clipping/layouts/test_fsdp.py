"""The FSDP wrapper and FSDP2, in each way that they lay a module out, against a plain module."""

import functools
import gc
import importlib

import pytest

import compat
from helpers import DEVICE, INF, assert_same_bits_on_every_rank, counting_compiler, refused
from ranks import grid, on_ranks, strictly
from releases import avoids, has, require

torch = require("torch")
dist = torch.distributed
pytestmark = pytest.mark.needs("FSDP on the CPU")
needs_fsdp2 = pytest.mark.needs("fully_shard on the CPU")
on_four_ranks = on_ranks(4, on_device=True)
# A refusal makes the compiler try each inner function in turn, on every rank, which is slow.
on_two_ranks = on_ranks(2, on_device=True)
both_kinds = pytest.mark.parametrize("use_orig_params", [False, True], ids=["flat", "original"])
both_modes = pytest.mark.parametrize("mode", ["eager", "compiled"])
clip = functools.partial(strictly, compat.clip_grad_norm_)
# The options of the first layer's own unit, and those of the outer unit.
LAYOUTS = [
    ("none", "full"),
    ("whole", "full"),
    ("full", "whole"),
    ("whole", "whole"),
    ("hybrid", "hybrid"),
    ("zero2", "full"),
    ("row", "column"),
    ("ignored", "full"),
    ("full", "none"),
]


def fsdp():
    return importlib.import_module("torch.distributed.fsdp")


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(6, 10), torch.nn.Tanh(), torch.nn.Linear(10, 3))


def loss_of(model):
    return model(torch.linspace(-2, 2, 30).view(5, 6)).pow(2).sum()


def backward(model):
    loss_of(model).backward()
    return model


def wrapped(inner, outer, use_orig_params):
    gc.disable()  # torch 2.3 warns when an old wrapper is collected, which `strictly` would raise
    x, y = grid() if dist.get_world_size() == 4 else (None, None)
    strategies = fsdp().ShardingStrategy
    options = {
        "full": {},
        "whole": {"sharding_strategy": strategies.NO_SHARD},
        "hybrid": {"sharding_strategy": strategies.HYBRID_SHARD, "process_group": (x, y)},
        "whole in a row": {"sharding_strategy": strategies.NO_SHARD, "process_group": x},
        "zero2": {"sharding_strategy": strategies.SHARD_GRAD_OP},
        "row": {"process_group": x},
        "column": {"process_group": y},
    }
    model = network()
    shared = {"device_id": model[0].weight.device, "use_orig_params": use_orig_params}
    wrap = functools.partial(fsdp().FullyShardedDataParallel, **shared)
    if inner in options:
        model[0] = wrap(model[0], **options[inner])
    ignored = {"ignored_modules": [model[0]]} if inner == "ignored" else {}
    return backward(wrap(model, **options[outer], **ignored) if outer in options else model)


def local_gradients(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


def true_norm():
    return local_gradients(backward(network())).double().norm().item()


def clip_in(mode):
    if mode == "eager":
        return compat.clip_grad_norm_
    compiled, _ = counting_compiler(lambda *given: compat.clip_grad_norm_(*given), fullgraph=False)
    return compiled


@both_kinds
@pytest.mark.parametrize(("inner", "outer"), LAYOUTS)
@on_four_ranks
def test_the_wrapper_tells_its_layout(inner, outer, use_orig_params):
    model, expected = wrapped(inner, outer, use_orig_params), true_norm()
    before = local_gradients(model)
    whole = [model, *model[0].parameters()] if inner == "ignored" else model
    for given in (whole, [model, *model.parameters()], compat.Shards(model, over=[])):
        assert clip(given, INF).item() == pytest.approx(expected, rel=1e-5)
    assert_same_bits_on_every_rank(clip(whole, expected / 2))
    assert local_gradients(model).tolist() == pytest.approx((before / 2).tolist(), rel=1e-5)
    assert (compat.numel(model), compat.dense_bytes(model)) == (70 + 33, 4 * (70 + 33))


@both_kinds
@on_four_ranks
def test_two_pipeline_stages_that_happen_to_hold_the_same_gradients(use_orig_params):
    stage, (_, y) = wrapped("whole in a row", "row", use_orig_params), grid()
    for norm in (clip(stage, 1e9, group=y), clip(compat.Shards(stage, over=y), 1e9)):
        assert norm.item() == pytest.approx(true_norm() * 2**0.5, rel=1e-5)


@both_kinds
@pytest.mark.parametrize("layout", ["whole", "hybrid", "full"])
@on_four_ranks
def test_replicas_in_a_stated_group_count_once(layout, use_orig_params):
    model = wrapped(layout, layout, use_orig_params)
    for group in (dist.group.WORLD, *grid()):
        assert clip(model, INF, group=group).item() == pytest.approx(true_norm(), rel=1e-5)


@both_kinds
@on_four_ranks
def test_what_the_wrapper_ignores_needs_a_layout_unless_it_is_frozen(use_orig_params):
    model = wrapped("ignored", "full", use_orig_params)
    check_ignored(model, list(model[0].parameters()))


def check_ignored(model, ignored):
    """Each rank has the same gradients in them, so as experts they count four times."""
    own = torch.cat([p.grad.flatten() for p in ignored]).double().norm().item()
    for options in ({}, {"group": grid()[0]}):
        with refused(ValueError, r"\[model, \*ignored\]"):
            clip(model, 1.0, **options)
    assert clip([model, *ignored], INF).item() == pytest.approx(true_norm(), rel=1e-5)
    norm = clip([model, compat.Shards(ignored, over=dist.group.WORLD)], INF)
    assert norm.item() ** 2 == pytest.approx(true_norm() ** 2 + 3 * own**2, rel=1e-5)
    compat.clip_grad_value_(model, 1e9)  # which needs no layout
    for parameter in ignored:
        parameter.requires_grad_(False).grad = None
    assert clip(model, INF).item() ** 2 == pytest.approx(true_norm() ** 2 - own**2, rel=1e-4)


@on_four_ranks
def test_what_ddp_ignores():
    model, wrapper = network(), torch.nn.parallel.DistributedDataParallel
    wrapper._set_params_and_buffers_to_ignore_for_model(model, ["0.weight", "0.bias"])
    check_ignored(backward(wrapper(model)), list(model[0].parameters()))


@on_two_ranks
def test_the_way_out_for_ignored_weights_that_are_equal_on_every_rank():
    """Each rank has its own data, so equal weights get other gradients until those are reduced."""
    states, wrapper = (
        importlib.import_module("trainer_states"),
        torch.nn.parallel.DistributedDataParallel,
    )
    model = network()
    wrapper._set_params_and_buffers_to_ignore_for_model(model, ["0.weight", "0.bias"])
    ignored, model = list(model[0].parameters()), wrapper(model)
    states.backward(model)
    with refused(ValueError, "their gradients the same on every rank, as an all_reduce does"):
        clip(model, INF)
    for parameter in ignored:
        dist.all_reduce(parameter.grad.div_(2))
    assert clip([model, *ignored], INF).item() == pytest.approx(states.true_norm(), rel=1e-5)


@needs_fsdp2
@on_four_ranks
def test_what_fsdp2_ignores():
    model, mesh = network(), dist.init_device_mesh(DEVICE, (4,))
    ignored = list(model[0].parameters())
    check_ignored(
        backward(fsdp().fully_shard(model, mesh=mesh, ignored_params={*ignored})), ignored
    )


@on_four_ranks
def test_ddp_in_a_group_that_holds_its_replicas():
    x, y = grid()
    stage = backward(torch.nn.parallel.DistributedDataParallel(network(), process_group=x))
    for group, stages in ((x, 1), (y, 2), (dist.group.WORLD, 2)):
        norm = clip(stage, INF, group=group)
        assert norm.item() == pytest.approx(true_norm() * stages**0.5, rel=1e-5)
    clip(stage, true_norm() / 2, group=x)
    assert local_gradients(stage).norm().item() == pytest.approx(true_norm() / 2, rel=1e-5)


@both_kinds
@on_four_ranks
def test_a_student_beside_a_frozen_sharded_teacher(use_orig_params):
    options = {"device_id": network()[0].weight.device, "use_orig_params": use_orig_params}
    teacher = fsdp().FullyShardedDataParallel(network().requires_grad_(False), **options)
    student = backward(torch.nn.parallel.DistributedDataParallel(network()))
    both = torch.nn.ModuleList([student, teacher])
    for given in (both, list(both.parameters())):
        assert clip(given, INF).item() == pytest.approx(true_norm(), rel=1e-5)


@on_four_ranks
def test_biases_that_may_be_whole_are_not_called_shards():
    biases = [p for p in wrapped("whole", "whole", True).parameters() if p.dim() == 1]
    with refused(ValueError, "do not show whether they are shards"):
        clip(biases, 1.0)


@on_four_ranks
def test_the_size_of_a_layer_that_was_flattened_is_refused():
    model = wrapped("full", "full", False)
    assert (compat.numel(model[0]), compat.numel(model.module)) == (70, 103)
    with refused(ValueError, "moved this layer's weights"):
        compat.numel(model[2])


@both_kinds
@on_four_ranks
def test_bare_shards_with_a_stated_group(use_orig_params):
    model, world = wrapped("none", "full", use_orig_params), dist.group.WORLD
    for norm in (
        clip(model.parameters(), 1e9, group=world),
        clip(compat.Shards(model.parameters(), over=world), 1e9),
    ):
        assert norm.item() == pytest.approx(true_norm(), rel=1e-5)


with_some_shards = pytest.mark.parametrize(
    ("inner", "outer"), [("none", "full"), ("whole", "full"), ("full", "whole")]
)


@both_kinds
@with_some_shards
@on_four_ranks
def test_bare_shards_are_refused_on_every_rank(inner, outer, use_orig_params):
    check_bare_shards_are_refused(inner, outer, "eager", use_orig_params)


@both_kinds
@with_some_shards
@on_two_ranks
def test_bare_shards_are_refused_when_compiled(inner, outer, use_orig_params):
    check_bare_shards_are_refused(inner, outer, "compiled", use_orig_params)


def check_bare_shards_are_refused(inner, outer, mode, use_orig_params):
    model = wrapped(inner, outer, use_orig_params)
    before, clip_in_mode = local_gradients(model), clip_in(mode)
    for limit in (1.0, INF):
        with refused(ValueError, r"compat.clip_grad_norm_\(model, max_norm\)"):
            clip_in_mode(list(model.parameters()), limit)
    if outer == "full":
        with refused(ValueError, "outermost wrapper"):
            compat.clip_grad_norm_(model.module, 1.0)
    assert torch.equal(local_gradients(model), before)


@both_kinds
@both_modes
@on_four_ranks
def test_bare_parameters_that_are_whole(mode, use_orig_params):
    parameters = list(wrapped("whole", "whole", use_orig_params).parameters())
    assert clip_in(mode)(parameters, 1.0).item() == pytest.approx(true_norm(), rel=1e-5)


@both_kinds
@on_four_ranks
def test_calls_that_need_no_layout_take_bare_shards(use_orig_params):
    model = wrapped("none", "full", use_orig_params)
    before = local_gradients(model)
    compat.clip_grads_with_norm_(model.parameters(), 1, total_norm=2)
    compat.clip_grad_value_(model.parameters(), 0.25)
    expected = (before / 2).clamp(-0.25, 0.25)
    assert local_gradients(model).tolist() == pytest.approx(expected.tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("use_orig_params", "with_grads"), [(False, False), (True, False), (True, True)]
)
@on_four_ranks
def test_a_summoned_wrapper_is_refused(use_orig_params, with_grads):
    model = wrapped("full", "full", use_orig_params)
    with type(model).summon_full_params(model, with_grads=with_grads):
        with refused(RuntimeError, "summon_full_params"):
            compat.clip_grad_norm_(model, 1.0)
        assert compat.numel(model) == 103
        if with_grads:
            assert clip(model.parameters(), INF).item() == pytest.approx(true_norm(), rel=1e-5)
    assert clip(model, INF).item() == pytest.approx(true_norm(), rel=1e-5)


@on_four_ranks
def test_a_wrapper_around_tensor_parallel_weights_is_refused():
    parallel = importlib.import_module("torch.distributed.tensor.parallel")
    meshes = importlib.import_module("torch.distributed.device_mesh")
    mesh = meshes.init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("data", "tensor"))
    plan = {"0": parallel.ColwiseParallel()}
    model = parallel.parallelize_module(network(), mesh["tensor"], plan)
    options = {"device_mesh": mesh["data"], "device_id": model[2].bias.device}
    model = fsdp().FullyShardedDataParallel(model, use_orig_params=True, **options)
    for call in (lambda: compat.clip_grad_norm_(model, 1), lambda: compat.numel(model)):
        with refused(ValueError, "flattened tensor-parallel weights"):
            call()
    compat.clip_grad_value_(model, 1)  # which needs no layout


def fully_sharded(**options):
    model, mesh = network(), dist.init_device_mesh(DEVICE, (dist.get_world_size(),))
    fsdp().fully_shard(model[0], mesh=mesh, **options)
    return fsdp().fully_shard(model, mesh=mesh, **options)


@needs_fsdp2
@pytest.mark.parametrize("given", ["module", "parameters", "compiled module"])
@pytest.mark.parametrize("gathered_by", ["a forward pass", "no resharding"])
@on_four_ranks
def test_fsdp2_trains_as_in_one_process_while_it_is_gathered(gathered_by, given):
    model, reference = fully_sharded(), network()
    weights = list(model.parameters())
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (model, reference)]

    def clip_model():
        return compat.clip_grad_norm_(model.parameters() if given == "parameters" else model, 1.0)

    if given == "compiled module":
        clip_model, graphs = counting_compiler(clip_model, fullgraph=has("traced clipping"))
    for _ in range(3):
        model.set_reshard_after_backward(gathered_by != "no resharding")
        backward(model), backward(reference)
        if gathered_by == "a forward pass":
            with torch.no_grad():
                loss_of(model)
        assert not hasattr(model[2].weight, "device_mesh")
        expected = torch.nn.utils.clip_grad_norm_(reference.parameters(), 1.0).item()
        assert clip_model().item() == pytest.approx(expected, rel=1e-5) and expected > 1
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        model[0].reshard(), model.reshard()
    torch.testing.assert_close([each.full_tensor() for each in weights], [*reference.parameters()])
    if given == "compiled module" and has("traced clipping"):
        assert len(graphs) == 1


@needs_fsdp2
@on_two_ranks
def test_a_compiled_call_on_gathered_parameters_is_right_or_refused():
    model = backward(fully_sharded())
    norm, _ = counting_compiler(
        lambda: compat.clip_grad_norm_(model.parameters(), INF), fullgraph=False
    )
    check_right_or_refused_once_gathered(model, norm)


@needs_fsdp2
@pytest.mark.usefixtures("compiled_lists")
@on_four_ranks
def test_a_compiled_call_on_a_list_of_gathered_parameters_is_right_or_refused():
    model, compiled = backward(fully_sharded()), clip_in("compiled")
    check_right_or_refused_once_gathered(model, lambda: compiled([*model.parameters()], INF))


@pytest.fixture
def compiled_lists():
    avoids("compiled lists with an empty shard")


def check_right_or_refused_once_gathered(model, norm):
    assert norm().item() == pytest.approx(true_norm(), rel=1e-5)
    with torch.no_grad():
        loss_of(model)
    try:
        assert norm().item() == pytest.approx(true_norm(), rel=1e-5)
    except compat.CompatError as error:
        assert "pass the module" in str(error)


@needs_fsdp2
@both_modes
@on_two_ranks
def test_fsdp2_is_refused_while_it_accumulates(mode):
    model = fully_sharded()
    model.set_requires_gradient_sync(False)
    backward(model)
    for given in (model, list(model.parameters())):
        with refused(RuntimeError, "not (yet )?reduced"):
            clip_in(mode)(given, 1.0)
    model.set_requires_gradient_sync(True)
    assert clip(backward(model), INF).item() == pytest.approx(2 * true_norm(), rel=1e-5)


@on_four_ranks
def test_master_weights_of_shards():
    model = wrapped("none", "full", True)
    shards = list(model.parameters())
    masters = [shard.detach().float().clone().requires_grad_() for shard in shards]
    for master, shard in zip(masters, shards):
        master.grad = None if shard.grad is None else shard.grad.float().clone()
    norm = compat.clip_grad_norm_(compat.Shards(masters, over=model.process_group), 1.0)
    assert norm.item() == pytest.approx(true_norm(), rel=1e-5)
    assert clip(masters, INF, group=model.process_group).item() == pytest.approx(1, rel=1e-5)


@needs_fsdp2
@on_four_ranks
def test_fsdp2_models_that_come_and_go_are_each_found():
    for _ in range(4):
        gc.collect()
        model = fully_sharded()
        assert clip(list(model.parameters()), INF).item() == 0
        model.set_reshard_after_backward(False)
        model.set_requires_gradient_sync(False)
        with refused(RuntimeError, "not yet reduced"):
            clip(list(backward(model).parameters()), 1.0)


@needs_fsdp2
@on_two_ranks
def test_an_fsdp2_model_is_found_when_it_replaces_another():
    """torch's list of modules is then as long as before, and no call has seen it in between."""
    for _ in range(3):
        model = None
        gc.collect()
        model = fsdp().fully_shard(network(), mesh=dist.init_device_mesh(DEVICE, (2,)))
        model.set_reshard_after_backward(False)
        gathered = list(backward(model).parameters())
        assert clip(gathered, INF).item() == pytest.approx(true_norm(), rel=1e-5)
        del gathered


@needs_fsdp2
@on_four_ranks
def test_fsdp2_resharded_over_fewer_ranks():
    model = backward(fully_sharded(reshard_after_forward=2))
    loss_of(model)
    for given in (model, model.parameters(), list(model.parameters())):
        assert clip(given, INF).item() == pytest.approx(true_norm(), rel=1e-5)


@on_ranks(1)
def test_a_job_of_one_rank_needs_no_layout():
    options = {"device_id": torch.device("cpu"), "use_orig_params": True}
    model = backward(fsdp().FullyShardedDataParallel(network(), **options))
    biases = [layer.bias for layer in backward(network())[::2]]
    expected = torch.cat([bias.grad for bias in biases]).norm().item()
    norm = clip([model[0].bias, model[2].bias], INF)
    assert norm.item() == pytest.approx(expected, rel=1e-5)
