// Just enough of the CUDA runtime, cuBLAS and cuDNN, over the recording driver, for ONNX Runtime's real CUDA provider
// to load and run with no GPU. Kernels do nothing, so only models that merely copy give right values.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "recording_driver/state.hpp"

namespace {

thread_local cudaError_t last_error = cudaSuccess;

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local Configuration configuration;

// The runtime and the driver number their errors alike.
cudaError_t note(CUresult result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess) last_error = error;
  return error;
}

CUdeviceptr address(const void* data) {
  return reinterpret_cast<CUdeviceptr>(data);
}

cudaError_t launch(cudaStream_t stream) {
  return note(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
}

int make_handle(void** handle) {
  static int any = 0;
  *handle = &any;
  return 0;
}

}  // namespace

extern "C" {

cudaError_t cudaSetDevice(int device) {
  CUcontext primary = nullptr;
  cuDevicePrimaryCtxRetain(&primary, device);
  return note(cuCtxSetCurrent(primary));
}
cudaError_t cudaGetDevice(int* device) {
  return note(cuCtxGetDevice(device));
}
cudaError_t cudaGetDeviceCount(int* count) {
  return note(cuDeviceGetCount(count));
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  return note(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(which), device));
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = 9;
  properties->warpSize = 32;
  properties->multiProcessorCount = 8;
  properties->maxThreadsPerBlock = 1024;
  properties->maxThreadsPerMultiProcessor = 2048;
  properties->sharedMemPerBlock = 48 << 10;
  std::fill_n(properties->maxGridSize, 3, 65535);
  std::fill_n(properties->maxThreadsDim, 3, 1024);
  return cudaSuccess;
}
cudaError_t cudaDriverGetVersion(int* version) {
  return note(cuDriverGetVersion(version));
}
cudaError_t cudaRuntimeGetVersion(int* version) {
  return note(cuDriverGetVersion(version));
}
cudaError_t cudaGetLastError() {
  return std::exchange(last_error, cudaSuccess);
}
cudaError_t cudaPeekAtLastError() {
  return last_error;
}
const char* cudaGetErrorName(cudaError_t) {
  return "cudaErrorRecorded";
}
const char* cudaGetErrorString(cudaError_t) {
  return "the recording driver failed";
}

cudaError_t cudaDeviceSynchronize() {
  return note(cuCtxSynchronize());
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return note(cuStreamSynchronize(stream));
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return note(cuStreamWaitEvent(stream, event, flags));
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return note(cuStreamIsCapturing(stream, reinterpret_cast<CUstreamCaptureStatus*>(status)));
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return note(cuEventCreate(event, flags));
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return note(cuEventDestroy(event));
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return note(cuEventRecord(event, stream));
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return note(cuEventSynchronize(event));
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return note(cuMemGetInfo(free, total));
}
cudaError_t cudaMalloc(void** data, size_t size) {
  return note(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(data), size));
}
cudaError_t cudaFree(void* data) {
  return data != nullptr ? note(cuMemFree(address(data))) : cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  return note(cuMemcpyAsync(address(target), address(source), size, stream));
}
cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(target, source, size, kind, nullptr);
  return error != cudaSuccess ? error : cudaStreamSynchronize(nullptr);
}
cudaError_t cudaMemsetAsync(void* target, int value, size_t size, cudaStream_t stream) {
  return note(cuMemsetD8Async(address(target), static_cast<unsigned char>(value), size, stream));
}

// NOLINTBEGIN(bugprone-reserved-identifier): what nvcc's host code calls
void** __cudaRegisterFatBinary(void* image) {
  return static_cast<void**>(image);
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  configuration = {grid, block, shared_bytes, stream};
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *stream = configuration.stream;
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(void*, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return launch(stream);
}
// NOLINTEND(bugprone-reserved-identifier)
cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return launch(stream);
}

int cublasCreate_v2(void** handle) {
  return make_handle(handle);
}
int cublasLtCreate(void** handle) {
  return make_handle(handle);
}
int cudnnCreate(void** handle) {
  return recording::entry(__func__, recording::Needs::kContext, [handle](recording::Lock&) {
    *handle = new char;
    return CUDA_SUCCESS;
  });
}
int cudnnDestroy(void* handle) {
  delete static_cast<char*>(handle);
  return 0;
}
size_t cudnnGetVersion() {
  return 91900;
}

}  // extern "C"
