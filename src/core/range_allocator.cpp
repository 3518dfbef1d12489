#include "core/range_allocator.hpp"

#include <new>

namespace iw {

RangeAllocator::Holes::const_iterator RangeAllocator::best_hole(std::uint64_t size) const noexcept {
  auto best = holes_.end();
  for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
    if (hole->second >= size && (best == holes_.end() || hole->second < best->second)) best = hole;
  }
  return best;
}

std::optional<std::uint64_t> RangeAllocator::gap_for(std::uint64_t size) const noexcept {
  if (const auto hole = best_hole(size); hole != holes_.end()) return hole->second;
  if (size <= capacity_ - top_) return capacity_ - top_;
  return std::nullopt;
}

std::optional<std::uint64_t> RangeAllocator::allocate(std::uint64_t size) {
  std::uint64_t offset = top_;
  if (const auto hole = best_hole(size); hole != holes_.end()) {
    offset = hole->first;
    if (hole->second > size) holes_.emplace(offset + size, hole->second - size);
    holes_.erase(hole);
  } else if (size <= capacity_ - top_) {
    top_ += size;
  } else {
    return std::nullopt;
  }
  used_ += size;
  return offset;
}

void RangeAllocator::free(std::uint64_t offset, std::uint64_t size) {
  used_ -= size;
  if (used_ == 0) {
    holes_.clear();
    top_ = 0;
    return;
  }
  auto after = holes_.lower_bound(offset);
  if (after != holes_.end() && after->first == offset + size) {
    size += after->second;
    after = holes_.erase(after);
  }
  if (after != holes_.begin()) {
    if (const auto before = std::prev(after); before->first + before->second == offset) {
      offset = before->first;
      size += before->second;
      holes_.erase(before);
    }
  }
  if (offset + size == top_) {
    top_ = offset;
    return;
  }
  try {
    holes_.emplace(offset, size);
  } catch (const std::bad_alloc&) {  // destructors call this. The hole comes back when all is free
  }
}

}  // namespace iw
