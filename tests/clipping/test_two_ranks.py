"""Groups and DTensors on two real ranks, over gloo or with `--device cuda` over NCCL."""

import contextlib
import importlib
import math
from unittest import mock

import pytest

import compat
from helpers import (
    DEVICE,
    INF,
    NAN,
    assert_same_bits_on_every_rank,
    counted_collectives,
    refused,
    torch_values,
)
from ranks import on_ranks, rank, strictly
from releases import require

torch = require("torch")
dist = torch.distributed
np = require("numpy")
on_two_ranks = on_ranks(2, on_device=True)


def clip(numbers, *arguments, **options):
    """Clip this rank's shard, and check that it took one collective."""
    parameters = [torch.zeros(1, dtype=torch.float64, requires_grad=True) for _ in numbers]
    for parameter, number in zip(parameters, numbers):
        parameter.grad = torch.tensor([number], dtype=torch.float64)
    with counted_collectives() as count:
        norm = compat.clip_grad_norm_(parameters, *arguments, group=dist.group.WORLD, **options)
    assert count() == 1
    return norm, [parameter.grad.item() for parameter in parameters]


@pytest.mark.parametrize("cut", [4, 0, 9], ids=["both", "none on rank 0", "none on rank 1"])
@pytest.mark.parametrize("p", [0.5, 1, 1.1, 2, INF])
@pytest.mark.parametrize("scale", [1, 1e200])
@on_two_ranks
def test_shards(scale, p, cut):
    unit = np.random.RandomState(0).standard_normal(9)
    shard = np.split(unit * scale, [cut])[rank()]
    norm, clipped = clip(shard.tolist(), 0.1, p)
    expected = np.linalg.norm(unit, p) * scale
    assert norm.item() == pytest.approx(expected, rel=1e-13)
    assert clipped == pytest.approx(list(shard * 0.1 / (expected + 1e-6)), rel=1e-13)
    assert_same_bits_on_every_rank(norm)


@pytest.mark.parametrize("p", [2, INF])
@on_two_ranks
def test_what_is_not_finite_on_one_rank_reaches_the_other(p):
    assert np.isnan(clip([[1.0], [NAN]][rank()], 1, p)[1]).all()
    with refused(RuntimeError, "non-finite"):
        clip([[1.0], [INF]][rank()], 1, p, error_if_nonfinite=True)


@on_two_ranks
def test_a_rank_outside_the_group():
    only_rank_0 = dist.new_group([0])
    if rank() == 0:
        assert compat.get_total_norm(torch.ones(4), group=only_rank_0).item() == 2
    else:
        with refused(RuntimeError, "not a member"):
            compat.get_total_norm(torch.ones(4), group=only_rank_0)


def dtensors():
    return importlib.import_module("torch.distributed._tensor")


def pending_sum(local):
    dt = dtensors()
    placements = importlib.import_module("torch.distributed._tensor.placement_types")
    partial = getattr(placements, "Partial", None) or placements._Partial
    return dt.DTensor.from_local(local, dt.DeviceMesh(DEVICE, [0, 1]), [partial()], run_check=False)


def owner(grad):
    parameter = torch.nn.Parameter(grad.detach().clone())
    parameter.grad = grad
    return parameter


def whole():
    return torch.arange(-10.0, 10.0).reshape(5, 4)


def in_five_layouts():
    """Five parameters, each of whose gradients is `whole`."""
    dt = dtensors()
    mesh, grid = dt.DeviceMesh(DEVICE, [0, 1]), dt.DeviceMesh(DEVICE, [[0], [1]])
    grads = [
        dt.distribute_tensor(whole(), mesh, [dt.Shard(0)]),
        dt.distribute_tensor(whole(), mesh, [dt.Replicate()]),
        pending_sum(whole() * (3 if rank() == 0 else -2)),
        dt.distribute_tensor(whole(), grid, [dt.Shard(1), dt.Replicate()]),
        whole(),
    ]
    return list(map(owner, grads))


def gathered(grad):
    if not isinstance(grad, dtensors().DTensor):
        return grad.cpu().numpy()
    placements = [dtensors().Replicate()] * grad.device_mesh.ndim
    return np.array((grad.redistribute(grad.device_mesh, placements).to_local() + 0).tolist())


@pytest.mark.needs("DTensor")
@pytest.mark.parametrize("p", [1, 2, 2.5, INF])
@on_two_ranks
def test_the_norm_of_dtensors(p):
    parameters, numbers = in_five_layouts(), whole().cpu().numpy()
    expected = np.linalg.norm(np.tile(numbers.astype("float64").ravel(), 5), p)
    norm = strictly(compat.clip_grad_norm_, parameters, expected / 2, p)
    assert type(norm) is torch.Tensor
    assert norm.item() == pytest.approx(expected, rel=1e-13)
    for parameter in parameters:
        np.testing.assert_allclose(gathered(parameter.grad), numbers / 2, rtol=2e-6)


@pytest.mark.needs("DTensor")
@on_two_ranks
def test_clamping_dtensors():
    parameters = in_five_layouts()
    strictly(compat.clip_grad_value_, parameters, 4)
    for parameter in parameters:
        np.testing.assert_array_equal(gathered(parameter.grad), whole().clamp(-4, 4).cpu().numpy())


@pytest.mark.needs("DTensor")
@on_two_ranks
def test_a_number_that_is_a_dtensor():
    dt, parameters = dtensors(), in_five_layouts()
    total = pending_sum(torch.tensor([1.0 + 2 * rank()]))
    strictly(compat.clip_grads_with_norm_, parameters, 1, total)
    np.testing.assert_allclose(gathered(parameters[0].grad), whole().cpu().numpy() / 4, rtol=1e-6)
    with refused(ValueError, "plain dense tensor"):
        compat.as_double(total)  # its value would take a collective
    one = dt.distribute_tensor(torch.ones(1), total.device_mesh, [dt.Replicate()])
    assert compat.as_double(one) == 1


@pytest.mark.needs("meshes over some ranks")
@on_two_ranks
def test_a_dtensor_on_one_rank_only():
    dt = dtensors()
    mesh = dt.DeviceMesh(DEVICE, [0])
    on_rank_0 = dt.DTensor.from_local(torch.ones(4), mesh, [dt.Shard(0)], run_check=False)
    assert compat.get_total_norm(on_rank_0).item() == (2 if rank() == 0 else 0)


def clamp_that_rank_1_refuses(fault):
    """A weight whose gradient is a pending sum of 1 and 2, and a call that clamps it."""
    weight, limit, others = owner(pending_sum(torch.full((2,), rank() + 1.0))), 5, []
    if rank() == 1 and fault == "freed":
        torch_values().freed(weight.grad._local_tensor)
    elif rank() == 1 and fault == "clip_value":
        limit = -1
    elif rank() == 1:
        others = ["bias"]
    return weight, lambda: compat.clip_grad_value_([*others, weight], limit)


@pytest.mark.needs("DTensor")
@pytest.mark.parametrize("fault", ["freed", "clip_value", "one is a str"])
@on_two_ranks
def test_one_rank_refuses_to_clamp_a_pending_sum(fault):
    if DEVICE == "cpu":  # both raise, and nothing changes
        weight, call = clamp_that_rank_1_refuses(fault)
        with refused(Exception, fault if rank() == 1 else "another rank"):
            call()
        assert weight.grad.placements[0].is_partial()
        assert rank() == 1 or weight.grad._local_tensor.tolist() == [1, 1]

    weight, call = clamp_that_rank_1_refuses(fault)
    raising = refused(Exception, fault) if rank() == 1 else contextlib.nullcontext()
    with mock.patch("compat._clipping.devices.is_host", lambda tensor: False), raising:
        call()
    assert weight.grad.placements[0].is_replicate()
    assert all(map(math.isnan, (weight.grad.to_local() + 0).tolist()))

    weight = owner(pending_sum(torch.full((2,), rank() + 1.0)))
    compat.clip_grad_value_(weight, 5)
    assert (weight.grad.to_local() + 0).tolist() == [3, 3]
