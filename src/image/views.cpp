#include "image/views.hpp"

#include <algorithm>
#include <array>

#include "core/element_type.hpp"
#include "core/error.hpp"

namespace iw::image {
namespace {

using cuda::image::Sample;

struct Format {
  Sample sample;
  std::int32_t channels;
  std::int32_t number_size;
  bool blue_first;
};

Format format_of(indwell_pixel_format format) {
  static constexpr std::array<Format, 8> kFormats{{{Sample::kByte, 1, 1, false},
                                                   {Sample::kByte, 3, 1, false},
                                                   {Sample::kByte, 3, 1, true},
                                                   {Sample::kByte, 4, 1, false},
                                                   {Sample::kByte, 4, 1, true},
                                                   {Sample::kHalf, 4, 2, false},
                                                   {Sample::kFloat, 4, 4, false},
                                                   {Sample::kNv12, 3, 1, false}}};
  if (format < INDWELL_PIXELS_GRAY8 || format > INDWELL_PIXELS_NV12) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} is no pixel format: use one of INDWELL_PIXELS_*", format);
  }
  return kFormats.at(format - INDWELL_PIXELS_GRAY8);
}

cuda::image::YuvMatrix matrix_of(indwell_yuv yuv) {
  if (yuv < 0 || yuv > INDWELL_YUV_BT709_FULL) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} is no YUV encoding: use one of INDWELL_YUV_*", yuv);
  }
  const bool bt709 = yuv == INDWELL_YUV_BT709 || yuv == INDWELL_YUV_BT709_FULL;
  const bool full = yuv == INDWELL_YUV_BT601_FULL || yuv == INDWELL_YUV_BT709_FULL;
  const float red = bt709 ? 0.2126F : 0.299F;
  const float blue = bt709 ? 0.0722F : 0.114F;
  const float green = 1 - red - blue;
  const float chroma = full ? 1.0F : 255.0F / 224;
  const float red_v = 2 * (1 - red) * chroma;
  const float blue_u = 2 * (1 - blue) * chroma;
  return {full ? 0.0F : 16.0F, full ? 1.0F : 255.0F / 219, red_v, -blue_u * blue / green, -red_v * red / green, blue_u};
}

void check_sides(std::int64_t width, std::int64_t height, const char* name) {
  if (std::min(width, height) < 1 || std::max(width, height) > INDWELL_MAX_IMAGE_SIDE) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the {} is {} pixels wide and {} high, and each must be from 1 to {}", name,
         width, height, int{INDWELL_MAX_IMAGE_SIDE});
  }
}

Sample sample_of(indwell_type type) {
  if (type == INDWELL_TYPE_FLOAT32) return Sample::kFloat;
  if (type == INDWELL_TYPE_FLOAT16) return Sample::kHalf;
  if (type == INDWELL_TYPE_UINT8) return Sample::kByte;
  fail(INDWELL_ERROR_TYPE_MISMATCH, "a tensor of pixels holds float32, float16 or uint8, not {}", type_name(type));
}

}  // namespace

ImageGeometry geometry_of(const indwell_image& image) {
  constexpr std::uint64_t kLargestStride = std::uint64_t{1} << 44U;  // so that no size overflows
  const Format format = format_of(image.format);
  check_sides(image.width, image.height, "image");
  const bool nv12 = format.sample == Sample::kNv12;
  const std::int64_t pixel_size = nv12 ? 1 : format.channels * format.number_size;
  const std::uint64_t row_size = nv12 ? round_up(image.width, 2) : image.width * pixel_size;
  const std::uint64_t pitch = image.row_pitch != 0 ? image.row_pitch : row_size;
  if (pitch < row_size || pitch > kLargestStride || pitch % format.number_size != 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "a row pitch of {} bytes does not suit rows of {} bytes, made of {}-byte numbers. Give it in bytes, or as 0",
         pitch, row_size, format.number_size);
  }

  ImageGeometry geometry{{nullptr, 0, static_cast<std::int64_t>(pitch), pixel_size, format.number_size,
                          static_cast<std::int32_t>(image.width), static_cast<std::int32_t>(image.height),
                          format.channels, format.sample, format.blue_first, matrix_of(image.yuv)},
                         (image.height - 1) * pitch + row_size};
  if (nv12) {
    const std::uint64_t chroma = image.chroma_offset != 0 ? image.chroma_offset : image.height * pitch;
    if (chroma < geometry.size || chroma > kLargestStride) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT, "the UV plane cannot start at byte {}: the Y plane takes {}", chroma,
           geometry.size);
    }
    geometry.surface.channel_stride = static_cast<std::int64_t>(chroma);
    geometry.size = chroma + (image.height - 1) / 2 * pitch + row_size;
  }
  return geometry;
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
  return {tensor.memory.slice(options.batch_index * item, items * item),
          {nullptr, 0, width * pixel, pixel, planar ? width * height * number : number,
           static_cast<std::int32_t>(width), static_cast<std::int32_t>(height), static_cast<std::int32_t>(channels),
           sample, channels > 1 && options.order == INDWELL_ORDER_BGR},
          items,
          item};
}

void check_aligned(const Buffer& bytes, std::uint64_t alignment, const char* name) {
  if (reinterpret_cast<std::uintptr_t>(bytes.data) % alignment != 0) {
    fail(INDWELL_ERROR_INVALID_POINTER, "the {} must start at a multiple of {} bytes, the size of its numbers", name,
         alignment);
  }
}

}  // namespace iw::image
