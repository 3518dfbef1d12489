#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"

namespace {

using indwell::Image;
using indwell::ImageOptions;
using indwell::Plane;
using indwell::Stream;
using indwell::Tensor;

using Four = std::array<float, 4>;
/// Scale, offset and content.
using Numbers = std::array<float, 8>;
using Quadrilateral = std::tuple<std::array<float, 8>, std::uint32_t, std::uint32_t>;

Image image_of(const std::vector<Plane>& planes, int format, std::uint32_t width, std::uint32_t height, int yuv,
               int siting, bool bottom_up, std::int64_t pixel_pitch, std::int64_t channel_pitch) {
  return Image::of_planes(planes,
                          {static_cast<indwell::Pixels>(format), width, height, 0, 0, static_cast<indwell::Yuv>(yuv),
                           static_cast<indwell::Siting>(siting), bottom_up, pixel_pitch, channel_pitch});
}

Numbers flatten(const indwell::Mapping& mapping) {
  const auto& [scale, offset, content] = mapping;
  return {scale.x, scale.y, offset.x, offset.y, content.x, content.y, content.width, content.height};
}

void crops_to_tensor(const Stream& stream, const Image& image, const std::vector<Quadrilateral>& given,
                     const Tensor& tensor, const ImageOptions& options) {
  std::vector<indwell::Crop> crops;
  crops.reserve(given.size());
  for (const auto& [c, width, height] : given) {
    crops.push_back({{{{c[0], c[1]}, {c[2], c[3]}, {c[4], c[5]}, {c[6], c[7]}}}, width, height});
  }
  indwell::crops_to_tensor(stream, image, crops, tensor, options);
}

/// Of `of_matte`, the filter, the crop and the batch index count.
void blend(const Stream& stream, const Image& frame, const Tensor& matte, const std::optional<Image>& other,
           const Image& target, int mode, const Four& color, float transparency, const ImageOptions& of_matte) {
  indwell::blend(stream, frame, matte, target,
                 {static_cast<indwell::BlendMode>(mode), other, color, transparency, of_matte.filter, of_matte.crop,
                  of_matte.batch_index});
}

std::pair<Tensor, Tensor> as_pair(const indwell::Ranking& best) {
  return {best.indices, best.values};
}

void bind_channels(nb::class_<ImageOptions>& type, const char* name, indwell::PerChannel ImageOptions::* member) {
  type.def_prop_rw(
      name, [member](const ImageOptions& self) -> Four { return self.*member; },
      [member](ImageOptions& self, const Four& each) { self.*member = each; });
}

}  // namespace

void bind_images(nb::module_& module) {
  nb::class_<Plane>(module, "Plane")
      .def_static("of_texture", [](const indwell::Texture& texture) { return Plane(texture); })
      .def_static("of_tensor", [](const Tensor& tensor, std::int64_t pitch,
                                  std::uint64_t offset) { return Plane(tensor.buffer(), pitch, offset); })
      .def_static("at", [](bool on_gpu, std::uintptr_t address, std::int64_t pitch) {
        return Plane::at(on_gpu ? indwell::Memory::kDevice : indwell::Memory::kHost,
                         reinterpret_cast<std::byte*>(address), pitch);
      });
  nb::class_<Image>(module, "Image").def_static("of", image_of);

  nb::class_<ImageOptions> options(module, "ImageOptions");
  options.def(nb::init<>())
      .def_rw("batch_index", &ImageOptions::batch_index)
      .def_rw("clamp", &ImageOptions::clamp)
      .def("set_crop", [](ImageOptions& self, const Four& rect) { self.crop = {rect[0], rect[1], rect[2], rect[3]}; });
  bind_channels(options, "mean", &ImageOptions::mean);
  bind_channels(options, "scale", &ImageOptions::scale);
  bind_channels(options, "pad", &ImageOptions::pad);
  bind_choice(options, "layout", &ImageOptions::layout);
  bind_choice(options, "order", &ImageOptions::order);
  bind_choice(options, "filter", &ImageOptions::filter);
  bind_choice(options, "fit", &ImageOptions::fit);

  module.def(
      "image_to_tensor",
      [](const Stream& stream, const Image& image, const Tensor& tensor, const ImageOptions& chosen) {
        return flatten(image_to_tensor(stream, image, tensor, chosen));
      },
      Unlocked());
  module.def(
      "tensor_to_image",
      [](const Stream& stream, const Tensor& tensor, const Image& image, const ImageOptions& chosen) {
        return flatten(tensor_to_image(stream, tensor, image, chosen));
      },
      Unlocked());
  module.def(
      "images_to_tensor",
      [](const Stream& stream, const std::vector<Image>& images, const Tensor& tensor, const ImageOptions& chosen) {
        std::vector<Numbers> mappings;
        std::ranges::transform(images_to_tensor(stream, images, tensor, chosen), std::back_inserter(mappings), flatten);
        return mappings;
      },
      Unlocked());
  module.def("crops_to_tensor", crops_to_tensor, Unlocked());
  module.def(
      "boxes_to_tensor",
      [](const Stream& stream, const std::vector<Image>& images, const Tensor& boxes,
         const std::optional<Tensor>& counts, const Tensor& tensor,
         const ImageOptions& chosen) { boxes_to_tensor(stream, images, boxes, counts, tensor, chosen); },
      Unlocked());
  module.def("blend", blend, Unlocked());

  module.def(
      "argmax",
      [](const Stream& stream, const Tensor& input, int axis) { return as_pair(argmax(stream, input, axis)); },
      Unlocked());
  module.def(
      "top_k",
      [](const Stream& stream, const Tensor& input, std::uint32_t k, int axis, bool softmax) {
        return as_pair(top_k(stream, input, k, {axis, softmax}));
      },
      Unlocked());
  module.def(
      "threshold",
      [](const Stream& stream, const Tensor& input, float level) { return threshold(stream, input, level); },
      Unlocked());
}
