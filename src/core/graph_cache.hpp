#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/budget.hpp"

namespace iw {

class ScratchRegion;

/// What a session has done, for its statistics. Its address also tells its graphs from other sessions'.
struct RunCounters {
  std::atomic<std::uint64_t> plain_runs{0};
  std::atomic<std::uint64_t> replays{0};
  std::atomic<std::uint64_t> captures{0};
  std::atomic<std::uint64_t> evictions{0};
};

/// A captured run, as the cache's policy sees it.
struct CachedGraph {
  CachedGraph() = default;
  CachedGraph(const CachedGraph&) = delete;
  CachedGraph& operator=(const CachedGraph&) = delete;
  virtual ~CachedGraph() = default;

  RunCounters* owner = nullptr;
  const ScratchRegion* region = nullptr;
  /// It may point anywhere in the region below this offset.
  std::uint64_t extent = 0;
  Charge charge;
  /// Asked for by a warm-up: evicted last, and never just for lack of use.
  std::atomic<bool> pinned{false};
  /// Set before its memory may go. Check it while holding the region's lease.
  std::atomic<bool> evicted{false};
  std::atomic<std::uint64_t> last_used{0};
};

/// Owns all graphs of a device, up to a number. Sessions hold weak pointers.
class GraphCache {
 public:
  using Filter = std::function<bool(const CachedGraph&)>;

  explicit GraphCache(std::size_t capacity) noexcept : capacity_(capacity) {}

  void insert(std::shared_ptr<CachedGraph> graph);
  void touch(CachedGraph& graph) noexcept { graph.last_used.store(++clock_, std::memory_order_relaxed); }

  void evict_if(const Filter& filter);
  /// False if the cache is empty.
  bool evict_least_recent();
  /// Drops a session's graphs without counting them as evictions.
  void forget(const RunCounters& owner);

  void for_each(const std::function<void(CachedGraph&)>& visit) const;
  [[nodiscard]] std::uint64_t evictions() const noexcept { return evictions_.load(); }

 private:
  using Graphs = std::vector<std::shared_ptr<CachedGraph>>;
  /// The caller destroys them, once it has dropped the lock.
  Graphs take_if(const Filter& filter, bool count);
  Graphs take_least_recent();

  std::size_t capacity_;
  std::atomic<std::uint64_t> clock_{0};
  std::atomic<std::uint64_t> evictions_{0};
  mutable std::mutex mutex_;
  Graphs graphs_;
};

}  // namespace iw
