"""The speed of clipping beside torch's own. `python clipping.py cuda` times 1B elements there."""

import sys

import torch

from timing import compare, heading, timed

LAYER = [(768, 256), (768,), (1024, 256), (1024,), (256, 1168), (256,)]
SHAPES = {"38M": LAYER * 50, "2,000 tiny": [(4, 4), (4,)] * 1000, "1B": [(4096, 3344)] * 73}
NORM, VALUE = "clip_grad_norm_(parameters, 1.0)", "clip_grad_value_(parameters, 0.5)"
CPU_CASES = [
    ("38M", "float32", "norm", NORM, 1.1),
    ("38M", "bfloat16", "norm", NORM, 1.25),
    ("38M", "float16", "norm", NORM, 1.25),
    ("38M", "float64", "norm", NORM, None),
    ("38M", "float32", "norm, under the limit", "clip_grad_norm_(parameters, 1e9)", 0.8),
    ("38M", "float32", "norm, p = 1", "clip_grad_norm_(parameters, 1.0, 1)", 1.25),
    ("38M", "float32", "norm, p = 3", "clip_grad_norm_(parameters, 1.0, 3)", None),
    ("38M", "bfloat16", "value", VALUE, 1.25),
    ("2,000 tiny", "float32", "norm", NORM, None),
    ("2,000 tiny", "bfloat16", "norm", NORM, 1.5),
    ("2,000 tiny", "float32", "value", VALUE, 3),
]
CUDA_CASES = [("1B", dtype, "norm", NORM, 1.15) for dtype in ("float32", "bfloat16")]


def run(device, size, dtype, what, call, target):
    originals = [
        torch.randn(shape, device=device).to(getattr(torch, dtype)) for shape in SHAPES[size]
    ]
    parameters = [torch.nn.Parameter(torch.empty_like(each)) for each in originals]
    for parameter, original in zip(parameters, originals):
        parameter.grad = original.clone()
    names = {"parameters": parameters, "originals": originals}
    wait = f"torch.{device}.synchronize()"
    restore = f"torch._foreach_copy_([p.grad for p in parameters], originals); {wait}"
    ours, theirs = (
        timed(f"{module}.{call}; {wait}", 1, restore, **names)
        for module in ("compat", "torch.nn.utils")
    )
    compare(f"{what}, {size} {dtype}", "torch's own", target, ours, theirs)


if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cpu"
    heading()
    for case in CPU_CASES if device == "cpu" else CUDA_CASES:
        run(device, *case)
