#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "device/device.hpp"
#include "indwell/c/buffer.h"

namespace iw {

/// How bytes can be reached. Everything of the CPU device is pageable.
enum class Space : std::uint8_t { kPageable, kPinned, kDevice };

/// The memory behind one or more buffers, and the work that uses it.
class Storage {
 public:
  /// Owns a block of one of the device's pools.
  Storage(DevicePtr device, indwell_memory_kind kind, BlockPool& pool, BlockPool::Block block) noexcept;
  /// Borrows. `release`, if any, is called once the work is done.
  Storage(DevicePtr device, indwell_memory_kind kind, std::function<void()> release) noexcept;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  /// May call the user's code, so drop the last reference with no lock held.
  ~Storage();

  [[nodiscard]] const DevicePtr& device() const noexcept { return device_; }
  [[nodiscard]] indwell_memory_kind kind() const noexcept { return kind_; }
  void record_use(FencePtr fence);
  [[nodiscard]] FenceSet uses() const;

 private:
  DevicePtr device_;
  indwell_memory_kind kind_;
  BlockPool* pool_ = nullptr;
  std::function<void()> release_;
  mutable std::mutex mutex_;
  BlockPool::Block block_;
};

/// A run of bytes. `storage` is null for a raw pointer that the caller keeps alive.
struct Buffer {
  std::shared_ptr<Storage> storage;
  std::byte* data = nullptr;
  std::uint64_t size = 0;
  Space space = Space::kPageable;

  /// Fails with OUT_OF_BOUNDS.
  [[nodiscard]] Buffer slice(std::uint64_t offset, std::uint64_t length) const;
  [[nodiscard]] bool overlaps(const Buffer& other) const noexcept;
  /// Fails with WRONG_DEVICE unless work on `device` can reach it.
  void check_usable_on(const Device& device) const;
};

/// Call it inside `DeviceMemory::with_room`. See `BlockPool::allocate` for `stream`.
Buffer allocate_buffer(const DevicePtr& device, indwell_memory_kind kind, std::uint64_t size,
                       StreamId stream = kNoStream);

/// The caller's memory, once it is checked to be of that kind and size. The context must be current.
Buffer checked_pointer(const Device& device, indwell_memory_kind kind, void* data, std::uint64_t size);

}  // namespace iw
