// A model that takes one RGB photo.
#pragma once

#include <array>
#include <filesystem>
#include <indwell/indwell.hpp>
#include <stdexcept>
#include <vector>

#include "program.hpp"

namespace vision {

class PhotoModel {
 public:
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

  /// The first output, left on the device. `width` and `height` count where the model leaves its size open.
  [[nodiscard]] indwell::Tensor run(const Task& task, std::int64_t width, std::int64_t height,
                                    indwell::ImageOptions options) const {
    indwell::Shape shape = channels_last_ ? indwell::Shape{1, height, width, 3} : indwell::Shape{1, 3, height, width};
    for (std::size_t axis = 1; axis < shape.size(); ++axis) {
      if (input_.shape[axis] > 0) shape[axis] = input_.shape[axis];
    }
    options.layout = channels_last_ ? indwell::Layout::kNhwc : indwell::Layout::kNchw;
    if (input_.type != indwell::Type::kUint8) {
      options.mean = {mean_[0], mean_[1], mean_[2]};
      options.scale = {1 / deviation_[0], 1 / deviation_[1], 1 / deviation_[2]};
    }
    const auto input = indwell::Tensor::allocate(task.stream, input_.type, shape);
    indwell::image_to_tensor(task.stream, task.picture.image(), input, options);
    return session_.run(task.stream, {{input_.name, input}}, {""})[0];
  }

  [[nodiscard]] bool channels_last() const { return channels_last_; }

 private:
  std::filesystem::path path_;
  std::array<float, 3> mean_{0.485F, 0.456F, 0.406F};  // ImageNet's
  std::array<float, 3> deviation_{0.229F, 0.224F, 0.225F};
  indwell::Session session_;
  indwell::Port input_;
  bool channels_last_ = false;
};

}  // namespace vision
