#include "image/conversions.hpp"

#include <array>
#include <cmath>

#include "core/error.hpp"
#include "image/formats.hpp"

namespace iw::image {
namespace {

/// From a surface's own order of channels.
Color color_of(const Surface& surface, const float* channels) {
  if (surface.channels == 1) return {channels[0], channels[0], channels[0], channels[3]};
  return reordered(surface, {channels[0], channels[1], channels[2], channels[3]});
}

}  // namespace

Normalisation normalisation_of(const Surface& tensor, const indwell_image_options& options) {
  std::array<float, 4> scale{};
  for (std::size_t i = 0; i < scale.size(); ++i) {
    scale[i] = options.scale[i] != 0 ? options.scale[i] : 1.0F;
    if (!std::isfinite(options.mean[i]) || !std::isnormal(scale[i])) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT, "channel {} cannot have a mean of {} and a scale of {}", i, options.mean[i],
           options.scale[i]);
    }
  }
  return {color_of(tensor, options.mean), color_of(tensor, scale.data())};
}

Conversion conversion_between(const Surface& source, const Normalisation& of_source, const Surface& target,
                              const Normalisation& of_target, bool clamp) {
  Conversion conversion{.clamp = clamp, .to_gray = target.channels == 1 && source.channels > 1};
  for (float Color::* const channel : {&Color::r, &Color::g, &Color::b, &Color::a}) {
    const double gain = double{of_target.scale.*channel} * unit_of(target);
    // Adding 0 leaves no -0, which devices order differently.
    const auto encoded = [&](double color) {
      return static_cast<float>((color - of_target.mean.*channel) * gain) + 0.0F;
    };
    const bool lacking = channel == &Color::a && source.channels < 4;
    conversion.gain.*channel = static_cast<float>(gain / (double{of_source.scale.*channel} * unit_of(source)));
    conversion.bias.*channel = encoded(lacking ? 1 : of_source.mean.*channel);
    conversion.low.*channel = encoded(gain > 0 ? 0 : 1);
    conversion.high.*channel = encoded(gain > 0 ? 1 : 0);
  }
  return conversion;
}

Color padding_of(const Surface& target, const indwell_image_options& options) {
  const float unit = unit_of(target);
  const float top = target.is_yuv() ? target.chroma.encoding.top : unit;
  for (std::int32_t i = 0; i < target.channels && !holds_floats(target); ++i) {
    // Beyond these, it clips to the same number whichever way it was meant.
    if (const float pad = options.pad[i]; pad > 1 && pad < top) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT,
           "a `pad` of {0} would clip to {1}, since whole numbers count from 0 to 1. Give {0} / {1}", pad, top);
    }
  }
  const Color pad = color_of(target, options.pad) * unit;
  return target.is_yuv() ? saturated(pad) : pad;
}

}  // namespace iw::image
