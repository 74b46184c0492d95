"""Version gates, sizes, gradient clipping and a scan, across torch and onnxruntime releases."""

from ._clipping.api import (
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    clip_tensors_,
    get_total_norm,
)
from ._clipping.shards import Shards
from ._errors import CompatError
from ._features.selection import supports
from ._feeds.api import bind_feeds, coerce_feeds
from ._pooling.api import lp_pool1d, lp_pool2d, lp_pool3d
from ._scalars.api import as_double, cast_scalar
from ._sizes.dtypes import convert_dtype, element_bits, element_size
from ._sizes.lookups import params_bytes
from ._sizes.totals import bytes_breakdown, register_parts, storage_bytes, storage_id, total_bytes
from ._sizes.value import byte_size, dense_bytes, numel
from ._versions.detection import Installation, detect
from ._versions.gates import at_least, matches, require
from ._versions.version import Version, parse_version

__version__ = "0.6.0"

__all__ = [
    "CompatError",
    "Installation",
    "Shards",
    "Version",
    "as_double",
    "at_least",
    "bind_feeds",
    "byte_size",
    "bytes_breakdown",
    "cast_scalar",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "clip_tensors_",
    "coerce_feeds",
    "convert_dtype",
    "dense_bytes",
    "detect",
    "element_bits",
    "element_size",
    "get_total_norm",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "matches",
    "numel",
    "params_bytes",
    "parse_version",
    "register_parts",
    "require",
    "storage_bytes",
    "storage_id",
    "supports",
    "total_bytes",
]
