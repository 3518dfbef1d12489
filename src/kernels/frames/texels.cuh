#pragma once

#include "cuda/image/pixels.hpp"
#include "kernels/common/device.cuh"

// Pixels of a texture of optimal tiling. They have one channel or four. A column is counted in bytes.
namespace iw::cuda::image {

#ifndef __CUDACC__
using emulator::surf2Dread;
using emulator::surf2Dwrite;
using iw::kernels::uint2;
using iw::kernels::uint4;
#endif

IW_DEVICE std::int32_t texel_row(const Surface& surface, std::int32_t y) {
  return surface.row_stride < 0 ? surface.height - 1 - y : y;
}

struct Texels {
  const Surface& surface;

  /// Of the lower 16 bits.
  [[nodiscard]] IW_DEVICE float number(std::uint32_t bits) const {
    return surface.sample == Sample::kHalf ? from_half(static_cast<std::uint16_t>(bits)) : field_of(bits, 0, 0xFFFF);
  }

  [[nodiscard]] IW_DEVICE Color at(std::int32_t x, std::int32_t y) const {
    const std::uint64_t texels = surface.texels;
    const std::int32_t row = texel_row(surface, y);
    if (surface.channels == 1) {
      const float gray = surface.sample == Sample::kByte    ? number(surf2Dread<std::uint8_t>(texels, x, row))
                         : surface.sample == Sample::kFloat ? from_bits(surf2Dread<std::uint32_t>(texels, x * 4, row))
                                                            : number(surf2Dread<std::uint16_t>(texels, x * 2, row));
      return {gray, gray, gray, 0.0F};
    }
    if (surface.pixel_stride == 4) {
      const auto p = surf2Dread<std::uint32_t>(texels, x * 4, row);
      return reordered(surface, surface.sample == Sample::kTenBits ? from_ten_bits(p)
                                                                   : Color{field_of(p, 0, 255), field_of(p, 8, 255),
                                                                           field_of(p, 16, 255), field_of(p, 24, 255)});
    }
    if (surface.pixel_stride == 8) {
      const auto p = surf2Dread<uint2>(texels, x * 8, row);
      return {number(p.x), number(p.x >> 16U), number(p.y), number(p.y >> 16U)};
    }
    const auto p = surf2Dread<uint4>(texels, x * 16, row);
    return {from_bits(p.x), from_bits(p.y), from_bits(p.z), from_bits(p.w)};
  }
};

/// `p` is in the texture's own order.
IW_DEVICE void store_texel(const Surface& surface, std::int32_t x, std::int32_t y, const Color& p) {
  const std::uint64_t texels = surface.texels;
  const std::int32_t row = texel_row(surface, y);
  const auto byte = [](float value) { return to_whole(value, 255.0F); };
  const auto word = [&](float value) -> std::uint32_t {
    return surface.sample == Sample::kHalf ? to_half(value) : to_whole(value, 65535.0F);
  };
  if (surface.pixel_stride == 1) {
    surf2Dwrite(static_cast<std::uint8_t>(byte(p.r)), texels, x, row);
  } else if (surface.pixel_stride == 2) {
    surf2Dwrite(static_cast<std::uint16_t>(word(p.r)), texels, x * 2, row);
  } else if (surface.pixel_stride == 4) {
    const std::uint32_t bits = surface.sample == Sample::kFloat ? bits_of(p.r)
                               : surface.sample == Sample::kTenBits
                                   ? to_ten_bits(p)
                                   : byte(p.r) | byte(p.g) << 8U | byte(p.b) << 16U | byte(p.a) << 24U;
    surf2Dwrite(bits, texels, x * 4, row);
  } else if (surface.pixel_stride == 8) {
    surf2Dwrite(uint2{word(p.r) | word(p.g) << 16U, word(p.b) | word(p.a) << 16U}, texels, x * 8, row);
  } else {
    surf2Dwrite(uint4{bits_of(p.r), bits_of(p.g), bits_of(p.b), bits_of(p.a)}, texels, x * 16, row);
  }
}

}  // namespace iw::cuda::image
