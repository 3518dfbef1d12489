#include "image/views.hpp"

#include <algorithm>
#include <array>

#include "core/element_type.hpp"
#include "core/error.hpp"

namespace iw::image {
namespace {

using cuda::image::Sample;

Sample sample_of(indwell_type type) {
  if (type == INDWELL_TYPE_FLOAT32) return Sample::kFloat;
  if (type == INDWELL_TYPE_FLOAT16) return Sample::kHalf;
  if (type == INDWELL_TYPE_UINT8) return Sample::kByte;
  fail(INDWELL_ERROR_TYPE_MISMATCH, "a tensor of pixels holds float32, float16 or uint8, not {}", type_name(type));
}

}  // namespace

bool overlap(const PlaneMemory& one, const PlaneMemory& other) noexcept {
  if (one.texture != nullptr && one.texture == other.texture) return true;
  if (!one.bytes.overlaps(other.bytes)) return false;
  if (one.row_size == 0 || other.row_size == 0 || one.pitch != other.pitch) return true;
  // The rows of one may lie between those of the other.
  const auto pitch = static_cast<std::int64_t>(one.pitch);
  const auto column = static_cast<std::uint64_t>(((other.bytes.data - one.bytes.data) % pitch + pitch) % pitch);
  return column < one.row_size || column + other.row_size > one.pitch;
}

bool Pictures::overlaps(const Pictures& other) const noexcept {
  return std::ranges::any_of(planes, [&](const PlaneMemory& own) {
    return std::ranges::any_of(other.planes, [&](const PlaneMemory& theirs) { return overlap(own, theirs); });
  });
}

void check_sides(std::int64_t width, std::int64_t height, const char* name) {
  if (std::min(width, height) < 1 || std::max(width, height) > INDWELL_MAX_IMAGE_SIDE) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the {} is {} pixels wide and {} high, and each must be from 1 to {}", name,
         width, height, int{INDWELL_MAX_IMAGE_SIDE});
  }
}

Pictures pictures_of(const Tensor& tensor, const indwell_image_options& options, std::uint64_t limit) {
  const Sample sample = sample_of(tensor.type);
  const auto given = tensor.shape ? tensor.shape->dimensions() : std::span<const std::int64_t>{};
  if (given.size() < 2 || given.size() > 4) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "a tensor of pixels needs a shape of rank 2, 3 or 4, and this one has {}",
         tensor.shape ? to_text(given) : "none");
  }
  const bool planar = options.layout == INDWELL_LAYOUT_NCHW || given.size() == 2;
  std::array<std::int64_t, 4> shape{1, 1, 1, 1};
  std::ranges::copy(given, shape.end() - static_cast<std::ptrdiff_t>(given.size()));
  const std::int64_t channels = shape[planar ? 1 : 3];
  const std::int64_t height = shape[planar ? 2 : 1];
  const std::int64_t width = shape[planar ? 3 : 2];
  if (channels != 1 && channels != 3 && channels != 4) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH,
         "as {}, a tensor of shape {} has {} channels, and pixels have 1, 3 or 4. Check `layout`",
         planar ? "NCHW" : "NHWC", to_text(given), channels);
  }
  check_sides(width, height, "tensor");
  const auto batch = static_cast<std::uint64_t>(shape[0]);
  if (options.batch_index > batch) {
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "`batch_index` is {}, and the batch holds {}", options.batch_index, batch);
  }

  const std::int64_t number = type_bits(tensor.type) / 8;
  const std::int64_t pixel = planar ? number : number * channels;
  const auto item = static_cast<std::uint64_t>(width * height * channels * number);
  const std::uint64_t items = std::min(batch - options.batch_index, limit);
  check_aligned(tensor.memory, number, "tensor");
  return {{nullptr, 0, width * pixel, pixel, planar ? width * height * number : number,
           static_cast<std::int32_t>(width), static_cast<std::int32_t>(height), static_cast<std::int32_t>(channels),
           sample, channels > 1 && options.order == INDWELL_ORDER_BGR},
          {{{tensor.memory.slice(options.batch_index * item, items * item), nullptr, item, item}}},
          1,
          {},
          items,
          item};
}

Pictures matte_of(Tensor tensor, std::uint64_t batch_index) {
  const Shape shape = tensor.shape.value_or(Shape{});
  const auto given = shape.dimensions();
  if (given.size() == 3) {
    tensor.shape = Shape(std::array{given[0], std::int64_t{1}, given[1], given[2]});
  } else if (given.size() == 4 && given[1] != 1 && given[3] != 1) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "a matte has one channel, and this one's shape is {}", to_text(given));
  }
  const bool channel_last = given.size() == 4 && given[1] != 1;
  Pictures matte = pictures_of(
      tensor, {.layout = channel_last ? INDWELL_LAYOUT_NHWC : INDWELL_LAYOUT_NCHW, .batch_index = batch_index}, 1);
  if (matte.items == 0) fail(INDWELL_ERROR_OUT_OF_BOUNDS, "`batch_index` is {0}, and the batch holds {0}", batch_index);
  return matte;
}

void check_aligned(const Buffer& bytes, std::uint64_t alignment, const char* name) {
  if (reinterpret_cast<std::uintptr_t>(bytes.data) % alignment != 0) {
    fail(INDWELL_ERROR_INVALID_POINTER, "the {} must start at a multiple of {} bytes, the size of its numbers", name,
         alignment);
  }
}

}  // namespace iw::image
