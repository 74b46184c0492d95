"""The speed of clipping beside torch's own. `python clipping.py cuda` times 1B elements there.

A second argument keeps only the cases whose names hold it.
"""

import sys

import torch
import torch.distributed as dist

import compat
from timing import compare, heading, timed

LAYER = [(768, 256), (768,), (1024, 256), (1024,), (256, 1168), (256,)]
SHAPES = {"38M": LAYER * 50, "2,000 tiny": [(4, 4), (4,)] * 1000, "1B": [(4096, 3344)] * 73}
CALLS = {
    "norm": lambda module, parameters: module.clip_grad_norm_(parameters, 1.0),
    "norm, under the limit": lambda module, parameters: module.clip_grad_norm_(parameters, 1e9),
    "norm, p = 1": lambda module, parameters: module.clip_grad_norm_(parameters, 1.0, 1),
    "norm, p = 3": lambda module, parameters: module.clip_grad_norm_(parameters, 1.0, 3),
    "value": lambda module, parameters: module.clip_grad_value_(parameters, 0.5),
}
# The model, its dtype, the call, and the ratio to reach.
CPU_CASES = [
    ("38M", "float32", "norm", 1.1),
    ("38M", "float32", "norm, under the limit", 0.7),
    ("38M", "bfloat16", "norm", 1.7),
    ("38M", "float16", "norm", 1.25),
    ("38M", "float64", "norm", 1.1),
    ("38M", "float32", "norm, p = 1", 1.25),
    ("38M", "float32", "norm, p = 3", None),
    ("38M", "bfloat16", "value", 1.25),
    ("2,000 tiny", "float32", "norm", None),
    ("2,000 tiny", "bfloat16", "norm", 1.25),
    ("2,000 tiny", "float32", "value", 2),
]
DEVICE_CASES = [("1B", dtype, "norm", 1.15) for dtype in ("float32", "bfloat16")]
DEVICE, WANTED = [*sys.argv[1:], "cpu"][0], "".join(sys.argv[2:])


def model_of(shapes, dtype):
    """Parameters, and a function that puts their gradients back."""
    originals = [torch.randn(shape, device=DEVICE).to(getattr(torch, dtype)) for shape in shapes]
    parameters = [torch.nn.Parameter(torch.empty_like(each)) for each in originals]
    for parameter, original in zip(parameters, originals):
        parameter.grad = original.clone()
    return parameters, lambda: torch._foreach_copy_([p.grad for p in parameters], originals)


def side_by_side(name, target, ours, theirs, restore):
    wait = getattr(torch, DEVICE).synchronize
    sides = [
        timed("clip(); wait()", 1, "restore(); wait()", clip=clip, restore=restore, wait=wait)
        for clip in (ours, theirs)
    ]
    compare(name, "torch's own", target, *sides)


def eager(size, dtype, call, target):
    name = f"{call}, {size} {dtype}"
    if WANTED in name:
        parameters, restore = model_of(SHAPES[size], dtype)
        clips = [lambda m=m: CALLS[call](m, parameters) for m in (compat, torch.nn.utils)]
        side_by_side(name, target, *clips, restore)


def compiled(dtype):
    """The operators that the compiler is given, and then a step of inductor's code."""
    name = f"compiled norm, {dtype}"
    if WANTED not in name:
        return
    parameters, restore = model_of(LAYER * 10 if DEVICE == "cpu" else SHAPES["1B"], dtype)
    operators, clips = [], []

    def counted(graph, inputs):
        operators.append(sum(node.op.startswith("call") for node in graph.graph.nodes))
        return torch._dynamo.lookup_backend("inductor")(graph, inputs)

    for module in (compat, torch.nn.utils):
        clip = torch.compile(module.clip_grad_norm_, backend=counted, fullgraph=True)
        clips.append(lambda clip=clip: clip(parameters, 1.0))
    side_by_side(name, 1.25, *clips, restore)
    print(f"  operators: {operators[0]} against {operators[1]}, {operators[0] / operators[1]:.2f}")


def many_ranks():
    """Host time alone: torch's fake process group sends nothing."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=0, world_size=16384, store=FakeStore())
    tensor = torch.ones(10, device=DEVICE)
    sides = [
        timed("compat.clip_tensors_(tensor, 1.0, group=group)", 5, tensor=tensor, group=group)
        for group in (dist.group.WORLD, dist.new_group(list(range(8))))
    ]
    compare("a call over 16,384 ranks", "over 8 ranks", 10, *sides)
    dist.destroy_process_group()


def beside_another_model():
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=0, world_size=8, store=FakeStore())
    mesh = dist.init_device_mesh(DEVICE, (8,))
    parameters, _ = model_of([(4,)], "float32")
    clip = timed("compat.clip_grad_norm_(parameters, 1e9)", 20, parameters=parameters)
    alone = min(clip() for _ in range(25))
    other = torch.nn.Sequential(*(torch.nn.Linear(8, 8, device=DEVICE) for _ in range(300)))
    for module in [*other, other]:
        fully_shard(module, mesh=mesh)
    name = "one parameter, beside an FSDP2 model of 600"
    compare(name, "before that model was made", 1.1, clip, lambda: alone)
    with torch.no_grad():
        other(torch.ones(8, device=DEVICE))
    compare("  after that model's first forward pass", "the same", 1.1, clip, lambda: alone)
    dist.destroy_process_group()


if __name__ == "__main__":
    # torchrun gives each rank one thread.
    for threads in sorted({torch.get_num_threads(), 1} if DEVICE == "cpu" else {1}):
        torch.set_num_threads(threads)
        heading()
        for case in CPU_CASES if DEVICE == "cpu" else DEVICE_CASES:
            eager(*case)
    for dtype in ("float32", "bfloat16"):
        compiled(dtype)
    if WANTED in "ranks":
        many_ranks()
    if WANTED in "another model":
        beside_another_model()
