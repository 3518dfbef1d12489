#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

#include "core/fence.hpp"

namespace iw {

/// Words of host memory that kernels set when they meet an index out of range. A call that has waited for a stream
/// looks at those of that stream.
class Faults {
 public:
  struct Watch {
    std::uint32_t* word;
    std::atomic<StreamId> stream;
    /// Throws the error for what the word held.
    std::function<void(std::uint32_t)> raise;
  };

  Watch& add(std::uint32_t* word, std::function<void(std::uint32_t)> raise) {
    const std::lock_guard lock(mutex_);
    any_ = true;
    return watches_.emplace_back(word, kNoStream, std::move(raise));
  }

  void remove(const Watch& watch) {
    const std::lock_guard lock(mutex_);
    watches_.remove_if([&](const Watch& each) { return &each == &watch; });
  }

  /// Raises the first fault on a stream that `waited_for` accepts, and forgets it.
  template <typename Filter>
  void raise(const Filter& waited_for) {
    if (!any_) return;
    const std::lock_guard lock(mutex_);
    for (Watch& watch : watches_) {
      if (std::atomic_ref(*watch.word).load() == 0 || !waited_for(watch.stream.load())) continue;
      watch.raise(std::atomic_ref(*watch.word).exchange(0));
    }
  }

 private:
  std::atomic<bool> any_{false};
  std::mutex mutex_;
  std::list<Watch> watches_;
};

}  // namespace iw
