// Reads the text of pages and photos. text_reader.cpp holds the steps.
#include <fmt/core.h>

#include <cmath>

#include "program.hpp"
#include "text_reader.hpp"

namespace {

void draw_box(vision::Picture& picture, const vision::Box& box) {
  for (std::size_t side = 0; side < box.size(); ++side) {
    const indwell::Point from = box[side];
    const indwell::Point to = box[(side + 1) % box.size()];
    const int steps = static_cast<int>(vision::distance(from, to)) + 1;
    for (int step = 0; step <= steps; ++step) {
      const float share = static_cast<float>(step) / static_cast<float>(steps);
      const std::int64_t x = std::lround(std::lerp(from.x, to.x, share));
      const std::int64_t y = std::lround(std::lerp(from.y, to.y, share));
      for (const auto& [column, row] : {std::pair(x, y), {x - 1, y}, {x, y - 1}, {x - 1, y - 1}}) {
        if (column < 0 || row < 0 || column >= picture.width || row >= picture.height) continue;
        picture.pixels[static_cast<std::size_t>(row * picture.width + column)] = {255, 40, 90};
      }
    }
  }
}

std::string to_json(const vision::TextLine& line) {
  std::string corners;
  for (const auto& [x, y] : line.box) corners += fmt::format("{}[{:.1f}, {:.1f}]", corners.empty() ? "" : ", ", x, y);
  return fmt::format(R"({{"text": {}, "confidence": {:.3f}, "box": [{}]}})", vision::quoted(line.text), line.confidence,
                     corners);
}

std::string read_page(const vision::Task& task, const vision::TextReader& reader,
                      const std::filesystem::path& drawings) {
  std::string text;
  for (const vision::TextLine& line : reader.read(task.stream, task.picture)) {
    text += task.json ? (text.empty() ? "" : ", ") + to_json(line) : vision::printable(line.text) + "\n";
    if (!drawings.empty()) draw_box(task.picture, line.box);
  }
  if (!drawings.empty()) vision::save_result(task, drawings);
  return task.json ? R"("lines": [)" + text + "]" : text;
}

}  // namespace

int main(int argc, char** argv) {
  std::filesystem::path models;
  std::filesystem::path drawings;
  const std::vector<vision::Option> options{
      {"--models", &models, "a folder with PP-OCR's det, cls and rec models", true},
      {"--draw", &drawings, "a folder for the pictures with their boxes drawn"}};
  return vision::run_program(
      argc, argv, "Reads the text in each picture.", options, [&](const indwell::Device& device) {
        return [&, reader = vision::TextReader(vision::load_text_models(device, models))](const vision::Task& task) {
          return read_page(task, reader, drawings);
        };
      });
}
