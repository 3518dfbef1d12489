// From a detector's raw output to boxes, on the device.
#pragma once

#include <cfloat>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "indwell/c/detect.h"
#include "indwell/cpp/image.hpp"
#include "indwell/cpp/reduce.hpp"

namespace indwell {

enum class Head : std::int32_t {
  kYolo = INDWELL_HEAD_YOLO,
  kYoloObjectness = INDWELL_HEAD_YOLO_OBJECTNESS,
  kDetr = INDWELL_HEAD_DETR,
  kDetrSigmoid = INDWELL_HEAD_DETR_SIGMOID,
  kCorners = INDWELL_HEAD_CORNERS
};

/// A model's outputs. The YOLO heads have only one, which goes in `scores`.
struct Candidates {
  Tensor scores{};
  Tensor boxes{};
};

/// See indwell_detect_options. Here a threshold of 0 means 0.
struct DetectOptions {
  Head head = Head::kYolo;
  std::optional<double> score_threshold{};
  std::optional<double> overlap_threshold{};
  /// The boxes that each image has room for, where `detect` makes the results.
  std::uint32_t limit = 100;
  Point box_scale{};
  bool transposed = false;
  bool across_classes = false;
  bool every_class = false;
  std::uint32_t class_count = 0;
  std::vector<std::int32_t> chosen_classes{};
};

/// One box, on the host.
struct Detection {
  Rect box{};
  float score = 0;
  std::int32_t class_index = 0;
};

/// See indwell_detections. As a target, the last three may be left empty.
struct Detections {
  Tensor boxes{};
  Tensor counts{};
  Tensor scores{};
  Tensor classes{};
  Tensor candidates{};

  static Detections allocate(const Stream& stream, std::int64_t batch, std::int64_t limit) {
    const auto each = [&](Type type) { return Tensor::allocate(stream, type, {batch, limit}); };
    return {Tensor::allocate(stream, Type::kFloat32, {batch, limit, 4}),
            Tensor::allocate(stream, Type::kInt32, {batch}), each(Type::kFloat32), each(Type::kInt32),
            each(Type::kInt32)};
  }

  /// Each image's boxes. Blocks.
  [[nodiscard]] std::vector<std::vector<Detection>> read(const Stream& stream = {}) const {
    const auto found = counts.read<std::int32_t>(stream);
    const auto corners = boxes.read<float>(stream);
    const auto score = scores.read<float>(stream);
    const auto kind = classes.read<std::int32_t>(stream);
    std::vector<std::vector<Detection>> images(found.size());
    for (std::size_t image = 0; image < found.size(); ++image) {
      for (std::size_t at = image * (score.size() / found.size()); std::ssize(images[image]) < found[image]; ++at) {
        const Point from{corners.at(4 * at), corners.at(4 * at + 1)};
        const Point to{corners.at(4 * at + 2), corners.at(4 * at + 3)};
        images[image].push_back({{from.x, from.y, to.x - from.x, to.y - from.y}, score.at(at), kind.at(at)});
      }
    }
    return images;
  }
};

/// `mappings` has one for each image, one for all, or none.
inline void detect(const Stream& stream, const Candidates& candidates, List<Mapping> mappings,
                   const DetectOptions& options, const Detections& target) {
  const auto threshold = [](std::optional<double> given) { return given == 0.0 ? DBL_MIN : given.value_or(0); };
  indwell_detect_options native{};
  native.struct_size = sizeof native;
  native.score_threshold = threshold(options.score_threshold);
  native.overlap_threshold = threshold(options.overlap_threshold);
  native.head = static_cast<indwell_head>(options.head);
  native.transposed = detail::to_switch(options.transposed);
  native.across_classes = detail::to_switch(options.across_classes);
  native.every_class = detail::to_switch(options.every_class);
  native.class_count = options.class_count;
  native.box_scale = options.box_scale;
  native.chosen_classes = options.chosen_classes.data();
  native.chosen_class_count = options.chosen_classes.size();

  std::vector<indwell_mapping> ways;
  ways.reserve(mappings.size());
  for (const Mapping& way : mappings) ways.push_back({sizeof(indwell_mapping), way.scale, way.offset, way.content});
  const indwell_detections results{sizeof results,
                                   detail::optional_target(target.boxes),
                                   detail::optional_target(target.counts),
                                   detail::optional_target(target.scores),
                                   detail::optional_target(target.classes),
                                   detail::optional_target(target.candidates)};
  const Tensor& boxes = candidates.boxes;
  check(indwell_detect(stream.handle(), &candidates.scores.native(),
                       boxes.type() == Type::kUndefined ? nullptr : &boxes.native(), ways.data(), ways.size(),
                       sizeof(indwell_mapping), &native, &results));
}

/// The same, into new tensors on the stream's device.
inline Detections detect(const Stream& stream, const Candidates& candidates, List<Mapping> mappings = {},
                         const DetectOptions& options = {}) {
  const Shape shape = candidates.scores.shape();  // a wrong one is left for the C call to refuse
  Detections found = Detections::allocate(stream, shape.size() == 3 ? shape[0] : 1, options.limit);
  detect(stream, candidates, mappings, options, found);
  return found;
}

}  // namespace indwell
