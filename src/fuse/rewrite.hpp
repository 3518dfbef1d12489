#pragma once

// Rewrites an ONNX model so that its convolutions, and the small operators around them, run as fused layers.
// docs/fusion.md describes the result.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/conv/layer.hpp"
#include "fuse/report.hpp"

namespace iw::fuse {

// A fused node reads its packed constants and then its tensors. Its one attribute is an index into `Rewrite::layers`,
// so nothing that a kernel trusts is ever read from a model.
constexpr const char* kFusedDomain = "indwell.fused";
constexpr const char* kFloatOperator = "FusedFloat";
constexpr const char* kHalfOperator = "FusedHalf";
constexpr const char* kLayerAttribute = "layer";

struct Options {
  bool tf32 = true;
  /// The bytes of the file of external weights at a location, or nothing. They must last until `rewrite` returns.
  std::function<std::string_view(std::string_view location)> weight_files;
};

struct Rewrite {
  std::string model;  // empty if unchanged
  std::vector<cuda::conv::Layer> layers;
  Report report;
};

/// A damaged or strange model comes back unchanged, for ONNX Runtime to judge.
Rewrite rewrite(std::string_view model, const Options& options);

}  // namespace iw::fuse
