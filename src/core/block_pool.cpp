#include "core/block_pool.hpp"

#include <algorithm>
#include <bit>
#include <thread>

#include "core/error.hpp"
#include "core/shape.hpp"

namespace iw {
namespace {

// Small blocks get chunks of their own, so that one of them never pins a large chunk.
constexpr std::uint64_t kLargestSmallBlock = kMiB;
// An idle chunk is kept from blocks this many times smaller, so that the chunk of one huge request can age out.
constexpr std::uint64_t kWorstFit = 16;

std::uint64_t block_size(std::uint64_t requested) {
  if (requested > std::uint64_t{1} << 62) {
    throw Error(INDWELL_ERROR_OUT_OF_MEMORY, format("out of memory: no device holds {} bytes", requested), requested);
  }
  return round_up(std::max<std::uint64_t>(requested, 1), kAlignment);
}

}  // namespace

BlockPool::Block BlockPool::allocate(std::uint64_t size, StreamId stream) {
  size = block_size(size);
  const bool small = size <= kLargestSmallBlock;
  std::list<Chunk> outgrown;
  {
    const std::lock_guard lock(mutex_);
    std::optional<Block> block = reuse_pending(size, stream);
    if (!block) block = cut(size, false);
    if (!block && collect_pending()) block = cut(size, false);
    if (block) return std::move(*block);
    // Without this, rising sizes would leave a chunk behind for each.
    outgrown =
        take_idle([size](const Chunk& idle) { return !idle.for_small_blocks && idle.memory.extent->size() < size; });
  }
  for (Chunk& chunk : outgrown) budget_.retire(std::move(chunk.memory), {});

  const std::uint64_t needed = round_up(size, kGranule);
  Reservation memory = budget_.reserve(source_, purpose_, needed, doubling_ ? std::bit_ceil(needed) : needed);
  const RangeAllocator ranges(memory.extent->size());
  const std::lock_guard lock(mutex_);
  return cut_from(chunks_.emplace_back(Chunk{std::move(memory), ranges, small}), size);
}

std::optional<BlockPool::Block> BlockPool::allocate_within(std::uint64_t size, std::uint64_t capacity) {
  size = block_size(size);
  const std::lock_guard one_chunk_only(growth_mutex_);
  {
    const std::lock_guard lock(mutex_);
    // Oldest first, and no further than the first that is busy: that keeps a ring's worth of fences from piling up.
    for (; !pending_.empty() && pending_.front().uses.done(); pending_.pop_front()) restore(pending_.front());
    std::optional<Block> block = cut(size, true);
    if (!block && collect_pending()) block = cut(size, true);
    if (block || !chunks_.empty()) return block;
  }
  Reservation memory = budget_.reserve(source_, purpose_, round_up(size, kGranule), capacity);
  const RangeAllocator ranges(memory.extent->size());
  const std::lock_guard lock(mutex_);
  return cut_from(chunks_.emplace_back(Chunk{std::move(memory), ranges, false}), size);
}

void BlockPool::release(Block block) {
  if (!block.uses.done()) {
    try {
      const std::lock_guard lock(mutex_);
      pending_.emplace_back() = std::move(block);
      return;
    } catch (const std::bad_alloc&) {  // destructors call this
      while (!block.uses.done()) std::this_thread::yield();
    }
  }
  const std::lock_guard lock(mutex_);
  restore(block);
}

std::optional<BlockPool::Block> BlockPool::reuse_pending(std::uint64_t size, StreamId stream) {
  if (stream == kNoStream) return std::nullopt;
  auto best = pending_.end();
  for (auto block = pending_.begin(); block != pending_.end(); ++block) {
    const bool suits = block->size >= size && block->size / 2 <= size;
    if (suits && (best == pending_.end() || block->size < best->size) && block->uses.precede(stream)) best = block;
  }
  if (best == pending_.end()) return std::nullopt;
  Block block = std::move(*best);
  pending_.erase(best);
  block.chunk->used_lately = true;
  return block;
}

std::optional<BlockPool::Block> BlockPool::cut(std::uint64_t size, bool any_chunk) {
  Chunk* best = nullptr;
  std::uint64_t best_gap = 0;
  for (Chunk& chunk : chunks_) {
    const bool too_large = chunk.ranges.used() == 0 && chunk.memory.extent->size() / kWorstFit > size;
    const bool suits = size <= kLargestSmallBlock ? chunk.for_small_blocks : !chunk.for_small_blocks && !too_large;
    if (!suits && !any_chunk) continue;
    if (const auto gap = chunk.ranges.gap_for(size); gap && (best == nullptr || *gap < best_gap)) {
      best = &chunk;
      best_gap = *gap;
    }
  }
  if (best == nullptr) return std::nullopt;
  return cut_from(*best, size);
}

BlockPool::Block BlockPool::cut_from(Chunk& chunk, std::uint64_t size) {
  const auto offset = chunk.ranges.allocate(size);
  if (!offset) fail(INDWELL_ERROR_INTERNAL, "a chunk chosen for {} bytes has no room for them", size);
  chunk.used_lately = true;
  return {chunk.memory.extent->data() + *offset, size, {}, &chunk};
}

void BlockPool::restore(const Block& block) {
  block.chunk->ranges.free(static_cast<std::uint64_t>(block.data - block.chunk->memory.extent->data()), block.size);
}

bool BlockPool::collect_pending() {
  return pending_.remove_if([](const Block& block) {
    const bool unused = block.uses.done();
    if (unused) restore(block);
    return unused;
  }) > 0;
}

std::list<BlockPool::Chunk> BlockPool::take_idle(const std::function<bool(const Chunk&)>& wanted) {
  std::list<Chunk> idle;
  for (auto chunk = chunks_.begin(); chunk != chunks_.end();) {
    const auto current = chunk++;
    if (current->ranges.used() == 0 && wanted(*current)) idle.splice(idle.end(), chunks_, current);
  }
  return idle;
}

bool BlockPool::release_idle() {
  std::list<Chunk> idle;  // freed after the lock is dropped
  const std::lock_guard lock(mutex_);
  collect_pending();
  idle = take_idle([](const Chunk&) { return true; });
  return !idle.empty();
}

void BlockPool::age() {
  std::list<Chunk> stale;
  {
    const std::lock_guard lock(mutex_);
    collect_pending();
    stale = take_idle([](const Chunk& chunk) { return !chunk.used_lately; });
    for (Chunk& chunk : chunks_) chunk.used_lately = chunk.ranges.used() > 0;
  }
  for (Chunk& chunk : stale) budget_.retire(std::move(chunk.memory), {});
}

FenceSet BlockPool::pending_uses() const {
  const std::lock_guard lock(mutex_);
  FenceSet uses;
  for (const Block& block : pending_) uses.add(block.uses);
  return uses;
}

BlockPool::Usage BlockPool::usage() const {
  const std::lock_guard lock(mutex_);
  Usage usage;
  for (const Chunk& chunk : chunks_) {
    usage.reserved += chunk.memory.extent->size();
    usage.in_use += chunk.ranges.used();
  }
  for (const Block& block : pending_) usage.in_use -= block.uses.done() ? block.size : 0;
  return usage;
}

}  // namespace iw
