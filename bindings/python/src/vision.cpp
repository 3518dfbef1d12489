#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include "session.hpp"

namespace {

using indwell::DetectOptions;
using indwell::Image;
using indwell::ImageOptions;
using indwell::Stream;
using indwell::Tensor;
using indwell::Tiler;
using indwell::TilerInfo;
using indwell::TilerOptions;

/// A mapping is its scale, offset and content.
std::vector<Tensor> detect(const Stream& stream, const std::vector<Tensor>& outputs,
                           const std::vector<std::array<float, 8>>& numbers, const DetectOptions& options) {
  std::vector<indwell::Mapping> mappings;
  mappings.reserve(numbers.size());
  for (const auto& n : numbers) mappings.push_back({{n[0], n[1]}, {n[2], n[3]}, {n[4], n[5], n[6], n[7]}});
  const auto found =
      indwell::detect(stream, {outputs.at(0), outputs.size() > 1 ? outputs[1] : Tensor()}, mappings, options);
  return {found.boxes, found.counts, found.scores, found.classes, found.candidates};
}

void bind_detections(nb::module_& module) {
  nb::class_<DetectOptions> options(module, "DetectOptions");
  options.def(nb::init<>())
      .def_rw("score_threshold", &DetectOptions::score_threshold)
      .def_rw("overlap_threshold", &DetectOptions::overlap_threshold)
      .def_rw("limit", &DetectOptions::limit)
      .def_rw("transposed", &DetectOptions::transposed)
      .def_rw("across_classes", &DetectOptions::across_classes)
      .def_rw("every_class", &DetectOptions::every_class)
      .def_rw("class_count", &DetectOptions::class_count)
      .def_rw("chosen_classes", &DetectOptions::chosen_classes)
      .def("set_box_scale", [](DetectOptions& self, float x, float y) { self.box_scale = {x, y}; });
  bind_choice(options, "head", &DetectOptions::head);
  module.def("detect", detect, Unlocked());
}

void bind_tiles(nb::module_& module) {
  nb::class_<TilerOptions> options(module, "TilerOptions");
  options.def(nb::init<>())
      .def_rw("memory", &TilerOptions::memory)
      .def_rw("tile_width", &TilerOptions::tile_width)
      .def_rw("tile_height", &TilerOptions::tile_height)
      .def_rw("overlap", &TilerOptions::overlap)
      .def_rw("blend", &TilerOptions::blend)
      .def_rw("multiple", &TilerOptions::multiple)
      .def_rw("output", &TilerOptions::output);
  bind_choice(options, "layout", &TilerOptions::layout);

  nb::class_<Tiler>(module, "Tiler")
      .def_static(
          "create",
          [](const Session& loaded, const Stream& stream, std::uint32_t width, std::uint32_t height,
             const TilerOptions& chosen) { return Tiler(loaded.session, stream, width, height, chosen); },
          Unlocked())
      .def(
          "info",
          [](const Tiler& self) -> std::array<std::uint64_t, 12> {
            const TilerInfo info = self.info();
            return {
                info.output_width, info.output_height, info.output_channels, static_cast<unsigned>(info.output_type),
                info.tile_width,   info.tile_height,   info.columns,         info.rows,
                info.overlap,      info.blend,         info.multiple,        info.memory};
          },
          Unlocked())
      .def(
          "run", [](const Tiler& self, const Stream& stream, const Tensor& input) { return self.run(stream, input); },
          Unlocked())
      .def(
          "run_into",
          [](const Tiler& self, const Stream& stream, const Tensor& input, const Tensor& output) {
            self.run(stream, input, output);
          },
          Unlocked())
      .def(
          "run_image",
          [](const Tiler& self, const Stream& stream, const Image& source, const Image& target, const ImageOptions& in,
             const ImageOptions& out) { self.run(stream, source, target, in, out); },
          Unlocked());
}

}  // namespace

void bind_vision(nb::module_& module) {
  bind_detections(module);
  bind_tiles(module);
}
