#pragma once

#include "image/views.hpp"

// The numbers that take one surface's colours to another's.
namespace iw::image {

using cuda::image::Color;
using cuda::image::Conversion;

/// tensor = (colour - mean) * scale. An image has neither.
struct Normalisation {
  Color mean{0, 0, 0, 0};
  Color scale{1, 1, 1, 1};
};

Normalisation normalisation_of(const Surface& tensor, const indwell_image_options& options);

Conversion conversion_between(const Surface& source, const Normalisation& of_source, const Surface& target,
                              const Normalisation& of_target, bool clamp);

/// The options' `pad`, in the target's numbers.
Color padding_of(const Surface& target, const indwell_image_options& options);

}  // namespace iw::image
