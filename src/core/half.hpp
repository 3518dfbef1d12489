#pragma once

#include <bit>
#include <cstdint>

namespace iw {

constexpr float kLargestHalf = 65504.0F;

/// IEEE binary16, rounded to nearest even.
inline std::uint16_t to_half(float value) noexcept {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  std::uint32_t half = 0;
  if (magnitude >= 0x47800000U) {
    half = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  } else if (magnitude < 0x38800000U) {
    // A half subnormal's unit is the last place of 0.5, so this addition does the rounding.
    half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
  } else {
    half = (magnitude - 0x38000000U + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U;
  }
  return static_cast<std::uint16_t>((bits >> 16U & 0x8000U) | half);
}

inline float from_half(std::uint16_t half) noexcept {
  const std::uint32_t magnitude = half & 0x7FFFU;
  float value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= 0x400U) {
    value = std::bit_cast<float>((magnitude << 13U) + (magnitude >= 0x7C00U ? 0x70000000U : 0x38000000U));
  }
  return (half & 0x8000U) != 0 ? -value : value;
}

}  // namespace iw
