#include <array>
#include <cstddef>
#include <vector>

#include "api/graphics_handles.hpp"
#include "api/handles.hpp"
#include "api/tensor.hpp"
#include "image/frames.hpp"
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

/// See iw::image::ReadBytes.
iw::Buffer read_bytes(const iw::Device& device, const indwell_plane& plane, indwell_memory_kind memory,
                      std::uint64_t before, std::uint64_t size, indwell_error_code too_small) {
  indwell_tensor bytes{.buffer = plane.buffer,
                       .data = plane.data,
                       .offset = plane.offset - std::min(plane.offset, before),
                       .size = plane.size != 0 ? std::min(plane.size, ~before) + before : 0,
                       .memory = memory,
                       .type = INDWELL_TYPE_UINT8,
                       .rank = 1,
                       .shape = {static_cast<std::int64_t>(size)}};
  if (before > plane.offset) {
    // Only a bare pointer may have memory before it.
    if (plane.size != 0 || reinterpret_cast<std::uintptr_t>(plane.data) <= before) {
      iw::fail(INDWELL_ERROR_OUT_OF_BOUNDS,
               "{} bytes lie before the first pixel, and its `offset` is {}. For rows that are stored bottom first, "
               "give a positive pitch and set `bottom_up`",
               before, plane.offset);
    }
    bytes.data = static_cast<std::byte*>(plane.data) - (before - plane.offset);
  }
  return iw::api::read_tensor(device, bytes, too_small).memory;
}

Pictures checked_image(const iw::Device& device, const indwell_image& image, const char* name,
                       indwell_error_code too_small) {
  check_reserved(image.reserved, name);
  return named(name, [&] {
    check_choice(image.siting, INDWELL_SITING_TOP_LEFT, "siting");
    check_choice(image.bottom_up, INDWELL_ON, "bottom_up");
    const auto usable = [&](const indwell_texture* texture) -> const iw::Texture* {
      if (texture == nullptr) return nullptr;
      texture->object.check_usable_on(device);
      return &texture->object;
    };
    return iw::image::frame_of(
        image, {usable(image.texture), usable(image.chroma[0].texture), usable(image.chroma[1].texture)},
        [&](const indwell_plane& plane, std::uint64_t before, std::uint64_t size) {
          return read_bytes(device, plane, image.memory, before, size, too_small);
        });
  });
}

Pictures read_image(const iw::Operation& operation, const indwell_image* given, indwell_error_code too_small,
                    const char* name = "image") {
  return checked_image(*operation.device(), iw::api::read_options(&required(given, name), name), name, too_small);
}

/// Before the work is queued, so that a call that fails has written nothing.
void check_mapping(const indwell_mapping* mapping) {
  if (mapping != nullptr) iw::api::check_struct_size(mapping->struct_size, "mapping");
}

template <typename T>
std::vector<T> read_array(const T* items, std::uint64_t count, std::uint64_t stride, const char* name) {
  std::vector<T> copies;
  if (count == 0) return copies;
  iw::api::check_struct_size(stride, name);
  const auto* next = reinterpret_cast<const std::byte*>(&required(items, name));
  for (copies.reserve(count); copies.size() < count; next += stride) {
    iw::api::read_struct(&copies.emplace_back(), sizeof(T), next, stride, name);
  }
  return copies;
}

std::vector<Pictures> read_images(const iw::Operation& operation, const indwell_image* images, std::uint64_t count,
                                  std::uint64_t stride) {
  std::vector<Pictures> frames;
  for (const indwell_image& image : read_array(images, count, stride, "images")) {
    const std::string name = iw::format("images[{}]", frames.size());
    frames.push_back(checked_image(*operation.device(), image, name.c_str(), INDWELL_ERROR_OUT_OF_BOUNDS));
  }
  return frames;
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

indwell_error* indwell_images_to_tensor(indwell_stream* stream, const indwell_image* images, uint64_t image_count,
                                        uint64_t image_stride, const indwell_tensor* tensor,
                                        const indwell_image_options* options, indwell_mapping* mappings) {
  return on_stream(stream, [&](iw::Operation& operation) {
    if (image_count > 0) check_mapping(mappings);
    const std::vector<Pictures> sources = read_images(operation, images, image_count, image_stride);
    const iw::Tensor target = read_target(operation, tensor, "tensor");
    const auto made = iw::image::images_to_tensor(operation, sources, target, read_image_options(options));
    for (std::size_t i = 0; mappings != nullptr && i < made.size(); ++i) {
      auto* mapping =
          reinterpret_cast<indwell_mapping*>(reinterpret_cast<std::byte*>(mappings) + i * mappings->struct_size);
      mapping->struct_size = mappings->struct_size;
      iw::api::write_struct(mapping, made[i], "mappings");
    }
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
    iw::image::crops_to_tensor(operation, source, read_array(crops, crop_count, crop_stride, "crops"), target,
                               read_image_options(options));
  });
}

indwell_error* indwell_boxes_to_tensor(indwell_stream* stream, const indwell_image* images, uint64_t image_count,
                                       uint64_t image_stride, const indwell_tensor* boxes, const indwell_tensor* counts,
                                       const indwell_tensor* tensor, const indwell_image_options* options) {
  return on_stream(stream, [&](iw::Operation& operation) {
    const std::vector<Pictures> sources = read_images(operation, images, image_count, image_stride);
    std::optional<iw::Tensor> in_use;
    if (counts != nullptr) in_use = read_source(operation, counts, "counts");
    iw::image::boxes_to_tensor(operation, sources, read_source(operation, boxes, "boxes"), in_use,
                               read_target(operation, tensor, "tensor"), read_image_options(options));
  });
}

indwell_error* indwell_blend(indwell_stream* stream, const indwell_image* frame, const indwell_tensor* matte,
                             const indwell_image* other, const indwell_image* target,
                             const indwell_blend_options* options) {
  return on_stream(stream, [&](iw::Operation& operation) {
    const indwell_blend_options chosen = iw::api::read_options(options, "options");
    check_choice(chosen.mode, INDWELL_BLEND_CUT_OUT, "mode");
    check_choice(chosen.filter, INDWELL_FILTER_BICUBIC, "filter");
    const Pictures source = read_image(operation, frame, INDWELL_ERROR_OUT_OF_BOUNDS, "frame");
    std::optional<Pictures> picture;
    if (other != nullptr) picture = read_image(operation, other, INDWELL_ERROR_OUT_OF_BOUNDS, "other");
    iw::image::blend(operation, source, read_source(operation, matte, "matte"), picture,
                     read_image(operation, target, INDWELL_ERROR_BUFFER_TOO_SMALL, "target"), chosen);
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
