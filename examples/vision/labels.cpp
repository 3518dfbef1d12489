// The likeliest classes of each photo. Only the pixels go to the device, and only the winners come back.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "photo_model.hpp"

namespace {

std::string classify(const vision::Task& task, const vision::PhotoModel& model, const std::vector<std::string>& names,
                     std::uint32_t top) {
  // Classifiers are judged on the middle 224 of 256 parts.
  const auto width = static_cast<float>(task.picture.width);
  const auto height = static_cast<float>(task.picture.height);
  const indwell::Rect middle{width / 16, height / 16, width * 7 / 8, height * 7 / 8};
  const indwell::Tensor scores =
      model
          .see(task.stream, task.picture.image(), 224, 224,
               {.filter = indwell::Filter::kBicubic, .fit = indwell::Fit::kCover, .crop = middle})
          .outputs[0];

  const auto classes = static_cast<std::int64_t>(scores.size());
  if (!names.empty() && std::ssize(names) != classes) {
    throw std::runtime_error(fmt::format("the model gives {} scores, and there are {} names", classes, names.size()));
  }
  const auto best = indwell::top_k(task.stream, {scores.buffer(), scores.type(), {classes}},
                                   static_cast<std::uint32_t>(std::min<std::int64_t>(top, classes)), {.softmax = true});
  const auto indices = best.indices.read<std::int32_t>(task.stream);
  const auto shares = best.values.read<float>(task.stream);
  if (std::isnan(shares[0])) throw std::runtime_error("the model's scores are not finite numbers");

  std::string text;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::string name = names.empty() ? fmt::format("class {}", indices[i]) : names[indices[i]];
    text += task.json ? fmt::format(R"({}{{"class": {}, "name": {}, "probability": {:.6f}}})", i > 0 ? ", " : "",
                                    indices[i], vision::quoted(name), shares[i])
                      : fmt::format("{:5.1f}%  {}\n", shares[i] * 100, vision::printable(name));
  }
  return task.json ? R"("labels": [)" + text + "]" : text;
}

}  // namespace

int main(int argc, char** argv) {
  vision::PhotoModel model;
  std::filesystem::path names_file;
  std::uint32_t top = 5;
  const auto options =
      model.options({{"--names", &names_file, "a class's name on each line (labels.txt beside the model)"},
                     {"--top", &top, "how many classes to print"}});
  return vision::run_program(argc, argv, "Names what each photo shows.", options, [&](const indwell::Device& device) {
    model.load(device);
    const auto names = vision::class_names(names_file, model.path());
    return [&, names](const vision::Task& task) { return classify(task, model, names, top); };
  });
}
