"""One small transformer on four ranks, in five parallel layouts, each clipped with one recipe.

    torchrun --nproc-per-node 4 transformer_training.py tensor_and_pipeline

A layout takes the whole model, and gives this rank's part, its backward pass and its clip.
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

import compat

WORDS, WIDTH, HEAD_WIDTH = 16, 8, 2
MAX_NORM = 1.0
STEPS = 12
COLUMNS, ROWS = ("query", "key", "value", "up"), ("mix", "down")  # how tensor parallelism splits


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        for name in COLUMNS + ROWS:
            setattr(self, name, nn.Linear(WIDTH, WIDTH, bias=False))
        self.enter = self.leave = lambda x: x  # tensor parallelism by hand communicates in these

    def forward(self, x):
        x = x + self.leave(self.attend(self.enter(self.first_norm(x))))
        return x + self.leave(self.down(torch.tanh(self.up(self.enter(self.second_norm(x))))))

    def attend(self, x):
        batch, length, _ = x.shape
        query, key, value = (
            layer(x).view(batch, length, -1, HEAD_WIDTH).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = torch.softmax(query @ key.transpose(2, 3), -1) @ value
        return self.mix(mixed.transpose(1, 2).reshape(batch, length, -1))


class Transformer(nn.Module):
    """It learns to reverse its input. The first and the last layer share one weight."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())

    def forward(self, words):
        return self.loss(self.blocks(self.embedding(words)), words)

    def loss(self, x, words):
        scores = functional.linear(x, self.embedding.weight)
        return functional.cross_entropy(scores.view(-1, WORDS), words.flip(1).reshape(-1))


def data_parallel(model, place, places):
    def backward(words, scale):
        scale(model(words.chunk(places)[place])).backward()

    def clip():
        return compat.clip_grad_norm_(model, MAX_NORM)

    return model, backward, clip


def ddp(model):
    return data_parallel(nn.parallel.DistributedDataParallel(model), dist.get_rank(), 4)


def fsdp_wrapper(model):
    from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

    options = {"device_id": model.embedding.weight.device, "use_orig_params": True}
    model.blocks = nn.Sequential(*(FSDP(block, **options) for block in model.blocks))
    return data_parallel(FSDP(model, **options), dist.get_rank(), 4)


def fsdp2(model, mesh=None):
    from torch.distributed.fsdp import fully_shard

    if mesh is None:
        mesh = dist.init_device_mesh(model.embedding.weight.device.type, (4,))
    for module in [*model.blocks, model]:
        fully_shard(module, mesh=mesh)
    return data_parallel(model, mesh.get_local_rank(), mesh.size())


def fsdp2_and_tensor(model):
    from torch.distributed.tensor import parallel

    kind = model.embedding.weight.device.type
    mesh = dist.init_device_mesh(kind, (2, 2), mesh_dim_names=("data", "tensor"))
    plan = {name: parallel.ColwiseParallel() for name in COLUMNS}
    plan.update({name: parallel.RowwiseParallel() for name in ROWS})
    for block in model.blocks:
        parallel.parallelize_module(block, mesh["tensor"], plan)
    return fsdp2(model, mesh["data"])


def keep_my_part(model):
    """Ranks 0 and 1 halve the first block, and ranks 2 and 3 the second. All hold the embedding."""
    stage, half = divmod(dist.get_rank(), 2)
    model.blocks = block = model.blocks[stage]
    for name in COLUMNS + ROWS:
        layer = getattr(block, name)
        layer.weight = nn.Parameter(layer.weight.data.chunk(2, int(name in ROWS))[half].clone())
    return block


def tensor_and_pipeline(model):
    stage, half = divmod(dist.get_rank(), 2)
    tensor_group = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][stage]
    pipeline_group = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][half]
    peer = dist.get_rank() ^ 2
    block = keep_my_part(model)
    shared = model.embedding.weight
    weights = [getattr(block, name).weight for name in COLUMNS + ROWS]

    def summed(part):
        total = part.detach().clone()
        dist.all_reduce(total, group=tensor_group)
        return total

    def enter(x):
        x.register_hook(summed)
        return x

    block.enter = enter
    block.leave = lambda part: part + (summed(part) - part.detach())  # with the part's gradient

    def backward(words, scale):
        received = shared.new_empty((*words.shape, WIDTH))
        if stage == 0:
            output = block(model.embedding(words))
            scale(output.sum())  # a GradScaler must see a loss on every rank
            dist.send(output.detach(), peer)
            dist.recv(received, peer)
            output.backward(received)
        else:
            dist.recv(received, peer)
            scale(model.loss(block(received.requires_grad_()), words)).backward()
            dist.send(received.grad.contiguous(), peer)
        dist.all_reduce(shared.grad, group=pipeline_group)

    def clip():
        counted = [compat.Shards(weights, over=tensor_group), block]
        if stage == 0:
            counted.append(shared)
        norm = compat.clip_grad_norm_(counted, float("inf"), group=pipeline_group)
        compat.clip_grads_with_norm_(model, MAX_NORM, norm)
        return norm

    return model, backward, clip


def batches(device):
    generator = torch.Generator().manual_seed(1)
    shape = (STEPS, 8, 4)
    return torch.randint(0, WORDS, shape, generator=generator, device="cpu").long().to(device)


def train(model, backward, clip, device, scaler=None):
    """Gives each step's norm."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for words in batches(device):
        optimizer.zero_grad()
        if scaler is None:
            backward(words, lambda loss: loss)
            norm = clip()
            optimizer.step()
        else:
            backward(words, scaler.scale)
            scaler.unscale_(optimizer)
            norm = clip()
            scaler.step(optimizer)
            scaler.update()
        yield float(norm)


LAYOUTS = [ddp, fsdp_wrapper, fsdp2, fsdp2_and_tensor, tensor_and_pipeline]

if __name__ == "__main__":
    layout = {each.__name__: each for each in LAYOUTS}[sys.argv[1]]
    dist.init_process_group("gloo")
    for step, norm in enumerate(train(*layout(Transformer()), "cpu")):
        if dist.get_rank() == 0:
            print(f"step {step}: norm {norm:.6f}", flush=True)
    dist.barrier()
    os._exit(0)  # destroying a gloo group can deadlock on the GIL, as it does on torch 2.1
