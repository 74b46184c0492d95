"""The table of upstream changes. Code asks for a row by name, and never for a release number."""

from typing import Any, Callable, Optional


class Change:
    """Something that a framework offers from one release on, or else the fallback for older ones.

    Args:
        feature: The framework's name, a dot, and the name by which code reads the row.
        capability: The job that the row's adapter does. Rows for one job are alternatives.
        since: The first release that has the feature. A fallback has none.
        probe: An attribute of the framework that exists only where the feature does.
        note: What the feature is, as docs/support.md prints it.
        pull: The number of the upstream pull request that added the feature.
        confirm: A further test of the probed attribute, where its presence proves too little.
        is_public: Whether `supports` takes the name. A public name is kept for good.
    """

    def __init__(
        self,
        *,
        feature: str,
        capability: Optional[str] = None,
        since: Optional[str] = None,
        probe: Optional[str] = None,
        note: str = "",
        pull: int = 0,
        confirm: Optional[Callable[[Any], bool]] = None,
        is_public: bool = False,
    ) -> None:
        self.feature = feature
        self.framework, self.adapter = feature.split(".")
        self.capability = capability
        self.since = since
        self.probe = probe
        self.note = note
        self.pull = pull
        self.confirm = confirm
        self.is_public = is_public


# Better ways to do a job. Under `override_version` the library takes the pretended release's way.
# Within a capability the newest row comes first, and the fallback last.
_ROUTES = (
    Change(
        feature="torch.itemsize",
        capability="element_size",
        since="2.1",
        probe="Tensor.itemsize",
        note="tensors and dtypes have itemsize, which torch.compile can trace",
        pull=98322,
        is_public=True,
    ),
    Change(feature="torch.element_size_method", capability="element_size"),
    Change(
        feature="torch.data_address",
        capability="storage",
        since="2.3",
        probe="_C._data_address",
        note="a copy-on-write storage tells its address without being copied",
        pull=117053,
    ),
    Change(
        feature="torch.untyped_storage",
        capability="storage",
        since="2.0",
        probe="Tensor.untyped_storage",
        note="untyped_storage() counts bytes, and storage() starts to warn",
        pull=91414,
        is_public=True,
    ),
    Change(feature="torch.typed_storage", capability="storage"),
    Change(
        feature="torch.mkldnn_nbytes",
        capability="mkldnn_buffer",
        since="2.4",
        probe="ops.mkldnn._nbytes",
        note="an mkldnn tensor tells its address and padded size",
    ),
    Change(feature="torch.mkldnn_hidden", capability="mkldnn_buffer"),
    Change(
        feature="torch.vector_norm",
        capability="row_norms",
        since="1.9",
        probe="linalg.vector_norm",
        note="linalg.vector_norm replaces norm",
        pull=51099,
        is_public=True,
    ),
    Change(feature="torch.norm_method", capability="row_norms"),
    Change(
        feature="torch.foreach_mul",
        capability="multiply",
        since="2.1",
        probe="ops.aten._foreach_mul_.Tensor",
        note="one call multiplies many tensors by a tensor",
        pull=106677,
    ),
    Change(feature="torch.mul_each", capability="multiply"),
    Change(
        feature="torch.foreach_norm",
        capability="tensor_norms",
        since="2.4",
        probe="ops.aten._foreach_norm.Scalar",
        note="one call takes the norms of many tensors in a wider dtype",
        pull=125665,
        confirm=lambda operator: "dtype" in str(operator._schema),
        is_public=True,
    ),
    Change(feature="torch.norm_each", capability="tensor_norms"),
    Change(
        feature="torch.foreach_clamp",
        capability="clamp",
        since="2.0",
        probe="_foreach_clamp_min_",
        note="one call clamps many tensors",
    ),
    Change(feature="torch.clamp_each", capability="clamp"),
    Change(
        feature="torch.lp_pool",
        capability="lp_pool",
        since="2.13",
        probe="nn.functional.lp_pool3d",
        note="lp_pool takes an infinite order",
        confirm=lambda function: "max_pool3d" in function.__code__.co_names,
        is_public=True,
    ),
    Change(feature="torch.padded_pool", capability="lp_pool"),
    Change(
        feature="torch.cpu_16_bit",
        since="2.1",
        note="the CPU has kernels for float16 and bfloat16",
    ),
    Change(
        feature="torch.foreach_meta",
        since="2.4",
        note="the fused operators take meta and fake tensors",
    ),
    Change(
        feature="torch.cpu_unscale",
        since="2.6",
        note="GradScaler's kernel runs on the CPU, and increment_version takes a list",
    ),
    Change(
        feature="torch.compiled_pooling",
        since="2.4",
        note="torch.compile traces compat's pooling, on which older compilers crash",
    ),
    Change(
        feature="torch.compiled_clipping",
        since="2.13",
        note="torch.compile traces compat's clipping, on which older compilers crash",
    ),
    Change(
        feature="onnxruntime.tensor_size_in_bytes",
        capability="byte_size",
        since="1.23",
        probe="OrtValue.tensor_size_in_bytes",
        note="an OrtValue tells its size in bytes",
        pull=24728,
        is_public=True,
    ),
    Change(feature="onnxruntime.size_from_shape", capability="byte_size"),
    Change(
        feature="onnxruntime.onnx_element_types",
        capability="raw_feed",
        since="1.20",
        probe="OrtValue.ortvalue_from_numpy_with_onnx_type",
        note="types that numpy lacks, such as bfloat16, can be fed",
        is_public=True,
    ),
    Change(feature="onnxruntime.numpy_types_only", capability="raw_feed"),
    Change(
        feature="onnxruntime.overridable_initializers",
        capability="initializers",
        since="1.0",
        probe="InferenceSession.get_overridable_initializers",
        note="a session lists the initializers that a feed may override",
        is_public=True,
    ),
    Change(feature="onnxruntime.no_initializers", capability="initializers"),
)
# Kinds of value and state that the library may meet. Pretending that the release is older does not
# remove a nested tensor from a program, so these rows ignore `override_version`.
FACTS = (
    Change(
        feature="torch.jit_trace",
        since="1.0",
        probe="_C._get_tracing_state",
        note="torch.jit.trace may be recording a call",
    ),
    Change(
        feature="torch.quantized",
        since="1.1",
        probe="Tensor.is_quantized",
        note="Tensor.is_quantized exists",
    ),
    Change(
        feature="torch.bfloat16",
        since="1.2",
        probe="bfloat16",
        note="the bfloat16 dtype",
        is_public=True,
    ),
    Change(
        feature="torch.per_channel",
        since="1.3",
        probe="Tensor.q_per_channel_scales",
        note="tensors that are quantized by channel",
    ),
    Change(
        feature="torch.lazy_parameters",
        since="1.8",
        probe="nn.parameter.UninitializedParameter",
        note="parameters that get their shape from the first input",
        is_public=True,
    ),
    Change(
        feature="torch.lazy_buffers",
        since="1.9",
        probe="nn.parameter.UninitializedTensorMixin",
        note="buffers that get their shape from the first input",
    ),
    Change(
        feature="torch.sparse_csr",
        since="1.9",
        probe="sparse_csr",
        note="the CSR sparse layout",
        is_public=True,
    ),
    Change(
        feature="torch.inference_mode",
        since="1.9",
        probe="inference_mode",
        note="tensors that may change only in inference mode",
        is_public=True,
    ),
    Change(
        feature="torch.is_inference",
        since="1.10",
        probe="Tensor.is_inference",
        note="Tensor.is_inference() exists",
    ),
    Change(
        feature="torch.lazy_conjugate",
        since="1.10",
        probe="Tensor.resolve_neg",
        note="views that conjugate or negate the stored numbers",
    ),
    Change(
        feature="torch.zero_tensor",
        since="1.11",
        probe="Tensor._is_zerotensor",
        note="zeros from autograd that have no memory",
    ),
    Change(
        feature="torch.nested",
        since="1.12",
        probe="Tensor.is_nested",
        note="nested tensors",
        is_public=True,
    ),
    Change(
        feature="torch.group_ranks",
        since="1.13",
        probe="distributed.get_process_group_ranks",
        note="get_process_group_ranks() exists",
    ),
    Change(
        feature="torch.backend_config",
        since="2.0",
        probe="distributed.get_backend_config",
        note="a process group has a backend for each type of device",
    ),
    Change(
        feature="torch.compile",
        since="2.0",
        probe="compile",
        note="torch.compile",
        is_public=True,
    ),
    Change(
        feature="torch.float8",
        since="2.1",
        probe="float8_e4m3fn",
        note="the float8_e4m3fn and float8_e5m2 dtypes",
        is_public=True,
    ),
    Change(
        feature="torch.is_compiling",
        since="2.3",
        probe="compiler.is_compiling",
        note="a public way to ask whether torch.compile is tracing",
        is_public=True,
    ),
    Change(
        feature="onnxruntime.ort_value",
        since="1.6",
        probe="OrtValue",
        note="OrtValue, and binding one through an IOBinding",
        is_public=True,
    ),
    Change(
        feature="onnxruntime.sparse_tensor",
        since="1.9",
        probe="OrtValue.is_sparse_tensor",
        note="sparse tensors",
        is_public=True,
    ),
    Change(
        feature="onnxruntime.optional",
        since="1.10",
        probe="OrtValue.has_value",
        note="optional inputs, and OrtValues that hold nothing",
        is_public=True,
    ),
)

CHANGES = _ROUTES + FACTS
BY_FEATURE = {change.feature: change for change in CHANGES}
FEATURES = {change.feature: change for change in CHANGES if change.is_public}
