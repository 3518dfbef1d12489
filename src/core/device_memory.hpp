#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "core/block_pool.hpp"
#include "core/budget.hpp"
#include "core/error.hpp"
#include "core/graph_cache.hpp"
#include "core/scratch_set.hpp"
#include "indwell/c/device.h"
#include "indwell/c/memory.h"

namespace iw {

struct MemorySources {
  std::unique_ptr<MemorySource> device;
  std::unique_ptr<MemorySource> pinned;
  std::unique_ptr<MemorySource> host;
};

struct MemoryOptions {
  std::uint64_t budget = 0;
  indwell_growth growth = INDWELL_GROWTH_AUTO;
  std::size_t max_graphs = 0;
  std::function<void()> before_waiting;  // for work in flight; it may refuse by throwing
};

/// Everything that one device's budget covers, and the order in which it is given back.
class DeviceMemory {
 public:
  DeviceMemory(MemorySources sources, const MemoryOptions& options, Budget::OnRetire on_retire);

  Budget& budget() noexcept { return budget_; }
  GraphCache& graphs() noexcept { return graphs_; }
  ScratchSet& scratch() noexcept { return scratch_; }
  BlockPool& device_buffers() noexcept { return device_buffers_; }
  BlockPool& pinned_buffers() noexcept { return pinned_buffers_; }
  BlockPool& host_buffers() noexcept { return host_buffers_; }
  /// Intermediates of the CPU device, whose runs need no order and so no regions.
  BlockPool& host_scratch() noexcept { return host_scratch_; }
  BlockPool& staging_ring() noexcept { return staging_ring_; }
  /// Pinned tables that ONNX Runtime's kernels upload.
  BlockPool& kernel_staging() noexcept { return kernel_staging_; }
  BlockPool& graph_constants() noexcept { return graph_constants_; }
  /// Each session has its own, so that releasing it frees whole chunks.
  std::shared_ptr<BlockPool> make_weights_pool();
  /// The same in pinned memory, which counts as staging.
  std::shared_ptr<BlockPool> make_pinned_pool();

  /// Calls `attempt`. If memory runs out, stops all other attempts, waits for the work in flight, and calls it
  /// again with the device to itself. So threads that fit one at a time never fail. Calls must not nest.
  template <typename Attempt>
  auto with_room(const Attempt& attempt) {
    try {
      const std::shared_lock shared = enter();
      return attempt();
    } catch (const Error& error) {
      if (!worth_retrying(error)) throw;
    }
    const std::unique_lock alone = make_room();
    try {
      return attempt();
    } catch (const Error& error) {
      if (!worth_retrying(error)) throw;
    }
    // Other memory gives way on demand, but the attempt's own region, and chunks that it half fills, do not.
    trim();
    return attempt();
  }

  void set_budget(std::uint64_t limit);
  /// Gives back all that is idle, and retires the rest of the scratch.
  void trim();
  /// What released blocks and scratch still wait for.
  [[nodiscard]] FenceSet work_in_flight();
  void release_idle();
  /// Counts a run or an allocation. Memory that many of them in a row did not need is given back.
  void tick();

  /// Fills all but the run counts and the driver's figures.
  void fill(indwell_memory_stats& stats);

 private:
  std::shared_ptr<BlockPool> make_pool(MemorySource& source, Purpose purpose);
  bool reclaim(std::uint64_t bytes);
  std::vector<std::shared_ptr<BlockPool>> pools();
  std::shared_lock<std::shared_mutex> enter();
  bool worth_retrying(const Error& error) const;
  std::unique_lock<std::shared_mutex> make_room();

  MemorySources sources_;
  std::function<void()> before_waiting_;
  Budget budget_;
  BlockPool device_buffers_;
  BlockPool pinned_buffers_;
  BlockPool host_buffers_;
  BlockPool host_scratch_;
  BlockPool staging_ring_;
  BlockPool kernel_staging_;
  BlockPool graph_constants_;
  GraphCache graphs_;
  ScratchSet scratch_;

  std::mutex pools_mutex_;
  std::vector<std::weak_ptr<BlockPool>> weights_pools_;

  std::mutex turnstile_;  // keeps a thread that needs the device alone from starving
  std::shared_mutex attempts_;
  std::atomic<std::uint64_t> ticks_{0};
  std::atomic<std::chrono::steady_clock::time_point> aged_at_;
};

}  // namespace iw
