#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace iw {

/// Hands out parts of [0, capacity). It fills holes before it raises the top, so a layout does not depend on the
/// capacity, and needs as little of it as it can.
class RangeAllocator {
 public:
  explicit RangeAllocator(std::uint64_t capacity) noexcept : capacity_(capacity) {}

  /// `size` must be above zero.
  std::optional<std::uint64_t> allocate(std::uint64_t size);
  void free(std::uint64_t offset, std::uint64_t size);
  /// The size of the gap that `allocate` would use.
  [[nodiscard]] std::optional<std::uint64_t> gap_for(std::uint64_t size) const noexcept;

  /// Not below `top()`.
  void set_capacity(std::uint64_t capacity) noexcept { capacity_ = capacity; }
  /// The end of the highest range in use.
  [[nodiscard]] std::uint64_t top() const noexcept { return top_; }
  [[nodiscard]] std::uint64_t used() const noexcept { return used_; }

 private:
  using Holes = std::map<std::uint64_t, std::uint64_t>;  // offset to size
  [[nodiscard]] Holes::const_iterator best_hole(std::uint64_t size) const noexcept;

  Holes holes_;
  std::uint64_t capacity_;
  std::uint64_t top_ = 0;
  std::uint64_t used_ = 0;
};

}  // namespace iw
