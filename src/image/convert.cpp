#include <algorithm>
#include <limits>
#include <vector>

#include "core/element_type.hpp"
#include "core/error.hpp"
#include "cuda/image/launches.hpp"
#include "image/conversions.hpp"
#include "image/cpu/pictures.hpp"
#include "image/operations.hpp"
#include "image/regions.hpp"
#include "image/staging.hpp"

namespace iw::image {
namespace {

using cuda::image::kRegionsPerLaunch;
using cuda::image::Resampling;

constexpr std::uint64_t kMostItemsPerLaunch = 65535;  // a grid's depth

enum class Direction : std::uint8_t { kToTensor, kToImage };

/// Writes the items of one target in turn, from any of its sources. Whatever can be refused is, before the first.
class Resampler {
 public:
  Resampler(Operation& operation, std::span<const Pictures> sources, const Pictures& target,
            const indwell_image_options& options, Direction direction, bool may_pad)
      : operation_(operation), items_(target.items) {
    const bool to_tensor = direction == Direction::kToTensor;
    const Normalisation tensor = normalisation_of((to_tensor ? target : sources[0]).surface, options);
    if (may_pad) job_.pad = padding_of(target.surface, options);
    for (const Pictures& source : sources) {
      if (source.overlaps(target)) fail(INDWELL_ERROR_OVERLAP, "the image and the tensor overlap in memory");
      conversions_.push_back(conversion_between(source.surface, to_tensor ? Normalisation{} : tensor, target.surface,
                                                to_tensor ? tensor : Normalisation{},
                                                options.clamp == INDWELL_ON || target.surface.is_yuv()));
    }
    for (const Pictures& source : sources) sources_.push_back(Staged::source(operation, source));
    target_ = Staged::target(operation, target);
    job_.target = target_.surface();
    job_.item_stride = static_cast<std::int64_t>(target.item_stride);
  }

  /// The next items, one for each region.
  void write(std::size_t source, std::span<const Region> regions) {
    choose(source);
    for (std::size_t first = 0; first < regions.size(); first += kRegionsPerLaunch) {
      const auto some = regions.subspan(first, std::min<std::size_t>(regions.size() - first, kRegionsPerLaunch));
      std::ranges::copy(some, job_.regions);
      run(some.size());
    }
  }

  /// The same for regions in the device's memory.
  void write_placed(std::size_t source, const Region* regions, std::uint64_t count) {
    choose(source);
    for (std::uint64_t first = 0; first < count; first += kMostItemsPerLaunch) {
      job_.placed = regions + first;
      run(std::min(count - first, kMostItemsPerLaunch));
    }
    job_.placed = nullptr;
  }

  /// Pads the items that are left.
  void finish() {
    std::ranges::fill(job_.regions, Region{});
    while (written_ < items_) run(std::min<std::uint64_t>(items_ - written_, kRegionsPerLaunch));
    target_.deliver(operation_);
  }

 private:
  void choose(std::size_t source) {
    job_.source = sources_[source].surface();
    job_.conversion = conversions_[source];
  }

  void run(std::uint64_t items) {
    if (operation_.device()->is_gpu()) {
      operation_.note_work();
      cuda::image::launch_resampling(*operation_.device()->context(), operation_.native(), job_,
                                     static_cast<std::int32_t>(items));
    } else {
      cpu::resample(job_, static_cast<std::int32_t>(items));
    }
    job_.target.data += items * job_.item_stride;
    written_ += items;
  }

  Operation& operation_;
  std::uint64_t items_;
  std::uint64_t written_ = 0;
  std::vector<Conversion> conversions_;
  std::vector<Staged> sources_;
  Staged target_;
  Resampling job_{};
};

bool letterboxes(const indwell_image_options& options) {
  return options.fit == INDWELL_FIT_LETTERBOX || options.fit == INDWELL_FIT_LETTERBOX_TOP_LEFT;
}

indwell_mapping resize(Operation& operation, const Pictures& source, const Pictures& target,
                       const indwell_image_options& options, Direction direction) {
  if (source.items == 0 || target.items == 0) {
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "`batch_index` is {0}, and the batch holds {0}", options.batch_index);
  }
  const Region region = resize_region(source.surface, target.surface, options);
  Resampler resampler(operation, {&source, 1}, target, options, direction, letterboxes(options));
  resampler.write(0, {&region, 1});
  resampler.finish();
  return mapping_of(region);
}

/// The items from `batch_index` on, which must be `needed` or more.
Pictures batch_for(const Tensor& tensor, const indwell_image_options& options, std::uint64_t needed, const char* what) {
  Pictures batch = pictures_of(tensor, options, std::numeric_limits<std::uint64_t>::max());
  if (needed > batch.items) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "{} {} do not fit from item {} on in a tensor of shape {}", needed, what,
         options.batch_index, to_text(tensor.shape->dimensions()));
  }
  return batch;
}

void check_no_crop(const indwell_image_options& options) {
  if (options.crop.x != 0 || options.crop.y != 0 || options.crop.width != 0 || options.crop.height != 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the options' `crop` must be zero where each crop has its own corners");
  }
}

void check_boxes(const Tensor& boxes, std::int64_t images) {
  if (boxes.type != INDWELL_TYPE_FLOAT32) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "`boxes` must hold float32, not {}", type_name(boxes.type));
  }
  const auto shape = boxes.shape ? boxes.shape->dimensions() : std::span<const std::int64_t>{};
  if (shape.size() < 2 || shape.size() > 3 || shape.back() < 4 || (shape.size() == 3 ? shape[0] : 1) != images) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "`boxes` must have the shape [{}, rows, 4 or more] for these images, and has {}",
         images, boxes.shape ? to_text(shape) : "none");
  }
  check_aligned(boxes.memory, sizeof(float), "boxes");
}

void check_counts(const Tensor& counts, std::uint64_t images) {
  if (counts.type != INDWELL_TYPE_INT32 && counts.type != INDWELL_TYPE_INT64) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "`counts` must hold int32 or int64, not {}", type_name(counts.type));
  }
  const std::uint64_t size = type_bits(counts.type) / 8;
  if (counts.memory.size != images * size) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "`counts` holds {} numbers, and there are {} images", counts.memory.size / size,
         images);
  }
  check_aligned(counts.memory, size, "counts");
}

}  // namespace

indwell_mapping image_to_tensor(Operation& operation, const Pictures& image, const Tensor& tensor,
                                const indwell_image_options& options) {
  return resize(operation, image, pictures_of(tensor, options, 1), options, Direction::kToTensor);
}

indwell_mapping tensor_to_image(Operation& operation, const Tensor& tensor, const Pictures& image,
                                const indwell_image_options& options) {
  const Pictures source = pictures_of(tensor, options, 1);
  if (image.surface.is_yuv() && source.surface.channels == 1) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "NV12 and the other YUV formats are written from colours, and the tensor has one channel. Write luma to the Y "
         "plane as gray, or show a mask with `blend`");
  }
  return resize(operation, source, image, options, Direction::kToImage);
}

std::vector<indwell_mapping> images_to_tensor(Operation& operation, std::span<const Pictures> images,
                                              const Tensor& tensor, const indwell_image_options& options) {
  const Pictures batch = batch_for(tensor, options, images.size(), "images");
  std::vector<Region> regions;
  std::vector<indwell_mapping> mappings;
  for (const Pictures& image : images) {
    mappings.push_back(mapping_of(regions.emplace_back(resize_region(image.surface, batch.surface, options))));
  }
  Resampler resampler(operation, images, batch, options, Direction::kToTensor, true);
  for (std::size_t i = 0; i < images.size(); ++i) resampler.write(i, {&regions[i], 1});
  resampler.finish();
  return mappings;
}

void crops_to_tensor(Operation& operation, const Pictures& image, std::span<const indwell_crop> crops,
                     const Tensor& tensor, const indwell_image_options& options) {
  check_no_crop(options);
  const Pictures batch = batch_for(tensor, options, crops.size(), "crops");
  std::vector<Region> regions;
  regions.reserve(crops.size());
  for (const indwell_crop& crop : crops) {
    regions.push_back(crop_region(image.surface, batch.surface, options, crop, regions.size()));
  }
  Resampler resampler(operation, {&image, 1}, batch, options, Direction::kToTensor, true);
  resampler.write(0, regions);
  resampler.finish();
}

void boxes_to_tensor(Operation& operation, std::span<const Pictures> images, const Tensor& boxes,
                     const std::optional<Tensor>& counts, const Tensor& tensor, const indwell_image_options& options) {
  check_no_crop(options);
  const Pictures batch = batch_for(tensor, options, 0, "images");
  if (images.empty() || batch.items % images.size() != 0 || batch.items > INT32_MAX) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the tensor's {} items from item {} on cannot be shared equally among {} images",
         batch.items, options.batch_index, images.size());
  }
  check_boxes(boxes, std::ssize(images));
  if (counts) check_counts(*counts, images.size());
  if (boxes.memory.overlaps(batch.planes[0].bytes) || (counts && counts->memory.overlaps(batch.planes[0].bytes))) {
    fail(INDWELL_ERROR_OVERLAP, "the tensor overlaps the boxes or their counts in memory");
  }
  Resampler resampler(operation, images, batch, options, Direction::kToTensor, true);
  if (batch.items == 0) return;
  const Buffer rows = stage_source(operation, boxes.memory);
  const Buffer in_use = counts ? stage_source(operation, counts->memory) : Buffer{};
  const Buffer regions =
      operation.device()->memory().with_room([&] { return operation.allocate(batch.items * sizeof(Region)); });

  const auto shape = boxes.shape->dimensions().last(2);
  const std::uint64_t each = batch.items / images.size();
  for (std::size_t i = 0; i < images.size(); ++i) {
    const cuda::image::Placing job{reinterpret_cast<const float*>(rows.data) + i * shape[0] * shape[1],
                                   in_use.data + i * (in_use.size / images.size()),
                                   reinterpret_cast<Region*>(regions.data) + i * each,
                                   shape[0],
                                   shape[1],
                                   static_cast<std::int32_t>(each),
                                   counts && counts->type == INDWELL_TYPE_INT64,
                                   {images[i].surface.width, images[i].surface.height},
                                   {batch.surface.width, batch.surface.height},
                                   options.fit,
                                   options.filter};
    if (operation.device()->is_gpu()) {
      operation.note_work();
      cuda::image::launch_placing(*operation.device()->context(), operation.native(), job);
    } else {
      for (std::int32_t item = 0; item < job.items; ++item) place_box(job, item);
    }
    resampler.write_placed(i, job.regions, each);
  }
  resampler.finish();
}

}  // namespace iw::image
