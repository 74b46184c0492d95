"""The table of upstream changes. Code asks for a row by name, and never for a release number."""

from typing import Any, Callable, Optional


class Change:
    """Something that a framework offers from the release `since` on, or else a fallback."""

    def __init__(
        self,
        feature: str,
        capability: Optional[str],
        since: Optional[str] = None,
        probe: Optional[str] = None,
        note: str = "",
        pull: int = 0,
        confirm: Optional[Callable[[Any], bool]] = None,
        is_private: bool = False,
    ) -> None:
        self.feature = feature  # the name that `supports` takes, unless the row is private
        self.framework, self.adapter = feature.split(".")
        self.capability = capability  # the job that it does, if the row is an adapter
        self.since = since
        self.probe = probe  # an attribute that exists where the feature does, if any does
        self.note = note
        self.pull = pull  # the number of the upstream pull request
        self.confirm = confirm  # examines the probed attribute
        self.is_private = is_private


# Better ways to do a job. Under `override_version` the library does as that release would.
# Within a capability the newest row comes first, and the fallback last.
# fmt: off
_ROUTES = (
    Change("torch.itemsize", "element_size", "2.1", "Tensor.itemsize",
        "tensors and dtypes have itemsize, which torch.compile can trace", 98322),
    Change("torch.element_size_method", "element_size"),
    Change("torch.data_address", "storage", "2.3", "_C._data_address",
        "a copy-on-write storage tells its address without being copied", 117053),
    Change("torch.untyped_storage", "storage", "2.0", "Tensor.untyped_storage",
        "untyped_storage() counts bytes, and storage() starts to warn", 91414),
    Change("torch.typed_storage", "storage"),
    Change("torch.mkldnn_nbytes", "mkldnn_buffer", "2.4", "ops.mkldnn._nbytes",
        "an mkldnn tensor tells its address and padded size"),
    Change("torch.mkldnn_hidden", "mkldnn_buffer"),
    Change("torch.vector_norm", "row_norms", "1.9", "linalg.vector_norm",
        "linalg.vector_norm replaces norm", 51099),
    Change("torch.norm_method", "row_norms"),
    Change("torch.foreach_mul", "multiply", "2.1", "ops.aten._foreach_mul_.Tensor",
        "one call multiplies many tensors by a tensor", 106677),
    Change("torch.mul_each", "multiply"),
    Change("torch.foreach_norm", "tensor_norms", "2.4", "ops.aten._foreach_norm.Scalar",
        "one call takes the norms of many tensors in a wider dtype", 125665,
        confirm=lambda operator: "dtype" in str(operator._schema)),
    Change("torch.norm_each", "tensor_norms"),
    Change("torch.foreach_clamp", "clamp", "2.0", "_foreach_clamp_min_",
        "one call clamps many tensors"),
    Change("torch.clamp_each", "clamp"),
    Change("torch.lp_pool", "lp_pool", "2.13", "nn.functional.lp_pool3d",
        "lp_pool takes an infinite order",
        confirm=lambda function: "max_pool3d" in function.__code__.co_names),
    Change("torch.padded_pool", "lp_pool"),
    Change("torch.cpu_16_bit", None, "2.1", None,
        "the CPU has kernels for float16 and bfloat16", is_private=True),
    Change("torch.foreach_meta", None, "2.4", None,
        "the fused operators take meta and fake tensors", is_private=True),
    Change("torch.cpu_unscale", None, "2.6", None,
        "GradScaler's kernel runs on the CPU, and lists can be marked changed", is_private=True),
    Change("torch.compiled_pooling", None, "2.4", None,
        "torch.compile traces our pooling, where older ones crash", is_private=True),
    Change("torch.compiled_clipping", None, "2.13", None,
        "torch.compile traces our clipping, where older ones crash", is_private=True),

    Change("onnxruntime.tensor_size_in_bytes", "byte_size", "1.23", "OrtValue.tensor_size_in_bytes",
        "an OrtValue tells its size in bytes", 24728),
    Change("onnxruntime.size_from_shape", "byte_size"),
    Change("onnxruntime.onnx_element_types", "raw_feed", "1.20",
        "OrtValue.ortvalue_from_numpy_with_onnx_type",
        "types that numpy lacks, such as bfloat16, can be fed"),
    Change("onnxruntime.numpy_types_only", "raw_feed"),
    Change("onnxruntime.overridable_initializers", "initializers", "1.0",
        "InferenceSession.get_overridable_initializers",
        "a session lists the initializers that a feed may override"),
    Change("onnxruntime.no_initializers", "initializers"),
)
# Values and states that the library may meet. Pretending that the release is older does not
# make them go away, so under `override_version` the library still checks for them.
FACTS = (
    Change("torch.jit_trace", None, "1.0", "_C._get_tracing_state",
        "jit.trace, which is on its way out from 2.16", is_private=True),
    Change("torch.quantized", None, "1.1", "Tensor.is_quantized",
        "a tensor tells whether it is quantized"),
    Change("torch.bfloat16", None, "1.2", "bfloat16",
        "the bfloat16 dtype"),
    Change("torch.per_channel", None, "1.3", "Tensor.q_per_channel_scales",
        "tensors that are quantized by channel"),
    Change("torch.lazy_parameters", None, "1.8", "nn.parameter.UninitializedParameter",
        "parameters that get their shape from the first input"),
    Change("torch.lazy_buffers", None, "1.9", "nn.parameter.UninitializedTensorMixin",
        "buffers that do, and one base class for both"),
    Change("torch.sparse_csr", None, "1.9", "sparse_csr",
        "the CSR sparse layout"),
    Change("torch.inference_mode", None, "1.9", "inference_mode",
        "tensors that may change only in inference mode"),
    Change("torch.is_inference", None, "1.10", "Tensor.is_inference",
        "a tensor tells whether it is one of those"),
    Change("torch.lazy_conjugate", None, "1.10", "Tensor.resolve_neg",
        "views that conjugate or negate what is stored"),
    Change("torch.zero_tensor", None, "1.11", "Tensor._is_zerotensor",
        "zeros from autograd that have no memory"),
    Change("torch.nested", None, "1.12", "Tensor.is_nested",
        "nested tensors"),
    Change("torch.group_ranks", None, "1.13", "distributed.get_process_group_ranks",
        "a process group tells its ranks"),
    Change("torch.backend_config", None, "2.0", "distributed.get_backend_config",
        "a process group has a backend for each type of device"),
    Change("torch.compile", None, "2.0", "compile",
        "torch.compile"),
    Change("torch.float8", None, "2.1", "float8_e4m3fn",
        "the float8_e4m3fn and float8_e5m2 dtypes"),
    Change("torch.is_compiling", None, "2.3", "compiler.is_compiling",
        "a public way to ask whether torch.compile is tracing"),

    Change("onnxruntime.ort_value", None, "1.6", "OrtValue",
        "OrtValue, and binding one through an IOBinding"),
    Change("onnxruntime.sparse_tensor", None, "1.9", "OrtValue.is_sparse_tensor",
        "sparse tensors"),
    Change("onnxruntime.optional", None, "1.10", "OrtValue.has_value",
        "optional inputs, and OrtValues that hold nothing"),
)
# fmt: on

CHANGES = _ROUTES + FACTS
FEATURES = {change.feature: change for change in CHANGES if change.since and not change.is_private}
