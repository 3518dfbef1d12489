#include "cuda/context.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "cuda/driver.hpp"
#include "cuda/pending_waits.hpp"
#include "platform/system.hpp"

namespace iw::cuda {
namespace {

// Events that wait for reuse. More than this are left over from a burst.
constexpr std::size_t kMostSpareEvents = 256;
constexpr std::uint32_t kGeForceSharedBytes = 99 << 10;
constexpr std::uint32_t kLeastSharedBytes = 48 << 10;

CUdevice device_at(int index) {
  if (const int count = device_count(); index < 0 || index >= count) {
    fail(INDWELL_ERROR_NO_DEVICE, "there is no GPU {}: the driver sees {}, numbered from 0", index, count);
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "open the GPU");
  return device;
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "read an attribute of the GPU");
  return value;
}

int compute_capability(CUdevice device) {
  return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

bool primary_is_active(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  check(driver().cuDevicePrimaryCtxGetState(device, &flags, &active), "ask about the primary context");
  return active != 0;
}

/// The GPU's context must be current.
indwell_device_info describe_current(int index) {
  const CUdevice device = device_at(index);
  indwell_device_info info{};
  info.kind = INDWELL_DEVICE_CUDA;
  info.index = index;
  check(driver().cuDeviceGetName(info.name, sizeof info.name, device), "read the GPU's name");
  CUuuid uuid{};
  check(driver().cuDeviceGetUuid(&uuid, device), "read the GPU's UUID");
  std::memcpy(info.uuid, uuid.bytes, sizeof info.uuid);
  info.compute_capability = compute_capability(device);
  info.multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  std::size_t free = 0;
  std::size_t total = 0;
  check(driver().cuMemGetInfo(&free, &total), "read the GPU's free memory");
  info.free_memory = free;
  info.total_memory = total;
  return info;
}

}  // namespace

int device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

int compute_capability_of(int index) {
  return compute_capability(device_at(index));
}

indwell_device_info describe_device(int index) {
  const CUdevice device = device_at(index);
  if (primary_is_active(device)) return Context::primary(index)->info();
  CUcontext created = nullptr;
  check(driver().cuCtxCreate(&created, nullptr, 0, device), "make a context to read the GPU's memory");
  // Destroying the current context also pops it.
  const std::unique_ptr<CUctx_st, decltype(Driver::cuCtxDestroy)> temporary(created, driver().cuCtxDestroy);
  return describe_current(index);
}

std::shared_ptr<Context> Context::primary(int index) {
  // Never released, as with the CUDA runtime: cuBLAS and cuDNN keep state in it for the life of the process.
  CUcontext native = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&native, device_at(index)), "open the GPU's primary context");
  return std::shared_ptr<Context>(new Context(native, index, true));
}

std::shared_ptr<Context> Context::adopt(CUctx_st* native) {
  const Driver& cu = driver();
  if (native == nullptr) check(cu.cuCtxGetCurrent(&native), "read the current context");
  if (native == nullptr) fail(INDWELL_ERROR_INVALID_ARGUMENT, "this thread has no current CUDA context to adopt");
  check(cu.cuCtxPushCurrent(native), "enter the context to adopt");
  CUdevice device = 0;
  const CUresult result = cu.cuCtxGetDevice(&device);
  cu.cuCtxPopCurrent(nullptr);
  check(result, "find the GPU of the context to adopt");

  CUcontext primary = nullptr;
  if (primary_is_active(device)) {
    check(cu.cuDevicePrimaryCtxRetain(&primary, device), "find the primary context");
    cu.cuDevicePrimaryCtxRelease(device);
  }
  return std::shared_ptr<Context>(new Context(native, device, native == primary));
}

std::shared_ptr<Context> Context::share_queue(int index, indwell_context_kind kind, void* queue) {
  const Driver& cu = driver();
  const CUdevice device = device_at(index);
  const bool d3d12 = kind == INDWELL_CONTEXT_D3D12_QUEUE;
  const auto which = d3d12 ? CU_DEVICE_ATTRIBUTE_D3D12_CIG_SUPPORTED : CU_DEVICE_ATTRIBUTE_VULKAN_CIG_SUPPORTED;
  int supported = 0;
  if (const CUresult asked = cu.cuDeviceGetAttribute(&supported, which, device); asked != CUDA_ERROR_INVALID_VALUE)
    check(asked, "read an attribute of the GPU");  // that one is from a driver too old to know it
  if (supported == 0) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "GPU {} or its driver lacks CUDA in Graphics for {}. Open an ordinary CUDA device: imports work there too",
         index, d3d12 ? "Direct3D 12" : "Vulkan");
  }
  CUctxCigParam shared{d3d12 ? CIG_DATA_TYPE_D3D12_COMMAND_QUEUE : CIG_DATA_TYPE_NV_BLOB, queue};
  CUctxCreateParams parameters{nullptr, 0, &shared};
  CUcontext native = nullptr;
  check(cu.cuCtxCreate(&native, &parameters, 0, device), "make a context that shares the graphics queue");
  cu.cuCtxPopCurrent(nullptr);
  const std::shared_ptr<CUctx_st> owner(native, cu.cuCtxDestroy);
  return {new Context(native, index, false), [owner](const Context* context) { delete context; }};
}

Context::Context(CUctx_st* native, int index, bool primary) : native_(native), index_(index), primary_(primary) {
  spare_events_.reserve(kMostSpareEvents);  // so that returning one cannot fail
  const CUdevice device = device_at(index);
  capabilities_.compute_capability = compute_capability(device);
  capabilities_.multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  capabilities_.shared_memory_cap =
      static_cast<std::uint32_t>(attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  capabilities_.shared_memory =
      static_cast<std::uint32_t>(attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
  capabilities_.virtual_memory = attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0;
  if (const auto portable = platform::environment("INDWELL_PORTABLE"); portable == "1" || portable == "48") {
    capabilities_.forced_portable = capabilities_.has_wgmma();
    capabilities_.shared_memory_cap =
        std::min(capabilities_.shared_memory_cap, portable == "48" ? kLeastSharedBytes : kGeForceSharedBytes);
  }

  // A context that shares a graphics queue has less shared memory, and no virtual memory calls.
  if (primary) return;
  const ContextScope scope(this);
  scope.check();
  std::size_t limit = 0;
  const CUresult asked = driver().cuCtxGetLimit(&limit, CU_LIMIT_CIG_ENABLED);
  if (asked == CUDA_ERROR_UNSUPPORTED_LIMIT || asked == CUDA_ERROR_INVALID_VALUE || asked == CUDA_ERROR_NOT_SUPPORTED)
    return;
  check(asked, "ask whether the context shares a graphics queue");
  if (limit == 0) return;
  check(driver().cuCtxGetLimit(&limit, CU_LIMIT_SHMEM_SIZE), "read the context's cap on shared memory");
  capabilities_.shared_memory_cap = static_cast<std::uint32_t>(limit);
  capabilities_.virtual_memory = false;
  capabilities_.shares_queue = true;
}

Context::~Context() {
  const ContextScope scope(this);
  for (CUevent event : spare_events_) driver().cuEventDestroy(event);
  for (const auto& [image, module] : modules_) {
    if (module.handle != nullptr) driver().cuModuleUnload(module.handle);
  }
}

indwell_device_info Context::info() const {
  const ContextScope scope(this);
  scope.check();
  return describe_current(index_);
}

Rates Context::rates() const {
  const CUdevice device = device_at(index_);
  const double transfers = 2 * 1e-3 * attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  return {1e-3 * attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
          transfers * attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8};
}

Function Context::function(const KernelImage& image, std::string_view name, std::uint32_t dynamic_shared_bytes) {
  if (image.data == nullptr) {
    fail(INDWELL_ERROR_UNSUPPORTED, "this indwell was built without nvcc, so it lacks its {} kernels", image.name);
  }
  const unsigned char* const code = capabilities_.forced_portable ? image.portable : image.data;
  if (code == nullptr)
    fail(INDWELL_ERROR_UNSUPPORTED, "INDWELL_PORTABLE is set, and needs a build with INDWELL_PORTABLE_KERNELS");
  std::unique_lock finding(modules_mutex_);
  Module& module = modules_[&image];
  finding.unlock();
  const std::lock_guard lock(module.mutex);
  auto found = module.functions.find(name);
  if (found == module.functions.end()) {
    const BlockingSection section(this, "load a kernel for its first use");
    if (module.handle == nullptr) {
      check(driver().cuModuleLoadData(&module.handle, code), "load indwell's kernels");
    }
    std::string symbol(name);
    CUfunction function = nullptr;
    check(driver().cuModuleGetFunction(&function, module.handle, symbol.c_str()), ("find kernel " + symbol).c_str());
    found = module.functions.emplace(std::move(symbol), LoadedFunction{function, 0}).first;
  }
  LoadedFunction& loaded = found->second;
  if (dynamic_shared_bytes > loaded.dynamic_shared_bytes) {
    check(driver().cuFuncSetAttribute(loaded.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      static_cast<int>(dynamic_shared_bytes)),
          "raise a kernel's shared memory");
    loaded.dynamic_shared_bytes = dynamic_shared_bytes;
  }
  return loaded.function;
}

CUevent_st* Context::take_event() {
  CUevent event = nullptr;
  const std::lock_guard lock(events_mutex_);
  if (spare_events_.empty()) {
    check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
  } else {
    event = spare_events_.back();
    spare_events_.pop_back();
  }
  return event;
}

void Context::return_event(CUevent_st* event) noexcept {
  const std::lock_guard lock(events_mutex_);
  if (spare_events_.size() < kMostSpareEvents) {
    spare_events_.push_back(event);
  } else {
    driver().cuEventDestroy(event);
  }
}

ContextScope::ContextScope(const Context* context) noexcept : active_(context != nullptr) {
  if (!active_) return;
  const Driver& cu = driver();
  CUcontext current = nullptr;
  cu.cuCtxGetCurrent(&current);
  if (current != context->native()) {
    result_ = cu.cuCtxPushCurrent(context->native());
    pushed_ = result_ == CUDA_SUCCESS;
  }
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cu.cuThreadExchangeStreamCaptureMode(&mode);
  capture_mode_ = mode;
}

void ContextScope::check() const {
  cuda::check(static_cast<CUresult>(result_), "enter the device's context");
}

ContextScope::~ContextScope() {
  if (!active_) return;
  const Driver& cu = driver();
  auto mode = static_cast<CUstreamCaptureMode>(capture_mode_);
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) cu.cuThreadExchangeStreamCaptureMode(&mode);
  if (pushed_) cu.cuCtxPopCurrent(nullptr);
}

}  // namespace iw::cuda
