// Draws a box round each object in a video. Of the model's work, only the boxes that are kept leave the device.
extern "C" {
#include <libavutil/detection_bbox.h>
}

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "photo_model.hpp"
#include "video.hpp"

namespace {

using indwell::Head;

/// FFmpeg draws the boxes that a frame lists.
constexpr const char* kDrawing =
    "drawbox=box_source=side_data_detection_bboxes:color=gold:thickness=ih/270+1,"
    "drawtext=text_source=side_data_detection_bboxes:expansion=none:fontsize=h/30+6:fix_bounds=1:box=1:boxcolor=gold:"
    "boxborderw=2,";

/// With no name: two outputs are a DETR's, and a YOLO with an objectness has its candidates before their numbers.
Head head_named(const std::string& name, const std::vector<indwell::Port>& outputs) {
  static const std::map<std::string, Head> kHeads{{"yolo", Head::kYolo},
                                                  {"yolo-objectness", Head::kYoloObjectness},
                                                  {"detr", Head::kDetr},
                                                  {"detr-sigmoid", Head::kDetrSigmoid}};
  if (const auto found = kHeads.find(name); found != kHeads.end()) return found->second;
  if (!name.empty()) throw std::runtime_error("--head must be yolo, yolo-objectness, detr or detr-sigmoid");
  if (outputs.size() > 1 && outputs[1].shape.size() == 3) return Head::kDetr;
  const indwell::Shape& shape = outputs.at(0).shape;
  if (shape.size() != 3 || (shape[1] < 0 && shape[2] < 0)) {
    throw std::runtime_error("the model's outputs do not tell its kind: give --head, or see `indwell inspect`");
  }
  return shape[2] > 0 && (shape[1] < 0 || shape[1] > shape[2]) ? Head::kYoloObjectness : Head::kYolo;
}

struct Detector {
  vision::PhotoModel model;
  indwell::DetectOptions options;
  std::vector<std::string> names;
  std::uint32_t size = 640;

  [[nodiscard]] bool is_detr() const { return options.head == Head::kDetr || options.head == Head::kDetrSigmoid; }

  std::vector<indwell::Detection> find(const indwell::Stream& stream, const indwell::Image& frame) {
    // A DETR was trained on whole pictures, and a YOLO on grey borders.
    const indwell::Fit fit = is_detr() ? indwell::Fit::kStretch : indwell::Fit::kLetterbox;
    const auto seen = model.see(stream, frame, size, {.fit = fit, .pad = 114 / 255.0F});
    indwell::Candidates candidates{seen.outputs[0]};
    if (is_detr()) {
      candidates.boxes = seen.outputs[1];
      options.box_scale = seen.size;
    }
    return indwell::detect(stream, candidates, {seen.mapping}, options).read(stream).at(0);
  }

  [[nodiscard]] std::string name_of(std::int32_t index) const {
    return index < std::ssize(names) ? names[index] : fmt::format("class {}", index);
  }
};

void list_boxes(AVFrame& frame, const std::vector<indwell::Detection>& found, const Detector& detector) {
  if (found.empty()) return;
  AVDetectionBBoxHeader* const list = av_detection_bbox_create_side_data(&frame, found.size());
  if (list == nullptr) throw std::bad_alloc();
  const auto whole = [](float position) {
    return std::isfinite(position) ? static_cast<int>(std::lround(position)) : 0;
  };
  for (unsigned i = 0; i < found.size(); ++i) {
    const auto& [box, score, kind] = found[i];
    AVDetectionBBox& entry = *av_get_detection_bbox(list, i);
    entry = {.x = whole(box.x), .y = whole(box.y), .w = whole(box.width), .h = whole(box.height)};
    std::string name = vision::printable(detector.name_of(kind));
    if (std::size_t end = sizeof entry.detect_label - 8; name.size() > end) {
      while (end > 0 && (name[end] & 0xC0) == 0x80) --end;  // not within a character
      name.resize(end);
    }
    fmt::format_to_n(entry.detect_label, sizeof entry.detect_label - 1, "{} {:.0f}%", name, score * 100);
  }
}

void print_boxes(double seconds, const std::vector<indwell::Detection>& found, const Detector& detector) {
  std::string text;
  for (const auto& [box, score, kind] : found) {
    if (!std::isfinite(score + box.width + box.height)) continue;
    text += fmt::format(R"({}{{"class": {}, "name": {}, "score": {:.4f}, "box": [{:.1f}, {:.1f}, {:.1f}, {:.1f}]}})",
                        text.empty() ? "" : ", ", kind, vision::quoted(detector.name_of(kind)), score, box.x, box.y,
                        box.x + box.width, box.y + box.height);
  }
  fmt::print("{{\"seconds\": {:.3f}, \"objects\": [{}]}}\n", seconds, text);
}

}  // namespace

int main(int argc, char** argv) {
  Detector detector;
  video::Conversion conversion;
  std::filesystem::path names_file;
  std::string head;
  float score = 0;
  bool json = false;
  const auto options = conversion.options(detector.model.options(
      {{"--head", &head, "yolo, yolo-objectness, detr or detr-sigmoid (as the model's outputs suggest)"},
       {"--names", &names_file, "a class's name on each line (labels.txt beside the model)"},
       {"--score", &score, "draw the boxes above this score (0.25, or for detr 0.8)"},
       {"--size", &detector.size, "the longer side that the model sees, if it takes any"},
       {"--json", &json, "print a line of JSON for each frame"}}));
  return vision::run_main(argc, argv, "Draws a box round each object.", options, [&](const indwell::Device& device) {
    detector.model.load(device);
    detector.names = vision::class_names(names_file, detector.model.path());
    detector.options.head = head_named(head, detector.model.session().outputs());
    detector.options.score_threshold = score != 0 ? score : detector.options.head == Head::kDetr ? 0.8 : 0.25;
    if (detector.options.head != Head::kDetr) detector.model.usual = {};

    const auto transform = [&](const indwell::Stream& stream, const AVFrame& frame, double seconds) {
      const auto found = detector.find(stream, video::image_of(frame));
      if (json) print_boxes(seconds, found, detector);
      video::Frame result = video::on_host(frame);
      list_boxes(*result, found, detector);
      return result;
    };
    return conversion.run(device, transform, kDrawing);
  });
}
