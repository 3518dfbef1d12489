// Well-known convolutional networks with open sizes, from tools/vision_networks.py: on new shapes, and warm.
#include "measure.hpp"

namespace bench {
namespace {

using Dimensions = std::vector<std::int64_t>;

struct Network {
  std::string name;
  std::int64_t side;  // its usual size
  Dimensions (*output)(std::int64_t height, std::int64_t width);

  /// Each side is the usual one plus so many multiples of 32.
  Step step(int taller, int wider) const {
    const std::int64_t height = side + 32 * taller;
    const std::int64_t width = side + 32 * wider;
    return {
        name + ".onnx", {{INDWELL_TYPE_FLOAT32, {1, 3, height, width}}}, {INDWELL_TYPE_FLOAT32, output(height, width)}};
  }
};

Dimensions classes(std::int64_t /*height*/, std::int64_t /*width*/) {
  return {1, 1000};
}

Dimensions mask(std::int64_t height, std::int64_t width) {
  return {1, 2, height, width};
}

Dimensions anchors(std::int64_t height, std::int64_t width) {
  return {1, 144, height * width / 1024 * 21};
}

bool add(const Network& net) {
  const Workload unseen{
      "new " + net.name,
      {net.step(0, 0), net.step(1, -1), net.step(-2, 2), net.step(2, 1), net.step(-1, -2), net.step(0, 3)},
      {net.step(-3, -3), net.step(3, 3)}};
  cases().push_back(speed_case("new-" + net.name, 20, unseen, {{}, {.conv_search = "DEFAULT"}}));
  cases().push_back(speed_case("warm-" + net.name, 1, {"warm " + net.name, {net.step(0, 0)}},
                               {{Mode::kGraphed},
                                {.mode = Mode::kGraphed, .nhwc = true},
                                {.mode = Mode::kGraphed, .conv_search = "EXHAUSTIVE"},
                                {.mode = Mode::kGraphed, .conv_search = "EXHAUSTIVE", .nhwc = true}}));
  return true;
}

[[maybe_unused]] const bool kAdded[] = {add({"mobilenet", 224, classes}), add({"efficientnet", 224, classes}),
                                        add({"resnet50", 224, classes}), add({"unet", 256, mask}),
                                        add({"yolo", 640, anchors})};

}  // namespace
}  // namespace bench
