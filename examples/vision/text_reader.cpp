#include "text_reader.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>

namespace vision {
namespace {

using indwell::Point;
using indwell::Tensor;
using indwell::Type;

/// All three models take blue first, from -1 to 1.
constexpr indwell::ImageOptions kInput{
    .order = indwell::ChannelOrder::kBgr, .mean = {0.5F, 0.5F, 0.5F}, .scale = {2, 2, 2}};
constexpr std::int64_t kLineHeight = 48;
constexpr float kLeastConfidence = 0.5F;

std::int64_t round_up(double value, std::int64_t multiple) {
  return static_cast<std::int64_t>(std::ceil(value / static_cast<double>(multiple))) * multiple;
}

/// The line's width once it is as high as the models want.
std::int64_t line_width(const Box& box) {
  constexpr std::int64_t kWidest = 6400;
  return std::min(round_up(kLineHeight * distance(box[0], box[1]) / distance(box[0], box[3]), 1), kWidest);
}

Box turned(Box box, int quarters) {
  std::ranges::rotate(box, box.begin() + quarters);
  return box;
}

/// The middle of a line, `width` wide at most.
Box middle_of(const Box& box, std::int64_t width) {
  const float cut = std::max(1 - static_cast<float>(width) / static_cast<float>(line_width(box)), 0.0F) / 2;
  const auto towards = [cut](Point from, Point to) {
    return Point{std::lerp(from.x, to.x, cut), std::lerp(from.y, to.y, cut)};
  };
  return {towards(box[0], box[1]), towards(box[1], box[0]), towards(box[2], box[3]), towards(box[3], box[2])};
}

/// Warps the lines from the page, which is on the device, into the rows of one batch.
Tensor cut_out(const indwell::Stream& stream, const indwell::Image& page, std::span<const Box> boxes, std::int64_t rows,
               std::int64_t width) {
  std::vector<indwell::Crop> crops;
  for (const Box& box : boxes)
    crops.push_back({box, static_cast<std::uint32_t>(std::min(line_width(box), width)), kLineHeight});
  indwell::ImageOptions options = kInput;
  options.filter = indwell::Filter::kBicubic;
  Tensor batch = Tensor::allocate(stream, Type::kFloat32, {rows, 3, kLineHeight, width});
  indwell::crops_to_tensor(stream, page, crops, batch, options);
  return batch;
}

/// Of a line that was read both ways up, keeps the surer reading.
std::vector<TextLine> surest(std::vector<TextLine> lines) {
  std::ranges::stable_sort(lines, std::greater<>(), &TextLine::confidence);
  std::vector<TextLine> kept;
  for (TextLine& line : lines) {
    const Box twin = turned(line.box, 2);
    const auto is_twin = [&](const TextLine& other) {
      return std::ranges::equal(other.box, twin, [](Point a, Point b) { return a.x == b.x && a.y == b.y; });
    };
    if (std::ranges::none_of(kept, is_twin)) kept.push_back(std::move(line));
  }
  return kept;
}

/// Top to bottom and left to right, as the page lies when most of its text is upright.
void sort_for_reading(std::vector<TextLine>& lines) {
  Point along{1e-3F, 0};
  for (const auto& [box, text, confidence] : lines)
    along = {along.x + box[1].x - box[0].x, along.y + box[1].y - box[0].y};
  const float length = distance({}, along);
  const auto across = [&](const TextLine& line) { return line.box[0].x * along.x + line.box[0].y * along.y; };
  const auto down = [&](const TextLine& line) {
    const Box& box = line.box;
    return ((box[0].y + box[2].y) * along.x - (box[0].x + box[2].x) * along.y) / (2 * length);
  };
  std::ranges::sort(lines, {}, down);
  for (auto row = lines.begin(); row != lines.end();) {
    const float limit = down(*row) + distance(row->box[0], row->box[3]) / 2;
    const auto next = std::find_if(row + 1, lines.end(), [&](const TextLine& line) { return down(line) > limit; });
    std::ranges::sort(row, next, {}, across);
    row = next;
  }
}

std::filesystem::path find_model(const std::filesystem::path& folder, const std::string& kind) {
  std::error_code problem;
  if (std::filesystem::exists(folder / (kind + ".onnx"), problem)) return folder / (kind + ".onnx");
  std::vector<std::filesystem::path> found;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, problem)) {
    if (file.extension() == ".onnx" && file.stem().string().find(kind) != std::string::npos) found.push_back(file);
  }
  if (found.size() == 1) return found[0];
  throw std::runtime_error("the folder '" + folder.string() + "' must hold one .onnx file with '" + kind +
                           "' in its name, and has " + std::to_string(found.size()) + ". See docs/images.md");
}

}  // namespace

TextModels load_text_models(const indwell::Device& device, const std::filesystem::path& folder) {
  const auto model_of = [](const indwell::Session& session) {
    return
        [session](const indwell::Stream& stream, const Tensor& input) { return session.run(stream, {{"", input}})[0]; };
  };
  const indwell::Session recogniser = device.load(find_model(folder, "rec"));
  return {model_of(device.load(find_model(folder, "det"))), model_of(device.load(find_model(folder, "cls"))),
          model_of(recogniser), recogniser.metadata("character").value_or("")};
}

TextReader::TextReader(TextModels models) : models_(std::move(models)), symbols_{""} {
  if (models_.alphabet.empty())
    throw std::runtime_error("the recogniser does not list its alphabet as metadata 'character'");
  std::istringstream alphabet(models_.alphabet);
  for (std::string line; std::getline(alphabet, line);) symbols_.push_back(line.substr(0, line.find('\r')));
  symbols_.emplace_back(" ");
}

std::vector<TextLine> TextReader::read(const indwell::Stream& stream, const Picture& picture) const {
  // Uploaded once: every step cuts its input out of this.
  const auto pixels = Tensor::allocate(stream, Type::kUint8, {picture.height, picture.width, 3}).buffer().as<Rgb>();
  pixels.write(stream, picture.pixels);
  const indwell::Image page(pixels, {indwell::Pixels::kRgb8, picture.width, picture.height});

  std::vector<Box> boxes = detect(stream, page);
  orient(stream, page, boxes);
  std::vector<TextLine> lines = surest(recognise(stream, page, std::move(boxes)));
  sort_for_reading(lines);
  return lines;
}

std::vector<Box> TextReader::detect(const indwell::Stream& stream, const indwell::Image& page) const {
  constexpr float kShortSide = 736;
  constexpr float kLongSide = 2000;
  constexpr float kMostZoom = 2;
  const auto page_width = static_cast<float>(page.width());
  const auto page_height = static_cast<float>(page.height());
  const float zoom = std::min(std::clamp(kShortSide / std::min(page_width, page_height), 1.0F, kMostZoom),
                              kLongSide / std::max(page_width, page_height));
  // The sides must be multiples of 32. The page's edge repeats to fill them, so the text is not stretched.
  const auto width = static_cast<std::uint32_t>(round_up(page_width * zoom, 32));
  const auto height = static_cast<std::uint32_t>(round_up(page_height * zoom, 32));
  indwell::ImageOptions options = kInput;
  options.filter = indwell::Filter::kAntialiased;
  options.crop = {0, 0, static_cast<float>(width) / zoom, static_cast<float>(height) / zoom};
  const Tensor input = Tensor::allocate(stream, Type::kFloat32, {1, 3, height, width});
  const indwell::Mapping mapping = indwell::image_to_tensor(stream, page, input, options);

  std::vector<std::uint8_t> map(std::size_t{width} * height);
  indwell::tensor_to_image(stream, models_.detect(stream, input), {map, {indwell::Pixels::kGray8, width, height}});
  std::vector<Box> boxes = find_text_boxes(map, static_cast<int>(width), static_cast<int>(height));
  for (Box& box : boxes) {
    for (Point& corner : box) corner = mapping.to_source(corner);
    if (distance(box[0], box[3]) >= 1.5F * distance(box[0], box[1])) box = turned(box, 1);
  }
  return boxes;
}

void TextReader::orient(const indwell::Stream& stream, const indwell::Image& page, std::vector<Box>& boxes) const {
  constexpr std::size_t kRows = 32;
  constexpr std::int64_t kWidth = 192;
  std::vector<float> upside_down;  // how likely each line is to be
  for (std::size_t first = 0; first < boxes.size(); first += kRows) {
    std::vector<Box> middles;  // a whole long line, squeezed to this width, is too often judged wrongly
    for (const Box& box : std::span(boxes).subspan(first, std::min(kRows, boxes.size() - first))) {
      middles.push_back(middle_of(box, kWidth * 3 / 2));
    }
    const Tensor input = cut_out(stream, page, middles, round_up(static_cast<double>(middles.size()), 8), kWidth);
    const std::vector<float> odds = models_.orient(stream, input).read<float>(stream);
    for (std::size_t i = 0; i < middles.size(); ++i) upside_down.push_back(odds.at(2 * i + 1));
  }
  // The model can be sure and wrong, so a line that it sets against most others is read both ways.
  const bool most = 2 * std::ranges::count_if(upside_down, [](float odds) { return odds > 0.5F; }) > std::ssize(boxes);
  for (std::size_t i = 0; i < upside_down.size(); ++i) {
    if (most) boxes[i] = turned(boxes[i], 2);
    if ((upside_down[i] > 0.5F) != most) boxes.push_back(turned(boxes[i], 2));
  }
}

std::vector<TextLine> TextReader::recognise(const indwell::Stream& stream, const indwell::Image& page,
                                            std::vector<Box> boxes) const {
  constexpr std::int64_t kColumnsPerBatch = 24576;
  constexpr std::int64_t kLeastWidth = 320;
  // Lines of like width share a batch. All batches are queued before any is read.
  std::ranges::stable_sort(boxes, std::greater<>(), line_width);
  std::vector<std::pair<std::span<const Box>, indwell::Ranking>> batches;
  for (std::span<const Box> rest = boxes; !rest.empty(); rest = rest.subspan(batches.back().first.size())) {
    const std::int64_t width = round_up(static_cast<double>(std::max(line_width(rest[0]), kLeastWidth)), 32);
    std::int64_t rows = 1;
    while (rows < std::ssize(rest) && (rows + 1) * width <= kColumnsPerBatch &&
           2 * std::max(line_width(rest[rows]), kLeastWidth) >= width) {
      ++rows;
    }
    const Tensor scores = models_.recognise(stream, cut_out(stream, page, rest.first(rows), rows, width));
    if (scores.shape().size() != 3 || scores.shape()[2] != std::ssize(symbols_)) {
      throw std::runtime_error("the recogniser's output does not match its alphabet");
    }
    batches.emplace_back(rest.first(rows), indwell::argmax(stream, scores));  // 8 bytes for each 26 KB of scores
  }

  std::vector<TextLine> lines;
  for (const auto& [batch, best] : batches) {
    const auto symbols = best.indices.read<std::int32_t>(stream);
    const auto scores = best.values.read<float>(stream);
    const std::size_t steps = symbols.size() / batch.size();
    for (std::size_t row = 0; row < batch.size(); ++row) {
      TextLine line = spell(batch[row], std::span(symbols).subspan(row * steps, steps), &scores[row * steps]);
      if (line.confidence >= kLeastConfidence && !line.text.empty()) lines.push_back(std::move(line));
    }
  }
  return lines;
}

/// A symbol counts once however many steps it lasts, and symbol 0 is the gap between two.
TextLine TextReader::spell(const Box& box, std::span<const std::int32_t> symbols, const float* scores) const {
  TextLine line{box};
  float count = 0;
  for (std::size_t step = 0; step < symbols.size(); ++step) {
    if (symbols[step] == 0 || (step > 0 && symbols[step] == symbols[step - 1])) continue;
    line.text += symbols_[symbols[step]];
    line.confidence += (scores[step] - line.confidence) / ++count;
  }
  line.text.erase(line.text.find_last_not_of(' ') + 1).erase(0, line.text.find_first_not_of(' '));
  return line;
}

}  // namespace vision
