#pragma once

#include <cstddef>
#include <cstdint>

#include "core/fence.hpp"
#include "cuda/context.hpp"

// The context must be current for all of these.
namespace iw::cuda {

class OwnedStream {
 public:
  /// `follows_legacy`: it waits for the legacy default stream, and so for the caller's cudaMemcpy and cudaMemset.
  OwnedStream(ContextPtr context, bool follows_legacy);
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream();

  [[nodiscard]] NativeStream native() const noexcept { return native_; }

 private:
  ContextPtr context_;
  NativeStream native_ = nullptr;
};

bool is_per_thread(NativeStream stream) noexcept;
StreamId stream_id(NativeStream stream);
/// Fails with WRONG_DEVICE.
void check_belongs(NativeStream stream, const Context& context);
/// Fails with STREAM_CAPTURING, and leaves the capture as it was.
void check_not_capturing(NativeStream stream);
/// Fails with CONTEXT_LOST, and for no other reason.
void check_not_lost(NativeStream stream);

FencePtr record_fence(const ContextPtr& context, NativeStream stream, StreamId id);
/// Makes the stream's later work follow a fence from `record_fence`, which may be null.
void wait_for(NativeStream stream, StreamId id, const FencePtr& fence);
void synchronize(NativeStream stream);

/// Between memory of any kinds. Only queues if one side is on the device and neither is pageable.
void copy(void* target, const void* source, std::uint64_t size, NativeStream stream);
/// `count` rows of `width` bytes, on the device.
void copy_rows(std::byte* target, std::uint64_t target_pitch, const std::byte* source, std::uint64_t source_pitch,
               std::uint64_t width, std::uint64_t count, NativeStream stream);
void fill_with_zeros(void* target, std::uint64_t size, NativeStream stream);

}  // namespace iw::cuda
