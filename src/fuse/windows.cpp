#include "fuse/windows.hpp"

#include <algorithm>
#include <cmath>

namespace iw::fuse {
namespace {

using cuda::conv::Axis;
using cuda::conv::Coordinates;
using cuda::conv::Padding;

constexpr std::int64_t kLongest = 1 << 10;  // any one of a window's attributes

bool within(const Integers& values, std::size_t count, std::int64_t least) {
  return values.size() == count &&
         std::ranges::all_of(values, [&](std::int64_t value) { return value >= least && value <= kLongest; });
}

bool read_window(const Node& node, const Integers& kernel, Layer& layer) {
  const Integers strides = node.integers("strides", {1, 1});
  const Integers dilations = node.integers("dilations", {1, 1});
  const Integers pads = node.integers("pads", {0, 0, 0, 0});
  if (!within(kernel, 2, 1) || !within(strides, 2, 1) || !within(dilations, 2, 1) || !within(pads, 4, 0)) return false;
  const auto axis = [&](std::size_t i) {
    return Axis{static_cast<int>(kernel[i]), static_cast<int>(strides[i]), static_cast<int>(dilations[i]),
                static_cast<int>(pads[i]), static_cast<int>(pads[i + 2])};
  };
  layer.y = axis(0);
  layer.x = axis(1);

  const std::string_view padding = node.text("auto_pad", "NOTSET");
  if (padding == "NOTSET") return true;
  if (pads != Integers{0, 0, 0, 0}) return false;
  if (padding == "VALID") return true;
  if (padding != "SAME_UPPER" && padding != "SAME_LOWER") return false;
  layer.padding = padding == "SAME_UPPER" ? Padding::kSameUpper : Padding::kSameLower;
  // With larger strides the padding comes out negative.
  const int slack = is_convolution(node) ? 1 : 0;
  return dilations == Integers{1, 1} && strides[0] <= kernel[0] + slack && strides[1] <= kernel[1] + slack;
}

bool read_transposition(const Node& node, Layer& layer) {
  const Integers extra = node.integers("output_padding", {0, 0});
  if (node.attribute("output_shape") || layer.padding != Padding::kGiven || !within(extra, 2, 0)) return false;
  layer.y.pad_end -= static_cast<int>(extra[0]);
  layer.x.pad_end -= static_cast<int>(extra[1]);
  return extra[0] < layer.y.stride && extra[1] < layer.x.stride;
}

/// From [input][output of its group][tap] to [output][input of its group][tap].
std::vector<float> by_output(const Numbers& weights, std::int64_t groups) {
  const std::int64_t inputs = weights.shape[0] / groups;
  const std::int64_t outputs = weights.shape[1];
  const std::int64_t taps = weights.shape[2] * weights.shape[3];
  std::vector<float> result(weights.values.size());
  for (std::int64_t input = 0; input < weights.shape[0]; ++input) {
    for (std::int64_t output = 0; output < outputs; ++output) {
      std::copy_n(weights.values.begin() + (input * outputs + output) * taps, taps,
                  result.begin() + ((input / inputs * outputs + output) * inputs + input % inputs) * taps);
    }
  }
  return result;
}

bool averages_each_image(const Node& node, const ConstantTable& constants) {
  if (node.is("GlobalAveragePool")) return true;
  if (!node.is("ReduceMean") || node.integer("keepdims", 1) != 1) return false;
  Integers axes = constants.integers(node, "axes", 1).value_or(Integers{});
  for (std::int64_t& axis : axes) axis += axis < 0 ? 4 : 0;
  return axes == Integers{2, 3} || axes == Integers{3, 2};
}

/// Whether enlarging by a whole number just repeats each pixel.
bool repeats_pixels(std::string_view coordinates, std::string_view rounding) {
  if (coordinates == "asymmetric" || coordinates == "tf_half_pixel_for_nn") return rounding == "floor";
  return (coordinates == "half_pixel" || coordinates == "pytorch_half_pixel") && rounding.starts_with("round_prefer_");
}

}  // namespace

bool is_convolution(const Node& node) {
  return node.is("Conv") || node.is("ConvTranspose");
}

std::optional<Step> read_convolution(const Node& node, const ConstantTable& constants) {
  auto weights = constants.numbers(node.input(1));
  if (!weights || weights->shape.size() != 4 || weights->values.empty() || node.inputs.size() > 3) return {};
  const Integers& shape = weights->shape;
  const Integers kernel{shape[2], shape[3]};
  const std::int64_t groups = node.integer("group", 1);
  if (groups < 1 || shape[0] % groups != 0 || std::max(shape[0], shape[1] * groups) > kMostChannels) return {};

  Step step;
  Layer& layer = step.layer;
  layer.half = weights->half;
  layer.groups = static_cast<int>(groups);
  layer.transposed = node.is("ConvTranspose");
  if (node.integers("kernel_shape", kernel) != kernel || !read_window(node, kernel, layer)) return {};
  if (layer.transposed && !read_transposition(node, layer)) return {};
  const int inputs = static_cast<int>(layer.transposed ? shape[0] : shape[1] * groups);
  layer.output.channels = static_cast<int>(layer.transposed ? shape[1] * groups : shape[0]);
  layer.terms = {{.channels = inputs}};
  const bool depthwise = !layer.transposed && groups == inputs && groups == layer.output.channels;
  layer.kind = depthwise ? Kind::kDepthwise : Kind::kConvolution;

  step.constants.bias.resize(layer.output.channels);
  if (!node.input(2).empty()) {
    auto bias = constants.numbers(node.input(2));
    if (!bias || bias->half != layer.half || bias->shape != Integers{layer.output.channels}) return {};
    step.constants.bias = std::move(bias->values);
  }
  step.constants.weights = layer.transposed ? by_output(*weights, groups) : std::move(weights->values);
  return step;
}

bool take_padding(Layer& convolution, const Node& pad, const ConstantTable& constants) {
  if (!pad.is("Pad") || convolution.transposed || convolution.padding != Padding::kGiven) return false;
  if (pad.text("mode", "constant") != "constant" || pad.number("value", 0) != 0 || !pad.input(3).empty()) return false;
  if (!pad.input(2).empty()) {
    const auto value = constants.numbers(pad.input(2));
    if (!value || value->values != std::vector{0.0F}) return false;
  }
  const Integers pads = constants.integers(pad, "pads", 1).value_or(Integers{});
  if (!within(pads, 8, 0) || pads[0] + pads[1] + pads[4] + pads[5] != 0) return false;
  convolution.y.pad_begin += static_cast<int>(pads[2]);
  convolution.x.pad_begin += static_cast<int>(pads[3]);
  convolution.y.pad_end += static_cast<int>(pads[6]);
  convolution.x.pad_end += static_cast<int>(pads[7]);
  return true;
}

std::optional<Layer> read_pool(const Node& node, const ConstantTable& constants) {
  Layer layer{.kind = Kind::kMean, .terms = {{}}};
  if (averages_each_image(node, constants)) return layer;
  if (!node.is("MaxPool") && !node.is("AveragePool")) return {};
  layer.kind = node.is("MaxPool") ? Kind::kMaxPool : Kind::kAveragePool;
  layer.round_up = node.integer("ceil_mode", 0) != 0;
  layer.count_padding = node.integer("count_include_pad", 0) != 0;
  if (!read_window(node, node.integers("kernel_shape"), layer)) return {};
  if (layer.round_up && (layer.count_padding || node.text("auto_pad", "NOTSET") != "NOTSET")) return {};
  for (const Axis& axis : {layer.y, layer.x}) {
    // Otherwise a window could hold no pixel at all.
    if (axis.dilation != 1 || std::max(axis.pad_begin, axis.pad_end) >= axis.kernel) return {};
  }
  return layer;
}

std::optional<Layer> read_resize(const Node& node, std::int64_t opset, const ConstantTable& constants) {
  const bool early = node.is("Upsample") || opset < 11;
  const auto given = constants.numbers(node.input(early ? 1 : 2));
  const std::vector<float> scales = given ? given->values : node.numbers("scales");
  if (scales.size() != 4 || scales[0] != 1 || scales[1] != 1 || !node.input(3).empty()) return {};
  if (node.attribute("axes") || node.integer("antialias", 0) != 0 || node.integer("exclude_outside", 0) != 0) return {};
  const float y = scales[2];
  const float x = scales[3];
  if (!(y >= 1 && y <= kMostUpsampling && x >= 1 && x <= kMostUpsampling)) return {};
  if (y != std::floor(y) || x != std::floor(x)) return {};

  const std::string_view mode = node.text("mode", "nearest");
  const std::string_view coordinates = early ? "asymmetric" : node.text("coordinate_transformation_mode", "half_pixel");
  if (mode == "nearest") {
    if (!repeats_pixels(coordinates, early ? "floor" : node.text("nearest_mode", "round_prefer_floor"))) return {};
    return Layer{.terms = {{.up_y = static_cast<int>(y), .up_x = static_cast<int>(x)}}};
  }
  Layer layer{
      .kind = Kind::kBilinear, .terms = {{}}, .y = {.scale = static_cast<int>(y)}, .x = {.scale = static_cast<int>(x)}};
  if (coordinates == "align_corners") {
    layer.coordinates = Coordinates::kAlignCorners;
  } else if (coordinates == "asymmetric") {
    layer.coordinates = Coordinates::kAsymmetric;
  } else if (coordinates != "half_pixel" && coordinates != "pytorch_half_pixel") {
    return {};
  }
  return mode == "linear" ? std::optional(layer) : std::nullopt;
}

}  // namespace iw::fuse
