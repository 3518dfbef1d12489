#pragma once

// The models of tests/models/fusion.py, and arrays to run them on.

#include <cstdint>
#include <string>
#include <vector>

namespace iw::test {

using Shape = std::vector<std::int64_t>;

struct FusionCase {
  std::string name;
  bool half = false;
  std::vector<Shape> shapes{};  // to give its one input, x

  [[nodiscard]] std::string path() const;
};

/// Those whose names begin with `prefix`.
std::vector<FusionCase> fusion_cases(const std::string& prefix = "");
std::string read_file(const std::string& path);

struct Array {
  Shape shape;
  std::vector<float> values;

  static Array random(const Shape& shape, bool half, std::uint32_t seed);
  static Array from_bytes(const Shape& shape, const void* data, bool half);
  [[nodiscard]] std::string bytes(bool half) const;
};

/// The largest difference over the largest expected magnitude. Infinite if shapes, or the places of NaNs, differ.
double worst_error(const std::vector<Array>& actual, const std::vector<Array>& expected);

}  // namespace iw::test
