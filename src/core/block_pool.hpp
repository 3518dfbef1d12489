#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "core/budget.hpp"
#include "core/range_allocator.hpp"

namespace iw {

/// Cuts chunks from a source into blocks, and reuses a block only after the work that used it.
class BlockPool {
 private:
  struct Chunk;

 public:
  struct Block {
    std::byte* data = nullptr;
    std::uint64_t size = 0;
    /// Work that uses the block. Its owner adds to this before releasing it.
    FenceSet uses;
    Chunk* chunk = nullptr;
  };

  struct Usage {
    std::uint64_t reserved = 0;
    std::uint64_t in_use = 0;
  };

  BlockPool(Budget& budget, MemorySource& source, Purpose purpose, bool doubling) noexcept
      : budget_(budget), source_(source), purpose_(purpose), doubling_(doubling) {}

  /// Naming a stream promises that the block is first touched by work queued on it, so that it may be one that the
  /// stream's earlier work still uses.
  Block allocate(std::uint64_t size, StreamId stream = kNoStream);
  /// For a pool that is one chunk of `capacity` bytes. Empty while that is full.
  std::optional<Block> allocate_within(std::uint64_t size, std::uint64_t capacity);
  void release(Block block);

  /// Gives back the chunks that hold nothing. True if there was any.
  bool release_idle();
  /// Retires the chunks that have held nothing since the last call.
  void age();

  [[nodiscard]] FenceSet pending_uses() const;
  [[nodiscard]] Usage usage() const;

 private:
  struct Chunk {
    Reservation memory;
    RangeAllocator ranges;
    bool for_small_blocks;
    bool used_lately = true;
  };

  std::optional<Block> reuse_pending(std::uint64_t size, StreamId stream);
  std::optional<Block> cut(std::uint64_t size, bool any_chunk);
  static Block cut_from(Chunk& chunk, std::uint64_t size);
  static void restore(const Block& block);
  bool collect_pending();
  std::list<Chunk> take_idle(const std::function<bool(const Chunk&)>& wanted);

  Budget& budget_;
  MemorySource& source_;
  Purpose purpose_;
  bool doubling_;

  std::mutex growth_mutex_;
  mutable std::mutex mutex_;
  std::list<Chunk> chunks_;
  std::list<Block> pending_;
};

}  // namespace iw
