#include <vector>

#include "api/operands.hpp"
#include "image/operations.hpp"

using iw::api::check_choice;
using iw::api::on_stream;
using iw::api::read_array;
using iw::api::read_image;
using iw::api::read_image_options;
using iw::api::read_images;
using iw::api::read_source;
using iw::api::read_target;
using iw::image::Pictures;

namespace {

/// Before the work is queued, so that a call that fails has written nothing.
void check_mapping(const indwell_mapping* mapping) {
  if (mapping != nullptr) iw::api::check_struct_size(mapping->struct_size, "mapping");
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
