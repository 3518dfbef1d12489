#pragma once

#include <cstdint>

#include "cuda/image/resample.hpp"
#include "image/views.hpp"

// Geometry: which part of the source lands on which part of the target.
namespace iw::image {

using cuda::image::Region;

Region resize_region(const Surface& source, const Surface& target, const indwell_image_options& options);
/// `number` names the crop in errors.
Region crop_region(const Surface& source, const Surface& target, const indwell_image_options& options,
                   const indwell_crop& crop, std::uint64_t number);
/// Of a region from `resize_region`.
indwell_mapping mapping_of(const Region& region) noexcept;

}  // namespace iw::image
