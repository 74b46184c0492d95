// element_size and byte_size for Ort::Value, on both sides of API version 23.
#ifndef TENSOR_COMPAT_ONNXRUNTIME_H
#define TENSOR_COMPAT_ONNXRUNTIME_H

#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <string>

#include "arithmetic.h"

namespace tensor_compat {
namespace detail {

// By number, since older headers lack the newer names. 24 to 26 are not ONNX's numbers.
inline int64_t element_bits(ONNXTensorElementDataType type) {
  switch (static_cast<int>(type)) {
    case 24: case 25:  // uint2, int2
      return 2;
    case 21: case 22: case 23:  // uint4, int4, float4e2m1
      return 4;
    case 27: case 28:  // float6e2m3, float6e3m2
      return 6;
    case 2: case 3: case 9:  // uint8, int8, bool
    case 17: case 18: case 19: case 20: case 26:  // the float8s
      return 8;
    case 4: case 5: case 10: case 16:  // uint16, int16, float16, bfloat16
      return 16;
    case 1: case 6: case 12:  // float, int32, uint32
      return 32;
    case 7: case 11: case 13: case 14:  // int64, double, uint64, complex64
      return 64;
    case 15:  // complex128
      return 128;
    default:
      refuse("the unknown element type " + std::to_string(static_cast<int>(type)));
  }
}

// In this order, because asking an empty value for its type crashes.
inline Ort::TensorTypeAndShapeInfo tensor_info(const Ort::Value& value) {
  if (static_cast<const OrtValue*>(value) == nullptr) refuse("a null value");
#if ORT_API_VERSION >= 10
  if (!value.HasValue()) refuse("an empty optional, or an output that has not run");
#endif
  if (!value.IsTensor()) refuse("a sequence, a map or a sparse tensor");
  Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) refuse("a string tensor");
  return info;
}

}  // namespace detail

// Bytes that one element takes, rounded up.
inline int64_t element_size(const Ort::Value& value) {
  return (detail::element_bits(detail::tensor_info(value).GetElementType()) + 7) / 8;
}

// Bytes of a dense tensor's data. Strings and non-tensors throw std::invalid_argument.
inline int64_t byte_size(const Ort::Value& value) {
  const Ort::TensorTypeAndShapeInfo info = detail::tensor_info(value);
#if ORT_API_VERSION >= 23
  return static_cast<int64_t>(value.GetTensorSizeInBytes());
#else
  return detail::packed_bytes(info.GetShape(), detail::element_bits(info.GetElementType()));
#endif
}

}  // namespace tensor_compat

#endif  // TENSOR_COMPAT_ONNXRUNTIME_H
