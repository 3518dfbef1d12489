// A host input, and an output in memory that the application made with cudaMalloc.
// Usage: device_output add_one.onnx
#include <cuda_runtime_api.h>

#include <cstdio>
#include <indwell/indwell.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  void* my_pointer = nullptr;
  cudaStream_t my_stream = nullptr;
  if (cudaMalloc(&my_pointer, 4 * sizeof(float)) != cudaSuccess || cudaStreamCreate(&my_stream) != cudaSuccess) {
    std::puts("This example needs a GPU.");
    return 77;
  }

  auto gpu = indwell::Device::cuda();
  auto stream = gpu.wrap_stream(my_stream);
  auto session = gpu.load(argv[1]);

  std::vector<float> x{1, 2, 3, 4};
  auto y = gpu.wrap<float>(my_pointer, 4, indwell::Memory::kDevice, [=] { cudaFree(my_pointer); });
  session.run(stream, {{"x", x}}, {{"y", y}});  // returns once the work is queued
  std::vector<float> result = y.read(stream);   // the only wait

  std::printf("y = %g %g %g %g\n", result[0], result[1], result[2], result[3]);
  return result == std::vector<float>{2, 3, 4, 5} ? 0 : 1;
} catch (const indwell::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
