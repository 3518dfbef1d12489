// Colours the parts of each picture that a segmentation model picks out. The scores never leave the device.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "photo_model.hpp"

namespace {

using indwell::Tensor;

/// A class for each of the picture's pixels. Class 0 is the background.
using Classes = std::vector<std::int32_t>;

/// One score for each place: enlarge it first, for a smooth edge, then cut at `level`.
Classes above(const vision::Task& task, const Tensor& scores, float level) {
  const vision::Picture& picture = task.picture;
  const auto gray = Tensor::allocate(task.stream, indwell::Type::kUint8, {picture.height, picture.width});
  indwell::tensor_to_image(task.stream, scores,
                           {gray.buffer(), {indwell::Pixels::kGray8, picture.width, picture.height}},
                           {.mean = {0.5F - level}});  // which moves the level to mid-gray
  Classes classes;
  for (const auto mask : indwell::threshold(task.stream, gray, 127).read<std::uint8_t>(task.stream))
    classes.push_back(mask != 0);
  return classes;
}

/// A score for each class at each place.
Classes likeliest(const vision::Task& task, const Tensor& scores, int axis) {
  const Tensor best = indwell::argmax(task.stream, scores, axis).indices;
  const Classes coarse = best.read<std::int32_t>(task.stream);
  const auto rows = static_cast<std::size_t>(best.shape()[1]);
  const auto columns = static_cast<std::size_t>(best.shape()[2]);
  const auto under_centre = [](std::size_t index, std::size_t from, std::size_t to) {
    return (2 * index + 1) * to / (2 * from);
  };
  Classes classes;
  for (std::size_t y = 0; y < task.picture.height; ++y) {
    const std::size_t row = under_centre(y, task.picture.height, rows) * columns;
    for (std::size_t x = 0; x < task.picture.width; ++x)
      classes.push_back(coarse[row + under_centre(x, task.picture.width, columns)]);
  }
  return classes;
}

Classes segment(const vision::Task& task, const vision::PhotoModel& model, std::uint32_t size, float level) {
  const Tensor scores =
      model.see(task.stream, task.picture.image(), size, {.filter = indwell::Filter::kAntialiased}).outputs[0];
  indwell::Shape shape = scores.shape();
  if (scores.size() == 0 || shape.size() < 3 || shape.size() > 4) {
    throw std::runtime_error("the model's first output is no map of scores: see `indwell inspect`");
  }
  const int class_axis = model.channels_last() ? 3 : 1;
  if (shape.size() == 4 && shape[class_axis] > 1) return likeliest(task, scores, class_axis);
  if (shape.size() == 4) shape.erase(shape.begin() + class_axis);
  return above(task, {scores.buffer(), scores.type(), shape}, level);
}

/// Tints the picture, and counts each class's pixels.
std::map<std::int32_t, std::size_t> overlay(vision::Picture& picture, const Classes& classes) {
  constexpr std::array<vision::Rgb, 7> kTints{
      {{255, 40, 90}, {0, 170, 255}, {255, 200, 0}, {40, 210, 90}, {170, 70, 255}, {255, 120, 0}, {0, 230, 210}}};
  std::map<std::int32_t, std::size_t> counts;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    ++counts[classes[i]];
    if (classes[i] == 0) continue;
    vision::Rgb& pixel = picture.pixels[i];
    std::ranges::transform(pixel, kTints[(classes[i] - 1) % kTints.size()], pixel.begin(),
                           [](int own, int tint) { return static_cast<std::uint8_t>((own + tint) / 2); });
  }
  return counts;
}

}  // namespace

int main(int argc, char** argv) {
  vision::PhotoModel model;
  std::filesystem::path folder;
  std::uint32_t size = 512;
  float level = 0.5F;
  const auto options = model.options({{"--output", &folder, "the folder for the overlay pictures", true},
                                      {"--size", &size, "the longer side that the model sees, if it takes any"},
                                      {"--level", &level, "for a model with one score: where the mask begins"}});
  const auto work = [&](const vision::Task& task) {
    const Classes classes = segment(task, model, size, level);
    std::string text;
    for (const auto& [index, count] : overlay(task.picture, classes)) {
      text += task.json ? fmt::format(R"({}{{"class": {}, "pixels": {}}})", text.empty() ? "" : ", ", index, count)
                        : fmt::format("{:5.1f}%  class {}\n", 100.0 * count / classes.size(), index);
    }
    const std::string saved = vision::save_result(task, folder).string();
    return task.json ? fmt::format(R"("overlay": {}, "classes": [{}])", vision::quoted(saved), text)
                     : fmt::format("{}saved as {}\n", text, vision::printable(saved));
  };
  return vision::run_program(argc, argv, "Saves each picture with its mask laid over it.", options,
                             [&](const indwell::Device& device) {
                               model.load(device);
                               return work;
                             });
}
