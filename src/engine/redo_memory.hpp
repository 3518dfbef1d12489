#pragma once

#include <mutex>

#include "core/block_pool.hpp"

namespace iw::engine {

/// Where a redo in fp32 keeps what it needs, so that it takes none of the GPU's memory but a few words.
struct RedoMemory {
  std::shared_ptr<BlockPool> words;   // on the device
  std::shared_ptr<BlockPool> pinned;  // the model's own
};

/// The fence after a model's latest run, for what graphs hold, since any thread may let go of those.
class LastUse {
 public:
  void set(FencePtr fence) {
    const std::lock_guard lock(mutex_);
    fence_.swap(fence);
  }
  [[nodiscard]] FencePtr get() const {
    const std::lock_guard lock(mutex_);
    return fence_;
  }

 private:
  mutable std::mutex mutex_;
  FencePtr fence_;
};

/// A block that goes back to its pool after the model's latest run.
class Loan {
 public:
  Loan(std::shared_ptr<BlockPool> pool, std::uint64_t size, std::shared_ptr<const LastUse> last_use,
       StreamId stream = kNoStream)
      : pool_(std::move(pool)), last_use_(std::move(last_use)), block_(pool_->allocate(size, stream)) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    block_.uses.add(last_use_->get());
    pool_->release(std::move(block_));
  }

  [[nodiscard]] std::uint64_t size() const noexcept { return block_.size; }
  template <typename T>
  [[nodiscard]] T* as() const noexcept {
    return reinterpret_cast<T*>(block_.data);
  }

 private:
  std::shared_ptr<BlockPool> pool_;
  std::shared_ptr<const LastUse> last_use_;
  BlockPool::Block block_;
};

}  // namespace iw::engine
