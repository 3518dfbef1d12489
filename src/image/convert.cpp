#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/error.hpp"
#include "cuda/image/launches.hpp"
#include "image/operations.hpp"
#include "image/regions.hpp"
#include "image/staging.hpp"

namespace iw::image {
namespace {

using cuda::image::Affine;
using cuda::image::Color;
using cuda::image::Resampling;
using cuda::image::Sample;

/// tensor = (colour - mean) * scale. An image has neither.
struct Normalisation {
  Color mean{0, 0, 0, 0};
  Color scale{1, 1, 1, 1};
};

/// From a surface's own order of channels.
Color color_of(const Surface& surface, const float* channels) {
  if (surface.channels == 1) return {channels[0], channels[0], channels[0], channels[3]};
  return {channels[surface.blue_first ? 2 : 0], channels[1], channels[surface.blue_first ? 0 : 2], channels[3]};
}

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

/// The number that stands for 1.
float unit_of(const Surface& surface) {
  return surface.sample == Sample::kByte || surface.sample == Sample::kNv12 ? 255.0F : 1.0F;
}

Affine decoding(const Surface& source, const Normalisation& normalisation) {
  const Color scale = normalisation.scale * unit_of(source);
  Affine affine{{1 / scale.r, 1 / scale.g, 1 / scale.b, 1 / scale.a}, normalisation.mean};
  if (source.channels < 4) affine.bias.a = 1;
  return affine;
}

Affine encoding(const Surface& target, const Normalisation& normalisation) {
  const Color gain = normalisation.scale * unit_of(target);
  return {gain, normalisation.mean * gain * -1.0F};
}

template <Sample kSample>
void resample_as(const Resampling& job, std::int32_t items) {
  for (std::int32_t item = 0; item < items; ++item) {
    for (std::int32_t y = 0; y < job.target.height; ++y) {
      for (std::int32_t x = 0; x < job.target.width; ++x) {
        store(job.target, item * job.item_stride, x, y, target_pixel<cuda::image::InRows<kSample>>(job, item, x, y));
      }
    }
  }
}

// By value: the compiler can then see that no store to the target changes the job.
void resample_on_cpu(const Resampling job, std::int32_t items) {
  switch (job.source.sample) {
    case Sample::kByte:
      return resample_as<Sample::kByte>(job, items);
    case Sample::kHalf:
      return resample_as<Sample::kHalf>(job, items);
    case Sample::kFloat:
      return resample_as<Sample::kFloat>(job, items);
    case Sample::kNv12:
      return resample_as<Sample::kNv12>(job, items);
  }
}

enum class Direction : std::uint8_t { kToTensor, kToImage };

/// Writes every item of the target. Those past the last region are padding.
void resample(Operation& operation, const Pictures& source, const Pictures& target, std::span<const Region> regions,
              const indwell_image_options& options, Direction direction) {
  if (source.bytes.overlaps(target.bytes)) fail(INDWELL_ERROR_OVERLAP, "the image and the tensor overlap in memory");
  const bool to_tensor = direction == Direction::kToTensor;
  const Normalisation tensor = normalisation_of((to_tensor ? target : source).surface, options);
  Resampling job{source.surface,
                 target.surface,
                 static_cast<std::int64_t>(target.item_stride),
                 {decoding(source.surface, to_tensor ? Normalisation{} : tensor),
                  encoding(target.surface, to_tensor ? tensor : Normalisation{}),
                  target.surface.channels == 1 && source.surface.channels > 1, options.clamp == INDWELL_ON},
                 color_of(target.surface, options.pad) * unit_of(target.surface),
                 {}};

  const Buffer staged = stage_target(operation, target.bytes);
  const Buffer pixels = stage_source(operation, source.bytes);
  job.source.data = pixels.data;
  for (std::uint64_t first = 0; first < target.items; first += cuda::image::kRegionsPerLaunch) {
    const auto items =
        static_cast<std::int32_t>(std::min<std::uint64_t>(target.items - first, cuda::image::kRegionsPerLaunch));
    for (std::int32_t i = 0; i < items; ++i)
      job.regions[i] = first + i < regions.size() ? regions[first + i] : Region{};
    job.target.data = staged.data + first * target.item_stride;
    if (operation.device()->is_gpu()) {
      operation.note_work();
      cuda::image::launch_resampling(*operation.device()->context(), operation.native(), job, items);
    } else {
      resample_on_cpu(job, items);
    }
  }
  deliver_rows(operation, target.bytes, staged, job.target.width * job.target.pixel_stride, job.target.row_stride);
}

indwell_mapping resize(Operation& operation, const Pictures& source, const Pictures& target,
                       const indwell_image_options& options, Direction direction) {
  if (source.items == 0 || target.items == 0) {
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "`batch_index` is {0}, and the batch holds {0}", options.batch_index);
  }
  const Region region = resize_region(source.surface, target.surface, options);
  resample(operation, source, target, {&region, 1}, options, direction);
  return mapping_of(region);
}

}  // namespace

indwell_mapping image_to_tensor(Operation& operation, const Pictures& image, const Tensor& tensor,
                                const indwell_image_options& options) {
  return resize(operation, image, pictures_of(tensor, options, 1), options, Direction::kToTensor);
}

indwell_mapping tensor_to_image(Operation& operation, const Tensor& tensor, const Pictures& image,
                                const indwell_image_options& options) {
  if (image.surface.sample == Sample::kNv12) {
    fail(INDWELL_ERROR_UNSUPPORTED, "NV12 can be read, but not written. Write RGBA8 or BGRA8");
  }
  return resize(operation, pictures_of(tensor, options, 1), image, options, Direction::kToImage);
}

void crops_to_tensor(Operation& operation, const Pictures& image, std::span<const indwell_crop> crops,
                     const Tensor& tensor, const indwell_image_options& options) {
  if (options.crop.x != 0 || options.crop.y != 0 || options.crop.width != 0 || options.crop.height != 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the options' `crop` must be zero where each crop has its own corners");
  }
  const Pictures batch = pictures_of(tensor, options, std::numeric_limits<std::uint64_t>::max());
  if (crops.size() > batch.items) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "{} crops do not fit from item {} on in a tensor of shape {}", crops.size(),
         options.batch_index, to_text(tensor.shape->dimensions()));
  }
  std::vector<Region> regions;
  regions.reserve(crops.size());
  for (const indwell_crop& crop : crops) {
    regions.push_back(crop_region(image.surface, batch.surface, options, crop, regions.size()));
  }
  resample(operation, image, batch, regions, options, Direction::kToTensor);
}

}  // namespace iw::image
