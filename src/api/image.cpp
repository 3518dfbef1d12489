#include <array>
#include <cstddef>
#include <vector>

#include "api/graphics_handles.hpp"
#include "api/handles.hpp"
#include "api/tensor.hpp"
#include "image/operations.hpp"

using iw::api::check_choice;
using iw::api::required;
using iw::image::Pictures;

namespace {

template <typename Body>
indwell_error* on_stream(const indwell_stream* stream, const Body& body) noexcept {
  return iw::api::guarded([&] {
    const iw::Stream& queue = *required(stream, "stream").object;
    iw::Operation operation(queue.device(), &queue);
    body(operation);
    operation.finish();
  });
}

/// Says which argument an error is about.
template <typename Read>
auto named(const char* name, const Read& read) {
  try {
    return read();
  } catch (const iw::Error& error) {
    throw iw::Error(error.code(), iw::format("`{}`: {}", name, error.what()), error.bytes_needed(), error.bytes_held());
  }
}

iw::Tensor read_source(const iw::Operation& operation, const indwell_tensor* tensor, const char* name) {
  required(tensor, name);
  return named(name, [&] { return iw::api::read_tensor(*operation.device(), *tensor); });
}

iw::Tensor read_target(const iw::Operation& operation, const indwell_tensor* tensor, const char* name) {
  required(tensor, name);
  return named(name,
               [&] { return iw::api::read_tensor(*operation.device(), *tensor, INDWELL_ERROR_BUFFER_TOO_SMALL); });
}

void check_reserved(std::int32_t reserved, const char* name) {
  if (reserved != 0) iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "a reserved field of `{}` is set: zero it first", name);
}

indwell_image_options read_image_options(const indwell_image_options* given) {
  const indwell_image_options options = iw::api::read_options(given, "options");
  check_choice(options.layout, INDWELL_LAYOUT_NHWC, "layout");
  check_choice(options.order, INDWELL_ORDER_BGR, "order");
  check_choice(options.filter, INDWELL_FILTER_BICUBIC, "filter");
  check_choice(options.fit, INDWELL_FIT_COVER, "fit");
  check_choice(options.clamp, INDWELL_ON, "clamp");
  check_reserved(options.reserved, "options");
  return options;
}

Pictures in_memory(const iw::Device& device, const indwell_image& image, indwell_error_code too_small) {
  const auto [surface, size] = iw::image::geometry_of(image);
  const indwell_tensor bytes{.buffer = image.buffer,
                             .data = image.data,
                             .offset = image.offset,
                             .size = image.size,
                             .memory = image.memory,
                             .type = INDWELL_TYPE_UINT8,
                             .rank = 1,
                             .shape = {static_cast<std::int64_t>(size)}};
  Pictures rows{iw::api::read_tensor(device, bytes, too_small).memory, surface};
  iw::image::check_aligned(rows.bytes, std::max<std::int64_t>(surface.pixel_stride / surface.channels, 1), "pixels");
  return rows;
}

Pictures in_texture(const iw::Device& device, const indwell_image& image) {
  static constexpr std::array kFormats{INDWELL_PIXELS_RGBA8, INDWELL_PIXELS_BGRA8, INDWELL_PIXELS_GRAY8,
                                       INDWELL_PIXELS_RGBA16F, INDWELL_PIXELS_RGBA32F};
  if (image.buffer != nullptr || image.data != nullptr) {
    iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "`texture` is set, and so is `buffer` or `data`");
  }
  const iw::Texture& texture = image.texture->object;
  texture.check_usable_on(device);
  const indwell_texture_info& info = texture.info();
  iw::image::Surface surface = iw::image::geometry_of({.row_pitch = info.row_pitch,
                                                       .width = info.width,
                                                       .height = info.height,
                                                       .format = kFormats.at(info.format - INDWELL_TEXTURE_RGBA8)})
                                   .surface;
  surface.texels = texture.texels();
  iw::image::check_aligned(texture.memory(), surface.channel_stride, "texture");
  return {texture.memory(), surface};
}

Pictures read_image(const iw::Operation& operation, const indwell_image* given, indwell_error_code too_small) {
  const indwell_image image = iw::api::read_options(&required(given, "image"), "image");
  check_reserved(image.reserved, "image");
  const iw::Device& device = *operation.device();
  return named("image", [&] {
    return image.texture != nullptr ? in_texture(device, image) : in_memory(device, image, too_small);
  });
}

/// Before the work is queued, so that a call that fails has written nothing.
void check_mapping(const indwell_mapping* mapping) {
  if (mapping != nullptr) iw::api::check_struct_size(mapping->struct_size, "mapping");
}

std::vector<indwell_crop> read_crops(const indwell_crop* crops, std::uint64_t count, std::uint64_t stride) {
  std::vector<indwell_crop> copies;
  if (count == 0) return copies;
  iw::api::check_struct_size(stride, "crops");
  const auto* next = reinterpret_cast<const std::byte*>(&required(crops, "crops"));
  for (copies.reserve(count); copies.size() < count; next += stride) {
    iw::api::read_struct(&copies.emplace_back(), sizeof(indwell_crop), next, stride, "crops");
  }
  return copies;
}

}  // namespace

indwell_error* indwell_image_to_tensor(indwell_stream* stream, const indwell_image* image, const indwell_tensor* tensor,
                                       const indwell_image_options* options, indwell_mapping* mapping) {
  return on_stream(stream, [&](iw::Operation& operation) {
    check_mapping(mapping);
    const Pictures source = read_image(operation, image, INDWELL_ERROR_OUT_OF_BOUNDS);
    const iw::Tensor target = read_target(operation, tensor, "tensor");
    const auto made = iw::image::image_to_tensor(operation, source, target, read_image_options(options));
    if (mapping != nullptr) iw::api::write_struct(mapping, made, "mapping");
  });
}

indwell_error* indwell_tensor_to_image(indwell_stream* stream, const indwell_tensor* tensor, const indwell_image* image,
                                       const indwell_image_options* options, indwell_mapping* mapping) {
  return on_stream(stream, [&](iw::Operation& operation) {
    check_mapping(mapping);
    const iw::Tensor source = read_source(operation, tensor, "tensor");
    const Pictures target = read_image(operation, image, INDWELL_ERROR_BUFFER_TOO_SMALL);
    const auto made = iw::image::tensor_to_image(operation, source, target, read_image_options(options));
    if (mapping != nullptr) iw::api::write_struct(mapping, made, "mapping");
  });
}

indwell_error* indwell_crops_to_tensor(indwell_stream* stream, const indwell_image* image, const indwell_crop* crops,
                                       uint64_t crop_count, uint64_t crop_stride, const indwell_tensor* tensor,
                                       const indwell_image_options* options) {
  return on_stream(stream, [&](iw::Operation& operation) {
    const Pictures source = read_image(operation, image, INDWELL_ERROR_OUT_OF_BOUNDS);
    const iw::Tensor target = read_target(operation, tensor, "tensor");
    iw::image::crops_to_tensor(operation, source, read_crops(crops, crop_count, crop_stride), target,
                               read_image_options(options));
  });
}

indwell_error* indwell_argmax(indwell_stream* stream, const indwell_tensor* input, int32_t axis,
                              const indwell_tensor* indices, const indwell_tensor* values) {
  return indwell_top_k(stream, input, axis, 1, INDWELL_OFF, indices, values);
}

indwell_error* indwell_top_k(indwell_stream* stream, const indwell_tensor* input, int32_t axis, uint32_t k,
                             indwell_switch softmax, const indwell_tensor* indices, const indwell_tensor* values) {
  return on_stream(stream, [&](iw::Operation& operation) {
    check_choice(softmax, INDWELL_ON, "softmax");
    iw::image::TopK request{axis, k, softmax == INDWELL_ON};
    if (indices != nullptr) request.indices = read_target(operation, indices, "indices");
    if (values != nullptr) request.values = read_target(operation, values, "values");
    iw::image::top_k(operation, read_source(operation, input, "input"), request);
  });
}

indwell_error* indwell_threshold(indwell_stream* stream, const indwell_tensor* input, float level,
                                 const indwell_tensor* mask) {
  return on_stream(stream, [&](iw::Operation& operation) {
    const iw::Tensor source = read_source(operation, input, "input");
    iw::image::threshold(operation, source, level, read_target(operation, mask, "mask"));
  });
}
