import warnings

import numpy as np
import pytest
import torch
from torch.distributed._tensor import DeviceMesh, DTensor, Replicate, Shard, distribute_tensor
from torch.distributed._tensor import placement_types as placements

import compat
from helpers import DEVICE, INF, join_ranks, leave_ranks, refused

rank = join_ranks()
mesh = DeviceMesh(DEVICE, [0, 1])
grid = DeviceMesh(DEVICE, [[0], [1]])
Partial = getattr(placements, "Partial", None) or placements._Partial
whole = torch.arange(-10.0, 10.0).reshape(5, 4)


def make():
    """Five parameters, each of whose gradients is `whole`."""
    share = whole * (3 if rank == 0 else -2)
    grads = [
        distribute_tensor(whole.clone(), mesh, [Shard(0)]),
        distribute_tensor(whole.clone(), mesh, [Replicate()]),
        DTensor.from_local(share, mesh, [Partial()], run_check=False),
        distribute_tensor(whole.clone(), grid, [Shard(1), Replicate()]),
        whole.clone(),
    ]
    parameters = [torch.nn.Parameter(grad.detach().clone()) for grad in grads]
    for parameter, grad in zip(parameters, grads):
        parameter.grad = grad
    return parameters


def gathered(grad):
    if not isinstance(grad, DTensor):
        return grad.cpu().numpy()
    replicated = grad.redistribute(grad.device_mesh, [Replicate()] * grad.device_mesh.ndim)
    return np.array((replicated.to_local() + 0).tolist())


def strictly(call, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return call(*arguments)


for p in (1, 2, 2.5, INF):
    parameters = make()
    expected = np.linalg.norm(np.tile(whole.double().cpu().numpy().ravel(), 5), p)
    norm = strictly(compat.clip_grad_norm_, parameters, expected / 2, p)
    assert type(norm) is torch.Tensor
    assert norm.item() == pytest.approx(expected, rel=1e-13)
    for parameter in parameters:
        np.testing.assert_allclose(gathered(parameter.grad), whole.cpu().numpy() / 2, rtol=2e-6)

parameters = make()
strictly(compat.clip_grad_value_, parameters, 4)
for parameter in parameters:
    np.testing.assert_array_equal(gathered(parameter.grad), whole.clamp(-4, 4).cpu().numpy())

parameters = make()
total = DTensor.from_local(torch.tensor([1.0 + 2 * rank]), mesh, [Partial()], run_check=False)
strictly(compat.clip_grads_with_norm_, parameters, 1, total)
np.testing.assert_allclose(gathered(parameters[0].grad), whole.cpu().numpy() / 4, rtol=1e-6)
with refused(ValueError, "plain dense tensor"):
    compat.as_double(total)  # its value would take a collective
assert compat.as_double(distribute_tensor(torch.ones(1), mesh, [Replicate()])) == 1

if hasattr(mesh, "get_coordinate"):  # the first DTensor release has no meshes over some ranks
    on_rank_0 = DTensor.from_local(
        torch.ones(4), DeviceMesh(DEVICE, [0]), [Shard(0)], run_check=False
    )
    assert compat.get_total_norm(on_rank_0).item() == (2 if rank == 0 else 0)
leave_ranks()
