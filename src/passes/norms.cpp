// Finds x / sqrt(mean(x x) + epsilon), where x may be a value less its mean; and x / clip(length(x)).

#include <cfloat>

#include "passes/passes.hpp"

namespace iw::passes {
namespace {

using kernels::RowNorm;

/// The value and axes that `mean` is the mean of, if it keeps them as 1.
std::optional<std::pair<Ref, Axes>> mean_in(Ref mean) {
  const auto* const reduced = mean.made_by<Reduce>();
  if (reduced == nullptr || reduced->reduction != kernels::Reduction::kMean) return std::nullopt;
  return std::pair(mean.input(0), reduced->axes);
}

Ref unwidened(Ref x) {
  return is(x, Opcode::kCast) && x.type() == Type::kFloat && x.input(0).type() == Type::kHalf ? x.input(0) : x;
}

/// The r of x / r, or of x (1 / r).
std::pair<Ref, Ref> as_division(Ref y) {
  if (is(y, Opcode::kDiv)) return {y.input(0), y.input(1)};
  for (std::size_t side = 0; is(y, Opcode::kMul) && side < 2; ++side) {
    const Ref inverse = y.input(side);
    if (is(inverse, Opcode::kDiv) && number_beside(inverse.input(0), inverse) == 1)
      return {y.input(1 - side), inverse.input(1)};
  }
  return {};
}

Ref as_unit_length(Ref y) {
  if (!is(y, Opcode::kDiv) || (y.type() != Type::kFloat && y.type() != Type::kHalf)) return {};
  const Ref x = y.input(0);
  const Ref divisor = y.input(1).made_by<Expand>() ? y.input(1).input(0) : y.input(1);
  const auto below = with_number(divisor, Opcode::kMin);
  const auto above = below ? with_number(below->first, Opcode::kMax) : std::nullopt;
  if (!above || below->second < (y.type() == Type::kHalf ? 65504 : FLT_MAX)) return {};
  const Ref root = is(above->first, Opcode::kCast) ? above->first.input(0) : above->first;
  const auto* const sum = is(root, Opcode::kSqrt) ? root.input(0).made_by<Reduce>() : nullptr;
  if (sum == nullptr || sum->reduction != kernels::Reduction::kSumSquares || sum->axes.size() != 1 ||
      root.input(0).input(0) != x || x.dims() != y.dims()) {
    return {};
  }
  // A block takes a whole row, so a few rows of all an image's pixels would leave the GPU idle.
  constexpr double kLongestRow = 16384;
  if (x.dim(sum->axes.front()).most() > kLongestRow) return {};
  return normalise_axis(RowNorm::kUnitLength, x, sum->axes.front(), static_cast<float>(above->second));
}

Ref fused(const Node& node) {
  if (node.outputs.empty()) return {};
  const Ref y = node.outputs.front();
  if (const Ref unit = as_unit_length(y)) return unit;
  const auto [apart, root] = as_division(y);
  if (!is(root, Opcode::kSqrt) || (y.type() != Type::kFloat && y.type() != Type::kHalf)) return {};
  const auto [variance, epsilon] = with_number(root.input(0), Opcode::kAdd).value_or(std::pair(root.input(0), 0.0));
  const auto squares = mean_in(variance);
  if (!squares || !is(squares->first, Opcode::kMul) || squares->first.input(0) != squares->first.input(1) ||
      unwidened(squares->first.input(0)) != unwidened(apart)) {
    return {};
  }
  const Axes& axes = squares->second;
  if (axes.empty() || axes.back() - axes.front() + 1 != std::ssize(axes)) return {};

  const auto centre = is(apart, Opcode::kSub) ? mean_in(apart.input(1)) : std::nullopt;
  const bool centred = centre && centre->first == apart.input(0) && centre->second == axes;
  const Ref x = centred ? apart.input(0) : apart;
  Graph& graph = y.graph();
  if (centred && x.rank() == 4 && axes == Axes{2, 3} && x.dim(1).known() && x.dim(1) != 0) {
    const auto each = [&](double value) { return filled(graph, Type::kFloat, value, {x.dim(1)}); };
    return graph.add(GroupNorm{x.dim(1).value(), static_cast<float>(epsilon)}, {x, each(1), each(0)}, x.type(),
                     x.dims());
  }
  const RowNorm norm = centred ? RowNorm::kStandardise : RowNorm::kRootMeanSquare;
  const Ref rows = merge_axes(x, axes.front(), axes.back() + 1);
  return reshape(normalise_axis(norm, rows, axes.front(), static_cast<float>(epsilon)), x.dims());
}

}  // namespace

void fuse_norms(Graph& graph, const Options& /*options*/) {
  graph.rewrite(fused);
}

}  // namespace iw::passes
