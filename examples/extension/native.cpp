#include <torch/extension.h>

#include <tensor_compat/torch.h>

#if COMPAT_TORCH_VERSION < 1000000000
#error "this extension needs torch 1.0 or later"
#endif

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("element_size", [](const at::Tensor& t) { return tensor_compat::element_size(t); });
  module.def("byte_size", [](const at::Tensor& t) { return tensor_compat::byte_size(t); });
  module.def("torch_code", []() -> int64_t { return COMPAT_TORCH_VERSION; });
}
