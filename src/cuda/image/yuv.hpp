#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/image/pixels.hpp"

// The arithmetic of YUV. Chroma is interpolated in whole numbers, so the order of that work changes no result.
namespace iw::cuda::image {

template <Sample kSample>
using Code = std::conditional_t<kSample == Sample::kByte, std::uint8_t, std::uint16_t>;

template <Sample kSample>
IW_PORTABLE std::int32_t load_code(const std::byte* at) {
  return *reinterpret_cast<const Code<kSample>*>(at);
}

constexpr std::int32_t chroma_size(const ChromaAxis& axis, std::int32_t pixels) {
  return (pixels + axis.shift) >> axis.shift;
}

/// The two chroma samples that make up a pixel's, along one axis.
struct ChromaTaps {
  std::int32_t own;
  std::int32_t other;
  std::int32_t quarters;  // of the other
};

IW_PORTABLE ChromaTaps chroma_taps(const ChromaAxis& axis, std::int32_t pixel, std::int32_t pixels) {
  const std::int32_t own = pixel >> axis.shift;
  const bool second = (pixel & 1) != 0;
  const std::int32_t quarters = second ? axis.after : axis.before;
  const std::int32_t other = bounded(own + (second ? 1 : -1), 0, chroma_size(axis, pixels) - 1);
  return {own, quarters != 0 ? other : own, quarters};
}

IW_PORTABLE std::int32_t mix_quarters(std::int32_t own, std::int32_t other, std::int32_t quarters) {
  return own * (4 - quarters) + other * quarters;
}

/// `u` and `v` are in sixteenths. The colour has no bounds yet.
IW_PORTABLE Color decode_yuv(const YuvDecoding& m, std::int32_t y, std::int32_t u, std::int32_t v) {
  const float luma = times(static_cast<float>(y > m.darkest ? y : m.darkest) - m.black, m.luma);
  const float blue = static_cast<float>(u) - m.neutral;
  const float red = static_cast<float>(v) - m.neutral;
  return {luma + times(red, m.red_v), luma + times(blue, m.green_u) + times(red, m.green_v),
          luma + times(blue, m.blue_u), 0.0F};
}

/// A source of YUV.
template <Sample kSample>
struct InPlanes {
  const Surface& surface;

  [[nodiscard]] IW_PORTABLE Color at(std::int32_t x, std::int32_t y) const {
    const Chroma& chroma = surface.chroma;
    const ChromaTaps columns = chroma_taps(chroma.x, x, surface.width);
    const ChromaTaps rows = chroma_taps(chroma.y, y, surface.height);
    const auto in_row = [&](const std::byte* row) {
      return mix_quarters(load_code<kSample>(row + columns.own * chroma.pixel_stride),
                          load_code<kSample>(row + columns.other * chroma.pixel_stride), columns.quarters);
    };
    const auto in_plane = [&](const std::byte* plane, std::int64_t stride) {
      return mix_quarters(in_row(plane + rows.own * stride), in_row(plane + rows.other * stride), rows.quarters);
    };
    const Color p = decode_yuv(chroma.decoding,
                               load_code<kSample>(surface.data + y * surface.row_stride + x * surface.pixel_stride),
                               in_plane(chroma.u, chroma.u_row_stride), in_plane(chroma.v, chroma.v_row_stride));
    return chroma.decoding.unbounded ? p : saturated(p);
  }
};

/// Any source in memory.
struct InMemory {
  const Surface& surface;

  [[nodiscard]] IW_PORTABLE Color at(std::int32_t x, std::int32_t y) const {
    switch (surface.sample) {
      case Sample::kByte:
        return surface.is_yuv() ? InPlanes<Sample::kByte>{surface}.at(x, y) : InRows<Sample::kByte>{surface}.at(x, y);
      case Sample::kWord:
        return surface.is_yuv() ? InPlanes<Sample::kWord>{surface}.at(x, y) : InRows<Sample::kWord>{surface}.at(x, y);
      case Sample::kHalf:
        return InRows<Sample::kHalf>{surface}.at(x, y);
      case Sample::kFloat:
        return InRows<Sample::kFloat>{surface}.at(x, y);
      default:
        return InRows<Sample::kTenBits>{surface}.at(x, y);
    }
  }
};

/// `weights` is one of the encoding's three.
IW_PORTABLE float weighted(const Color& weights, const Color& p) {
  return times(p.r, weights.r) + times(p.g, weights.g) + times(p.b, weights.b) + weights.a;
}

IW_PORTABLE std::uint32_t encode_yuv(const YuvEncoding& m, const Color& weights, const Color& p) {
  return to_whole(weighted(weights, p), m.top) << m.shift;
}

/// A sample is written as a weighted sum of the colours about it: down each column, and then across. This is the weight
/// of the pixel that lies `offset`, from -1 to 1, after its first.
IW_PORTABLE float chroma_weight(const ChromaAxis& axis, std::int32_t offset) {
  if (axis.shift == 0) return offset == 0 ? 1.0F : 0.0F;
  if (axis.cosited) return offset == 0 ? 0.5F : 0.25F;
  return offset < 0 ? 0.0F : 0.5F;
}

}  // namespace iw::cuda::image
