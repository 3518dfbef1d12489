#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "indwell/c/tensor.h"

namespace iw {

/// Dimensions held inline, so that a warm run allocates none.
class Shape {
 public:
  Shape() = default;
  /// Fails above INDWELL_MAX_RANK.
  explicit Shape(std::span<const std::int64_t> dimensions);

  [[nodiscard]] std::span<const std::int64_t> dimensions() const noexcept { return {dimensions_.data(), rank_}; }
  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  bool operator==(const Shape& other) const noexcept { return std::ranges::equal(dimensions(), other.dimensions()); }

 private:
  std::array<std::int64_t, INDWELL_MAX_RANK> dimensions_{};
  std::size_t rank_ = 0;
};

/// "[1, 3, ?, ?]".
std::string to_text(std::span<const std::int64_t> dimensions);

/// Fails on a negative dimension, and on a size that 63 bits cannot hold.
std::uint64_t byte_size(indwell_type type, std::span<const std::int64_t> dimensions);

/// `value` must be below 2^63, as every checked size is.
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t multiple) noexcept {
  return (value + multiple - 1) / multiple * multiple;
}

/// Whether [offset, offset + size) lies inside `total` bytes. Never overflows.
constexpr bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t total) noexcept {
  return offset <= total && size <= total - offset;
}

}  // namespace iw
