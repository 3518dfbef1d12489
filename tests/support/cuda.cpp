#include "support/cuda.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace support {

void* driver_symbol(const char* name) {
  const char* chosen = std::getenv("INDWELL_CUDA_DRIVER");
#ifdef _WIN32
  static const HMODULE library = LoadLibraryA(chosen != nullptr ? chosen : "nvcuda.dll");
  void* symbol = library != nullptr ? reinterpret_cast<void*>(GetProcAddress(library, name)) : nullptr;
#else
  static void* const library = dlopen(chosen != nullptr ? chosen : "libcuda.so.1", RTLD_NOW);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
#endif
  if (symbol == nullptr) throw std::runtime_error(std::string("the CUDA driver lacks ") + name);
  return symbol;
}

void check_cuda(CUresult result, const char* name) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(std::string(name) + " failed with " + std::to_string(result));
}

CUcontext current_context() {
  CUcontext context = nullptr;
  CU(cuCtxGetCurrent, &context);
  return context;
}

bool primary_is_active(int index) {
  unsigned flags = 0;
  int active = 0;
  CU(cuDevicePrimaryCtxGetState, index, &flags, &active);
  return active != 0;
}

InContext::InContext(const indwell::Device& device) : pushed_(device.is_gpu()) {
  if (pushed_) CU(cuCtxPushCurrent, static_cast<CUcontext>(device.context()));
}

InContext::~InContext() {
  if (pushed_) CU_TRY(cuCtxPopCurrent, nullptr);
}

DeviceBlock::DeviceBlock(const indwell::Device& device, std::size_t size) : device_(device) {
  const InContext context(device_);
  CU(cuMemAlloc, &address_, size);
}

DeviceBlock::~DeviceBlock() {
  const InContext context(device_);
  CU_TRY(cuMemFree, address_);
}

Gate::Gate(const indwell::Device& device, const indwell::Stream& stream) : device_(device), stream_(stream) {
  const InContext context(device_);
  CU(cuMemHostAlloc, reinterpret_cast<void**>(&flag_), sizeof *flag_, CU_MEMHOSTALLOC_DEVICEMAP);
  *flag_ = 0;
  CU(cuStreamWaitValue32, stream.native<CUstream>(), reinterpret_cast<CUdeviceptr>(flag_), 1, CU_STREAM_WAIT_VALUE_EQ);
}

void Gate::open() {
  std::atomic_ref(*flag_).store(1);
}

Gate::~Gate() {
  open();
  const InContext context(device_);
  CU_TRY(cuStreamSynchronize, stream_.native<CUstream>());
  CU_TRY(cuMemFreeHost, flag_);
}

}  // namespace support
