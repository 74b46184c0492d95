"""Tensors of every kind, each with its (byte_size, dense_bytes, storage_bytes) worked by hand."""

import collections
import importlib

import torch

from helpers import build, quietly
from releases import needs

Kind = collections.namedtuple("Kind", "constructor sizes needing")
KINDS = {}


def kind(name, sizes, constructor, needing="float32"):
    KINDS[name] = Kind(constructor, sizes, needing)


def make(name):
    return build(KINDS[name].needing, KINDS[name].constructor)


def coo(indices, values, shape):
    with quietly():
        return torch.sparse_coo_tensor(torch.tensor(indices), values, shape)


def compressed(constructor, values):
    """The 8x8 identity, in as many blocks as there are values."""
    count = len(values)
    return constructor(torch.arange(count + 1), torch.arange(count), values, (8, 8))


def quantized(dtype, *shape):
    return torch.quantize_per_tensor(torch.ones(shape), 0.1, 0, dtype)


def per_channel(axis=0):
    scales, zero_points = torch.ones(10, dtype=torch.float64), torch.zeros(10, dtype=torch.int64)
    return torch.quantize_per_channel(torch.ones(10, 10), scales, zero_points, axis, torch.qint8)


def nested(**options):
    constructor = getattr(torch, "nested", torch).nested_tensor
    return constructor([torch.ones(2, 3), torch.ones(4, 3)], **options)


def wrapper(inner, flattens=True):
    """A float32 10x10 that is made of `inner`."""
    needs("wrapper")

    class Wrapper(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, *arguments):
            raise AssertionError("measuring ran an operator")

    if flattens:
        Wrapper.__tensor_flatten__ = lambda self: (["inner", "note"], None)
    value = torch.Tensor._make_wrapper_subclass(Wrapper, (10, 10), dtype=torch.float32)
    value.inner, value.note = inner, "not a tensor"
    return value


def freed(tensor):
    with quietly():
        tensor.storage().resize_(0)
    return tensor


class Plain(torch.Tensor):
    pass


class PlainParameter(torch.nn.Parameter):
    pass


def fake():
    with importlib.import_module("torch._subclasses.fake_tensor").FakeTensorMode():
        return torch.ones(10, 10)


def int8(count):
    return torch.zeros(count, dtype=torch.int8)


def blocks():
    return torch.eye(2).repeat(4, 1, 1)


kind("dense", (400, 400, 400), lambda: torch.ones(10, 10))
kind("parameter", (400, 400, 400), lambda: torch.nn.Parameter(torch.ones(10, 10)))
kind("two rows", (80, 80, 400), lambda: torch.ones(10, 10)[3:5])
kind("a column", (40, 40, 400), lambda: torch.ones(10, 10)[:, 3])
kind("expanded", (4000, 4000, 40), lambda: torch.ones(10).expand(100, 10))
kind("overlapping", (128, 128, 40), lambda: torch.ones(10).as_strided((8, 4), (1, 0)))
kind("windows", (112, 112, 40), lambda: torch.ones(10).unfold(0, 4, 1))
kind("0-dim", (8, 8, 8), lambda: torch.tensor(1.0, dtype=torch.float64))
kind("empty", (0, 0, 0), lambda: torch.ones(0, 3))
kind("empty view", (0, 0, 400), lambda: torch.ones(10, 10)[:, :0])
kind("2**64 bytes", (2**64, 2**64, 4), lambda: torch.ones(1).expand(2**31, 2**31))
kind(
    "over 2**63 elements",
    (2**82, 2**82, 4),
    lambda: torch.ones(1).expand(2**40, 2**40),
    "counts that wrap",
)
kind("bool", (9, 9, 9), lambda: torch.ones(9, dtype=torch.bool), "bool")
kind("freed", (400, 400, 0), lambda: freed(torch.ones(10, 10)))
kind("COO", (60, 40000, 60), lambda: coo([[0, 1, 2], [0, 1, 2]], torch.ones(3), (100, 100)))
kind("uncoalesced COO", (60, 40000, 60), lambda: coo([[0] * 3] * 2, torch.ones(3), (100, 100)))
kind("hybrid COO", (56, 2000, 56), lambda: coo([[0, 7]], torch.ones(2, 5), (100, 5)))
kind("CSR", (168, 256, 168), lambda: compressed(torch.sparse_csr_tensor, torch.ones(8)), "CSR")
kind("CSC", (168, 256, 168), lambda: compressed(torch.sparse_csc_tensor, torch.ones(8)), "CSC")
kind("BSR", (136, 256, 136), lambda: compressed(torch.sparse_bsr_tensor, blocks()), "BSR")
kind("BSC", (136, 256, 136), lambda: compressed(torch.sparse_bsc_tensor, blocks()), "BSC")
kind("qint8", (100, 100, 100), lambda: quantized(torch.qint8, 10, 10), "qint8")
kind("qint32", (400, 400, 400), lambda: quantized(torch.qint32, 10, 10), "qint32")
kind("quint4x2", (50, 50, 50), lambda: quantized(torch.quint4x2, 10, 10), "quint4x2")
kind("odd quint4x2", (5, 5, 5), lambda: quantized(torch.quint4x2, 9), "quint4x2")
kind("quint2x4", (24, 24, 24), lambda: quantized(torch.quint2x4, 8, 12), "quint2x4")
kind("per-channel qint8", (260, 100, 260), per_channel, "per-channel qint8")
kind("meta", (400, 400, 0), lambda: torch.empty(10, 10, device="meta"), "meta")
kind("Tensor subclass", (80, 80, 400), lambda: Plain._make_subclass(Plain, torch.ones(10, 10)[:2]))
kind("Parameter subclass", (400, 400, 400), lambda: PlainParameter(torch.ones(10, 10)))
# The kinds that only Python can measure.
kind("nested", (72, 72, 72), nested, "nested")
kind("jagged", (96, 72, 96), lambda: nested(layout=torch.jagged), "jagged")
kind("fake", (400, 400, 0), fake, "fake")
kind(
    "masked",
    (50, 40, 50),
    lambda: torch.masked.masked_tensor(torch.ones(10), int8(10).bool()),
    "masked",
)
kind("wrapper", (100, 400, 100), lambda: wrapper(int8(100)), "wrapper")
kind("wrapper of a wrapper", (50, 400, 200), lambda: wrapper(wrapper(int8(200)[:50])), "wrapper")

PYTHON_ONLY = ("nested", "jagged", "fake", "masked", "wrapper", "wrapper of a wrapper")


def zero_tensor(count):
    """One of autograd's zeros, which has no memory."""
    return build("zero tensors", lambda: torch._efficientzerotensor(count))
