#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "core/scratch_region.hpp"

namespace iw {

/// A device's scratch regions: one for each stream that runs at the same time as another.
class ScratchSet {
 private:
  struct Entry;

 public:
  /// The sole use of a region on the host. Its holder must order its work after `region().last_use()`.
  class Lease {
   public:
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { set_.give_back(entry_); }

    [[nodiscard]] ScratchRegion& region() const noexcept;
    /// Keeps the region for this session alone, because blocks of its own outlive its runs there.
    void make_private(const RunCounters& session);

   private:
    friend class ScratchSet;
    Lease(ScratchSet& set, Entry& entry) noexcept : set_(set), entry_(entry) {}
    ScratchSet& set_;
    Entry& entry_;
  };

  struct Request {
    StreamId stream = kNoStream;
    /// Expires when the application lets go of the stream. Empty for one whose life cannot be told.
    std::weak_ptr<const void> stream_life;
    const RunCounters* session = nullptr;
    /// Where the session last ran, and the fence of that run, which this one has to follow anyway.
    const ScratchRegion* last_region = nullptr;
    const Fence* last_run = nullptr;
  };

  struct Usage {
    std::uint64_t idle = 0;
    FenceSet uses;
  };

  ScratchSet(Budget& budget, MemorySource& source, GraphCache& graphs, bool doubling) noexcept
      : budget_(budget), source_(source), graphs_(graphs), doubling_(doubling) {}

  /// Blocks while another thread holds the stream's region.
  Lease lease(const Request& request);
  /// Calls `unload`, which frees the session's blocks, and opens its private region to others.
  void end_session(const RunCounters& session, const std::function<void()>& unload);

  /// Takes memory from the least recently used region that is idle. True if it got any.
  bool release(std::uint64_t bytes);
  /// A region that is leased is trimmed when its lease ends.
  void trim();
  /// Trims the regions whose stream is gone, and that nobody has used since the last call.
  void age();
  [[nodiscard]] Usage usage() const;

 private:
  struct Entry {
    explicit Entry(ScratchSet& set) noexcept : region(set.budget_, set.source_, set.graphs_, set.doubling_) {}

    ScratchRegion region;
    StreamId stream = kNoStream;
    std::weak_ptr<const void> stream_life;
    const RunCounters* private_to = nullptr;
    std::uint64_t last_leased = 0;
    bool leased = false;
    bool trim_due = false;
    // Copies that may be read while another thread holds the lease.
    FencePtr last_use;
    std::uint64_t size = 0;
  };

  Entry& choose(const Request& request);
  void give_back(Entry& entry) noexcept;
  void trim_if(const std::function<bool(const Entry&)>& wanted);

  Budget& budget_;
  MemorySource& source_;
  GraphCache& graphs_;
  bool doubling_;

  mutable std::mutex mutex_;
  std::condition_variable returned_;
  std::list<Entry> entries_;  // never erased, so a region's address names it for good
  std::uint64_t clock_ = 0;
  std::uint64_t aged_at_ = 0;
};

inline ScratchRegion& ScratchSet::Lease::region() const noexcept {
  return entry_.region;
}

}  // namespace iw
