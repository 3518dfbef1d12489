#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "device/buffer.hpp"
#include "device/stream.hpp"

namespace iw {

/// What an operation moved, and why it blocked, if it did.
struct Traffic {
  std::uint64_t uploaded = 0;
  std::uint64_t downloaded = 0;
  std::uint64_t copied = 0;
  const char* wait_reason = nullptr;

  void note_wait(const char* reason) noexcept {
    if (wait_reason == nullptr) wait_reason = reason;
  }
};

/// The work that one call queues on one stream. It enters the context, and marks every buffer that the work uses with
/// one fence, even if the call fails half way. Pageable memory is only ever touched during a call, never after it.
class Operation {
 public:
  enum class Kind : std::uint8_t { kCopy, kRun };

  /// With no stream, the work goes on one of the device's own, and `finish` blocks.
  Operation(const DevicePtr& device, const Stream* stream, Kind kind = Kind::kCopy);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  [[nodiscard]] const DevicePtr& device() const noexcept { return device_; }
  [[nodiscard]] cuda::NativeStream native() const noexcept { return native_; }
  [[nodiscard]] StreamId id() const noexcept { return id_; }
  [[nodiscard]] bool blocking() const noexcept { return stream_ == nullptr; }
  /// Expires when the application lets go of the stream. Empty if that cannot be told.
  [[nodiscard]] std::weak_ptr<const void> stream_life() const;
  Traffic& traffic() noexcept { return traffic_; }

  /// Call it for each buffer before queueing work on it. Checks its device, and where no stream orders the work,
  /// waits for the buffer's earlier uses.
  void use(const Buffer& buffer);
  /// Device memory for this stream, already `use`d. Call it inside `DeviceMemory::with_room`.
  Buffer allocate(std::uint64_t size);

  /// Lets go of what `allocate` gave, once its users have, so that a second attempt has the memory.
  void drop_temporaries();

  /// Copies `source.size` bytes between any two spaces. Blocks if the target is pageable and the source is not. May
  /// allocate, so call it inside `DeviceMemory::with_room`.
  void copy(const Buffer& target, const Buffer& source);

  /// A fence after the work queued so far, which the buffers are marked with. Null on the CPU.
  FencePtr mark();
  /// The same where nothing may fail. If no fence can be had, this waits for the work, and returns null.
  FencePtr mark_or_wait() noexcept;
  /// Says that work was queued directly on `native()` after the last `mark`.
  void note_work() noexcept { fence_ = nullptr; }
  /// If the call has waited, also reports an index out of range that the work met.
  void finish();

 private:
  void upload(std::byte* target, const std::byte* source, std::uint64_t size);

  const DevicePtr& device_;
  const Stream* stream_;
  cuda::ContextScope scope_;
  cuda::NativeStream native_ = nullptr;
  StreamId id_ = kNoStream;
  std::vector<std::shared_ptr<Storage>> used_;
  std::vector<std::shared_ptr<Storage>> temporaries_;
  FencePtr fence_;
  Traffic traffic_;
};

}  // namespace iw
