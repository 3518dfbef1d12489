#pragma once

#include <cstdint>

#include "cuda/image/pixels.hpp"

// Pixels of a texture of optimal tiling. They have one byte, or four channels. A column is counted in bytes.
namespace iw::cuda::image {

struct Texels {
  const Surface& surface;

  __device__ __forceinline__ Color at(std::int32_t x, std::int32_t y) const {
    if (surface.channels == 1) {
      const auto gray = static_cast<float>(surf2Dread<std::uint8_t>(surface.texels, x, y));
      return {gray, gray, gray, 0.0F};
    }
    if (surface.sample == Sample::kByte) {
      const auto p = surf2Dread<uchar4>(surface.texels, x * 4, y);
      return reordered(surface, {static_cast<float>(p.x), static_cast<float>(p.y), static_cast<float>(p.z),
                                 static_cast<float>(p.w)});
    }
    if (surface.sample == Sample::kHalf) {
      const auto p = surf2Dread<ushort4>(surface.texels, x * 8, y);
      return reordered(surface, {from_half(p.x), from_half(p.y), from_half(p.z), from_half(p.w)});
    }
    const auto p = surf2Dread<float4>(surface.texels, x * 16, y);
    return reordered(surface, {p.x, p.y, p.z, p.w});
  }
};

__device__ __forceinline__ void store_texel(const Surface& surface, std::int32_t x, std::int32_t y,
                                            const Color& color) {
  const Color p = reordered(surface, color);
  if (surface.channels == 1) {
    surf2Dwrite(to_byte(p.r), surface.texels, x, y);
  } else if (surface.sample == Sample::kByte) {
    surf2Dwrite(uchar4{to_byte(p.r), to_byte(p.g), to_byte(p.b), to_byte(p.a)}, surface.texels, x * 4, y);
  } else if (surface.sample == Sample::kHalf) {
    surf2Dwrite(ushort4{to_half(p.r), to_half(p.g), to_half(p.b), to_half(p.a)}, surface.texels, x * 8, y);
  } else {
    surf2Dwrite(float4{p.r, p.g, p.b, p.a}, surface.texels, x * 16, y);
  }
}

}  // namespace iw::cuda::image
