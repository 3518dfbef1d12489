#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/kernel_image.hpp"
#include "indwell/c/device.h"

struct CUctx_st;
struct CUstream_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;

namespace iw::cuda {

using NativeStream = CUstream_st*;
using Function = CUfunc_st*;

struct Capabilities {
  int compute_capability = 0;  // 90 for sm_90
  int multiprocessors = 0;
  std::uint32_t shared_memory_cap = 0;  // the most that one block may use in this context
  std::uint32_t shared_memory = 0;      // of a multiprocessor
  bool virtual_memory = false;
  bool shares_queue = false;  // CUDA in Graphics
  /// An sm_90 runs the kernels of other GPUs, within their shared memory.
  bool forced_portable = false;

  [[nodiscard]] constexpr bool has_wgmma() const noexcept { return compute_capability == 90 && !forced_portable; }
};

/// At the GPU's highest clocks.
struct Rates {
  double clocks_per_microsecond = 0;
  double bytes_per_microsecond = 0;
};

/// One CUDA context, primary or adopted, and what is loaded into it.
class Context {
 public:
  static std::shared_ptr<Context> primary(int index);
  /// Null adopts the calling thread's current context.
  static std::shared_ptr<Context> adopt(CUctx_st* native);
  /// Creates a CUDA in Graphics context, which is destroyed with the result.
  static std::shared_ptr<Context> share_queue(int index, indwell_context_kind kind, void* queue);

  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] CUctx_st* native() const noexcept { return native_; }
  [[nodiscard]] int index() const noexcept { return index_; }
  [[nodiscard]] bool is_primary() const noexcept { return primary_; }
  [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }
  [[nodiscard]] indwell_device_info info() const;
  [[nodiscard]] Rates rates() const;

  /// An `extern "C"` kernel of an embedded image, allowed `dynamic_shared_bytes`. Loads the image on first use, which
  /// may wait for the whole context. Takes a lock, so keep the result. The context must be current.
  Function function(const KernelImage& image, std::string_view name, std::uint32_t dynamic_shared_bytes = 0);

  CUevent_st* take_event();
  void return_event(CUevent_st* event) noexcept;

 private:
  Context(CUctx_st* native, int index, bool primary);

  CUctx_st* native_;
  int index_;
  bool primary_;
  Capabilities capabilities_;

  struct LoadedFunction {
    Function function = nullptr;
    std::uint32_t dynamic_shared_bytes = 0;
  };
  struct Module {
    std::mutex mutex;  // its own, since a load can take seconds where the driver must compile
    CUmod_st* handle = nullptr;
    std::map<std::string, LoadedFunction, std::less<>> functions;
  };
  std::mutex modules_mutex_;
  std::map<const KernelImage*, Module> modules_;

  std::mutex events_mutex_;
  std::vector<CUevent_st*> spare_events_;
};

using ContextPtr = std::shared_ptr<Context>;

/// Makes a context current, and puts the thread's own back afterwards. Does nothing for null. While it lasts, calls on
/// this thread cannot invalidate a capture that the application has open.
class ContextScope {
 public:
  explicit ContextScope(const Context* context) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  /// Fails if the context could not be entered. Without this, new work would land in the caller's own.
  void check() const;

 private:
  bool active_;
  int result_ = 0;
  bool pushed_ = false;
  int capture_mode_ = 0;
};

/// GPUs that the driver sees. Fails as `driver()` does.
int device_count();
/// 86 for sm_86. Makes no context.
int compute_capability_of(int index);
indwell_device_info describe_device(int index);

}  // namespace iw::cuda
