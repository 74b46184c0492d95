"""Collecting gradients, and changing them in place."""

from __future__ import annotations

from typing import Any, Iterator

from .._backends.torch import torch
from .._backends.torch.values import SPARSE_PARTS, describe, is_dtensor, is_nested
from .._backends.torch.variants import adapters
from .._core.dtypes import BY_NAME
from .._core.formats import COMPLEX_PARTS, FLOAT_FORMATS
from .._core.rounding import round_to
from .._errors import CompatTypeError, CompatValueError, type_name
from .._scalars.reading import to_double
from . import norms
from .distributed import reduced
from .sparse import stored_values, summed

_EPSILON = 1e-6  # torch's
# Powers of two that are normal numbers in each type.
_SMALLEST_FACTOR = {torch.float32: 2.0**-126, torch.float64: 2.0**-1022}


def listed(tensors: Any) -> list[Any]:
    """One tensor or any iterable of them, as a list without the Nones."""
    if isinstance(tensors, torch.Tensor):
        return [tensors]
    if not hasattr(tensors, "__iter__"):
        raise CompatTypeError(f"expected tensors, not {type_name(tensors)}")
    found = [tensor for tensor in tensors if tensor is not None]
    for tensor in found:
        if not isinstance(tensor, torch.Tensor):
            raise CompatTypeError(f"expected tensors, but one is a {type_name(tensor)}")
    return found


def of(parameters: Any) -> list[Any]:
    grads = (parameter.grad for parameter in listed(parameters))
    return [grad for grad in grads if grad is not None]


def checked(tensors: Any) -> list[Any]:
    found = listed(tensors)
    for dtype, layout in {(tensor.dtype, tensor.layout) for tensor in found}:
        if describe(dtype).kind not in ("float", "complex"):
            raise CompatTypeError(f"expected float or complex tensors, but one is {dtype}")
        if layout is not torch.strided and str(layout) not in SPARSE_PARTS:
            raise CompatTypeError(f"expected dense or sparse tensors, but one is {layout}")
    for tensor in found:
        if is_nested(tensor):
            raise CompatTypeError("expected dense or sparse tensors, but one is nested")
        if tensor.layout is torch.strided and _is_freed(_local(tensor)):
            raise CompatValueError("a tensor's storage has been freed: gather it before this call")
    return found


def _is_freed(tensor: Any) -> bool:
    """Whether its storage was resized to 0, as FSDP does. Reading it would segfault.

    `values.readable` checks the whole span, which costs too much for every gradient of every step.
    """
    try:
        storage = adapters.storage(tensor)
    except RuntimeError:  # some wrappers and devices have no storage to show
        return False
    # Other devices may keep a tensor's data outside its storage.
    return not storage.size and storage.device.startswith(("cpu", "cuda")) and tensor.numel() > 0


def _local(tensor: Any) -> Any:
    return tensor._local_tensor if is_dtensor(tensor) else tensor


def as_norm(total_norm: Any) -> Any:
    """A caller's norm as a 0-dim tensor, left on its accelerator if it is on one."""
    if is_dtensor(total_norm) and total_norm.numel() == 1:
        total_norm = reduced(total_norm)._local_tensor
    is_one_number = isinstance(total_norm, torch.Tensor) and total_norm.numel() == 1
    if is_one_number and not norms.is_host(total_norm.device):
        return norms.as_double_on(total_norm.detach(), total_norm.device).reshape(())
    number = to_double(total_norm, "total_norm")
    if number < 0:
        raise CompatValueError(f"total_norm must be zero or more, not {number}")
    return torch.tensor(number, dtype=torch.float64)


def scale(grads: list[Any], max_norm: float, total_norm: Any, foreach: bool | None) -> None:
    with torch.no_grad():
        if norms.is_host(total_norm.device) and max_norm / (total_norm.item() + _EPSILON) >= 1:
            return
        for (device, dtype), group in norms.by_device_and_dtype(map(_writable, grads)).items():
            real = _working_type(dtype)
            factors = _factors(max_norm, norms.as_double_on(total_norm, device), real)
            # Other devices may have no fused kernel.
            if dtype is real and foreach is not False and device.type in ("cpu", "cuda"):
                for factor in factors:
                    adapters.multiply(group, factor)
            else:
                for piece in (piece for tensor in group for piece in _editable(tensor)):
                    for factor in factors:
                        piece.mul_(factor)


def clamp(parameters: Any, limit: float) -> None:
    owners = [parameter for parameter in listed(parameters) if parameter.grad is not None]
    checked(of(owners))
    with torch.no_grad():
        for owner in owners:
            if is_dtensor(owner.grad):
                owner.grad = reduced(owner.grad)
            grad = owner.grad
            name = describe(grad.dtype).name
            held = round_to(limit, BY_NAME[COMPLEX_PARTS.get(name, name)], saturate=True)
            entries = summed(grad)
            for piece in _editable(_writable(entries)):
                _as_real(piece).clamp_(-held, held)
            if entries is not grad:
                grad.copy_(entries.to(grad.dtype))


def _writable(grad: Any) -> Any:
    """A dense view that holds each of the gradient's stored elements once."""
    if grad.layout is torch.sparse_coo:
        grad.copy_(grad.clone())  # autograd may give several embeddings the same values
    tensor = stored_values(_local(grad))
    if not tensor.is_contiguous():
        for dim, stride in enumerate(tensor.stride()):
            if stride == 0:  # expanded
                tensor = tensor.narrow(dim, 0, 1)
    return tensor


def _as_real(tensor: Any) -> Any:
    if tensor.dtype.is_floating_point:
        return tensor
    # Clamping is symmetric, so it may go through a lazy conjugate to the stored numbers.
    return torch.view_as_real(tensor.conj() if getattr(tensor, "is_conj", bool)() else tensor)


def _working_type(dtype: Any) -> Any:
    return torch.float64 if describe(dtype).name in ("float64", "complex128") else torch.float32


def _editable(tensor: Any) -> Iterator[Any]:
    """Pieces to change in place. A narrow type's are float32 copies, which are written back."""
    real = _working_type(tensor.dtype)
    for piece in norms.pieces(tensor):
        wide = norms.widened(piece, real)
        yield wide
        if wide.dtype is not piece.dtype:
            piece.copy_(wide)


def _factors(max_norm: float, total_norm: Any, dtype: Any) -> list[Any]:
    """The clipping coefficient as two factors, since it may be too small for one number."""
    smallest = _SMALLEST_FACTOR[dtype]
    largest = FLOAT_FORMATS[describe(total_norm.dtype).name].largest
    divisor = total_norm + _EPSILON
    # A number over a tensor would take a reciprocal, which rounds twice and can underflow.
    first = torch.full_like(divisor, max_norm).div_(divisor).clamp_(smallest, 1)
    rest = torch.full_like(divisor, min(max_norm / smallest, largest)).div_(divisor).clamp_(max=1)
    if norms.is_host(rest.device) and rest.item() == 1:
        return [first.to(dtype)]
    return [first.to(dtype), rest.to(dtype)]
