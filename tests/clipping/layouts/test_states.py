"""torch's trainers, in each state that their public methods lead to. See trainer_states.py."""

import functools
import gc
import importlib
from contextlib import contextmanager

import pytest

import compat
from helpers import INF, counting_compiler, quietly
from ranks import on_ranks
from releases import avoids, has, require

torch = require("torch")
dist = torch.distributed
states = importlib.import_module("trainer_states")
backward, network = states.backward, states.network
ALL_RIGHT = "right right right right right"
ALL_REFUSED = "refused refused refused refused refused"


def fsdp():
    return importlib.import_module("torch.distributed.fsdp")


def with_groups(model):
    return model, torch.optim.SGD(model.parameters(), lr=1).param_groups


def inside(name, *arguments, **options):
    @contextmanager
    def state(model):
        backward(model)
        with getattr(model, name)(model, *arguments, **options):
            yield 1

    return state


@contextmanager
def joined(model):
    with model.join():
        backward(model)
        yield 1


@contextmanager
def without_broadcasts(model):
    model.broadcast_buffers = False
    backward(model)
    yield 1


def finalized_by_hand(is_done):
    @contextmanager
    def state(model):
        model.require_manual_backward_finalization = True
        backward(model)
        if is_done:
            model.finalize_backward()
        yield 1
        if not is_done:
            model.finalize_backward()

    return state


DDP = {
    "no backward pass": (states.before_backward, ALL_RIGHT),
    "a backward pass": (states.after_backward, ALL_RIGHT),
    "a forward pass under no_grad": (states.after_evaluating, ALL_RIGHT),
    "no_sync: inside": (states.inside_no_sync, "refused unseen unseen refused unseen"),
    "no_sync: inside, with no gradients": (states.empty_in_no_sync, ALL_RIGHT),
    "no_sync: after": (states.after_no_sync, "unseen unseen unseen unseen unseen"),
    "no_sync: and then a reduction": (states.accumulated, ALL_RIGHT),
    "broadcast_buffers": (without_broadcasts, ALL_RIGHT),
    "join": (joined, ALL_RIGHT),
    "require_manual_backward_finalization: done": (finalized_by_hand(True), ALL_RIGHT),
    "require_manual_backward_finalization: pending": (finalized_by_hand(False), "refused"),
}


def ddp():
    return with_groups(torch.nn.parallel.DistributedDataParallel(network()))


def skip_without(kind, name):
    method = name.partition(":")[0]
    if method.isidentifier() and not hasattr(kind, method):
        pytest.skip(f"torch {torch.__version__} lacks {kind.__name__}.{method}")


@pytest.mark.needs("DDP on the CPU")
@pytest.mark.parametrize("name", DDP)
@on_ranks(2)
def test_ddp(name):
    skip_without(torch.nn.parallel.DistributedDataParallel, name)
    state, outcomes = DDP[name]
    states.check_cells(ddp, state, outcomes)
    if has("traced clipping") and name in ("a backward pass", "no_sync: inside"):
        states.check_cells(ddp, state, outcomes.split()[0], compiled=True)


def with_the_sync(*settings):
    @contextmanager
    def state(model):
        for is_on in settings:
            model.set_requires_gradient_sync(is_on)
            backward(model)
        yield len(settings)

    return state


REPLICATE = {
    "no backward pass": (states.before_backward, ALL_RIGHT),
    "a backward pass": (states.after_backward, ALL_RIGHT),
    "the sync off": (with_the_sync(False), "refused refused unseen refused unseen"),
    "the sync off, and then on": (with_the_sync(False, True), ALL_RIGHT),
}


def replicated():
    return with_groups(
        importlib.import_module("torch.distributed._composable").replicate(network())
    )


@pytest.mark.needs("replicate with a switch")
@pytest.mark.parametrize("name", REPLICATE)
@on_ranks(2)
def test_replicate(name):
    state, outcomes = REPLICATE[name]
    states.check_cells(replicated, state, outcomes)
    if has("traced clipping") and name in ("a backward pass", "the sync off"):
        states.check_cells(replicated, state, outcomes.split()[0], compiled=True)


@pytest.mark.needs("delayed reductions")
@on_ranks(2)
def test_parameters_whose_reduction_ddp_delays_are_not_ignored():
    model = network()
    delayed = list(model[0].named_parameters(prefix="0"))
    options = {"delay_all_reduce_named_params": delayed, "param_to_hook_all_reduce": model[0].bias}
    model = torch.nn.parallel.DistributedDataParallel(model, **options)
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    assert compat.clip_grad_norm_(model, INF).item() == pytest.approx(103**0.5)


def sharded_state_dicts(is_a_block):
    @contextmanager
    def state(model):
        kind = fsdp().StateDictType.SHARDED_STATE_DICT
        if is_a_block:
            with inside("state_dict_type", kind)(model):
                yield 1
        else:
            model.set_state_dict_type(model, kind)
            backward(model)
            yield 1

    return state


# With flat parameters, with the original ones, and with those under NO_SHARD.
ONLY_THE_WRAPPER = "right refused refused refused refused"
READY = (ONLY_THE_WRAPPER, ONLY_THE_WRAPPER, ALL_RIGHT)
WRAPPER = {
    "no backward pass": (states.before_backward, *READY),
    "a backward pass": (states.after_backward, *READY),
    "a forward pass under no_grad": (states.after_evaluating, *READY),
    "no_sync: inside": (
        states.inside_no_sync,
        ALL_REFUSED,
        ALL_REFUSED,
        "refused refused unseen refused unseen",
    ),
    "no_sync: inside, with no gradients": (states.empty_in_no_sync, *READY),
    "no_sync: after": (
        states.after_no_sync,
        ALL_REFUSED,
        ALL_REFUSED,
        "refused refused unseen refused unseen",
    ),
    "no_sync: and then a reduction": (states.accumulated, *READY),
    "summon_full_params": (
        inside("summon_full_params"),
        ALL_REFUSED,
        ALL_REFUSED,
        "refused refused right right right",
    ),
    "state_dict_type": (sharded_state_dicts(True), *READY),
    "set_state_dict_type": (sharded_state_dicts(False), *READY),
}
KINDS = ["flat", "original", "NO_SHARD"]


def wrapper(kind):
    gc.disable()  # torch 2.3 warns when an old wrapper is collected
    options = {"device_id": torch.device("cpu"), "use_orig_params": kind != "flat"}
    if kind == "NO_SHARD":
        options["sharding_strategy"] = fsdp().ShardingStrategy.NO_SHARD
    model = network()
    model[0] = fsdp().FullyShardedDataParallel(model[0], **options)
    return with_groups(fsdp().FullyShardedDataParallel(model, **options))


@pytest.mark.needs("FSDP on the CPU")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", WRAPPER)
@on_ranks(2)
def test_the_fsdp_wrapper(name, kind):
    state, *rows = WRAPPER[name]
    outcomes, build = rows[KINDS.index(kind)], functools.partial(wrapper, kind)
    states.check_cells(build, state, outcomes)
    if has("traced clipping") and name == "no_sync: after" and kind != "NO_SHARD":
        if kind == "original":  # each flat shard then has a whole gradient
            avoids("compiled gradients of another shape")
        states.check_cells(build, state, outcomes.split()[0], compiled=True)


def after_setting(name, *arguments, after_a_reduction=False):
    @contextmanager
    def state(model):
        if after_a_reduction:
            backward(model)
        getattr(model, name)(*(each(model) if callable(each) else each for each in arguments))
        backward(model)
        yield 1 + after_a_reduction

    return state


def switched_back(name):
    @contextmanager
    def state(model):
        for is_last in (False, True):
            getattr(model, name)(is_last)
            backward(model)
        yield 2

    return state


def divided_by_one(name):
    @contextmanager
    def state(model):
        for unit in (model, model[0]):
            unit.set_force_sum_reduction_for_comms(True)  # gloo lacks the other way to divide
            getattr(unit, name)(1.0)
        backward(model)
        yield 2

    return state


def finalized(how):
    @contextmanager
    def state(model):
        model.set_manual_backward_finalization(True)
        backward(model)
        handle = None if how == "not" else model.finalize_backward(async_op=how != "at once")
        if how == "after a wait":
            handle.wait()
        yield 1

    return state


def current(attribute):
    """What FSDP2 uses by default, for a setter that takes an object."""
    return lambda model: getattr(model._get_fsdp_state()._fsdp_param_group, attribute)


# These choose how and when FSDP2 communicates. Where gloo has only one choice, they get that.
SETTINGS = {
    "set_all_reduce_hook": [lambda model: lambda output: None],
    "set_allocate_memory_from_process_group_for_comm": [False],
    "set_custom_all_gather": [current("_all_gather_comm")],
    "set_custom_all_reduce": [current("_all_reduce_comm")],
    "set_custom_reduce_scatter": [current("_reduce_scatter_comm")],
    "set_force_sum_reduction_for_comms": [True],
    "set_keep_unsharded_storage": [True],
    "set_modules_to_backward_prefetch": [lambda model: [model[0]]],
    "set_modules_to_forward_prefetch": [lambda model: [model[0]]],
    "set_post_optim_event": [lambda model: torch.cpu.Event()],
    "set_reduce_scatter_input_fn": [None],
    "set_reduce_scatter_max_input_buffers": [2],
    "set_reduce_scatter_unused_params": [True],
    "set_reshard_after_backward": [False],
    "set_reshard_after_forward": [True],
    "set_separate_reduce_scatter_group": [False],
    "set_unshard_in_backward": [True],
    "set_unshard_in_current_stream": [True],
}
ONLY_ON_A_GPU = {"set_symm_mem_for_comm"}  # it chooses a buffer, and gloo cannot call it
SWITCHES = ["set_requires_gradient_sync", "set_requires_all_reduce", "set_is_last_backward"]
FSDP2 = {
    "no backward pass": (states.before_backward, ALL_RIGHT),
    "a backward pass": (states.after_backward, ALL_RIGHT),
    "a forward pass under no_grad": (states.after_evaluating, ALL_RIGHT),
    **{name: (after_setting(name, *given), ALL_RIGHT) for name, given in SETTINGS.items()},
    "set_gradient_divide_factor": (divided_by_one("set_gradient_divide_factor"), ALL_RIGHT),
    "set_reduce_scatter_divide_factor": (
        divided_by_one("set_reduce_scatter_divide_factor"),
        ALL_RIGHT,
    ),
    **{f"{name}: off": (after_setting(name, False), ALL_REFUSED) for name in SWITCHES},
    **{
        f"{name}: off after a reduction": (
            after_setting(name, False, after_a_reduction=True),
            ALL_REFUSED,
        )
        for name in SWITCHES
    },
    **{f"{name}: off and on": (switched_back(name), ALL_RIGHT) for name in SWITCHES},
    "set_manual_backward_finalization: not finalized": (finalized("not"), ALL_REFUSED),
    "set_manual_backward_finalization: pending": (finalized("with no wait"), ALL_REFUSED),
    "set_manual_backward_finalization: awaited": (finalized("after a wait"), ALL_RIGHT),
    "set_manual_backward_finalization: at once": (finalized("at once"), ALL_RIGHT),
}


@functools.lru_cache(maxsize=None)
def mesh(*shape):
    return dist.init_device_mesh("cpu", shape, mesh_dim_names=("replicas", "shards")[-len(shape) :])


def fully_sharded(shape, **options):
    model = network()
    fsdp().fully_shard(model[0], mesh=mesh(*shape), **options)
    return with_groups(fsdp().fully_shard(model, mesh=mesh(*shape), **options))


@pytest.mark.sample
@pytest.mark.needs("fully_shard on the CPU")
@pytest.mark.parametrize("name", FSDP2)
@on_ranks(2)
def test_fsdp2(name):
    skip_without(fsdp().FSDPModule, name)
    shape = (2, 1) if "all_reduce" in name else (2,)  # only replicas need an all-reduce
    states.check_cells(functools.partial(fully_sharded, shape), *FSDP2[name])


@pytest.mark.needs("traced clipping")
@pytest.mark.parametrize("way", ["the outer module", ".parameters()"])
@on_ranks(2)
def test_a_compiled_clip_notices_that_fsdp2_has_changed_its_state(way):
    model, groups = fully_sharded((2, 1))
    given = functools.partial(states.WAYS[way], model, groups)
    norm, _ = counting_compiler(lambda: compat.clip_grad_norm_(given(), INF), "eager")
    backward(model)
    assert norm().item() == pytest.approx(states.true_norm(), rel=1e-5)
    model.set_requires_all_reduce(False)
    backward(model)
    with pytest.raises(RuntimeError, match="set_requires_all_reduce"):
        norm()


@pytest.mark.needs("DDP on the CPU")
def test_every_public_way_to_change_state_has_a_cell():
    """This fails on a release that adds one."""
    tables = {torch.nn.parallel.DistributedDataParallel: DDP}
    with quietly():
        if has("FSDP on the CPU"):
            tables[fsdp().FullyShardedDataParallel] = WRAPPER
        if has("fully_shard on the CPU"):
            tables[fsdp().FSDPModule] = FSDP2
    for kind, table in tables.items():
        found = states.ways_to_change_state(kind)
        assert found and found - states.covered_by(table) <= ONLY_ON_A_GPU
