#include "cuda/stream.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/error.hpp"
#include "cuda/driver.hpp"
#include "cuda/pending_waits.hpp"

namespace iw::cuda {
namespace {

class EventFence final : public Fence {
 public:
  EventFence(ContextPtr context, StreamId id)
      : Fence(id), context_(std::move(context)), event_(context_->take_event()) {}
  ~EventFence() override { context_->return_event(event_); }

  [[nodiscard]] CUevent event() const noexcept { return event_; }

  [[nodiscard]] bool done() const noexcept override {
    if (passed_) return true;
    const ContextScope scope(context_.get());
    CUresult result = driver().cuEventQuery(event_);
    // A failure means that no work will run only if it lasts.
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) result = driver().cuEventQuery(event_);
    if (result == CUDA_SUCCESS) passed_ = true;
    // The driver will not answer for a stream that the application is capturing.
    const bool unknown = result == CUDA_ERROR_CAPTURED_EVENT || result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return result != CUDA_ERROR_NOT_READY && !unknown;
  }

  void wait() const override {
    if (passed_) return;
    refuse_if_wait_pending(*context_, "wait for the GPU", this);
    const ContextScope scope(context_.get());
    scope.check();
    check(driver().cuEventSynchronize(event_), "wait for the GPU");
    passed_ = true;
  }

 private:
  ContextPtr context_;
  CUevent event_;
  mutable std::atomic<bool> passed_{false};
};

CUdeviceptr address(const void* pointer) noexcept {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace

OwnedStream::OwnedStream(ContextPtr context, bool follows_legacy) : context_(std::move(context)) {
  check(driver().cuStreamCreate(&native_, follows_legacy ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING),
        "create a stream");
}

OwnedStream::~OwnedStream() {
  const ContextScope scope(context_.get());
  driver().cuStreamDestroy(native_);
}

bool is_per_thread(NativeStream stream) noexcept {
  return stream == CU_STREAM_PER_THREAD;
}

StreamId stream_id(NativeStream stream) {
  unsigned long long id = 0;
  check(driver().cuStreamGetId(stream, &id), "identify the stream");
  return id;
}

void check_belongs(NativeStream stream, const Context& context) {
  CUcontext owner = nullptr;
  check(driver().cuStreamGetCtx(stream, &owner), "find the stream's context");
  if (owner != context.native()) {
    fail(
        INDWELL_ERROR_WRONG_DEVICE,
        "the stream belongs to another CUDA context than this device on GPU {}. Open a device that adopts that context",
        context.index());
  }
}

void check_not_capturing(NativeStream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().cuStreamIsCapturing(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE) {
    fail(INDWELL_ERROR_STREAM_CAPTURING,
         "the stream is being captured into a CUDA graph. Queue indwell's work before or after the capture");
  }
  check(result, "use the stream");
}

void check_not_lost(NativeStream stream) {
  if (const CUresult result = driver().cuStreamQuery(stream); is_context_lost(result)) fail_with(result, "run");
}

FencePtr record_fence(const ContextPtr& context, NativeStream stream, StreamId id) {
  auto fence = std::make_shared<EventFence>(context, id);
  check(driver().cuEventRecord(fence->event(), stream), "record an event");
  return fence;
}

void wait_for(NativeStream stream, StreamId id, const FencePtr& fence) {
  if (!fence || fence->stream() == id) return;
  check(driver().cuStreamWaitEvent(stream, dynamic_cast<const EventFence&>(*fence).event(), 0), "order two streams");
}

void synchronize(NativeStream stream) {
  check(driver().cuStreamSynchronize(stream), "wait for the stream");
}

void copy(void* target, const void* source, std::uint64_t size, NativeStream stream) {
  if (size > 0) check(driver().cuMemcpyAsync(address(target), address(source), size, stream), "copy memory");
}

void copy_rows(std::byte* target, std::uint64_t target_pitch, const std::byte* source, std::uint64_t source_pitch,
               std::uint64_t width, std::uint64_t count, NativeStream stream) {
  if (count == 1 || std::max(target_pitch, source_pitch) > INT32_MAX) {  // the driver's largest pitch
    for (std::uint64_t row = 0; row < count; ++row)
      copy(target + row * target_pitch, source + row * source_pitch, width, stream);
    return;
  }
  const CUDA_MEMCPY2D rows{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = reinterpret_cast<CUdeviceptr>(source),
                           .srcPitch = source_pitch,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = reinterpret_cast<CUdeviceptr>(target),
                           .dstPitch = target_pitch,
                           .WidthInBytes = width,
                           .Height = count};
  check(driver().cuMemcpy2DAsync(&rows, stream), "copy rows");
}

void fill_with_zeros(void* target, std::uint64_t size, NativeStream stream) {
  if (size > 0) check(driver().cuMemsetD8Async(address(target), 0, size, stream), "clear memory");
}

}  // namespace iw::cuda
