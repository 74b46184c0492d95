"""A DeepSpeed engine in each state that its public methods lead to. See trainer_states.py.

`tox -e ecosystem-oldest` runs this file on an old release too.
"""

from contextlib import contextmanager
from unittest import mock

import deepspeed
import pytest
import torch
from engines import PRECISIONS, engine_for

import compat
import trainer_states as states
from helpers import INF
from ranks import on_ranks
from trainer_states import accumulated, after_no_sync, backward, before_backward

ENGINES = {
    "ZeRO-0": (0, {}),
    "ZeRO-1": (1, {}),
    "ZeRO-2": (2, {}),
    "ZeRO-3": (3, {}),
    "ZeRO-2, offloaded": (2, {"offload": True}),
    "ZeRO-3, offloaded": (3, {"offload": True}),
    "BF16_Optimizer": (1, PRECISIONS["bfloat16 with float32 sums"]),
}
ZERO = [name for name in ENGINES if name.startswith("ZeRO") and name != "ZeRO-0"]
# Each pair is the row without ZeRO, where the gradients stay in `.grad`, and that of the others.
ALL_REFUSED = "refused refused refused refused refused"
READY = "right right right right right", "right refused refused refused refused"
NONE_LEFT = ALL_REFUSED, ALL_REFUSED
UNREDUCED = "refused unseen unseen refused unseen", ALL_REFUSED


@contextmanager
def after_a_step(engine):
    backward(engine)
    engine.step()
    yield 0


def after(change, times=1):
    @contextmanager
    def state(engine):
        change(engine)
        backward(engine)
        yield times

    return state


def inside(name):
    @contextmanager
    def state(engine):
        with getattr(engine, name)():
            backward(engine)
            yield 1

    return state


@contextmanager
def coalesced(engine):
    with engine.coalesce_grad_reduction():
        backward(engine)
        backward(engine)
    yield 2


def boundary(is_one):
    return after(lambda engine: engine.set_gradient_accumulation_boundary(is_one))


UNPARTITIONED = ["ZeRO-0", "ZeRO-1", "BF16_Optimizer"]  # the others refuse no_sync themselves
STATES = {
    "no backward pass": (before_backward, NONE_LEFT, ENGINES),
    "a backward pass": (after(id), READY, ENGINES),
    "step": (after_a_step, NONE_LEFT, ENGINES),
    "no_sync: inside": (inside("no_sync"), UNREDUCED, UNPARTITIONED),
    "no_sync: after": (after_no_sync, ("unseen " * 4 + "unseen", ALL_REFUSED), UNPARTITIONED[:2]),
    "no_sync: and then a reduction": (accumulated, READY, UNPARTITIONED),
    "coalesce_grad_reduction: inside": (inside("coalesce_grad_reduction"), UNREDUCED, ZERO),
    "coalesce_grad_reduction: after": (coalesced, READY, ZERO),
    "set_gradient_accumulation_boundary: off": (boundary(False), UNREDUCED, ENGINES),
    "set_gradient_accumulation_boundary: on": (boundary(True), READY, ENGINES),
    "set_train_batch_size": (after(lambda e: e.set_train_batch_size(20)), UNREDUCED, ENGINES),
    "set_train_micro_batch_size": (
        after(lambda engine: engine.set_train_micro_batch_size(7)),
        READY,
        ["ZeRO-2"],
    ),
    "set_data_post_process_func": (
        after(lambda engine: engine.set_data_post_process_func(id)),
        READY,
        ["ZeRO-2"],
    ),
    "set_custom_curriculum_learning_schedule": (
        after(lambda engine: engine.set_custom_curriculum_learning_schedule({})),
        READY,
        ["ZeRO-2"],
    ),
    "communication_data_type": (
        after(lambda engine: setattr(engine, "communication_data_type", torch.float32)),
        READY,
        ["ZeRO-0"],
    ),
    "a loss scale of 128": (after(lambda e: e.optimizer.override_loss_scale(128)), NONE_LEFT, ZERO),
    "a loss scale of 1": (after(lambda e: e.optimizer.override_loss_scale(1)), READY, ZERO),
}


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name, (*_, kinds) in STATES.items() for kind in kinds]
)
@on_ranks(2)
def test_an_engine(name, kind):
    method = name.partition(":")[0]
    if method.isidentifier() and not hasattr(deepspeed.DeepSpeedEngine, method):
        pytest.skip(f"DeepSpeed {deepspeed.__version__} lacks {method}")
    if (name, kind) == ("step", "BF16_Optimizer") and torch.__version__ < "2.5":
        pytest.skip(f"torch {torch.__version__} cannot run BF16_Optimizer's own step over gloo")
    (stage, settings), (state, rows, _) = ENGINES[kind], STATES[name]

    def build():
        engine = engine_for(states.network(), stage, **settings)
        return engine, engine.optimizer.param_groups

    states.check_cells(
        build, state, rows[stage > 0], tolerance=2e-2 if "bf16" in settings else 1e-4
    )


def test_every_public_way_to_change_state_has_a_cell():
    """This fails on a release that adds one."""
    found = states.ways_to_change_state(deepspeed.DeepSpeedEngine)
    assert found and found - states.covered_by(STATES) == set()


@on_ranks(2)
def test_copies_to_the_host_are_awaited():
    engine = engine_for(states.network(), 2, offload=True)
    backward(engine)
    owner, name = engine.optimizer, "_wait_for_offload_copies"
    if not hasattr(owner, name):
        owner, name = deepspeed.accelerator.get_accelerator(), "synchronize"
    with mock.patch.object(owner, name, wraps=getattr(owner, name)) as wait:
        compat.clip_grad_norm_(engine, INF)
    assert wait.called
