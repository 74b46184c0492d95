"""What each device can do, and moving a number between devices."""

from __future__ import annotations

from operator import attrgetter

from .._backends.torch import has, torch
from .._backends.torch.reading import is_fake
from .._backends.torch.tracing import is_compiling, is_jit_tracing, is_tracing
from .._backends.torch.values import are_plain, describe
from .._core.annotations import Device, Tensor, TorchDType
from .._core.rounding import INF
from .._versions.gates import constant_when_compiled

# By type of device. Others are asked. Ascend's npu can make a float64 tensor, but its casts give
# float32, and its HCCL refuses to reduce one.
_has_float64 = {"cpu": True, "cuda": True, "meta": True, "mps": False, "maia": False, "npu": False}


def is_host(tensor: Tensor) -> bool:
    """Whether reading this tensor's value is free, so that code may branch on it."""
    return tensor.device.type == "cpu" and not is_tracing() and not is_fake(tensor)


def widest_float(device: Device) -> TorchDType:
    """float64, or float32 on a device that cannot compute in float64."""
    if _supports_float64(device.type, device.index):
        return torch.float64
    return torch.float32


@constant_when_compiled
def _supports_float64(kind: str, index: int | None) -> bool:
    if kind not in _has_float64:
        try:
            if kind == "xpu" and torch.xpu.is_available():  # only some Intel GPUs have float64
                return bool(torch.xpu.get_device_properties(index).has_fp64)
            empty = torch.empty(0, dtype=torch.float64, device=torch.device(kind, index or 0))
            _has_float64[kind] = empty.dtype is torch.float64
        except (RuntimeError, TypeError):
            _has_float64[kind] = False
    return _has_float64[kind]


def number_on(device: Device, number: float) -> Tensor:
    """A 0-dim tensor of the widest float, filled in on the device: a copy to it would sync."""
    wide = widest_float(device)
    if wide is not torch.float64 and torch.finfo(wide).max < number < INF:
        number = torch.finfo(wide).max
    if is_compiling():  # after `full`, a compiler recompiles for each new number
        return torch.ones((), dtype=wide, device=device) * number
    return torch.full((), number, dtype=wide, device=device)


def moved_to(device: Device, number: Tensor | float) -> Tensor:
    """A number or a 0-dim tensor, as the widest float on the device."""
    if not isinstance(number, torch.Tensor):
        return number_on(device, number)
    if number.device != device and is_host(number):
        return number_on(device, number.item())
    wide = widest_float(device)
    if wide is torch.float32:
        number = number.float()  # before the move, which a float64 tensor cannot make
    return number.to(device).to(wide)


def has_own_kernels(tensor: Tensor) -> bool:
    """Whether torch computes in this tensor's dtype. If not, it is widened piece by piece."""
    name = describe(tensor.dtype).name
    if name in ("float16", "bfloat16"):
        return has.cpu_16_bit or tensor.device.type != "cpu"
    return name in ("float32", "float64", "complex64", "complex128")


def can_fuse(tensors: list[Tensor], foreach: bool | None) -> bool:
    """Whether one `_foreach` operator may take these, which share a device and a dtype."""
    first = tensors[0]
    if foreach is False or first.device.type in ("xla", "lazy") or is_jit_tracing():
        return False
    if is_compiling():
        return has.foreach_meta
    if first.device.type == "meta" and not has.foreach_meta:
        return False
    if is_fake(first):
        return has.foreach_meta and all(map(is_fake, tensors))
    return are_plain(tensors)


def by_device_and_dtype(tensors: list[Tensor]) -> list[list[Tensor]]:
    if not is_tracing() and _are_all_alike(tensors):
        return [tensors]  # the usual case, at half the cost of the loop
    groups: dict[tuple[Device, TorchDType], list[Tensor]] = {}
    for tensor in tensors:
        groups.setdefault((tensor.device, tensor.dtype), []).append(tensor)
    return list(groups.values())


def _are_all_alike(tensors: list[Tensor]) -> bool:
    if len(set(map(attrgetter("dtype"), tensors))) != 1:
        return False
    # Reading `device` makes a new object for each tensor, which shows in the benchmarks.
    if getattr(tensors[0], "is_cpu", False):
        return all(map(attrgetter("is_cpu"), tensors))
    return len(set(map(attrgetter("device"), tensors))) == 1


def is_complex(tensor: Tensor) -> bool:
    return describe(tensor.dtype).kind == "complex"


def widened(tensor: Tensor, real: TorchDType) -> Tensor:
    """The tensor as `real`, or as the complex type that is made of it."""
    if not is_complex(tensor):
        return tensor.to(real)
    return tensor.to(torch.complex128 if real is torch.float64 else torch.complex64)
