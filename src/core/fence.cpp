#include "core/fence.hpp"

#include <algorithm>

namespace iw {

void FenceSet::add(FencePtr fence) {
  if (!fence) return;
  for (FencePtr& held : fences_) {
    if (held->stream() == fence->stream()) {
      held = std::move(fence);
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

void FenceSet::wait() const {
  for (const FencePtr& fence : fences_) fence->wait();
}

}  // namespace iw
