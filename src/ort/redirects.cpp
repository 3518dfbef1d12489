#include "ort/redirects.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "cuda/memory.hpp"
#include "cuda/pending_waits.hpp"
#include "ort/environment.hpp"
#include "ort/libraries.hpp"
#include "ort/runtime.hpp"
#include "platform/import_table.hpp"
#include "platform/system.hpp"

namespace iw::ort {
namespace {

// The runtime's ABI, which needs none of its headers.
using Status = int;
using Stream = cuda::NativeStream;
constexpr Status kSuccess = 0;
enum CopyKind : int { kHostToHost = 0, kHostToDevice = 1, kDeviceToHost = 2, kDeviceToDevice = 3, kInferred = 4 };

struct Runtime {
  Status (*set_device)(int);
  Status (*copy_async)(void*, const void*, std::size_t, CopyKind, Stream);
  Status (*copy)(void*, const void*, std::size_t, CopyKind);
  Status (*fill_async)(void*, int, std::size_t, Stream);
  Status (*fill)(void*, int, std::size_t);
  Status (*allocate)(void**, std::size_t);
  Status (*free)(void*);
  Status (*synchronize_stream)(Stream);
  Status (*synchronize_event)(void*);
  Status (*synchronize_device)();
  Status (*take_error)();
  Status (*execute_plan)(void*, void*, void*);
  Status (*destroy_descriptor)(void*);
  Status (*create_cudnn)(void**);
  Status (*destroy_cudnn)(void*);
  void* (*find_symbol)(void*, const char*);
  Status (*cublas_set_stream)(void*, Stream);
  Status (*cublas_set_workspace)(void*, void*, std::size_t);
} original{};

thread_local ProviderCall* current = nullptr;

ProviderCall* current_run() noexcept {
  return current != nullptr && current->running ? current : nullptr;
}

void note_read_back() noexcept {
  if (ProviderCall* run = current_run()) run->read_back = true;
}

Status set_device(int index) {
  const bool keep = current != nullptr && !current->context->is_primary() && index == current->context->index();
  return keep ? kSuccess : original.set_device(index);
}

CopyKind resolve(CopyKind kind, const void* target, const void* source) {
  if (kind != kInferred) return kind;
  return static_cast<CopyKind>((cuda::is_on_device(source) ? 2 : 0) + (cuda::is_on_device(target) ? 1 : 0));
}

Status copy_async(void* target, const void* source, std::size_t size, CopyKind kind, Stream stream) {
  if (ProviderCall* run = current_run(); run != nullptr && size > 0) {
    const CopyKind direction = resolve(kind, target, source);
    if (direction == kDeviceToHost || direction == kHostToHost) run->read_back = true;
    if (direction == kHostToDevice && run->keep_bytes) {
      // Otherwise the graph holds a copy from the host, and is refused for that.
      if (const void* kept = run->keep_bytes(source, size))
        return original.copy_async(target, kept, size, kDeviceToDevice, run->stream);
    }
    if (stream == nullptr) stream = run->stream;
  }
  return original.copy_async(target, source, size, kind, stream);
}

Status copy(void* target, const void* source, std::size_t size, CopyKind kind) {
  ProviderCall* run = current_run();
  if (run == nullptr) return original.copy(target, source, size, kind);
  run->read_back = true;
  const Status status = original.copy_async(target, source, size, kind, run->stream);
  return status != kSuccess ? status : original.synchronize_stream(run->stream);
}

Status fill_async(void* target, int value, std::size_t size, Stream stream) {
  const ProviderCall* run = current_run();
  return original.fill_async(target, value, size, run != nullptr && stream == nullptr ? run->stream : stream);
}

Status fill(void* target, int value, std::size_t size) {
  const ProviderCall* run = current_run();
  return run != nullptr ? original.fill_async(target, value, size, run->stream) : original.fill(target, value, size);
}

Status allocate(void** block, std::size_t size) {
  const Status status = original.allocate(block, size);
  if (current != nullptr && status == kSuccess && *block != nullptr) {
    current->allocated = true;
    current->objects.blocks.insert(*block);
  }
  return status;
}

Status free_block(void* block) {
  if (current == nullptr || block == nullptr) return original.free(block);
  current->objects.blocks.erase(block);
  // In the background, since it waits for the whole context.
  const auto later = [block, context = current->context] {
    cuda::free_in_background(context, [block] { original.free(block); });
  };
  if (put_off_if_held(block, later)) return kSuccess;
  current->freed = true;
  return original.free(block);
}

Status execute_plan(void* handle, void* plan, void* arguments) {
  if (ProviderCall* run = current_run(); run != nullptr && run->keep_bytes) run->plans.push_back(hold(plan));
  return original.execute_plan(handle, plan, arguments);
}

Status destroy_descriptor(void* descriptor) {
  if (put_off_if_held(descriptor, [descriptor] { original.destroy_descriptor(descriptor); })) return kSuccess;
  return original.destroy_descriptor(descriptor);
}

/// cuDNN leaks 77 KiB with each handle, so those of primary contexts, which never end, are used again.
struct CudnnHandles {
  std::mutex mutex;
  std::map<void*, int> gpu_of;
  std::multimap<int, void*> spare;
};

CudnnHandles& cudnn_handles() {
  static auto* const instance = new CudnnHandles;
  return *instance;
}

Status create_cudnn(void** handle) {
  if (current == nullptr || !current->context->is_primary()) return original.create_cudnn(handle);
  auto& [mutex, gpu_of, spare] = cudnn_handles();
  const std::lock_guard lock(mutex);
  if (const auto found = spare.extract(current->context->index())) {
    *handle = found.mapped();  // the provider gives it a stream next
    return kSuccess;
  }
  const Status status = original.create_cudnn(handle);
  if (status == kSuccess) gpu_of[*handle] = current->context->index();
  return status;
}

Status destroy_cudnn(void* handle) {
  auto& [mutex, gpu_of, spare] = cudnn_handles();
  const std::lock_guard lock(mutex);
  const auto ours = gpu_of.find(handle);
  if (ours == gpu_of.end()) return original.destroy_cudnn(handle);
  spare.emplace(ours->second, handle);
  return kSuccess;
}

/// Newer providers open cuDNN themselves, and look its functions up by name.
void* find_symbol(void* library, const char* name) {
  static std::mutex mutex;
  void* found = original.find_symbol(library, name);
  const bool is_ordinal = reinterpret_cast<std::uintptr_t>(name) <= 0xFFFF;  // as Windows allows
  const auto swap = [&]<typename F>(std::string_view wanted, F* replacement, F*& kept) {
    if (found == nullptr || is_ordinal || wanted != name) return;
    const std::lock_guard lock(mutex);
    if (kept == nullptr) kept = reinterpret_cast<F*>(found);
    found = reinterpret_cast<void*>(replacement);
  };
  swap("cudnnBackendExecute", execute_plan, original.execute_plan);
  swap("cudnnBackendDestroyDescriptor", destroy_descriptor, original.destroy_descriptor);
  swap("cudnnCreate", create_cudnn, original.create_cudnn);
  swap("cudnnDestroy", destroy_cudnn, original.destroy_cudnn);
  return found;
}

Status synchronize_stream(Stream stream) {
  const ProviderCall* run = current_run();
  if (run != nullptr && run->skip_idle_waits && !run->read_back && stream == run->stream) return kSuccess;
  note_read_back();
  return original.synchronize_stream(stream);
}

Status synchronize_event(void* event) {
  note_read_back();
  return original.synchronize_event(event);
}

Status synchronize_device() {
  if (current == nullptr) {  // the application is creating a session of its own
    const std::lock_guard no_captures(lifecycle_mutex());
    return original.synchronize_device();
  }
  ProviderCall* run = current_run();
  if (run == nullptr) return original.synchronize_device();
  // All of a run's work is on its stream, and the application's other streams are none of its business.
  run->read_back = true;
  return original.synchronize_stream(run->stream);
}

Status take_error() {
  return original.take_error();
}

Status cublas_set_stream(void* handle, Stream stream) {
  const Status status = original.cublas_set_stream(handle, stream);
  if (current == nullptr || stream != current->stream) return status;
  if (std::ranges::count(current->objects.cublas_handles, handle) == 0)
    current->objects.cublas_handles.push_back(handle);
  current->set_cublas_workspace(current->cublas_workspace);  // setting the stream has reset it
  return status;
}

bool install() {
  environment();
  const platform::SharedLibrary provider = prepare_cuda_provider();
  const auto redirect = [&provider]<typename F>(const char* name, F* replacement, F*& kept) {
    return platform::redirect_import(provider, name, reinterpret_cast<void*>(replacement),
                                     reinterpret_cast<void**>(&kept));
  };
  for (const LibraryStatus& status : find_cuda_libraries()) {
    void* function = status.library ? status.library->symbol("cublasSetWorkspace_v2") : nullptr;
    if (function == nullptr || status.name != "cuBLAS") continue;
    original.cublas_set_workspace = reinterpret_cast<decltype(original.cublas_set_workspace)>(function);
    redirect("cublasSetStream_v2", cublas_set_stream, original.cublas_set_stream);
  }
  redirect("cudnnBackendDestroyDescriptor", destroy_descriptor, original.destroy_descriptor);
  redirect("cudnnBackendExecute", execute_plan, original.execute_plan);
  redirect("cudnnDestroy", destroy_cudnn, original.destroy_cudnn);
  redirect("cudnnCreate", create_cudnn, original.create_cudnn);
  redirect(platform::kWindows ? "GetProcAddress" : "dlsym", find_symbol, original.find_symbol);
  // In this order, no replacement is in place before the originals that it calls are known.
  if (!redirect("cudaStreamSynchronize", synchronize_stream, original.synchronize_stream) ||
      !redirect("cudaMemcpyAsync", copy_async, original.copy_async) ||
      !redirect("cudaMemsetAsync", fill_async, original.fill_async) ||
      !redirect("cudaSetDevice", set_device, original.set_device) || !redirect("cudaFree", free_block, original.free) ||
      !redirect("cudaMalloc", allocate, original.allocate) ||
      !redirect("cudaGetLastError", take_error, original.take_error)) {
    return false;
  }
  // A build that does not import one of these does not call it either.
  redirect("cudaMemcpy", copy, original.copy);
  redirect("cudaMemset", fill, original.fill);
  redirect("cudaEventSynchronize", synchronize_event, original.synchronize_event);
  redirect("cudaDeviceSynchronize", synchronize_device, original.synchronize_device);
  return true;
}

}  // namespace

std::shared_mutex& lifecycle_mutex() {
  static auto* const mutex = new std::shared_mutex;
  return *mutex;
}

bool install_redirects() {
  static const bool installed = install();
  return installed;
}

ProviderCall::ProviderCall(const cuda::ContextPtr& call_context, cuda::NativeStream call_stream,
                           ProviderObjects& session_objects) noexcept
    : context(call_context), stream(call_stream), objects(session_objects), previous_(std::exchange(current, this)) {}

ProviderCall::~ProviderCall() {
  current = previous_;
  if (cublas_workspace.empty()) return;
  for (void* handle : objects.cublas_handles) original.cublas_set_stream(handle, stream);  // back to its own workspace
}

void ProviderCall::set_cublas_workspace(std::span<std::byte> workspace) noexcept {
  cublas_workspace = workspace;
  if (workspace.empty()) return;
  for (void* handle : objects.cublas_handles) original.cublas_set_workspace(handle, workspace.data(), workspace.size());
}

void clear_provider_error() noexcept {
  if (original.take_error != nullptr) original.take_error();
}

}  // namespace iw::ort
