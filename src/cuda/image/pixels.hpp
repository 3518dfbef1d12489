#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/image/portable.hpp"

// Reading, converting and writing one pixel. Images and tensors are both surfaces, so one kernel serves each way.
namespace iw::cuda::image {

/// kTenBits is a whole pixel in 32 bits.
enum class Sample : std::int32_t { kByte, kWord, kHalf, kFloat, kTenBits };

struct Color {
  float r;
  float g;
  float b;
  float a;
};

/// How chroma is sampled along one axis.
struct ChromaAxis {
  std::int32_t shift;  // 1 where two pixels share a sample
  // Reading, in quarters: what the first of those pixels takes from the sample before, and the second from the next.
  std::int32_t before;
  std::int32_t after;
  bool cosited;  // writing: the sample lies on the first pixel, and not between the two
};

/// From Y, and U and V in sixteenths, to colours from 0 to 1.
struct YuvDecoding {
  std::int32_t darkest;  // a lower Y counts as this
  float black;
  float neutral;
  float luma;
  float red_v;
  float green_u;
  float green_v;
  float blue_u;
  bool unbounded;  // the colours may pass 0 and 1
};

/// The way back. Each has the weights of red, green and blue, and then a bias.
struct YuvEncoding {
  Color y;
  Color u;
  Color v;
  float top;
  std::uint32_t shift;  // of the bits that count, within their word
};

struct Chroma {
  std::byte* u;
  std::byte* v;
  std::int64_t u_row_stride;
  std::int64_t v_row_stride;
  std::int32_t pixel_stride;  // 0 for a surface that is not YUV
  ChromaAxis x;
  ChromaAxis y;
  YuvDecoding decoding;
  YuvEncoding encoding;
};

/// Strides are in bytes, and may be negative. For YUV, `data` is the Y plane.
struct Surface {
  std::byte* data;
  /// In place of `data`: the surface object of a texture of optimal tiling. Only the sign of `row_stride` then counts.
  std::uint64_t texels;
  std::int64_t row_stride;
  std::int64_t pixel_stride;
  std::int64_t channel_stride;
  std::int32_t width;
  std::int32_t height;
  std::int32_t channels;
  Sample sample;
  bool blue_first;
  Chroma chroma;

  [[nodiscard]] constexpr bool is_yuv() const { return chroma.pixel_stride != 0; }
};

constexpr std::int32_t size_of(Sample sample) {
  return sample == Sample::kByte ? 1 : sample == Sample::kWord || sample == Sample::kHalf ? 2 : 4;
}

IW_PORTABLE Color operator+(const Color& p, const Color& q) {
  return {p.r + q.r, p.g + q.g, p.b + q.b, p.a + q.a};
}
IW_PORTABLE Color operator*(const Color& p, const Color& q) {
  return {times(p.r, q.r), times(p.g, q.g), times(p.b, q.b), times(p.a, q.a)};
}
IW_PORTABLE Color operator*(const Color& p, float weight) {
  return p * Color{weight, weight, weight, weight};
}

IW_PORTABLE Color saturated(const Color& p) {
  return {saturated(p.r), saturated(p.g), saturated(p.b), saturated(p.a)};
}

/// From the source's numbers to the target's.
struct Conversion {
  Color gain;
  Color bias;
  Color low;  // these two, if `clamp`
  Color high;
  bool clamp;
  bool to_gray;
};

IW_PORTABLE float gray_of(float red, float green, float blue) {
  return times(red, 0.299F) + times(green, 0.587F) + times(blue, 0.114F);
}

IW_PORTABLE Color clamped(const Conversion& conversion, const Color& p) {
  const Color& low = conversion.low;
  const Color& high = conversion.high;
  return {bounded(p.r, low.r, high.r), bounded(p.g, low.g, high.g), bounded(p.b, low.b, high.b),
          bounded(p.a, low.a, high.a)};
}

IW_PORTABLE Color convert(const Conversion& conversion, const Color& stored) {
  Color color = stored * conversion.gain + conversion.bias;
  if (conversion.clamp) color = clamped(conversion, color);
  if (conversion.to_gray) color.r = gray_of(color.r, color.g, color.b);
  return color;
}

template <Sample kSample>
IW_PORTABLE float load_number(const std::byte* at) {
  if constexpr (kSample == Sample::kFloat) {
    return *reinterpret_cast<const float*>(at);
  } else if constexpr (kSample == Sample::kHalf) {
    return from_half(*reinterpret_cast<const std::uint16_t*>(at));
  } else if constexpr (kSample == Sample::kWord) {
    return static_cast<float>(*reinterpret_cast<const std::uint16_t*>(at));
  } else {
    return static_cast<float>(static_cast<std::uint8_t>(*at));
  }
}

/// Between the order in which a surface keeps its channels and a Color's, either way.
IW_PORTABLE Color reordered(const Surface& surface, const Color& p) {
  return surface.blue_first ? Color{p.b, p.g, p.r, p.a} : p;
}

IW_PORTABLE float field_of(std::uint32_t word, std::uint32_t shift, std::uint32_t mask) {
  return static_cast<float>(static_cast<std::int32_t>(word >> shift & mask));
}

/// Alpha's two bits count to 1023 like the others.
constexpr float kAlphaStep = 341.0F;

IW_PORTABLE Color from_ten_bits(std::uint32_t word) {
  return {field_of(word, 0, 1023), field_of(word, 10, 1023), field_of(word, 20, 1023),
          times(field_of(word, 30, 3), kAlphaStep)};
}

/// A source of gray or RGB, in rows of memory.
template <Sample kSample>
struct InRows {
  const Surface& surface;

  [[nodiscard]] IW_PORTABLE Color at(std::int32_t x, std::int32_t y) const {
    const std::byte* pixel = surface.data + y * surface.row_stride + x * surface.pixel_stride;
    if constexpr (kSample == Sample::kTenBits) {
      return reordered(surface, from_ten_bits(*reinterpret_cast<const std::uint32_t*>(pixel)));
    } else {
      const float first = load_number<kSample>(pixel);
      if (surface.channels == 1) return {first, first, first, 0.0F};
      const float green = load_number<kSample>(pixel + surface.channel_stride);
      const float third = load_number<kSample>(pixel + 2 * surface.channel_stride);
      const float alpha = surface.channels == 4 ? load_number<kSample>(pixel + 3 * surface.channel_stride) : 0.0F;
      return reordered(surface, {first, green, third, alpha});
    }
  }
};

/// Adding 2^23 rounds to the nearest whole number, and leaves it in the lowest bits.
IW_PORTABLE std::int32_t rounded_bits(float value) {
  return static_cast<std::int32_t>(bits_of(value + 0x1p23F));
}

/// NaN gives 0. The upper bound is put on the bits, which a CPU does faster.
IW_PORTABLE std::uint32_t to_whole(float value, float top) {
  const std::int32_t bits = rounded_bits(value > 0.0F ? value : 0.0F);
  return static_cast<std::uint32_t>(bits < rounded_bits(top) ? bits : rounded_bits(top)) & 0xFFFFU;
}

IW_PORTABLE std::uint32_t to_ten_bits(const Color& p) {
  return to_whole(p.r, 1023.0F) | to_whole(p.g, 1023.0F) << 10U | to_whole(p.b, 1023.0F) << 20U |
         to_whole(times(p.a, 1 / kAlphaStep), 3.0F) << 30U;
}

template <Sample kSample>
IW_PORTABLE void store_number(std::byte* at, float value) {
  if constexpr (kSample == Sample::kFloat) {
    *reinterpret_cast<float*>(at) = value;
  } else if constexpr (kSample == Sample::kHalf) {
    *reinterpret_cast<std::uint16_t*>(at) = to_half(value);
  } else if constexpr (kSample == Sample::kWord) {
    *reinterpret_cast<std::uint16_t*>(at) = static_cast<std::uint16_t>(to_whole(value, 65535.0F));
  } else {
    *reinterpret_cast<std::uint8_t*>(at) = static_cast<std::uint8_t>(to_whole(value, 255.0F));
  }
}

}  // namespace iw::cuda::image
