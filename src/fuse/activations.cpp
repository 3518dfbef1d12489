#include "fuse/activations.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace iw::fuse {
namespace {

using Result = Formula::Result;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// One number for all channels, or one for each, if that is how the constant broadcasts.
std::optional<std::vector<float>> along_channels(std::string_view name, const Value& like, const ConstantTable& table) {
  const Integers* shape = table.shape(name);
  if (shape == nullptr || shape->size() > 4) return {};
  for (std::size_t i = 0; i < shape->size(); ++i) {
    if ((*shape)[i] != 1 && (i + 3 != shape->size() || (*shape)[i] != like.channels)) return {};
  }
  auto numbers = table.numbers(name);
  if (!numbers || numbers->half != like.half) return {};
  return std::move(numbers->values);
}

std::optional<double> scalar(std::string_view name, const Value& like, const ConstantTable& table) {
  const auto values = along_channels(name, like, table);
  return values && values->size() == 1 ? std::optional<double>(values->front()) : std::nullopt;
}

struct Line {
  double scale;
  double shift;
};

/// What arithmetic with the constant `k` does to the other operand.
std::optional<Line> line_of(const Node& node, bool constant_first, double k) {
  if (node.is("Add")) return Line{1, k};
  if (node.is("Mul")) return Line{k, 0};
  if (node.is("Sub")) return constant_first ? Line{-1, k} : Line{1, -k};
  if (node.is("Div") && !constant_first && k != 0) return Line{1 / k, 0};
  return {};
}

Result hard_sigmoid(const Formula& x, double slope, double middle) {
  const Result line = x.scaled(slope, middle);
  return line ? line->clamped(0, 1) : line;
}

Result gated(const Formula& x, const Result& gate) {
  return gate ? x.times(*gate) : gate;
}

Result gelu(const Formula& x, bool approximate) {
  Result f = x.scaled(1 / std::numbers::sqrt2, 0);
  if (approximate) {
    const double root = std::sqrt(2 / std::numbers::pi);
    f = x.times(x);
    if (f) f = f->scaled(0.044715 * root, root);
    if (f) f = f->times(x);
  }
  if (f) f = f->through(approximate ? Curve::kTanh : Curve::kErf);
  return gated(x, f ? f->scaled(0.5, 0.5) : f);
}

Unary clamp_to(double low, double high) {
  return [=](const Formula& x) { return x.clamped(low, high); };
}

Unary pass_through(Curve curve, double slope = 0) {
  return [=](const Formula& x) { return x.through(curve, slope); };
}

Unary read_clip(const Node& node, const Value& like, const ConstantTable& table) {
  const auto bound = [&](std::size_t input, std::string_view attribute, float open) {
    return node.input(input).empty() ? node.number(attribute, open) : scalar(node.input(input), like, table);
  };
  const auto low = bound(1, "min", -std::numeric_limits<float>::infinity());
  const auto high = bound(2, "max", std::numeric_limits<float>::infinity());
  return low && high ? clamp_to(*low, *high) : nullptr;
}

Unary read_named(const Node& node) {
  if (node.is("Identity")) return [](const Formula& x) { return Result(x); };
  if (node.is("Neg")) return [](const Formula& x) { return x.scaled(-1, 0); };
  if (node.is("Relu")) return clamp_to(0, kInfinity);
  if (node.is("Sigmoid")) return pass_through(Curve::kSigmoid);
  if (node.is("Tanh")) return pass_through(Curve::kTanh);
  if (node.is("Erf")) return pass_through(Curve::kErf);
  if (node.is("LeakyRelu")) return pass_through(Curve::kLeaky, node.number("alpha", 0.01F));
  if (node.is("HardSwish")) return [](const Formula& x) { return gated(x, hard_sigmoid(x, 1.0 / 6, 0.5)); };
  if (node.is("HardSigmoid")) {
    return [slope = node.number("alpha", 0.2F), middle = node.number("beta", 0.5F)](const Formula& x) {
      return hard_sigmoid(x, slope, middle);
    };
  }
  if (node.op == "Gelu" && (node.domain.empty() || node.domain == "com.microsoft")) {
    return
        [approximate = node.text("approximate", "none") == "tanh"](const Formula& x) { return gelu(x, approximate); };
  }
  return nullptr;
}

Unary read_with_scalar(const Node& node, bool constant_first, double k) {
  if (const auto line = line_of(node, constant_first, k)) {
    return [line = *line](const Formula& x) { return x.scaled(line.scale, line.shift); };
  }
  if (node.is("Max")) return clamp_to(k, kInfinity);
  if (node.is("Min")) return clamp_to(-kInfinity, k);
  if (constant_first) return nullptr;
  if (node.is("PRelu")) return pass_through(Curve::kLeaky, k);
  if (node.is("Pow") && k == 2) return [](const Formula& x) { return x.times(x); };
  if (node.is("Pow") && k == 3) return [](const Formula& x) { return gated(x, x.times(x)); };
  return nullptr;
}

std::optional<cuda::conv::Constants> read_normalisation(const Node& node, const Value& like,
                                                        const ConstantTable& table) {
  if (node.inputs.size() != 5 || node.integer("training_mode", 0) != 0 || node.integer("spatial", 1) != 1) return {};
  std::vector<std::vector<float>> given;  // scale, bias, mean, variance
  for (std::size_t i = 1; i < 5; ++i) {
    auto numbers = table.numbers(node.inputs[i]);
    if (!numbers || numbers->shape != Integers{like.channels}) return {};
    given.push_back(std::move(numbers->values));
  }
  const float epsilon = node.number("epsilon", 1e-5F);
  cuda::conv::Constants result;
  for (int c = 0; c < like.channels; ++c) {
    const float deviation = std::sqrt(given[3][c] + epsilon);
    if (!(deviation > 0)) return {};
    result.weights.push_back(given[0][c] / deviation);
    result.bias.push_back(given[1][c] - given[2][c] * result.weights.back());
  }
  return result;
}

}  // namespace

Unary read_unary(const Node& node, const Value& like, const ConstantTable& constants) {
  const bool constant_first = node.input(0) != like.name;
  Unary apply;
  if (node.is("Clip")) {
    if (!constant_first) apply = read_clip(node, like, constants);
  } else if (node.inputs.size() == 1) {
    apply = read_named(node);
  } else if (node.inputs.size() == 2) {
    if (const auto k = scalar(node.inputs[constant_first ? 0 : 1], like, constants)) {
      apply = read_with_scalar(node, constant_first, *k);
    }
  }
  return apply;
}

std::optional<cuda::conv::Constants> read_per_channel(const Node& node, const Value& like,
                                                      const ConstantTable& constants) {
  const bool constant_first = node.input(0) != like.name;
  if (node.is("BatchNormalization")) return read_normalisation(node, like, constants);
  if (node.inputs.size() != 2) return {};
  auto values = along_channels(node.inputs[constant_first ? 0 : 1], like, constants);
  if (!values) return {};
  values->resize(like.channels, float{values->front()});
  cuda::conv::Constants result;
  if (node.is("PRelu") && !constant_first) {
    result.slopes = std::move(*values);
    return result;
  }
  for (const float k : *values) {
    const auto line = line_of(node, constant_first, k);
    if (!line) return {};
    result.weights.push_back(static_cast<float>(line->scale));
    result.bias.push_back(static_cast<float>(line->shift));
  }
  return result;
}

}  // namespace iw::fuse
