cmake_minimum_required(VERSION 3.18)
project(ort_sizes CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m compat --includes
  OUTPUT_VARIABLE COMPAT_INCLUDES OUTPUT_STRIP_TRAILING_WHITESPACE)

find_path(ORT_HEADERS onnxruntime_cxx_api.h REQUIRED PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ORT_LIBRARY onnxruntime REQUIRED)

add_executable(ort_sizes main.cpp)
target_compile_options(ort_sizes PRIVATE "${COMPAT_INCLUDES}")
target_include_directories(ort_sizes SYSTEM PRIVATE ${ORT_HEADERS})
# A conda build needs the C++ runtime that lies beside it.
get_filename_component(ORT_LIBRARY_DIR ${ORT_LIBRARY} DIRECTORY)
target_link_directories(ort_sizes PRIVATE ${ORT_LIBRARY_DIR})
target_link_libraries(ort_sizes PRIVATE ${ORT_LIBRARY})
