#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>

#include "core/budget.hpp"
#include "core/graph_cache.hpp"
#include "core/range_allocator.hpp"

namespace iw {

/// The memory for intermediates that runs ordered one after another share, plain or replayed. It is one segment that
/// grows in place where the source allows that, and a list of fixed segments elsewhere. Offsets run through them all.
/// Before any memory goes, the graphs that may point at it are evicted. Not thread-safe: `ScratchSet` leases it.
class ScratchRegion {
 public:
  ScratchRegion(Budget& budget, MemorySource& source, GraphCache& graphs, bool doubling) noexcept
      : budget_(budget), source_(source), graphs_(graphs), doubling_(doubling) {}

  std::byte* allocate(std::uint64_t size);
  /// The range is reused at once, by work that is ordered later. False if the block is not of this region.
  bool free(const void* data);

  /// Starts measuring `extent`.
  void begin_layout() noexcept { extent_ = 0; }
  /// The end of the highest block allocated since `begin_layout`.
  [[nodiscard]] std::uint64_t extent() const noexcept { return extent_; }

  /// Notes work that uses the region up to `extent`. From time to time, gives back what recent runs did not need.
  void finish_run(FencePtr fence, std::uint64_t extent);
  /// Replaces many fixed segments by one, if they waste much. Call it before a layout.
  void consolidate();
  /// Gives back at least `bytes` if it can, now. Nothing happens while work is in flight. True if it gave any.
  bool release(std::uint64_t bytes);
  /// Gives back everything but live blocks: now, or when the work in flight is done.
  void trim();

  [[nodiscard]] const FencePtr& last_use() const noexcept { return last_use_; }
  [[nodiscard]] std::uint64_t size() const noexcept;

 private:
  struct Segment {
    Reservation memory;
    RangeAllocator ranges;
    std::uint64_t start;
  };
  struct Placement {
    Segment* segment;
    std::uint64_t size;
  };
  /// What the runs of one period needed.
  struct Period {
    std::uint64_t extent = 0;
    FencePtr before;  // follows all work of earlier periods
  };

  void grow(std::uint64_t size);
  /// No work in flight may use a resizable segment above `target`.
  void shrink(std::uint64_t target);
  void evict_graphs_above(std::uint64_t offset);
  void decay();

  Budget& budget_;
  MemorySource& source_;
  GraphCache& graphs_;
  bool doubling_;

  std::list<Segment> segments_;
  std::unordered_map<const void*, Placement> blocks_;
  std::uint64_t live_bytes_ = 0;
  std::uint64_t most_live_bytes_ = 0;
  std::uint64_t extent_ = 0;
  std::uint64_t first_segment_hint_ = 0;
  FencePtr last_use_;

  Period period_;
  Period previous_period_;
  std::uint64_t period_runs_ = 0;
  std::uint64_t period_length_ = 128;
  std::uint64_t decayed_from_ = 0;
};

}  // namespace iw
