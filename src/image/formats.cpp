#include "image/formats.hpp"

#include <array>

#include "core/error.hpp"

namespace iw::image {
namespace {

using cuda::image::ChromaAxis;
using cuda::image::Color;
using cuda::image::Sample;
using enum Arrangement;

// In the order of their numbers.
constexpr std::array<Format, INDWELL_PIXELS_BGR10A2> kFormats{{
    {"GRAY8", Sample::kByte, 1},
    {"RGB8", Sample::kByte, 3},
    {"BGR8", Sample::kByte, 3, true},
    {"RGBA8", Sample::kByte, 4},
    {"BGRA8", Sample::kByte, 4, true},
    {"RGBA16F", Sample::kHalf, 4},
    {"RGBA32F", Sample::kFloat, 4},
    {"NV12", Sample::kByte, 3, false, kPairs, 1, 1},
    {"P010", Sample::kWord, 3, false, kPairs, 1, 1, 10, 6},
    {"P016", Sample::kWord, 3, false, kPairs, 1, 1, 16},
    {"I420", Sample::kByte, 3, false, kPlanes, 1, 1},
    {"I422", Sample::kByte, 3, false, kPlanes, 1, 0},
    {"I444", Sample::kByte, 3, false, kPlanes, 0, 0},
    {"I010", Sample::kWord, 3, false, kPlanes, 1, 1, 10},
    {"I210", Sample::kWord, 3, false, kPlanes, 1, 0, 10},
    {"I410", Sample::kWord, 3, false, kPlanes, 0, 0, 10},
    {"I416", Sample::kWord, 3, false, kPlanes, 0, 0, 16},
    {"YUYV", Sample::kByte, 3, false, kAfterLuma, 1, 0},
    {"UYVY", Sample::kByte, 3, false, kBeforeLuma, 1, 0},
    {"GRAY16", Sample::kWord, 1},
    {"GRAY16F", Sample::kHalf, 1},
    {"GRAY32F", Sample::kFloat, 1},
    {"RGB16", Sample::kWord, 3},
    {"RGB16F", Sample::kHalf, 3},
    {"RGB32F", Sample::kFloat, 3},
    {"BGR32F", Sample::kFloat, 3, true},
    {"RGBA16", Sample::kWord, 4},
    {"RGB10A2", Sample::kTenBits, 4},
    {"BGR10A2", Sample::kTenBits, 4, true},
}};

struct Standard {
  double red;  // shares of luma
  double blue;
  bool full_range;
};

constexpr std::array<Standard, INDWELL_YUV_BT2020_FULL + 1> kStandards{{{0.299, 0.114, false},
                                                                        {0.2126, 0.0722, false},
                                                                        {0.299, 0.114, true},
                                                                        {0.2126, 0.0722, true},
                                                                        {0.2627, 0.0593, false},
                                                                        {0.2627, 0.0593, true}}};

ChromaAxis axis_of(std::int32_t shift, indwell_siting siting, bool cosited) {
  if (shift == 0 || siting == INDWELL_SITING_BLOCK) return {shift, 0, 0, false};
  return cosited ? ChromaAxis{shift, 0, 2, true} : ChromaAxis{shift, 1, 1, false};
}

}  // namespace

const Format& format_of(indwell_pixel_format format) {
  if (format < 1 || format > std::ssize(kFormats)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} is no pixel format: use one of INDWELL_PIXELS_*", format);
  }
  return kFormats.at(format - 1);
}

cuda::image::Chroma chroma_of(const Format& format, indwell_yuv yuv, indwell_siting siting) {
  if (yuv < 0 || yuv >= std::ssize(kStandards)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} is no YUV encoding: use one of INDWELL_YUV_*", yuv);
  }
  cuda::image::Chroma chroma{};
  if (!format.is_yuv()) return chroma;
  chroma.x = axis_of(format.shift_x, siting, siting != INDWELL_SITING_CENTER);
  chroma.y = axis_of(format.shift_y, siting, siting == INDWELL_SITING_TOP_LEFT);

  // In codes, without their spare bits.
  const auto [red, blue, full_range] = kStandards.at(yuv);
  const double green = 1 - red - blue;
  const double level = 1U << (format.bits - 8);
  const double top = 256 * level - 1;
  const double black = full_range ? 0 : 16 * level;
  const double neutral = 128 * level;
  const double luma_gain = full_range ? top : 219 * level;
  const double chroma_gain = full_range ? top : 224 * level;
  const double u_gain = chroma_gain / (2 - 2 * blue);
  const double v_gain = chroma_gain / (2 - 2 * red);

  const auto f = [](double value) { return static_cast<float>(value); };
  const auto weights = [&](double r, double g, double b, double gain, double bias) {
    return Color{f(r * gain), f(g * gain), f(b * gain), f(bias)};
  };
  chroma.encoding = {weights(red, green, blue, luma_gain, black), weights(-red, -green, 1 - blue, u_gain, neutral),
                     weights(1 - red, -green, -blue, v_gain, neutral), f(top), format.spare_bits};

  const double word = 1U << format.spare_bits;
  const double red_v = 1 / (v_gain * word * 16);
  const double blue_u = 1 / (u_gain * word * 16);
  // OpenCV reads these formats alone, and takes whatever is below black for black. FFmpeg does not.
  const bool as_opencv = siting == INDWELL_SITING_BLOCK && format.bits == 8 && format.shift_x == 1;
  chroma.decoding = {as_opencv ? static_cast<std::int32_t>(black) : 0,
                     f(black * word),
                     f(neutral * word * 16),
                     f(1 / (luma_gain * word)),
                     f(red_v),
                     f(-blue_u * blue / green),
                     f(-red_v * red / green),
                     f(blue_u),
                     false};
  return chroma;
}

float unit_of(const cuda::image::Surface& surface) noexcept {
  if (surface.is_yuv()) return 1.0F;
  if (surface.sample == Sample::kByte) return 255.0F;
  return surface.sample == Sample::kWord ? 65535.0F : surface.sample == Sample::kTenBits ? 1023.0F : 1.0F;
}

}  // namespace iw::image
