"""A small ZeRO-style trainer on two gloo ranks, with no version check of its own.

Each rank owns half of the parameters: it alone keeps their gradients and optimizer state.
"""

import datetime
import os
import socket
import tempfile

import torch
import torch.distributed as dist

import compat

BUCKET_BYTES = 1024
MAX_NORM = 0.5
RANKS = 2
STEPS = 8


def make_problem():
    torch.manual_seed(0)
    layers = [
        torch.nn.Linear(8, 32),
        torch.nn.Tanh(),
        torch.nn.Linear(32, 16),
        torch.nn.Linear(16, 1),
    ]
    inputs = torch.randn(64, 8)
    return torch.nn.Sequential(*layers), inputs, inputs.sum(1, keepdim=True)


def buckets(tensors):
    """Runs of tensors, each of which fits in one message unless it is a single tensor."""
    bucket, size = [], 0
    for tensor in tensors:
        if bucket and size + compat.byte_size(tensor) > BUCKET_BYTES:
            yield bucket
            bucket, size = [], 0
        bucket.append(tensor)
        size += compat.byte_size(tensor)
    yield bucket


def sum_onto(owner, grads):
    for bucket in buckets(grads):
        flat = torch.cat([grad.reshape(-1) for grad in bucket])
        dist.reduce(flat, owner)
        for grad, part in zip(bucket, flat.split([compat.numel(grad) for grad in bucket])):
            grad.copy_(part.view_as(grad))


def say(line):
    print(line + "\n", end="", flush=True)  # one write, so that the ranks' lines do not mix


def train(rank, meeting):
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group(
        "gloo", init_method=meeting, rank=rank, world_size=RANKS, timeout=timeout
    )
    model, inputs, targets = make_problem()
    shards = [list(model.parameters())[owner::RANKS] for owner in range(RANKS)]
    optimizer = torch.optim.SGD(shards[rank], lr=0.1, momentum=0.9)

    for step in range(STEPS):
        model.zero_grad()
        loss = (model(inputs[rank::RANKS]) - targets[rank::RANKS]).pow(2).sum() / len(inputs)
        loss.backward()
        for owner, shard in enumerate(shards):
            sum_onto(owner, [parameter.grad for parameter in shard])
            if owner != rank:
                for parameter in shard:
                    parameter.grad = None

        norm = compat.clip_grad_norm_(model.parameters(), MAX_NORM, group=dist.group.WORLD)
        optimizer.step()
        for owner, shard in enumerate(shards):
            for parameter in shard:
                dist.broadcast(parameter.data, owner)

        loss = loss.detach().reshape(1)
        dist.all_reduce(loss)
        if rank == 0:
            say(
                f"step {step}: loss {compat.as_double(loss):.6f}, norm {compat.as_double(norm):.6f}"
            )

    held = [model, optimizer, [parameter.grad for parameter in model.parameters()]]
    for (device, dtype), size in compat.bytes_breakdown(held).items():
        say(f"rank {rank}: {size} bytes of {dtype} on {device}")
    dist.barrier()
    os._exit(0)  # destroying a gloo group can deadlock on the GIL, as it does on torch 2.1


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)  # loopback
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (f"file://{folder}/meeting",), nprocs=RANKS)
