#include "run/gpu_heaps.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "cuda/stream.hpp"

namespace iw {
namespace {

constexpr std::uint64_t kBytesPerCleanUp = 64 * kAlignment;

}  // namespace

DeviceHeap::~DeviceHeap() {
  for (auto& [data, block] : weight_blocks_) weights_.release(std::move(block));
}

void* DeviceHeap::allocate(std::uint64_t size) {
  if (!is_caller()) return nullptr;
  if (region_ != nullptr) {
    std::byte* data = region_->allocate(size);
    of_this_run_.insert(data);
    return data;
  }
  BlockPool::Block block = weights_.allocate(size);
  void* data = block.data;
  weight_blocks_.emplace(data, std::move(block));
  return data;
}

bool DeviceHeap::free(void* data) {
  if (!is_caller()) return false;
  if (of_this_run_.erase(data) > 0) return region_->free(data);
  if (kept_in_ != nullptr && kept_in_->free(data)) {
    dropped_ = true;
    return true;
  }
  const auto weight = weight_blocks_.find(data);
  if (weight == weight_blocks_.end()) return false;
  if (region_ != nullptr) return true;  // graphs may point at it, so it stays until the session ends
  try {
    cuda::synchronize(stream_);  // packing kernels may still read it, and the next upload is on another stream
  } catch (const Error&) {       // the context is lost, and nothing reads it
  }
  weights_.release(std::move(weight->second));
  weight_blocks_.erase(weight);
  return true;
}

DeviceHeap::Changes DeviceHeap::end_run() {
  const Changes changes{!of_this_run_.empty(), std::exchange(dropped_, false)};
  if (changes.kept) kept_in_ = region_;
  of_this_run_.clear();
  region_ = nullptr;
  return changes;
}

PinnedHeap::~PinnedHeap() {
  for (auto& [data, block] : live_) pool_.release(std::move(block));
  settle(nullptr);
}

void* PinnedHeap::allocate(std::uint64_t size) {
  if (!is_caller()) return nullptr;
  BlockPool::Block block = pool_.allocate(size);
  void* data = block.data;
  bytes_since_clean_up_ += block.size;
  live_.emplace(data, std::move(block));
  return data;
}

bool PinnedHeap::free(void* data) {
  if (!is_caller()) return false;
  auto found = live_.extract(data);
  if (found.empty()) return false;
  bytes_since_clean_up_ -= std::min(bytes_since_clean_up_, found.mapped().size);
  freed_.push_back(std::move(found.mapped()));
  return true;
}

void PinnedHeap::settle(const FencePtr& fence) {
  for (BlockPool::Block& block : freed_) {
    block.uses.add(fence);
    pool_.release(std::move(block));
  }
  freed_.clear();
}

bool PinnedHeap::take_clean_up_turn() noexcept {
  if (bytes_since_clean_up_ < kBytesPerCleanUp) return false;
  bytes_since_clean_up_ = 0;
  return true;
}

}  // namespace iw
