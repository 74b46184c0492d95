"""Two pipeline stages by two tensor-parallel ranks, on gloo, with one call to clip.

A stage is a layer norm, which its two ranks both hold, and two linear layers, which they split.
"""

import datetime
import os
import socket
import tempfile

import torch
import torch.distributed as dist
from torch.nn import functional

import compat

MAX_NORM = 0.5
RATE = 0.1
STEPS = 5


def make_problem():
    """Each stage's whole weights, the inputs and the targets."""
    torch.manual_seed(0)
    stages = [(torch.ones(8), torch.randn(16, 8) / 2, torch.randn(8, 16) / 2) for _ in range(2)]
    return stages, torch.randn(32, 8), torch.randn(32, 8)


def forward(x, gain, up, down, tensor_group):
    def summed(part):
        total = part.detach().clone()
        dist.all_reduce(total, group=tensor_group)
        return total

    normed = functional.layer_norm(x, (8,)) * gain
    normed.register_hook(summed)  # so the gain's gradient is whole, and the same on both ranks
    part = torch.tanh(normed @ up.t()) @ down.t()
    return part + (summed(part) - part.detach())  # the sum, with this part's gradient


def train(rank, meeting):
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=4, timeout=timeout)
    stage, half = divmod(rank, 2)
    tensor_group = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][stage]
    pipeline_group = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][half]

    stages, inputs, targets = make_problem()
    gain, up, down = stages[stage]
    mine = gain, up.chunk(2, dim=0)[half], down.chunk(2, dim=1)[half]
    gain, up, down = parameters = [weight.clone().requires_grad_() for weight in mine]
    optimizer = torch.optim.SGD(parameters, lr=RATE)

    for step in range(STEPS):
        optimizer.zero_grad()
        received = torch.empty_like(inputs)
        if stage == 0:
            output = forward(inputs, *parameters, tensor_group)
            dist.send(output.detach(), rank + 2)
            dist.recv(received, rank + 2)
            output.backward(received)
        else:
            dist.recv(received, rank - 2)
            output = forward(received.requires_grad_(), *parameters, tensor_group)
            loss = (output - targets).pow(2).mean()
            loss.backward()
            dist.send(received.grad.contiguous(), rank - 2)

        split = compat.Shards([up, down], over=tensor_group)
        norm = compat.clip_grad_norm_([split, gain], MAX_NORM, group=pipeline_group)
        optimizer.step()
        if rank == 3:
            print(f"step {step}: loss {loss.item():.6f}, norm {norm.item():.6f}", flush=True)

    dist.barrier()
    os._exit(0)  # destroying a gloo group can deadlock on the GIL, as it does on torch 2.1


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)  # loopback
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (f"file://{folder}/meeting",), nprocs=4)
