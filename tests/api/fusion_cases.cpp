#include "fusion_cases.hpp"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <numeric>
#include <random>
#include <sstream>

#include "../../src/core/half.hpp"
#include "support/fixture.hpp"

namespace iw::test {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::size_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

}  // namespace

std::string FusionCase::path() const {
  return support::model_path("fusion/" + name).string();
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  return (std::ostringstream() << file.rdbuf()).str();
}

std::vector<FusionCase> fusion_cases(const std::string& prefix) {
  std::vector<FusionCase> cases;
  for (const std::string& line : split(read_file((support::models_folder() / "fusion/cases.txt").string()), '\n')) {
    if (!line.starts_with(prefix)) continue;
    const auto columns = split(line, ';');
    FusionCase& added = cases.emplace_back(FusionCase{columns.at(0), columns.at(1) == "half"});
    for (const std::string& shape : split(columns.at(2), ',')) {
      added.shapes.emplace_back();
      for (const std::string& length : split(shape, 'x')) added.shapes.back().push_back(std::stoll(length));
    }
  }
  if (cases.empty()) throw std::runtime_error("no case is named " + prefix);
  return cases;
}

Array Array::random(const Shape& shape, bool half, std::uint32_t seed) {
  std::mt19937 generator(seed);
  Array array{shape, std::vector<float>(count_of(shape))};
  for (float& value : array.values) {
    value = static_cast<float>(generator()) * 0x1p-30F - 2;
    if (half) value = from_half(to_half(value));
  }
  return array;
}

Array Array::from_bytes(const Shape& shape, const void* data, bool half) {
  Array array{shape, std::vector<float>(count_of(shape))};
  for (std::size_t i = 0; i < array.values.size(); ++i) {
    array.values[i] = half ? from_half(static_cast<const std::uint16_t*>(data)[i]) : static_cast<const float*>(data)[i];
  }
  return array;
}

std::string Array::bytes(bool half) const {
  std::string result;
  for (const float value : values) {
    const std::uint16_t narrow = to_half(value);
    result.append(half ? reinterpret_cast<const char*>(&narrow) : reinterpret_cast<const char*>(&value), half ? 2 : 4);
  }
  return result;
}

double worst_error(const std::vector<Array>& actual, const std::vector<Array>& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kWrong;
  double worst = 0;
  for (std::size_t output = 0; output < actual.size(); ++output) {
    if (actual[output].shape != expected[output].shape) return kWrong;
    double largest = 0.25;  // tensors are of order one, so a small result is a difference of larger ones
    double difference = 0;
    for (std::size_t i = 0; i < actual[output].values.size(); ++i) {
      const double a = actual[output].values[i];
      const double b = expected[output].values[i];
      if (std::isnan(a) != std::isnan(b)) return kWrong;
      if (std::isfinite(b)) largest = std::max(largest, std::abs(b));
      if (!std::isnan(a) && a != b) difference = std::max(difference, std::abs(a - b));
    }
    worst = std::max(worst, difference / largest);
  }
  return worst;
}

}  // namespace iw::test
