"""Quantized layers that pack several weights into each integer, as in hqq, GPTQ and AWQ.

A 4-bit layer of 128 by 64 may store 1,024 words of int32, and some scales. Its size is still 8,192
weights and its bias, which only its `in_features` and `out_features` tell.
"""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from .._core.loaded import is_tensor
from .._errors import CompatValueError, type_name
from .dtypes import sized_dtype

# What GPTQ and AWQ, compressed-tensors and hqq call the words. hqq may view them as floats.
_NAMES_OF_WORDS = ("qweight", "weight_packed", "W_q")


class Packed(NamedTuple):
    words: Any  # the tensor that holds the weights
    weights: int  # how many it stands for


def words_of(layer: Any, numel: Callable[[Any], int]) -> Packed | None:
    """None if the layer is not packed."""
    named = [
        name for name in _NAMES_OF_WORDS if name in layer._parameters or name in layer._buffers
    ]
    weights = _features(layer)
    if weights is None:
        if named:
            raise CompatValueError(
                f"a {type_name(layer)} keeps its weights packed, and does not state in_features "
                "and out_features: measure the model before you quantize it, or use total_bytes"
            )
        return None
    own = {**layer._parameters, **layer._buffers}
    tensors = [tensor for tensor in own.values() if tensor is not None]
    candidates = [own[name] for name in named if own[name] is not None]
    candidates += [tensor for tensor in tensors if _could_hold(tensor, weights, numel)]
    # A pruned layer may keep integers beside its whole weight, and bitsandbytes' parameter gives
    # its whole size itself.
    if not candidates or any(numel(tensor) >= weights for tensor in tensors):
        return None
    return Packed(max(candidates, key=numel), weights)


def _features(layer: Any) -> int | None:
    """Inputs times outputs. Older GPTQ layers spell the names without an underscore."""
    stated = vars(layer)
    inputs = stated.get("in_features", stated.get("infeatures"))
    outputs = stated.get("out_features", stated.get("outfeatures"))
    return inputs * outputs if type(inputs) is int and type(outputs) is int else None


def _could_hold(tensor: Any, weights: int, numel: Callable[[Any], int]) -> bool:
    """Whether these are integers with a bit or more for each weight, unlike a counter of steps."""
    dtype = tensor.dtype
    if dtype.is_floating_point:
        return False
    bits = sized_dtype(dtype).bits()
    return numel(tensor) > 1 and numel(tensor) * bits >= weights


def bias_of(layer: Any) -> list[Any]:
    """A packed layer's bias, which may be a parameter, a buffer or a plain attribute."""
    bias = getattr(layer, "bias", None)
    return [bias] if is_tensor(bias) else []
