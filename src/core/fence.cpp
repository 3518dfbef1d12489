#include "core/fence.hpp"

#include <algorithm>
#include <atomic>

namespace iw {
namespace {
std::atomic<std::uint64_t> next_sequence{0};
}  // namespace

Fence::Fence(StreamId stream) noexcept : stream_(stream), sequence_(next_sequence.fetch_add(1)) {}

void FenceSet::add(const FenceSet& other) {
  for (const FencePtr& fence : other.fences_) add(fence);
}

void FenceSet::add(FencePtr fence) {
  if (!fence) return;
  for (FencePtr& held : fences_) {
    if (held->stream() == fence->stream()) {
      if (fence->covers(*held)) held = std::move(fence);
      return;
    }
  }
  // Keeps the set short when every use comes on a new stream.
  std::erase_if(fences_, [](const FencePtr& held) { return held->done(); });
  fences_.push_back(std::move(fence));
}

bool FenceSet::precede(StreamId stream) const noexcept {
  return std::ranges::all_of(fences_, [stream](const FencePtr& fence) { return precedes(fence, stream); });
}

bool FenceSet::has_one_on(StreamId stream) const noexcept {
  return std::ranges::any_of(fences_, [stream](const FencePtr& fence) { return fence->stream() == stream; });
}

void FenceSet::wait() const {
  for (const FencePtr& fence : fences_) fence->wait();
}

}  // namespace iw
