// The two calls as operators, built for the stable ABI alone.
#include <tensor_compat/torch.h>

static int64_t element_size(torch::stable::Tensor t) { return tensor_compat::element_size(t); }
static int64_t byte_size(torch::stable::Tensor t) { return tensor_compat::byte_size(t); }

STABLE_TORCH_LIBRARY(stable_probe, m) {
  m.def("element_size(Tensor t) -> int");
  m.def("byte_size(Tensor t) -> int");
}

// This key is reached with every kind of tensor as it is.
STABLE_TORCH_LIBRARY_IMPL(stable_probe, CompositeImplicitAutograd, m) {
  m.impl("element_size", TORCH_BOX(&element_size));
  m.impl("byte_size", TORCH_BOX(&byte_size));
}
