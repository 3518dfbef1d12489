#include "gpu.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <stdexcept>

namespace bench::gpu {

void* symbol(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const found = driver ? dlsym(driver, name) : nullptr;
  if (!found) throw std::runtime_error(fmt::format("no NVIDIA driver with {}", name));
  return found;
}

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(fmt::format("{}: CUDA error {}", call, static_cast<int>(result)));
}

bool open() {
  try {
    CUcontext context = nullptr;
    BENCH_CUDA(cuInit, 0);
    BENCH_CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    BENCH_CUDA(cuCtxSetCurrent, context);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::string name() {
  std::array<char, 256> text{};
  BENCH_CUDA(cuDeviceGetName, text.data(), static_cast<int>(text.size()), 0);
  return text.data();
}

std::size_t free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  BENCH_CUDA(cuMemGetInfo, &free, &total);
  return free;
}

CUstream create_stream() {
  CUstream stream = nullptr;
  BENCH_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

void* allocate(std::size_t size) {
  CUdeviceptr address = 0;
  BENCH_CUDA(cuMemAlloc, &address, size);
  return reinterpret_cast<void*>(address);
}

void upload(void* target, const void* source, std::size_t size) {
  BENCH_CUDA(cuMemcpyHtoD, reinterpret_cast<CUdeviceptr>(target), source, size);
  BENCH_CUDA(cuStreamSynchronize, nullptr);
}

void download(void* target, const void* source, std::size_t size) {
  BENCH_CUDA(cuMemcpyDtoH, target, reinterpret_cast<CUdeviceptr>(source), size);
}

void fill(void* target, unsigned char value, std::size_t size) {
  BENCH_CUDA(cuMemsetD8, reinterpret_cast<CUdeviceptr>(target), value, size);
  BENCH_CUDA(cuStreamSynchronize, nullptr);
}

}  // namespace bench::gpu
