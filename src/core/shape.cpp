#include "core/shape.hpp"

#include <limits>

#include "core/element_type.hpp"
#include "core/error.hpp"

namespace iw {

Shape::Shape(std::span<const std::int64_t> dimensions) : rank_(dimensions.size()) {
  if (rank_ > dimensions_.size()) {
    fail(INDWELL_ERROR_UNSUPPORTED, "a tensor has rank {}, and the limit is {}", rank_, dimensions_.size());
  }
  std::ranges::copy(dimensions, dimensions_.begin());
}

std::string to_text(std::span<const std::int64_t> dimensions) {
  std::string text = "[";
  for (const std::int64_t dimension : dimensions) {
    if (text.size() > 1) text += ", ";
    text += dimension == -1 ? "?" : std::to_string(dimension);
  }
  return text + "]";
}

std::uint64_t byte_size(indwell_type type, std::span<const std::int64_t> dimensions) {
  constexpr std::uint64_t kMostBits = std::numeric_limits<std::int64_t>::max();
  std::uint64_t bits = type_bits(type);
  bool empty = false;
  for (const std::int64_t dimension : dimensions) {
    if (dimension < 0) fail(INDWELL_ERROR_INVALID_ARGUMENT, "shape {} has a negative dimension", to_text(dimensions));
    const auto extent = static_cast<std::uint64_t>(dimension);
    empty = empty || extent == 0;
    // A zero does not excuse the other dimensions: operators multiply them alone for strides.
    if (extent == 0) continue;
    if (bits > kMostBits / extent) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT, "shape {} has too many elements to address", to_text(dimensions));
    }
    bits *= extent;
  }
  return empty ? 0 : (bits + 7) / 8;
}

}  // namespace iw
