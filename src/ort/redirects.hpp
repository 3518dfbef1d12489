#pragma once

#include <cstddef>
#include <functional>
#include <set>
#include <shared_mutex>
#include <span>
#include <vector>

#include "cuda/context.hpp"
#include "ort/held_objects.hpp"

// A few of the CUDA provider's own imports of the CUDA runtime are redirected, in that library alone. On a thread with
// no `ProviderCall`, such as in the application's own use of ONNX Runtime, every call passes straight through, though
// cudaDeviceSynchronize first waits for our captures to end.
//
//   cudaSetDevice        keeps an adopted context current, where the runtime would switch to the primary one.
//   cudaMemcpyAsync      during a capture, reads from a copy of the host's bytes that the graph owns.
//   cudaFree             is put off while a graph may point at the block.
//   cudnnBackend*        show the plans that a capture runs, whose destruction is put off likewise.
//   cudaMemcpy, Memset   go on the session's stream, since shared scratch is ordered by that stream alone.
//   cublasSetStream      shows the session's handles, which need a workspace of ours during a capture.
//   cudaMalloc, waits    are noted: they make a run unsafe to capture.
namespace iw::ort {

/// Held alone to load, first run or unload a GPU session, which crash inside cuBLAS when they overlap and may
/// synchronise the context. Shared by captures, which that would invalidate.
std::shared_mutex& lifecycle_mutex();

/// Loads the provider and redirects it, once. False where that cannot be done.
bool install_redirects();

/// What one session has made through the redirected calls, and still has.
struct ProviderObjects {
  std::vector<void*> cublas_handles;
  std::set<void*> blocks;
};

/// Marks this thread as inside one of our calls of ONNX Runtime, and holds what the redirects saw there.
class ProviderCall {
 public:
  ProviderCall(const cuda::ContextPtr& context, cuda::NativeStream stream, ProviderObjects& objects) noexcept;
  ProviderCall(const ProviderCall&) = delete;
  ProviderCall& operator=(const ProviderCall&) = delete;
  ~ProviderCall();

  /// Until the call ends. Without one, cuBLAS puts allocations of its own into a capture.
  void set_cublas_workspace(std::span<std::byte> workspace) noexcept;

  const cuda::ContextPtr& context;
  const cuda::NativeStream stream;
  ProviderObjects& objects;
  std::span<std::byte> cublas_workspace;
  /// Set for a run, and not for a load.
  bool running = false;
  /// Set during a capture. Returns a device address that will hold those bytes, or null if it cannot.
  std::function<const void*(const void* bytes, std::size_t size)> keep_bytes;
  /// During a capture: the cuDNN plans that it has run.
  std::vector<Hold> plans;
  /// Drops waits on the stream until something is read back. For a run whose only wait is the one at its end.
  bool skip_idle_waits = false;

  bool read_back = false;
  bool allocated = false;
  bool freed = false;

 private:
  ProviderCall* previous_;
};

/// Forgets an error that a failed capture left in the CUDA runtime, where the next kernel would take it for its own.
void clear_provider_error() noexcept;

}  // namespace iw::ort
