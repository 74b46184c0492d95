#include <tensor_compat/onnxruntime.h>

#include <iostream>

int main() {
  Ort::AllocatorWithDefaultOptions allocator;
  const int64_t shape[] = {3, 3};
  Ort::Value value = Ort::Value::CreateTensor(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
  std::cout << "3x3 int4: " << tensor_compat::byte_size(value) << " bytes\n";
}
