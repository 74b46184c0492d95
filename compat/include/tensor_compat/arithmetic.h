// Checked size arithmetic for the other headers. Not API.
#ifndef TENSOR_COMPAT_ARITHMETIC_H
#define TENSOR_COMPAT_ARITHMETIC_H

#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>

namespace tensor_compat {
namespace detail {

[[noreturn]] inline void refuse(const std::string& kind) {
  throw std::invalid_argument("tensor_compat cannot measure " + kind);
}

inline void check_fits(bool fits) {
  if (!fits) throw std::overflow_error("tensor_compat: the size does not fit in int64_t");
}

inline int64_t times(int64_t a, int64_t b) {
  check_fits(b == 0 || a <= INT64_MAX / b);
  return a * b;
}

inline int64_t sum(std::initializer_list<int64_t> sizes) {
  int64_t total = 0;
  for (int64_t size : sizes) {
    check_fits(size <= INT64_MAX - total);
    total += size;
  }
  return total;
}

// Bytes for a shape's elements, packed end to end.
template <typename Shape>
int64_t packed_bytes(const Shape& shape, int64_t bits) {
  for (int64_t length : shape) {
    if (length == 0) return 0;  // before the other lengths can overflow
  }
  int64_t count = 1;
  for (int64_t length : shape) count = times(count, length);
  return sum({times(count / 8, bits), (count % 8 * bits + 7) / 8});
}

}  // namespace detail
}  // namespace tensor_compat

#endif  // TENSOR_COMPAT_ARITHMETIC_H
