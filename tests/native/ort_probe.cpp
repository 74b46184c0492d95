// Prints "<what> <element size> <byte size>", or the error, for each kind of value.
#include <tensor_compat/onnxruntime.h>

#include <iostream>
#include <vector>

static void report(const std::string& what, const Ort::Value& value) {
  std::cout << what;
  for (auto size : {tensor_compat::element_size, tensor_compat::byte_size}) {
    try {
      const int64_t answer = size(value);
      std::cout << "|" << answer;
    } catch (const std::invalid_argument& error) {
      std::cout << "|" << error.what();
    }
  }
  std::cout << "\n";
}

int main() {
  Ort::Env env;
  Ort::AllocatorWithDefaultOptions allocator;
  auto tensor = [&](std::vector<int64_t> shape, ONNXTensorElementDataType type) {
    return Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), type);
  };
  std::cout << "api|" << ORT_API_VERSION << "\n";

// By name, so that the header's numbers are checked against the real enum.
#define TYPE(name) report(#name, tensor({3, 3}, ONNX_TENSOR_ELEMENT_DATA_TYPE_##name));
  TYPE(FLOAT) TYPE(DOUBLE) TYPE(FLOAT16) TYPE(BFLOAT16) TYPE(BOOL) TYPE(STRING)
  TYPE(INT4) TYPE(INT8) TYPE(INT16) TYPE(INT32) TYPE(INT64)
  TYPE(UINT4) TYPE(UINT8) TYPE(UINT16) TYPE(UINT32) TYPE(UINT64)
  TYPE(FLOAT8E4M3FN) TYPE(FLOAT8E4M3FNUZ) TYPE(FLOAT8E5M2) TYPE(FLOAT8E5M2FNUZ)
#if ORT_API_VERSION >= 24
  TYPE(FLOAT4E2M1) TYPE(INT2)
  // This release names uint2 but cannot allocate it, so the table is asked directly.
  std::cout << "bits|" << tensor_compat::detail::element_bits(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2)
            << "|" << tensor_compat::detail::element_bits(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2) << "\n";
#endif
  // No release with headers on conda-forge names the two float6 types, so they go by number.
  std::cout << "float6";
  for (int type : {27, 28}) {
    std::cout << "|" << tensor_compat::detail::element_bits(ONNXTensorElementDataType(type));
  }
  std::cout << "\n";

  const auto float32 = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  report("scalar", tensor({}, float32));
  report("empty", tensor({0, 3}, float32));
  report("null", Ort::Value(nullptr));
  std::vector<Ort::Value> items;
  items.push_back(tensor({2}, float32));
  report("sequence", Ort::Value::CreateSequence(items));
  const int64_t dense[] = {3, 3};
  report("sparse", Ort::Value::CreateSparseTensor(allocator, Ort::Value::Shape{dense, 2}, float32));
}
