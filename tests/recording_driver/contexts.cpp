// The record itself, devices, contexts and modules.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "recording_driver/graphics.hpp"
#include "recording_driver/state.hpp"

using recording::current;
using recording::kGpus;
using recording::setting;
using recording::state;

namespace {

// A fixed array, because threads call the driver while they exit.
thread_local std::array<CUcontext, 16> stack{};
thread_local std::size_t depth = 0;
thread_local const recording::Interceptor* thread_interceptor = nullptr;
thread_local int visits = 0;
std::array<CUctx_st, kGpus> primaries{{{0, false}, {1, false}}};
constexpr std::size_t kMostCalls = 100'000;

std::string_view without_version(std::string_view name) {
  return name.substr(0, name.find("_v"));
}

CUresult pop(CUcontext* popped) {
  if (depth == 0) return recording::fault("a context was popped from an empty stack");
  if (popped != nullptr) *popped = current();
  --depth;
  return CUDA_SUCCESS;
}

}  // namespace

namespace recording {

State& state() {
  static auto* const instance = new State;
  return *instance;
}

int setting(const char* name, int fallback) {
  const char* const text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : fallback;
}

CUcontext current() {
  return depth > 0 ? stack.at(depth - 1) : nullptr;
}

Visit::Visit(const char* name) {
  if (++visits == 1 && thread_interceptor != nullptr) intercepted = (*thread_interceptor)(without_version(name));
}

Visit::~Visit() {
  --visits;
}

void intercept(const Interceptor* interceptor) {
  thread_interceptor = interceptor;
}

bool inside_call() {
  return visits > 0;
}

CUresult begin(const char* name, Needs needs) {
  const std::string plain(without_version(name));
  if (state().calls.size() < kMostCalls) state().calls.push_back({plain, current() != nullptr ? current()->gpu : -1});
  if (const auto due = state().failures.find(plain); due != state().failures.end() && due->second.second-- == 0) {
    return state().failures.extract(due).mapped().first;
  }
  if (needs == Needs::kNothing) return CUDA_SUCCESS;
  if (current() == nullptr) return fault(plain + " was called with no context", CUDA_ERROR_INVALID_CONTEXT);
  return current()->lost ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult fault(std::string what, CUresult result) {
  state().faults.push_back(std::move(what));
  return result;
}

bool forget(const void* object, const char* kind) {
  const bool live = state().objects.erase(object) > 0;
  if (!live) fault(std::string(kind) + " was destroyed twice");
  return live;
}

std::vector<Call> take_calls() {
  const Lock lock(state().mutex);
  return std::exchange(state().calls, {});
}

void fail_next(const std::string& name, CUresult result, int skip) {
  const Lock lock(state().mutex);
  state().failures[name] = {result, skip};
}

void lose(CUcontext context) {
  const Lock lock(state().mutex);
  context->lost = true;
  for (CUstream_st& stream : state().streams) {
    if (stream.context == context) stream.queue.clear();
  }
}

void invalidate_captures(int count) {
  const Lock lock(state().mutex);
  state().captures_to_invalidate = count;
}

std::size_t live_objects() {
  const Lock lock(state().mutex);
  return state().objects.size() + state().memory.size();
}

std::vector<std::string> take_faults() {
  const Lock lock(state().mutex);
  return std::exchange(state().faults, {});
}

}  // namespace recording

CUresult cuInit(unsigned) {
  RECORDED(kNothing, return CUDA_SUCCESS;);
}

CUresult cuDriverGetVersion(int* version) {
  RECORDED(kNothing, *version = CUDA_VERSION; return CUDA_SUCCESS;);
}

CUresult cuGetErrorName(CUresult, const char** name) {
  *name = "CUDA_ERROR_RECORDED";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the recording driver failed";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  RECORDED(kNothing, *count = kGpus; return CUDA_SUCCESS;);
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  RECORDED(kNothing, *device = index; return CUDA_SUCCESS;);
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  RECORDED(kNothing, std::snprintf(name, size, "Recording GPU %d", device); return CUDA_SUCCESS;);
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  RECORDED(kNothing, std::memset(uuid->bytes, 0xA0 + device, sizeof uuid->bytes); return CUDA_SUCCESS;);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  static const std::map<CUdevice_attribute, int> kValues{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, setting("RECORDING_MULTIPROCESSORS", 8)},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, setting("RECORDING_SHARED_BYTES", 227 << 10)},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED, 1},
  };
  if (which == CU_DEVICE_ATTRIBUTE_D3D12_CIG_SUPPORTED || which == CU_DEVICE_ATTRIBUTE_VULKAN_CIG_SUPPORTED) {
    RECORDED(kNothing, *value = device; return CUDA_SUCCESS;);
  }
  RECORDED(kNothing, *value = kValues.contains(which) ? kValues.at(which) : 0; return CUDA_SUCCESS;);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  RECORDED(kNothing, *context = &primaries.at(device); (*context)->active = true; return CUDA_SUCCESS;);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  RECORDED(kNothing, return CUDA_SUCCESS;);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  RECORDED(kNothing, *flags = 0; *active = primaries.at(device).active ? 1 : 0; return CUDA_SUCCESS;);
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* parameters, unsigned, CUdevice device) {
  static auto* const made = new std::deque<CUctx_st>;
  RECORDED(kNothing, {
    *context = stack.at(depth++) = &made->emplace_back(CUctx_st{device});
    if (parameters != nullptr && parameters->cigParams != nullptr) (*context)->queue = *parameters->cigParams;
    state().objects.insert(*context);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxDestroy(CUcontext context) {
  RECORDED(kNothing, {
    recording::forget(context, "a context");
    context->lost = true;
    return current() == context ? pop(nullptr) : CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  depth -= std::min<std::size_t>(depth, 1);
  if (context != nullptr) stack.at(depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  RECORDED(kNothing, stack.at(depth++) = context; return CUDA_SUCCESS;);
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  RECORDED(kNothing, return pop(context););
}

CUresult cuCtxGetDevice(CUdevice* device) {
  RECORDED(kContext, *device = current()->gpu; return CUDA_SUCCESS;);
}

CUresult cuCtxGetLimit(size_t* value, CUlimit which) {
  const std::size_t if_shared = which == CU_LIMIT_SHMEM_SIZE ? recording::kSharedQueueMemoryCap : 1;
  RECORDED(kContext, *value = current()->queue.sharedData != nullptr ? if_shared : 0; return CUDA_SUCCESS;);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode mine = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(mine, *mode);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  RECORDED(kContext, *module = static_cast<CUmodule>(const_cast<void*>(image)); return CUDA_SUCCESS;);
}

CUresult cuModuleUnload(CUmodule) {
  RECORDED(kContext, return CUDA_SUCCESS;);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction) {
  const bool is_version = which == CU_FUNC_ATTRIBUTE_BINARY_VERSION || which == CU_FUNC_ATTRIBUTE_PTX_VERSION;
  RECORDED(kContext, *value = is_version ? 90 : 0; return CUDA_SUCCESS;);
}
