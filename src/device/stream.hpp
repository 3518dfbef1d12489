#pragma once

#include <memory>

#include "device/device.hpp"

namespace iw {

/// An ordered queue, ours or the caller's. On the CPU it is an empty token.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  /// Creates one. The context must be current, here and below.
  explicit Stream(DevicePtr device);
  /// Borrows the caller's.
  Stream(DevicePtr device, void* native);

  [[nodiscard]] const DevicePtr& device() const noexcept { return device_; }
  [[nodiscard]] cuda::NativeStream native() const noexcept { return native_; }
  /// For the per-thread default stream, the calling thread's.
  [[nodiscard]] StreamId id() const { return cuda::is_per_thread(native_) ? cuda::stream_id(native_) : id_; }

 private:
  DevicePtr device_;
  std::unique_ptr<cuda::OwnedStream> owned_;
  cuda::NativeStream native_ = nullptr;
  StreamId id_ = kNoStream;
};

/// A point in a stream's work. On the CPU it has no fence.
struct Event {
  DevicePtr device;
  FencePtr fence;
};

}  // namespace iw
