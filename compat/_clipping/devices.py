"""What each device can do, and moving a norm between devices."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Iterator

from .._backends.torch import torch
from .._backends.torch.reading import is_fake
from .._backends.torch.tracing import is_jit_tracing, is_tracing
from .._backends.torch.values import PLAIN_TYPES, describe
from .._features.selection import is_present
from .._versions.gates import constant_when_compiled

if TYPE_CHECKING:
    from .._core.annotations import Device, Tensor, TorchDType

BLOCK = 2**18  # elements that are widened at a time
HAS_FOREACH_MUL = is_present("torch.foreach_mul")
# Up to 2.0 the CPU lacks 16-bit kernels, which no attribute shows. They came with the row above.
_HAS_CPU_16_BIT = HAS_FOREACH_MUL
# Up to 2.3, the fused operators lack meta kernels.
_HAS_FUSED_META = is_present("torch.foreach_norm")
_DEVICE_AND_DTYPE = attrgetter("device", "dtype")
_has_float64 = {"cpu": True, "cuda": True, "meta": True, "mps": False, "maia": False}


def is_host(tensor: Tensor) -> bool:
    """Whether reading this tensor's value is free, so that code may branch on it."""
    return tensor.device.type == "cpu" and not is_tracing() and not is_fake(tensor)


def double_on(device: Device) -> TorchDType:
    return torch.float64 if _supports_float64(device.type, device.index) else torch.float32


@constant_when_compiled
def _supports_float64(kind: str, index: int | None) -> bool:
    if kind not in _has_float64:
        try:
            if kind == "xpu" and torch.xpu.is_available():  # it depends on the model
                return bool(torch.xpu.get_device_properties(index).has_fp64)
            empty = torch.empty(0, dtype=torch.float64, device=torch.device(kind, index or 0))
            _has_float64[kind] = empty.dtype is torch.float64
        except (RuntimeError, TypeError):
            _has_float64[kind] = False
    return _has_float64[kind]


def number_on(device: Device, number: float) -> Tensor:
    """A 0-dim double, filled in on the device: a copy from the host would sync."""
    double = double_on(device)
    if double is not torch.float64 and torch.finfo(double).max < number < float("inf"):
        number = torch.finfo(double).max
    return torch.full((), number, dtype=double, device=device)


def moved_to(device: Device, number: Tensor | float) -> Tensor:
    """A number or a 0-dim tensor as a double on the device."""
    if not isinstance(number, torch.Tensor):
        return number_on(device, number)
    if number.device != device and is_host(number):
        return number_on(device, number.item())
    if double_on(device) is torch.float32:
        number = number.float()  # before the move, which a float64 tensor cannot make
    return number.to(device).to(double_on(device))


def has_own_kernels(tensor: Tensor) -> bool:
    """Whether torch computes in this tensor's dtype. If not, it is widened piece by piece."""
    name = describe(tensor.dtype).name
    if name in ("float16", "bfloat16"):
        return _HAS_CPU_16_BIT or tensor.device.type != "cpu"
    return name in ("float32", "float64", "complex64", "complex128")


def can_fuse(tensors: list[Tensor], foreach: bool | None) -> bool:
    """Whether one `_foreach` operator may take these, which share a device and a dtype."""
    first = tensors[0]
    if foreach is False or first.device.type in ("xla", "lazy") or is_jit_tracing():
        return False
    if first.device.type == "meta" or is_fake(first):
        return _HAS_FUSED_META
    return is_tracing() or all(tensor.__class__ in PLAIN_TYPES for tensor in tensors)


def by_device_and_dtype(tensors: list[Tensor]) -> list[list[Tensor]]:
    if tensors and not is_tracing() and len(set(map(_DEVICE_AND_DTYPE, tensors))) == 1:
        return [tensors]  # as nearly always, and at half the cost
    groups: dict[tuple[Device, TorchDType], list[Tensor]] = {}
    for tensor in tensors:
        groups.setdefault((tensor.device, tensor.dtype), []).append(tensor)
    return list(groups.values())


def is_complex(tensor: Tensor) -> bool:
    return describe(tensor.dtype).kind == "complex"


def widened(tensor: Tensor, real: TorchDType) -> Tensor:
    """The tensor as `real`, or as the complex type that is made of it."""
    if is_complex(tensor):
        return tensor.to(torch.complex128 if real is torch.float64 else torch.complex64)
    return tensor.to(real)


def pieces(tensor: Tensor) -> Iterator[Tensor]:
    """Views of at most a block each, that cover the tensor whatever its strides."""
    count = tensor.numel()
    if count <= BLOCK:
        yield tensor
        return
    length = tensor.size(0)
    if length == 1:
        yield from pieces(tensor[0])
        return
    step = max(1, BLOCK // (count // length))
    for start in range(0, length, step):  # torch's lazy device cannot write through split()
        yield from pieces(tensor.narrow(0, start, min(step, length - start)))
