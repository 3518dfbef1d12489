#pragma once

#include <cuda.h>

#include <string>

#include "cuda/graphics_entries.hpp"

// cuda.h maps many of these names to versioned symbols. The table follows it, as a link against the driver would.
#define INDWELL_DRIVER_FUNCTIONS(X)          \
  X(cuInit)                                  \
  X(cuDriverGetVersion)                      \
  X(cuGetErrorName)                          \
  X(cuGetErrorString)                        \
  X(cuDeviceGetCount)                        \
  X(cuDeviceGet)                             \
  X(cuDeviceGetName)                         \
  X(cuDeviceGetUuid)                         \
  X(cuDeviceGetAttribute)                    \
  X(cuDevicePrimaryCtxRetain)                \
  X(cuDevicePrimaryCtxRelease)               \
  X(cuDevicePrimaryCtxGetState)              \
  X(cuCtxCreate)                             \
  X(cuCtxDestroy)                            \
  X(cuCtxGetCurrent)                         \
  X(cuCtxSetCurrent)                         \
  X(cuCtxPushCurrent)                        \
  X(cuCtxPopCurrent)                         \
  X(cuCtxGetDevice)                          \
  X(cuCtxGetLimit)                           \
  X(cuThreadExchangeStreamCaptureMode)       \
  X(cuStreamCreate)                          \
  X(cuStreamDestroy)                         \
  X(cuStreamGetId)                           \
  X(cuStreamGetCtx)                          \
  X(cuStreamSynchronize)                     \
  X(cuStreamQuery)                           \
  X(cuStreamWaitEvent)                       \
  X(cuStreamIsCapturing)                     \
  X(cuStreamBeginCapture)                    \
  X(cuStreamEndCapture)                      \
  X(cuEventCreate)                           \
  X(cuEventDestroy)                          \
  X(cuEventRecord)                           \
  X(cuEventQuery)                            \
  X(cuEventSynchronize)                      \
  X(cuMemGetInfo)                            \
  X(cuMemAlloc)                              \
  X(cuMemFree)                               \
  X(cuMemHostAlloc)                          \
  X(cuMemFreeHost)                           \
  X(cuMemGetAllocationGranularity)           \
  X(cuMemAddressReserve)                     \
  X(cuMemAddressFree)                        \
  X(cuMemCreate)                             \
  X(cuMemRelease)                            \
  X(cuMemMap)                                \
  X(cuMemUnmap)                              \
  X(cuMemSetAccess)                          \
  X(cuPointerGetAttributes)                  \
  X(cuMemcpyAsync)                           \
  X(cuMemsetD8Async)                         \
  X(cuEventElapsedTime)                      \
  X(cuGraphCreate)                           \
  X(cuGraphAddKernelNode)                    \
  X(cuGraphAddDependencies)                  \
  X(cuGraphConditionalHandleCreate)          \
  X(cuGraphAddNode)                          \
  X(cuGraphGetNodes)                         \
  X(cuGraphNodeGetType)                      \
  X(cuGraphMemcpyNodeGetParams)              \
  X(cuGraphInstantiateWithFlags)             \
  X(cuGraphExecKernelNodeSetParams)          \
  X(cuGraphUpload)                           \
  X(cuGraphLaunch)                           \
  X(cuGraphDestroy)                          \
  X(cuGraphExecDestroy)                      \
  X(cuDeviceGetLuid)                         \
  X(cuImportExternalMemory)                  \
  X(cuDestroyExternalMemory)                 \
  X(cuExternalMemoryGetMappedBuffer)         \
  X(cuExternalMemoryGetMappedMipmappedArray) \
  X(cuMipmappedArrayGetLevel)                \
  X(cuMipmappedArrayDestroy)                 \
  X(cuSurfObjectCreate)                      \
  X(cuSurfObjectDestroy)                     \
  X(cuMemcpy2DAsync)                         \
  X(cuImportExternalSemaphore)               \
  X(cuDestroyExternalSemaphore)              \
  X(cuWaitExternalSemaphoresAsync)           \
  X(cuSignalExternalSemaphoresAsync)         \
  X(cuModuleLoadData)                        \
  X(cuModuleUnload)                          \
  X(cuModuleGetFunction)                     \
  X(cuFuncGetAttribute)                      \
  X(cuFuncSetAttribute)                      \
  X(cuLaunchKernel)                          \
  X(cuLaunchKernelEx)

// Null where the driver lacks them.
#define INDWELL_OPTIONAL_DRIVER_FUNCTIONS(X) \
  X(cuArray3DGetDescriptor)                  \
  X(cuGraphicsGLRegisterImage)               \
  X(cuGraphicsGLRegisterBuffer)              \
  X(cuGraphicsD3D11RegisterResource)         \
  X(cuGraphicsUnregisterResource)            \
  X(cuGraphicsMapResources)                  \
  X(cuGraphicsUnmapResources)                \
  X(cuGraphicsSubResourceGetMappedArray)     \
  X(cuGraphicsResourceGetMappedPointer)

namespace iw::cuda {

/// The CUDA driver as a table of functions, loaded at run time.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define INDWELL_DECLARE(name) decltype(&::name) name = nullptr;
  INDWELL_DRIVER_FUNCTIONS(INDWELL_DECLARE)
  INDWELL_OPTIONAL_DRIVER_FUNCTIONS(INDWELL_DECLARE)
#undef INDWELL_DECLARE
  std::string path;
  int version = 0;  // 13000 for CUDA 13.0
};

/// Loads and initialises the driver on first use. Fails with MISSING_LIBRARY, LIBRARY_TOO_OLD or NO_DEVICE.
/// The environment variable INDWELL_CUDA_DRIVER names a library to load in its place.
const Driver& driver();

bool is_context_lost(CUresult result);
[[noreturn]] void fail_with(CUresult result, const char* action);

/// `action` completes "could not ...".
inline void check(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) [[unlikely]]
    fail_with(result, action);
}

}  // namespace iw::cuda
