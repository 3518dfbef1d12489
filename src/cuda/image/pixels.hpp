#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/image/portable.hpp"

// Reading, converting and writing one pixel. Images and tensors are both surfaces, so one kernel serves each way.
namespace iw::cuda::image {

enum class Sample : std::int32_t { kByte, kHalf, kFloat, kNv12 };

struct YuvMatrix {
  float black;
  float luma;
  float red_v;
  float green_u;
  float green_v;
  float blue_u;
};

/// Strides are in bytes.
struct Surface {
  std::byte* data;
  std::uint64_t texels;  // in place of `data`: the surface object of a texture of optimal tiling
  std::int64_t row_stride;
  std::int64_t pixel_stride;
  std::int64_t channel_stride;  // for NV12, from the Y plane to the UV plane
  std::int32_t width;
  std::int32_t height;
  std::int32_t channels;
  Sample sample;
  bool blue_first;
  YuvMatrix yuv;
};

struct Color {
  float r;
  float g;
  float b;
  float a;
};

IW_PORTABLE Color operator+(const Color& p, const Color& q) {
  return {p.r + q.r, p.g + q.g, p.b + q.b, p.a + q.a};
}
IW_PORTABLE Color operator*(const Color& p, const Color& q) {
  return {times(p.r, q.r), times(p.g, q.g), times(p.b, q.b), times(p.a, q.a)};
}
IW_PORTABLE Color operator*(const Color& p, float weight) {
  return p * Color{weight, weight, weight, weight};
}
IW_PORTABLE Color bounded(const Color& p, float high) {
  return {bounded(p.r, 0.0F, high), bounded(p.g, 0.0F, high), bounded(p.b, 0.0F, high), bounded(p.a, 0.0F, high)};
}

struct Affine {
  Color gain;
  Color bias;
};

/// From the source's numbers to colours in 0..1, and from those to the target's numbers.
struct Conversion {
  Affine decode;
  Affine encode;
  bool to_gray;
  bool clamp;
};

IW_PORTABLE Color convert(const Conversion& conversion, const Color& stored) {
  Color color = stored * conversion.decode.gain + conversion.decode.bias;
  if (conversion.clamp) color = bounded(color, 1.0F);
  if (conversion.to_gray) color.r = times(color.r, 0.299F) + times(color.g, 0.587F) + times(color.b, 0.114F);
  return color * conversion.encode.gain + conversion.encode.bias;
}

template <Sample kSample>
IW_PORTABLE float load_number(const std::byte* at) {
  if constexpr (kSample == Sample::kFloat) {
    return *reinterpret_cast<const float*>(at);
  } else if constexpr (kSample == Sample::kHalf) {
    return from_half(*reinterpret_cast<const std::uint16_t*>(at));
  } else {
    return static_cast<float>(static_cast<std::uint8_t>(*at));
  }
}

/// Between the order in which a surface keeps its channels and a Color's, either way.
IW_PORTABLE Color reordered(const Surface& surface, const Color& p) {
  return surface.blue_first ? Color{p.b, p.g, p.r, p.a} : p;
}

template <Sample kSample>
IW_PORTABLE Color load(const Surface& surface, std::int32_t x, std::int32_t y) {
  const std::byte* at = surface.data + y * surface.row_stride + x * surface.pixel_stride;
  const float first = load_number<kSample>(at);
  if constexpr (kSample == Sample::kNv12) {
    const std::byte* chroma = surface.data + surface.channel_stride + (y >> 1) * surface.row_stride + (x & ~1);
    const YuvMatrix& m = surface.yuv;
    const float luma = times(first > m.black ? first - m.black : 0.0F, m.luma);
    const float u = load_number<kSample>(chroma) - 128.0F;
    const float v = load_number<kSample>(chroma + 1) - 128.0F;
    const float green = luma + times(u, m.green_u) + times(v, m.green_v);
    return bounded({luma + times(v, m.red_v), green, luma + times(u, m.blue_u), 0.0F}, 255.0F);
  } else {
    if (surface.channels == 1) return {first, first, first, 0.0F};
    const float green = load_number<kSample>(at + surface.channel_stride);
    const float third = load_number<kSample>(at + 2 * surface.channel_stride);
    const float alpha = surface.channels == 4 ? load_number<kSample>(at + 3 * surface.channel_stride) : 0.0F;
    return reordered(surface, {first, green, third, alpha});
  }
}

/// A source in rows of memory. Texels, in texels.cuh, is the other kind.
template <Sample kSample>
struct InRows {
  const Surface& surface;

  [[nodiscard]] IW_PORTABLE Color at(std::int32_t x, std::int32_t y) const { return load<kSample>(surface, x, y); }
};

/// Adding 2^23 rounds to the nearest whole number, and leaves it in the lowest bits.
IW_PORTABLE std::uint8_t to_byte(float value) {
  return static_cast<std::uint8_t>(bits_of(bounded(value, 0.0F, 255.0F) + 0x1p23F) & 0xFFU);
}

template <Sample kSample>
IW_PORTABLE void store_number(std::byte* at, float value) {
  if constexpr (kSample == Sample::kFloat) {
    *reinterpret_cast<float*>(at) = value;
  } else if constexpr (kSample == Sample::kHalf) {
    *reinterpret_cast<std::uint16_t*>(at) = to_half(value);
  } else {
    *at = static_cast<std::byte>(to_byte(value));
  }
}

template <Sample kSample>
IW_PORTABLE void store_as(const Surface& surface, std::byte* at, const Color& color) {
  const Color p = reordered(surface, color);
  store_number<kSample>(at, p.r);
  if (surface.channels == 1) return;
  store_number<kSample>(at + surface.channel_stride, p.g);
  store_number<kSample>(at + 2 * surface.channel_stride, p.b);
  if (surface.channels == 4) store_number<kSample>(at + 3 * surface.channel_stride, p.a);
}

IW_PORTABLE void store(const Surface& surface, std::int64_t offset, std::int32_t x, std::int32_t y,
                       const Color& color) {
  std::byte* const at = surface.data + offset + y * surface.row_stride + x * surface.pixel_stride;
  if (surface.sample == Sample::kFloat) {
    store_as<Sample::kFloat>(surface, at, color);
  } else if (surface.sample == Sample::kHalf) {
    store_as<Sample::kHalf>(surface, at, color);
  } else {
    store_as<Sample::kByte>(surface, at, color);
  }
}

}  // namespace iw::cuda::image
