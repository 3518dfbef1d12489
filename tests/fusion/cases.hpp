#pragma once

// The models of tests/models/fusion.py, and plain ONNX Runtime to judge them by.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fuse/rewrite.hpp"
#include "ort/fused_operators.hpp"

namespace iw::test {

using Shape = std::vector<std::int64_t>;

struct FusionCase {
  std::string name;
  bool half = false;
  std::vector<Shape> shapes;        // to give its one input, x
  std::vector<std::string> layers;  // the kinds that it should become, less changes of layout; empty if random

  [[nodiscard]] std::string path() const;
};

/// Those whose names begin with `prefix`.
std::vector<FusionCase> fusion_cases(const std::string& prefix = "");
std::string read_file(const std::string& path);
/// With the weight files beside the case's model.
fuse::Rewrite rewrite_case(const FusionCase& model, bool tf32 = false);

struct Array {
  Shape shape;
  std::vector<float> values;

  static Array random(const Shape& shape, bool half, std::uint32_t seed);
  static Array from_bytes(const Shape& shape, const void* data, bool half);
  [[nodiscard]] std::string bytes(bool half) const;
};

/// The largest difference over the largest expected magnitude. Infinite if shapes, or the places of NaNs, differ.
double worst_error(const std::vector<Array>& actual, const std::vector<Array>& expected);

/// One of ONNX Runtime's own sessions, with nothing of indwell's around it.
class PlainSession {
 public:
  /// The original model, on the CPU.
  explicit PlainSession(const FusionCase& model);
  /// The rewritten model, with its layers run by `launcher`.
  PlainSession(const FusionCase& model, const fuse::Rewrite& rewritten, std::unique_ptr<cuda::conv::Launcher> launcher,
               bool on_gpu = false);

  [[nodiscard]] std::vector<Array> run(const Array& x) const;

 private:
  void load(const std::string& bytes, bool on_gpu);

  bool half_;
  std::unique_ptr<ort::FusedOperators> operators_;
  ort::Owned<OrtSession> session_{nullptr, nullptr};
};

}  // namespace iw::test
