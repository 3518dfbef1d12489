#pragma once

#include <cstdint>

#include "cuda/image/pixels.hpp"
#include "indwell/c/image.h"

// What each pixel format holds, and the numbers of the YUV standards.
namespace iw::image {

/// Where a format keeps its chroma.
enum class Arrangement : std::uint8_t { kNone, kPairs, kPlanes, kAfterLuma, kBeforeLuma };

struct Format {
  const char* name;
  cuda::image::Sample sample;
  std::int32_t channels;
  bool blue_first = false;
  Arrangement chroma = Arrangement::kNone;
  std::int32_t shift_x = 0;
  std::int32_t shift_y = 0;
  std::uint32_t bits = 8;
  std::uint32_t spare_bits = 0;  // below those that count

  [[nodiscard]] bool is_yuv() const noexcept { return chroma != Arrangement::kNone; }
  [[nodiscard]] std::size_t planes() const noexcept {
    return chroma == Arrangement::kPlanes ? 3 : chroma == Arrangement::kPairs ? 2 : 1;
  }
};

const Format& format_of(indwell_pixel_format format);

/// All but the addresses and strides. Zero for a format that is not YUV.
cuda::image::Chroma chroma_of(const Format& format, indwell_yuv yuv, indwell_siting siting);

inline bool holds_floats(const cuda::image::Surface& surface) noexcept {
  return surface.sample == cuda::image::Sample::kFloat || surface.sample == cuda::image::Sample::kHalf;
}

/// The number that stands for 1 in a surface's colours.
float unit_of(const cuda::image::Surface& surface) noexcept;

}  // namespace iw::image
