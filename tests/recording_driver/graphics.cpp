// External memory and semaphores are not simulated.
#include <cuda.h>

CUresult cuDeviceGetLuid(char*, unsigned*, CUdevice) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuImportExternalMemory(CUexternalMemory*, const CUDA_EXTERNAL_MEMORY_HANDLE_DESC*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuDestroyExternalMemory(CUexternalMemory) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuExternalMemoryGetMappedBuffer(CUdeviceptr*, CUexternalMemory, const CUDA_EXTERNAL_MEMORY_BUFFER_DESC*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuExternalMemoryGetMappedMipmappedArray(CUmipmappedArray*, CUexternalMemory,
                                                 const CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMipmappedArrayGetLevel(CUarray*, CUmipmappedArray, unsigned) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMipmappedArrayDestroy(CUmipmappedArray) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D*, CUstream) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuImportExternalSemaphore(CUexternalSemaphore*, const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuDestroyExternalSemaphore(CUexternalSemaphore) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuWaitExternalSemaphoresAsync(const CUexternalSemaphore*, const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS*, unsigned,
                                       CUstream) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuSignalExternalSemaphoresAsync(const CUexternalSemaphore*, const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS*,
                                         unsigned, CUstream) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
