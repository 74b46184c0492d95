// element_size and byte_size for torch::stable::Tensor, for a TORCH_TARGET_VERSION of 2.10 or later.
#ifndef TENSOR_COMPAT_TORCH_STABLE_H
#define TENSOR_COMPAT_TORCH_STABLE_H

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

#include <cstdint>

#include "arithmetic.h"

namespace tensor_compat {
namespace detail {

using torch::headeronly::Layout;

// A wrapper claims a storage that has no memory. A meta tensor's says so, and a freed one is empty.
inline bool hides_its_data(const torch::stable::Tensor& t) {
  int32_t device = 0;
  int64_t stored = 0;
  void* data = nullptr;
  aoti_torch_get_device_type(t.get(), &device);
  if (device == aoti_torch_device_type_meta() || t.numel() == 0) return false;
  if (aoti_torch_get_storage_size(t.get(), &stored) != AOTI_TORCH_SUCCESS) return true;
  if (stored == 0) return false;
  return aoti_torch_get_data_ptr(t.get(), &data) != AOTI_TORCH_SUCCESS || data == nullptr;
}

inline void check_kind(const torch::stable::Tensor& t) {
  if (!t.defined()) refuse("an undefined tensor");
  int32_t dtype = 0;
  aoti_torch_get_dtype(t.get(), &dtype);
  // By number, since the stable ABI names none of qint8, quint8, qint32, quint4x2 and quint2x4.
  if ((dtype >= 12 && dtype <= 14) || dtype == 16 || dtype == 17) refuse("a quantized tensor");
  if (t.layout() == Layout::Mkldnn) refuse("a tensor with the layout Mkldnn");
  int64_t* sizes = nullptr;
  if (t.layout() == Layout::Jagged || aoti_torch_get_sizes(t.get(), &sizes) != AOTI_TORCH_SUCCESS) {
    refuse("a nested tensor");
  }
  if (t.layout() == Layout::Strided && hides_its_data(t)) {
    refuse("a Python wrapper subclass, such as DTensor or FakeTensor");
  }
}

inline int64_t dense_bytes(const torch::stable::Tensor& t) {
  return packed_bytes(t.sizes(), 8 * static_cast<int64_t>(t.element_size()));
}

// The bytes of the view that an operator gives of one of a sparse tensor's buffers.
inline int64_t part_bytes(const torch::stable::Tensor& t, const char* part) {
  StableIValue stack[] = {torch::stable::detail::from(t)};
  if (torch_call_dispatcher(part, "", stack, TORCH_FEATURE_VERSION) != AOTI_TORCH_SUCCESS) {
    refuse(std::string("a sparse tensor that does not answer ") + part);
  }
  return dense_bytes(torch::stable::detail::to<torch::stable::Tensor>(stack[0]));
}

}  // namespace detail

// Bytes that one element takes.
inline int64_t element_size(const torch::stable::Tensor& t) {
  detail::check_kind(t);
  return static_cast<int64_t>(t.element_size());
}

// Bytes of a dense or sparse tensor's data. Any other kind throws std::invalid_argument.
inline int64_t byte_size(const torch::stable::Tensor& t) {
  using namespace detail;
  check_kind(t);
  const Layout layout = t.layout();
  if (layout == Layout::Strided) return dense_bytes(t);
  if (layout == Layout::Sparse) {
    return sum({part_bytes(t, "aten::_indices"), part_bytes(t, "aten::_values")});
  }
  const bool by_row = layout == Layout::SparseCsr || layout == Layout::SparseBsr;
  return sum({part_bytes(t, by_row ? "aten::crow_indices" : "aten::ccol_indices"),
              part_bytes(t, by_row ? "aten::col_indices" : "aten::row_indices"),
              part_bytes(t, "aten::values")});
}

}  // namespace tensor_compat

#endif  // TENSOR_COMPAT_TORCH_STABLE_H
