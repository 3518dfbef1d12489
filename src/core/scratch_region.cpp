#include "core/scratch_region.hpp"

#include <algorithm>
#include <utility>

#include "core/shape.hpp"

namespace iw {
namespace {

// Less than this is not worth giving back unasked.
constexpr std::uint64_t kSlack = 8 * kMiB;

}  // namespace

std::uint64_t ScratchRegion::size() const noexcept {
  return segments_.empty() ? 0 : segments_.back().start + segments_.back().memory.extent->size();
}

std::byte* ScratchRegion::allocate(std::uint64_t size) {
  size = round_up(std::clamp<std::uint64_t>(size, 1, std::uint64_t{1} << 62), kAlignment);
  while (true) {
    for (Segment& segment : segments_) {
      const auto offset = segment.ranges.allocate(size);
      if (!offset) continue;
      std::byte* data = segment.memory.extent->data() + *offset;
      try {
        blocks_.emplace(data, Placement{&segment, size});
      } catch (...) {
        segment.ranges.free(*offset, size);
        throw;
      }
      live_bytes_ += size;
      most_live_bytes_ = std::max(most_live_bytes_, live_bytes_);
      extent_ = std::max(extent_, segment.start + *offset + size);
      return data;
    }
    grow(size);
  }
}

bool ScratchRegion::free(const void* data) {
  const auto found = blocks_.find(data);
  if (found == blocks_.end()) return false;
  const auto [segment, size] = found->second;
  segment->ranges.free(static_cast<std::uint64_t>(static_cast<const std::byte*>(data) - segment->memory.extent->data()),
                       size);
  live_bytes_ -= size;
  blocks_.erase(found);
  return true;
}

void ScratchRegion::grow(std::uint64_t size) {
  const std::uint64_t held = this->size();
  const std::uint64_t doubled = doubling_ ? held : 0;
  if (source_.can_resize() && !segments_.empty()) {
    Segment& only = segments_.back();
    budget_.grow(only.memory, Purpose::kScratch, round_up(only.ranges.top() + size - held, kGranule), doubled);
    only.ranges.set_capacity(only.memory.extent->size());
  } else {
    const std::uint64_t wanted = std::max(doubled, std::exchange(first_segment_hint_, 0));
    Reservation memory =
        budget_.reserve(source_, Purpose::kScratch, round_up(size, kGranule), wanted, source_.can_resize());
    const RangeAllocator ranges(memory.extent->size());
    segments_.push_back({std::move(memory), ranges, held});
  }
  // The large input came back, so it was no exception: wait longer next time.
  if (decayed_from_ != 0 && this->size() > decayed_from_ / 2 + decayed_from_ / 4) {
    period_length_ *= 2;
    decayed_from_ = 0;
  }
}

void ScratchRegion::evict_graphs_above(std::uint64_t offset) {
  graphs_.evict_if([&](const CachedGraph& graph) { return graph.region == this && graph.extent > offset; });
}

void ScratchRegion::shrink(std::uint64_t target) {
  while (size() > target) {
    Segment& last = segments_.back();
    if (source_.can_resize() && (target > 0 || last.ranges.used() > 0)) {
      const std::uint64_t kept = round_up(std::max(target, last.ranges.top()), kGranule);
      evict_graphs_above(kept);
      last.memory.extent->shrink_toward(kept);
      last.memory.charge.reduce_to(last.memory.extent->size());
      last.ranges.set_capacity(last.memory.extent->size());
      return;
    }
    if (last.ranges.used() > 0) return;
    evict_graphs_above(last.start);
    budget_.retire(std::move(last.memory), FenceSet(last_use_));
    segments_.pop_back();
    most_live_bytes_ = std::min(most_live_bytes_, size());
  }
}

void ScratchRegion::finish_run(FencePtr fence, std::uint64_t extent) {
  last_use_ = std::move(fence);
  period_.extent = std::max(period_.extent, extent);
  if (++period_runs_ < period_length_) return;
  decay();
  previous_period_ = std::exchange(period_, Period{0, last_use_});
  period_runs_ = 0;
}

void ScratchRegion::decay() {
  std::uint64_t pinned = 0;
  graphs_.for_each([&](const CachedGraph& graph) {
    if (graph.region == this && graph.pinned) pinned = std::max(pinned, graph.extent);
  });
  const std::uint64_t needed = std::max({period_.extent, previous_period_.extent, pinned});
  const std::uint64_t held = size();
  if (held <= 2 * needed + kSlack || !precedes(previous_period_.before, kNoStream)) return;

  std::uint64_t target = round_up(needed, kGranule);
  if (!source_.can_resize() && pinned > 0) {  // fixed segments go whole, so spare those that warm-ups use
    for (const Segment& segment : segments_) {
      if (segment.start < pinned) target = std::max(target, segment.start + segment.memory.extent->size());
    }
  }
  shrink(target);
  if (size() < held) decayed_from_ = held;
}

void ScratchRegion::consolidate() {
  if (segments_.size() < 2 || !blocks_.empty()) return;
  if (size() <= 3 * most_live_bytes_ + kSlack) return;
  const std::uint64_t hint = round_up(most_live_bytes_ + most_live_bytes_ / 4, kGranule);
  shrink(0);
  first_segment_hint_ = hint;
}

bool ScratchRegion::release(std::uint64_t bytes) {
  if (!precedes(last_use_, kNoStream)) return false;
  const std::uint64_t held = size();
  // An extent gives back whole pieces, so a first try may free nothing.
  for (std::uint64_t step = round_up(std::max<std::uint64_t>(bytes, 1), kGranule); size() == held; step *= 2) {
    shrink(held - std::min(step, held));
    if (step >= held) break;
  }
  return size() < held;
}

void ScratchRegion::trim() {
  evict_graphs_above(0);
  first_segment_hint_ = 0;
  if (blocks_.empty() || !source_.can_resize() || precedes(last_use_, kNoStream)) shrink(0);
}

}  // namespace iw
