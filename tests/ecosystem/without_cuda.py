"""Letting libraries that assume CUDA run on the CPU. Their own logic runs unchanged."""

import contextlib
import functools
from unittest import mock

import torch


def stub_cuda():
    """For the rest of this rank's life, streams do nothing and the current device is the CPU."""
    stream = mock.MagicMock()
    torch.cuda.current_device = lambda: "cpu"
    torch.cuda.Stream = torch.cuda.Event = torch.cuda.current_stream = lambda *_, **__: stream
    torch.cuda.stream = lambda stream: contextlib.nullcontext()
    torch.cuda.synchronize = torch.Tensor.record_stream = lambda *_: None
    if not isinstance(torch.tensor, functools.partial):
        torch.tensor = functools.partial(_on_the_cpu, torch.tensor)
        torch.zeros = functools.partial(_on_the_cpu, torch.zeros)


def _on_the_cpu(make, *arguments, **options):
    return make(*arguments, **{**options, "device": "cpu"})


def type_as_on_cuda(tensor, *target, real=torch.Tensor.type):
    """`Tensor.type`, whose answer names CUDA. Given a target, it converts as usual."""
    return real(tensor, *target) if target else real(tensor).replace("torch.", "torch.cuda.")
