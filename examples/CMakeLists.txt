# indwell_example(<source> <library>...): built, and run as a test on add_one.onnx.
function(indwell_example source)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE indwell::indwell ${ARGN})
  add_dependencies(${name} indwell-test-models)
  indwell_gpu_test(example-${name} ${name} test-models/add_one.onnx)
endfunction()

indwell_example(queued_runs.cpp)

# The examples stand for applications, so unlike the library they use the CUDA runtime.
find_library(INDWELL_CUDART cudart_static HINTS "${INDWELL_CUDA_INCLUDE_DIR}/.." PATH_SUFFIXES lib64 lib lib/x64)
if(INDWELL_CUDART AND NOT CMAKE_CROSSCOMPILING)
  add_library(indwell_cudart INTERFACE)
  target_link_libraries(indwell_cudart INTERFACE indwell_cuda "${INDWELL_CUDART}" Threads::Threads ${CMAKE_DL_LIBS})
  indwell_example(device_output.cpp indwell_cudart)
  indwell_example(device_output_c.c indwell_cudart)
endif()

indwell_add_subdirectories()
