#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/block_pool.hpp"
#include "core/scratch_region.hpp"
#include "cuda/context.hpp"
#include "ort/allocator.hpp"

namespace iw {

/// ONNX Runtime allocates for a GPU session only on the thread that called it, and our calls never overlap.
class SingleCallerHeap : public ort::Heap {
 public:
  void set_caller(std::thread::id caller) noexcept { caller_ = caller; }

 protected:
  [[nodiscard]] bool is_caller() const noexcept { return caller_.load() == std::this_thread::get_id(); }

 private:
  std::atomic<std::thread::id> caller_;
};

/// A session's device memory: weights while it loads, and a scratch region during a run.
class DeviceHeap final : public SingleCallerHeap {
 public:
  /// What a run did to the blocks that operators hold from one run to the next.
  struct Changes {
    bool kept = false;
    bool dropped = false;
  };

  DeviceHeap(BlockPool& weights, cuda::NativeStream stream) noexcept : weights_(weights), stream_(stream) {}
  ~DeviceHeap() override;

  void* allocate(std::uint64_t size) override;
  bool free(void* data) override;

  void begin_run(ScratchRegion& region) noexcept { region_ = &region; }
  /// If blocks are kept, the session must run in that region from now on.
  Changes end_run();

 private:
  BlockPool& weights_;
  cuda::NativeStream stream_;
  std::unordered_map<const void*, BlockPool::Block> weight_blocks_;

  ScratchRegion* region_ = nullptr;
  std::unordered_set<const void*> of_this_run_;
  ScratchRegion* kept_in_ = nullptr;
  bool dropped_ = false;
};

/// The pinned blocks that operators upload tables from. ONNX Runtime frees them while the upload is still queued.
class PinnedHeap final : public SingleCallerHeap {
 public:
  explicit PinnedHeap(BlockPool& pool) noexcept : pool_(pool) {}
  ~PinnedHeap() override;

  void* allocate(std::uint64_t size) override;
  bool free(void* data) override;

  /// Returns the blocks that were freed to the pool, for reuse after `fence`.
  void settle(const FencePtr& fence);
  /// Whether enough blocks have piled up to make ONNX Runtime free them. Saying yes starts the count again.
  bool take_clean_up_turn() noexcept;

 private:
  BlockPool& pool_;
  std::unordered_map<const void*, BlockPool::Block> live_;
  std::vector<BlockPool::Block> freed_;
  std::uint64_t bytes_since_clean_up_ = 0;
};

}  // namespace iw
