// From a text detector's map of probabilities to boxes. This part of OCR runs on the CPU.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <indwell/cpp/image.hpp>
#include <span>
#include <vector>

namespace vision {

/// Top left, top right, bottom right and bottom left, as the text reads.
using Box = std::array<indwell::Point, 4>;

inline float distance(indwell::Point a, indwell::Point b) {
  return std::hypot(b.x - a.x, b.y - a.y);
}

/// Rotated rectangles in the map's coordinates, with the top edge as level as can be. 255 is certainty.
std::vector<Box> find_text_boxes(std::span<const std::uint8_t> map, int width, int height);

}  // namespace vision
