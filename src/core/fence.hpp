#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace iw {

/// Names an ordered queue. Ids are never reused.
using StreamId = std::uint64_t;
constexpr StreamId kNoStream = ~StreamId{0};

/// A point in a stream's work. All reuse of memory is decided by these, so that the policy needs no CUDA.
class Fence {
 public:
  /// Make it after the work that it follows is queued, and before it is recorded.
  explicit Fence(StreamId stream) noexcept;
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  virtual ~Fence() = default;

  [[nodiscard]] StreamId stream() const noexcept { return stream_; }
  /// Of two fences on one stream, whether this one follows the other's work too.
  [[nodiscard]] bool covers(const Fence& other) const noexcept { return sequence_ >= other.sequence_; }
  /// Also true once the device has failed, since no work will touch memory after that.
  [[nodiscard]] virtual bool done() const noexcept = 0;
  /// Blocks. Throws if the device has failed.
  virtual void wait() const = 0;

 private:
  StreamId stream_;
  std::uint64_t sequence_;
};

using FencePtr = std::shared_ptr<const Fence>;

/// Whether work queued now on `stream` comes after `fence`, which may be null.
inline bool precedes(const FencePtr& fence, StreamId stream) noexcept {
  return !fence || fence->stream() == stream || fence->done();
}

/// The last use of something on each stream that has used it.
class FenceSet {
 public:
  FenceSet() = default;
  explicit FenceSet(FencePtr fence) { add(std::move(fence)); }

  void add(FencePtr fence);
  void add(const FenceSet& other);
  /// Whether work queued now on `stream` comes after all of them. With kNoStream: whether all are done.
  [[nodiscard]] bool precede(StreamId stream) const noexcept;
  [[nodiscard]] bool done() const noexcept { return precede(kNoStream); }
  void wait() const;
  [[nodiscard]] bool has_one_on(StreamId stream) const noexcept;

 private:
  std::vector<FencePtr> fences_;
};

}  // namespace iw
