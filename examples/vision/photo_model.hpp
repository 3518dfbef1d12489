// A model that takes one RGB photo.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <indwell/indwell.hpp>
#include <stdexcept>
#include <vector>

#include "program.hpp"

namespace vision {

/// How a model was trained to see red, green and blue from 0 to 1.
struct Normalisation {
  Triple mean{0, 0, 0};
  Triple deviation{1, 1, 1};
};
constexpr Normalisation kImageNet{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};

class PhotoModel {
 public:
  struct Seen {
    indwell::Result outputs;
    indwell::Mapping mapping;
    indwell::Point size;  ///< Of the model's input.
  };

  /// What serves where the options give no mean and no deviation.
  Normalisation usual = kImageNet;

  /// The model's own options, followed by `others`.
  std::vector<Option> options(const std::vector<Option>& others) {
    std::vector<Option> all{{"--model", &path_, "an ONNX file, or a folder that holds model.onnx", true},
                            {"--mean", &mean_, "of red, green and blue from 0 to 1, as the model was trained"},
                            {"--std", &deviation_, "their standard deviations"}};
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }

  void load(const indwell::Device& device) {
    if (std::filesystem::is_directory(path_)) path_ /= "model.onnx";
    session_ = device.load(path_, {.missing_hint = "`./dev model` gets one from a hub: see docs/images.md"});
    const auto inputs = session_.inputs();
    if (inputs.size() != 1 || inputs[0].shape.size() != 4) {
      throw std::runtime_error("the model must have one input, a batch of pictures: see `indwell inspect`");
    }
    input_ = inputs[0];
    channels_last_ = input_.shape[1] != 3 && input_.shape[3] == 3;
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  [[nodiscard]] const indwell::Session& session() const { return session_; }

  /// The options with the model's layout and normalisation.
  [[nodiscard]] indwell::ImageOptions for_input(indwell::ImageOptions options) const {
    options.layout = channels_last_ ? indwell::Layout::kNhwc : indwell::Layout::kNchw;
    if (input_.type == indwell::Type::kUint8) return options;
    const Triple mean = mean_.value_or(usual.mean);
    const Triple deviation = deviation_.value_or(usual.deviation);
    options.mean = {mean[0], mean[1], mean[2]};
    options.scale = {1 / deviation[0], 1 / deviation[1], 1 / deviation[2]};
    return options;
  }

  /// The outputs are left on the device. `width` and `height` count where the model leaves its size open.
  [[nodiscard]] Seen see(const indwell::Stream& stream, const indwell::Image& image, std::int64_t width,
                         std::int64_t height, const indwell::ImageOptions& options) const {
    indwell::Shape shape = channels_last_ ? indwell::Shape{1, height, width, 3} : indwell::Shape{1, 3, height, width};
    for (std::size_t axis = 1; axis < shape.size(); ++axis) {
      if (input_.shape[axis] > 0) shape[axis] = input_.shape[axis];
    }
    const auto input = indwell::Tensor::allocate(stream, input_.type, shape);
    const indwell::Mapping mapping = indwell::image_to_tensor(stream, image, input, for_input(options));
    const std::size_t rows = channels_last_ ? 1 : 2;
    return {session_.run(stream, {{input_.name, input}}),
            mapping,
            {static_cast<float>(shape[rows + 1]), static_cast<float>(shape[rows])}};
  }

  /// Where the model leaves its size open, in the picture's proportions: multiples of 32, the longer near `longer`.
  [[nodiscard]] Seen see(const indwell::Stream& stream, const indwell::Image& image, std::uint32_t longer,
                         const indwell::ImageOptions& options) const {
    const double zoom = static_cast<double>(longer) / std::max(image.width(), image.height());
    const auto side = [&](std::uint32_t pixels) { return std::max(std::lround(pixels * zoom / 32), 1L) * 32; };
    return see(stream, image, side(image.width()), side(image.height()), options);
  }

  [[nodiscard]] bool channels_last() const { return channels_last_; }

 private:
  std::filesystem::path path_;
  std::optional<Triple> mean_;
  std::optional<Triple> deviation_;
  indwell::Session session_;
  indwell::Port input_;
  bool channels_last_ = false;
};

}  // namespace vision
