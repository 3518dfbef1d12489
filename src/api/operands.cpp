#include "api/operands.hpp"

#include <algorithm>

#include "api/graphics_handles.hpp"
#include "api/tensor.hpp"
#include "image/frames.hpp"

namespace iw::api {
namespace {

using image::Pictures;

/// Says which argument an error is about.
template <typename Read>
auto named(const char* name, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw Error(error.code(), format("`{}`: {}", name, error.what()), error.bytes_needed(), error.bytes_held());
  }
}

void check_reserved(std::int32_t reserved, const char* name) {
  if (reserved != 0) fail(INDWELL_ERROR_INVALID_ARGUMENT, "a reserved field of `{}` is set: zero it first", name);
}

/// See image::ReadBytes.
Buffer read_bytes(const Device& device, const indwell_plane& plane, indwell_memory_kind memory, std::uint64_t before,
                  std::uint64_t size, indwell_error_code too_small) {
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
      fail(INDWELL_ERROR_OUT_OF_BOUNDS,
           "{} bytes lie before the first pixel, and its `offset` is {}. For rows that are stored bottom first, "
           "give a positive pitch and set `bottom_up`",
           before, plane.offset);
    }
    bytes.data = static_cast<std::byte*>(plane.data) - (before - plane.offset);
  }
  return read_tensor(device, bytes, too_small).memory;
}

Pictures checked_image(const Device& device, const indwell_image& image, const char* name,
                       indwell_error_code too_small) {
  check_reserved(image.reserved, name);
  return named(name, [&] {
    check_choice(image.siting, INDWELL_SITING_TOP_LEFT, "siting");
    check_choice(image.bottom_up, INDWELL_ON, "bottom_up");
    const auto usable = [&](const indwell_texture* texture) -> const Texture* {
      if (texture == nullptr) return nullptr;
      texture->object.check_usable_on(device);
      return &texture->object;
    };
    return image::frame_of(image,
                           {usable(image.texture), usable(image.chroma[0].texture), usable(image.chroma[1].texture)},
                           [&](const indwell_plane& plane, std::uint64_t before, std::uint64_t size) {
                             return read_bytes(device, plane, image.memory, before, size, too_small);
                           });
  });
}

}  // namespace

Tensor read_source(const Operation& operation, const indwell_tensor* tensor, const char* name) {
  required(tensor, name);
  return named(name, [&] { return read_tensor(*operation.device(), *tensor); });
}

Tensor read_target(const Operation& operation, const indwell_tensor* tensor, const char* name) {
  required(tensor, name);
  return named(name, [&] { return read_tensor(*operation.device(), *tensor, INDWELL_ERROR_BUFFER_TOO_SMALL); });
}

indwell_image_options read_image_options(const indwell_image_options* given) {
  const indwell_image_options options = read_options(given, "options");
  check_choice(options.layout, INDWELL_LAYOUT_NHWC, "layout");
  check_choice(options.order, INDWELL_ORDER_BGR, "order");
  check_choice(options.filter, INDWELL_FILTER_BICUBIC, "filter");
  check_choice(options.fit, INDWELL_FIT_COVER, "fit");
  check_choice(options.clamp, INDWELL_ON, "clamp");
  check_reserved(options.reserved, "options");
  return options;
}

Pictures read_image(const Operation& operation, const indwell_image* given, indwell_error_code too_small,
                    const char* name) {
  return checked_image(*operation.device(), read_options(&required(given, name), name), name, too_small);
}

std::vector<Pictures> read_images(const Operation& operation, const indwell_image* images, std::uint64_t count,
                                  std::uint64_t stride) {
  std::vector<Pictures> frames;
  for (const indwell_image& image : read_array(images, count, stride, "images")) {
    const std::string name = format("images[{}]", frames.size());
    frames.push_back(checked_image(*operation.device(), image, name.c_str(), INDWELL_ERROR_OUT_OF_BOUNDS));
  }
  return frames;
}

}  // namespace iw::api
