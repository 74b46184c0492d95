// element_size and byte_size for at::Tensor, on every torch release and nightly.
//
// What only some releases have is detected by overloading, and not by a version macro:
// the `int` overload exists only where its expression compiles, and wins over the `long` one.
#ifndef TENSOR_COMPAT_TORCH_H
#define TENSOR_COMPAT_TORCH_H

// Under the stable ABI, ATen's headers are an error.
#if defined(TORCH_TARGET_VERSION) || defined(TORCH_STABLE_ONLY)
#include "torch_stable.h"
#else

#include <ATen/ATen.h>

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

#include "arithmetic.h"

namespace tensor_compat {
namespace detail {

// Defines name(t, 0): `expression` where this release can compile it, and Result() elsewhere.
#define TENSOR_COMPAT_IF_PRESENT(Result, name, expression)                \
  template <typename T>                                                   \
  auto name(const T& t, int) -> decltype((void)(expression), Result()) { \
    return expression;                                                    \
  }                                                                       \
  template <typename T>                                                   \
  Result name(const T&, long) {                                           \
    return Result();                                                      \
  }

TENSOR_COMPAT_IF_PRESENT(bool, is_nested, t.is_nested())
TENSOR_COMPAT_IF_PRESENT(bool, is_python_subclass, t.unsafeGetTensorImpl()->is_python_dispatch())
TENSOR_COMPAT_IF_PRESENT(bool, is_csr, t.layout() == decltype(t.layout())::SparseCsr)
TENSOR_COMPAT_IF_PRESENT(bool, is_bsr, t.layout() == decltype(t.layout())::SparseBsr)
TENSOR_COMPAT_IF_PRESENT(bool, is_csc, t.layout() == decltype(t.layout())::SparseCsc)
TENSOR_COMPAT_IF_PRESENT(bool, is_bsc, t.layout() == decltype(t.layout())::SparseBsc)
TENSOR_COMPAT_IF_PRESENT(bool, is_4_bit, t.scalar_type() == decltype(t.scalar_type())::QUInt4x2)
TENSOR_COMPAT_IF_PRESENT(bool, is_2_bit, t.scalar_type() == decltype(t.scalar_type())::QUInt2x4)
TENSOR_COMPAT_IF_PRESENT(
    bool, is_per_channel,
    t.is_quantized() && toString(t.qscheme()).find("per_channel") != std::string::npos)

inline int64_t dense_bytes(const at::Tensor& t) {
  int64_t bits = 8 * static_cast<int64_t>(t.dtype().itemsize());
  if (is_4_bit(t, 0)) bits = 4;
  if (is_2_bit(t, 0)) bits = 2;
  return packed_bytes(t.sizes(), bits);
}

TENSOR_COMPAT_IF_PRESENT(
    int64_t, row_compressed_bytes,
    sum({dense_bytes(t.crow_indices()), dense_bytes(t.col_indices()), dense_bytes(t.values())}))
TENSOR_COMPAT_IF_PRESENT(
    int64_t, column_compressed_bytes,
    sum({dense_bytes(t.ccol_indices()), dense_bytes(t.row_indices()), dense_bytes(t.values())}))
TENSOR_COMPAT_IF_PRESENT(
    int64_t, per_channel_bytes,
    sum({dense_bytes(t), dense_bytes(t.q_per_channel_scales()),
         dense_bytes(t.q_per_channel_zero_points())}))

#undef TENSOR_COMPAT_IF_PRESENT

inline void check_kind(const at::Tensor& t) {
  if (!t.defined()) refuse("an undefined tensor");
  if (is_nested(t, 0)) refuse("a nested tensor");
  if (is_python_subclass(t, 0)) refuse("a Python wrapper subclass, such as DTensor or FakeTensor");
  if (t.layout() == at::kStrided || t.layout() == at::kSparse) return;
  if (is_csr(t, 0) || is_bsr(t, 0) || is_csc(t, 0) || is_bsc(t, 0)) return;
  std::ostringstream layout;
  layout << t.layout();
  refuse("a tensor with the layout " + layout.str());
}

}  // namespace detail

// Bytes that one element takes, rounded up.
inline int64_t element_size(const at::Tensor& t) {
  detail::check_kind(t);
  return static_cast<int64_t>(t.dtype().itemsize());
}

// Bytes of a dense, sparse or quantized tensor's data. Any other kind throws std::invalid_argument.
inline int64_t byte_size(const at::Tensor& t) {
  using namespace detail;
  check_kind(t);
  if (t.layout() == at::kSparse) return sum({dense_bytes(t._indices()), dense_bytes(t._values())});
  if (is_csr(t, 0) || is_bsr(t, 0)) return row_compressed_bytes(t, 0);
  if (is_csc(t, 0) || is_bsc(t, 0)) return column_compressed_bytes(t, 0);
  return is_per_channel(t, 0) ? per_channel_bytes(t, 0) : dense_bytes(t);
}

}  // namespace tensor_compat

#endif  // the stable ABI
#endif  // TENSOR_COMPAT_TORCH_H
