#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "device/buffer.hpp"
#include "engine/program.hpp"

namespace iw {

/// Where a session's kernels report an index out of range. Each scratch region has a word, since graphs hold its
/// address, and since runs that overlap have regions of their own.
class FaultWords {
 public:
  explicit FaultWords(Device& device) noexcept : device_(device) {}
  FaultWords(const FaultWords&) = delete;
  FaultWords& operator=(const FaultWords&) = delete;
  /// No work may still write them.
  ~FaultWords();

  /// Takes the pinned memory now, so that no run has to. Call it inside `DeviceMemory::with_room`.
  void reserve();
  /// For the program's launches in that region.
  std::uint32_t* word_for(const ScratchRegion& region, const engine::Program& program);
  /// Says which stream's waits report the region's faults.
  void assign(const ScratchRegion& region, StreamId stream) noexcept;

 private:
  Device& device_;
  std::vector<BlockPool::Block> blocks_;
  std::map<const ScratchRegion*, Faults::Watch*> watches_;
  std::mutex names_mutex_;
  std::shared_ptr<const std::vector<ir::Origin>> origins_;
};

}  // namespace iw
