// PP-OCR's three steps: find the lines, turn them upright, and read them.
#pragma once

#include <filesystem>
#include <functional>
#include <indwell/indwell.hpp>
#include <string>
#include <vector>

#include "picture.hpp"
#include "text_boxes.hpp"

namespace vision {

struct TextLine {
  Box box;
  std::string text;
  float confidence = 0;
};

struct TextModels {
  using Model = std::function<indwell::Tensor(const indwell::Stream&, const indwell::Tensor&)>;

  Model detect;
  Model orient;
  Model recognise;
  /// The recogniser's characters, one on each line.
  std::string alphabet;
};

/// From the files of the folder that have det, cls and rec in their names.
TextModels load_text_models(const indwell::Device& device, const std::filesystem::path& folder);

class TextReader {
 public:
  explicit TextReader(TextModels models);

  /// In reading order. Many threads may call it at once, each with its own stream.
  [[nodiscard]] std::vector<TextLine> read(const indwell::Stream& stream, const Picture& picture) const;

 private:
  [[nodiscard]] std::vector<Box> detect(const indwell::Stream& stream, const indwell::Image& page) const;
  void orient(const indwell::Stream& stream, const indwell::Image& page, std::vector<Box>& boxes) const;
  [[nodiscard]] std::vector<TextLine> recognise(const indwell::Stream& stream, const indwell::Image& page,
                                                std::vector<Box> boxes) const;
  [[nodiscard]] TextLine spell(const Box& box, std::span<const std::int32_t> symbols, const float* scores) const;

  TextModels models_;
  std::vector<std::string> symbols_;
};

}  // namespace vision
