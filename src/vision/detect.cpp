#include "vision/detect.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "core/element_type.hpp"
#include "core/error.hpp"
#include "image/staging.hpp"
#include "image/views.hpp"
#include "vision/launches.hpp"

namespace iw::vision {
namespace {

using kernels::Scoring;
using kernels::u32;

static_assert(kernels::kChoosableClasses == INDWELL_MAX_CHOSEN_CLASS + 1);

struct Head {
  const char* name;
  const char* shape;
  Scoring scoring;
  /// A candidate's numbers in `scores`, before and after those of the classes.
  std::int64_t before;
  std::int64_t after;
  bool is_detr;
};

constexpr std::array<Head, 5> kHeads{{{"YOLO", "[batch, 4 + classes, N]", Scoring::kAsGiven, 4, 0, false},
                                      {"YOLO_OBJECTNESS", "[batch, N, 5 + classes]", Scoring::kObjectness, 5, 0, false},
                                      {"DETR", "[batch, N, classes + 1]", Scoring::kSoftmax, 0, 1, true},
                                      {"DETR_SIGMOID", "[batch, N, classes]", Scoring::kSigmoid, 0, 0, true},
                                      {"CORNERS", "[batch, N, classes]", Scoring::kAsGiven, 0, 0, false}}};

std::span<const std::int64_t> shape_of(const Tensor& tensor, const char* name) {
  if (!tensor.shape) fail(INDWELL_ERROR_SHAPE_MISMATCH, "the {} have no shape: give them one", name);
  return tensor.shape->dimensions();
}

/// Of a tensor of rank 3. Its `data` is left to be staged.
kernels::Fields fields_of(const Tensor& tensor, bool candidates_last, const char* name) {
  if (tensor.type != INDWELL_TYPE_FLOAT32 && tensor.type != INDWELL_TYPE_FLOAT16 &&
      tensor.type != INDWELL_TYPE_BFLOAT16) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "the {} hold {}, and must hold float32, float16 or bfloat16", name,
         type_name(tensor.type));
  }
  image::check_aligned(tensor.memory, type_bits(tensor.type) / 8, name);
  const auto shape = shape_of(tensor, name);
  return {.image_stride = tensor.memory.size == 0 ? 0 : shape[1] * shape[2],
          .candidate_stride = candidates_last ? 1 : shape[2],
          .field_stride = candidates_last ? shape[2] : 1,
          .type = static_cast<kernels::Type>(tensor.type)};
}

void choose_classes(kernels::ScoreArguments& scoring, const indwell_detect_options& options) {
  if (options.chosen_class_count == 0) return;
  if (options.chosen_classes == nullptr) fail(INDWELL_ERROR_INVALID_ARGUMENT, "`chosen_classes` is null");
  std::ranges::fill(scoring.dropped_classes, ~0U);
  scoring.drops_later_classes = true;
  const u32 end = std::min(scoring.classes, kernels::kChoosableClasses);
  for (const std::int32_t kind : std::span(options.chosen_classes, options.chosen_class_count)) {
    if (static_cast<u32>(kind) >= end) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT, "class {} is chosen, and only those from 0 to {} can be", kind, end - 1);
    }
    scoring.dropped_classes[kind / 32] &= ~(1U << static_cast<u32>(kind % 32));
  }
}

kernels::ScoreArguments plan_scoring(const Tensor& scores, const Head& head, const indwell_detect_options& options) {
  const auto shape = shape_of(scores, "scores");
  const bool transposed = options.transposed == INDWELL_ON;
  const bool candidates_last = (options.head == INDWELL_HEAD_YOLO) != transposed;
  const std::int64_t room = shape.size() == 3 ? shape[candidates_last ? 1 : 2] - head.before - head.after : 0;
  const std::int64_t classes = options.class_count != 0 ? options.class_count : room;
  if (classes < 1 || classes > room) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the scores have shape {}, and a {} head{} has {}{}", to_text(shape), head.name,
         options.class_count != 0 ? format(" of {} classes", classes) : "", head.shape,
         transposed ? ", which `transposed` turns round" : "");
  }
  const std::int64_t candidates = shape[candidates_last ? 2 : 1];
  if (std::max<std::int64_t>(candidates, 1) > std::numeric_limits<std::int32_t>::max() / classes) {
    fail(INDWELL_ERROR_UNSUPPORTED, "{} candidates of {} classes have 2^31 scores or more", candidates, classes);
  }
  if (std::isnan(options.score_threshold)) fail(INDWELL_ERROR_INVALID_ARGUMENT, "`score_threshold` is NaN");

  const bool every_class = options.every_class == INDWELL_ON;
  kernels::ScoreArguments scoring{
      .scores = fields_of(scores, candidates_last, "scores"),
      .candidates = static_cast<u32>(candidates),
      .classes = static_cast<u32>(classes),
      .entries = static_cast<u32>(every_class ? candidates * classes : candidates),
      .threshold = options.score_threshold != 0 ? static_cast<float>(options.score_threshold) : 0.25F,
      .scoring = head.scoring,
      .every_class = every_class};
  scoring.scores.first = head.before * scoring.scores.field_stride;
  choose_classes(scoring, options);
  return scoring;
}

kernels::Fields box_fields(const std::optional<Tensor>& boxes, const Head& head, std::int64_t batch,
                           const kernels::ScoreArguments& scoring) {
  if (head.before > 0) {
    if (boxes)
      fail(INDWELL_ERROR_INVALID_ARGUMENT, "a {} head has its boxes among its scores. Check `head`", head.name);
    kernels::Fields fields = scoring.scores;
    fields.first = 0;
    return fields;
  }
  if (!boxes) fail(INDWELL_ERROR_INVALID_ARGUMENT, "a {} head has a second output, of boxes: give it too", head.name);
  const std::array<std::int64_t, 3> wanted{batch, scoring.candidates, 4};
  if (!std::ranges::equal(shape_of(*boxes, "boxes"), wanted)) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the boxes have shape {}, and those of these scores have {}",
         to_text(boxes->shape->dimensions()), to_text(wanted));
  }
  return fields_of(*boxes, false, "boxes");
}

/// torchvision compares each float overlap with a double, which is the same as comparing it with this.
float at_most(double limit) {
  const auto nearest = static_cast<float>(limit);
  return nearest > limit ? std::nextafter(nearest, 0.0F) : nearest;
}

void plan_suppression(kernels::ChooseArguments& choosing, const Head& head, const indwell_detect_options& options) {
  const double given = options.overlap_threshold;
  if (std::isnan(given) || given < 0 || given > 1) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`overlap_threshold` is {}, and must be from 0 to 1", given);
  }
  const double usual = head.is_detr ? 1 : 0.45;
  choosing.most_overlap = at_most(given != 0 ? given : usual);
  choosing.suppresses = choosing.most_overlap < 1;
  choosing.across_classes = options.across_classes == INDWELL_ON;
}

void plan_scale(kernels::ChooseArguments& choosing, const Head& head, const indwell_detect_options& options) {
  const auto [x, y] = options.box_scale;
  if (!std::isfinite(x) || !std::isfinite(y) || x < 0 || y < 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`box_scale` cannot be {} by {}", x, y);
  }
  if (head.is_detr && choosing.maps && (x == 0 || y == 0)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "a {} head's boxes are fractions. To map them back, set `box_scale` to the size of the model's input",
         head.name);
  }
  choosing.scale_x = x != 0 ? x : 1;
  choosing.scale_y = y != 0 ? y : 1;
}

kernels::WayBack way_back(float scale, float offset, float begin, float length, std::size_t number) {
  if (!std::isfinite(scale + offset + begin + length) || scale <= 0 || length <= 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "mapping {} is empty or not finite. Give what the conversion returned",
         number);
  }
  // A mapping's floats put a frame's edge a little off its whole number, and a box must never cross that edge.
  const auto edge = [&](double position) {
    const double mapped = position * scale + offset;
    const double slack = 4e-7 * (std::abs(position * scale) + std::abs(offset) + 1);
    return static_cast<float>(std::abs(mapped - std::round(mapped)) <= slack ? std::round(mapped) + 0.0 : mapped);
  };
  return {scale, offset, edge(begin), edge(begin + length)};
}

/// The results' memory in the order of indwell_detections, empty for those not asked for.
std::array<Buffer, 5> result_memory(const Detections& found, std::int64_t batch) {
  const auto boxes = shape_of(found.boxes, "resulting boxes");
  if (boxes.size() != 3 || boxes[0] != batch || boxes[2] != 4 || boxes[1] > std::numeric_limits<std::int32_t>::max()) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the resulting boxes have shape {}, and must have [{}, K, 4]", to_text(boxes),
         batch);
  }
  const auto checked = [&](const std::optional<Tensor>& result, indwell_type type, std::size_t rank, const char* name) {
    if (!result) return Buffer{};
    if (result->type != type) {
      fail(INDWELL_ERROR_TYPE_MISMATCH, "the {} must hold {}, not {}", name, type_name(type), type_name(result->type));
    }
    if (!std::ranges::equal(shape_of(*result, name), boxes.first(rank))) {
      fail(INDWELL_ERROR_SHAPE_MISMATCH, "the {} must have shape {}, not {}", name, to_text(boxes.first(rank)),
           to_text(result->shape->dimensions()));
    }
    image::check_aligned(result->memory, 4, name);
    return result->memory;
  };
  return {checked(found.boxes, INDWELL_TYPE_FLOAT32, 3, "resulting boxes"),
          checked(found.counts, INDWELL_TYPE_INT32, 1, "counts"),
          checked(found.scores, INDWELL_TYPE_FLOAT32, 2, "resulting scores"),
          checked(found.classes, INDWELL_TYPE_INT32, 2, "classes"),
          checked(found.candidates, INDWELL_TYPE_INT32, 2, "candidates")};
}

void check_apart(std::span<const Buffer> results, const Buffer& scores, const Buffer& boxes) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto overlaps = [&](const Buffer& other) { return results[i].overlaps(other); };
    if (overlaps(scores) || overlaps(boxes) || std::ranges::any_of(results.first(i), overlaps)) {
      fail(INDWELL_ERROR_OVERLAP, "a result overlaps an input or another result. Give each memory of its own");
    }
  }
}

template <typename T>
T* from_element(const Buffer& buffer, std::uint64_t index) {
  return buffer.size == 0 ? nullptr : reinterpret_cast<T*>(buffer.data) + index;
}

}  // namespace

void detect(Operation& operation, const Tensor& scores, const std::optional<Tensor>& boxes,
            std::span<const indwell_mapping> mappings, const indwell_detect_options& options, const Detections& found) {
  const Head& head = kHeads.at(options.head);
  kernels::ScoreArguments scoring = plan_scoring(scores, head, options);
  const std::int64_t batch = scores.shape->dimensions()[0];
  const std::array<Buffer, 5> results = result_memory(found, batch);
  kernels::ChooseArguments choosing{.boxes = box_fields(boxes, head, batch, scoring),
                                    .classes = scoring.classes,
                                    .entries = scoring.entries,
                                    .room = static_cast<u32>(found.boxes.shape->dimensions()[1]),
                                    .centred = options.head != INDWELL_HEAD_CORNERS,
                                    .maps = !mappings.empty()};
  plan_suppression(choosing, head, options);
  plan_scale(choosing, head, options);
  check_apart(results, scores.memory, boxes ? boxes->memory : Buffer{});
  if (mappings.size() > 1 && std::ssize(mappings) != batch) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "there are {} mappings for a batch of {}. Give one for each, or one for all",
         mappings.size(), batch);
  }
  std::vector<std::array<kernels::WayBack, 2>> ways;
  for (const auto& [size, scale, offset, content] : mappings) {
    ways.push_back({way_back(scale.x, offset.x, content.x, content.width, ways.size()),
                    way_back(scale.y, offset.y, content.y, content.height, ways.size())});
  }
  if (batch == 0) return;

  const std::int64_t at_once = std::min<std::int64_t>(batch, kernels::kMappingsPerLaunch);
  const Buffer keys = operation.device()->memory().with_room(
      [&] { return operation.allocate(at_once * std::max(scoring.entries, 1U) * sizeof(kernels::u64)); });
  scoring.keys = choosing.keys = from_element<kernels::u64>(keys, 0);
  std::array<Buffer, 5> staged;
  std::ranges::transform(results, staged.begin(),
                         [&](const Buffer& each) { return image::stage_target(operation, each); });
  const Buffer score_numbers = image::stage_source(operation, scores.memory);
  const Buffer box_numbers = boxes ? image::stage_source(operation, boxes->memory) : score_numbers;
  scoring.scores.data = score_numbers.data;
  choosing.boxes.data = box_numbers.data;

  for (std::int64_t first = 0; first < batch; first += at_once) {
    const auto images = static_cast<u32>(std::min(batch - first, at_once));
    for (u32 i = 0; i < images && choosing.maps; ++i) {
      std::ranges::copy(ways[ways.size() == 1 ? 0 : first + i], choosing.ways[i]);
    }
    choosing.found_boxes = from_element<kernels::Box>(staged[0], first * choosing.room);
    choosing.found_counts = from_element<int>(staged[1], first);
    choosing.found_scores = from_element<float>(staged[2], first * choosing.room);
    choosing.found_classes = from_element<int>(staged[3], first * choosing.room);
    choosing.found_candidates = from_element<int>(staged[4], first * choosing.room);
    launch(operation, scoring, images);
    launch(operation, choosing, images);
    for (kernels::Fields* fields : {&scoring.scores, &choosing.boxes}) fields->first += images * fields->image_stride;
  }
  for (std::size_t i = 0; i < results.size(); ++i) image::deliver(operation, results.at(i), staged.at(i));
}

}  // namespace iw::vision
