// Multiplies levels in place of the real numbers that they stand for, and scales the sums. Levels of 8 bits are exact
// in fp16, so a convolution of them runs on its tensor cores and loses nothing. A matrix stays 8 or 4 bits.

#include "ir/quantised.hpp"

#include <algorithm>
#include <set>

#include "passes/passes.hpp"

namespace iw::passes {
namespace {

constexpr i64 kHalvesInChunk = kernels::kChunkBytes / 2;

/// The result of a `Dequantise` of 8 bits or fewer that x is a view of.
Ref dequantised_behind(Ref x) {
  while (x->producer != nullptr && is_view(x->producer->op)) x = x.input(0);
  return x.made_by<Dequantise>() && x.made_by<Dequantise>()->bits <= 8 ? x : Ref();
}

/// The same, if it has one scale, which can be taken out of a sum.
Ref evenly_scaled(Ref x) {
  const Ref source = dequantised_behind(x);
  return source && source.made_by<Dequantise>()->ordinary && source.input(1).rank() == 0 ? source : Ref();
}

/// x's views again, of its levels less their zero.
Ref centred_view(Ref x, Type type) {
  if (x.made_by<Dequantise>()) return centred_levels(x, type);
  return x.graph().add(x->producer->op, {centred_view(x.input(0), type)}, type, x.dims());
}

/// Floats for a convolution's output channels, or one for all, if its weights are levels times those.
Ref scales_of_filters(Ref weights) {
  if (const Ref source = evenly_scaled(weights)) return widen(source.input(1));
  const Ref source = weights.made_by<Reshape>() ? weights.input(0) : Ref();
  const auto* const op = source.made_by<Dequantise>();
  const bool by_filter = op != nullptr && op->bits <= 8 && op->ordinary && op->axis == 0 && op->block == 0 &&
                         source.dim(0) == weights.dim(0) * weights.dim(1);
  return by_filter ? widen(source.input(1)) : Ref();
}

/// A `Linear`'s matrix, if it can stay quantised.
class Matrix {
 public:
  explicit Matrix(Ref matrix) : flipped_(matrix.made_by<Transpose>()), source_(flipped_ ? matrix.input(0) : matrix) {}

  [[nodiscard]] bool has_blocks() const { return op().block != 0; }
  [[nodiscard]] bool suits_kernels() const {
    if (!source_.made_by<Dequantise>() || op().bits > 8) return false;
    const bool along_columns = op().axis == (flipped_ ? 0 : 1);
    if (has_blocks()) return !along_columns && op().block % 8 == 0 && source_.input(1).type() == source_.type();
    return along_columns || (source_.input(1).rank() == 0 && (!source_.input(2) || source_.input(2).rank() == 0));
  }

  /// `scale` is x's, or nothing.
  [[nodiscard]] Ref multiply(Ref x, Ref scale, Type type) const {
    QuantisedLinear made{.bits = op().bits, .block = op().block};
    std::vector<Ref> inputs = quantised_linear_inputs(made, x, upright(0), upright(2));
    const Dims dims = upright(0).dims();
    if (has_blocks()) {
      inputs[QuantisedLinear::kBlockScales] = broadcast_to(upright(1), {quotient_up(dims[0], op().block), dims[1]});
    } else {
      inputs[QuantisedLinear::kColumnScales] =
          broadcast_to(scale ? scale * widen(upright(1)) : widen(upright(1)), {dims[1]});
    }
    return quantised_linear(made, std::move(inputs), type);
  }

 private:
  [[nodiscard]] const Dequantise& op() const { return *source_.made_by<Dequantise>(); }
  [[nodiscard]] Ref upright(std::size_t input) const {
    const Ref x = source_.input(input);
    return x && flipped_ && x.rank() == 2 ? transpose(x, {1, 0}) : x;
  }

  bool flipped_;
  Ref source_;
};

/// The `Dequantise` behind a convolution's or a product's input, if that node can take its levels.
Ref levels_for(const Node& node) {
  if (std::holds_alternative<Conv>(node.op))
    return scales_of_filters(node.inputs[1]) ? evenly_scaled(node.inputs[0]) : Ref();
  if (!std::holds_alternative<Linear>(node.op)) return {};
  const Matrix matrix(node.inputs[1]);
  return matrix.suits_kernels() && !matrix.has_blocks() ? evenly_scaled(node.inputs[0]) : Ref();
}

/// Every reader of such levels then reads the same halves, so that their producer writes one tensor.
void store_levels_as_halves(Graph& graph) {
  std::set<int> chosen;
  for (const Node* node : graph.nodes) {
    const Ref source = levels_for(*node);
    // Padding to a chunk would take a copy.
    if (source && exact_quotient(node->inputs[0].dim(std::holds_alternative<Conv>(node->op) ? 1 : -1), kHalvesInChunk))
      chosen.insert(source.input(0)->id);
  }
  graph.rewrite([&](const Node& node) -> Ref {
    if (!std::holds_alternative<Dequantise>(node.op) || !chosen.contains(node.inputs[0]->id)) return {};
    const Ref y = node.outputs[0];
    return graph.add(node.op, {centred_levels(y, Type::kHalf), node.inputs[1]}, y.type(), y.dims());
  });
}

/// Notes the results of the convolutions of levels in `all_sums`.
Ref product_of_levels(const Node& node, std::set<int>& all_sums) {
  const Ref source = levels_for(node);
  const bool is_linear = std::holds_alternative<Linear>(node.op);
  if (!source && !(is_linear && Matrix(node.inputs[1]).suits_kernels())) return {};
  const Ref y = node.outputs[0];
  if (!source) return Matrix(node.inputs[1]).multiply(node.inputs[0], {}, y.type());

  const Type type = source.input(0).type() == Type::kHalf ? Type::kHalf : Type::kFloat;
  const Ref x = centred_view(node.inputs[0], type);
  if (is_linear) return Matrix(node.inputs[1]).multiply(x, widen(source.input(1)), y.type());
  const Ref scales = widen(source.input(1)) * scales_of_filters(node.inputs[1]);
  const Ref bias = node.inputs[2] ? node.inputs[2] / scales : Ref();
  const Ref sums = y.graph().add(node.op, {x, centred_view(node.inputs[1], type), bias}, Type::kFloat, y.dims());
  all_sums.insert(sums->id);
  return cast(sums * along_channels(scales, y.rank()), y.type());
}

Ref spelt_out(const Node& node) {
  const auto* const op = std::get_if<Dequantise>(&node.op);
  if (op == nullptr) return {};
  const Ref y = node.outputs[0];
  return cast(centred_levels(y, Type::kFloat) * spread_over(cast(node.inputs[1], Type::kFloat), y, op->axis, op->block),
              y.type());
}

/// x as floats for the columns of `product`, if it is the same in every run and varies along no other axis.
Ref by_column(Ref x, Ref product) {
  while (x.made_by<Expand>()) x = x.input(0);
  const bool fits = x->fixed && (x.count() == 1 || (x.dim(-1) == product.dim(-1) && x.count() == x.dim(-1)));
  return fits ? broadcast_to(widen(reshape(x, {x.count()})), {product.dim(-1)}) : Ref();
}

/// Gives a product's inputs `factor` as their scales, if it is a scalar, floats for the columns, or a product of those.
bool take_scales(std::vector<Ref>& inputs, Ref factor, Ref product) {
  Ref& scalar = inputs[QuantisedLinear::kInputScale];
  Ref& columns = inputs[QuantisedLinear::kColumnScales];
  if (scalar || columns || inputs[QuantisedLinear::kBias] || factor.type() != Type::kFloat) return false;
  columns = by_column(factor, product);
  if (columns) return true;
  for (std::size_t side = 0; is(factor, Opcode::kMul) && side < 2; ++side) {
    if (factor.input(side).rank() == 0) columns = by_column(factor.input(1 - side), product);
    if (!columns) continue;
    scalar = factor.input(side);
    return true;
  }
  return false;
}

/// The kernels scale their sums and then add the bias, in that order and with that rounding.
Ref with_scales_and_bias(const Node& node) {
  const Ref y = node.outputs.empty() ? Ref() : node.outputs[0];
  for (std::size_t side = 0; (is(y, Opcode::kMul) || is(y, Opcode::kAdd)) && side < 2; ++side) {
    const Ref product = y.input(side);
    if (!product.made_by<QuantisedLinear>() || !is_private(product) || product.dims() != y.dims() || !is_real(y.type()))
      continue;
    std::vector<Ref> inputs = product->producer->inputs;
    Ref& bias = inputs[QuantisedLinear::kBias];
    const bool taken = is(y, Opcode::kMul) ? take_scales(inputs, y.input(1 - side), product)
                                           : !bias && (bias = by_column(y.input(1 - side), product));
    if (taken) return y.graph().add(product->producer->op, std::move(inputs), y.type(), y.dims());
  }
  return {};
}

/// A convolution of levels that is quantised at once takes one factor for both, as `QLinearConv` is defined to.
Ref with_one_factor(const Node& node, const std::set<int>& sums) {
  const Ref y = node.outputs.empty() ? Ref() : node.outputs[0];
  if (!is(y, Opcode::kQuantise) || !is(y.input(0), Opcode::kMul) || !is_private(y.input(0))) return {};
  const Ref scaled = y.input(0);
  if (!sums.contains(scaled.input(0)->id) || uniform_number(y.input(1)) == 1) return {};
  return y.graph().add(node.op, {scaled.input(0) * (scaled.input(1) / y.input(1)), scalar(y, 1), y.input(2)}, y.type(),
                       y.dims());
}

}  // namespace

void use_quantised_forms(Graph& graph, const Options& /*options*/) {
  const auto is_quantised = [](const Node* node) {
    return std::holds_alternative<Dequantise>(node->op) || std::holds_alternative<QuantisedLinear>(node->op);
  };
  if (std::ranges::none_of(graph.nodes, is_quantised)) return;
  store_levels_as_halves(graph);
  std::set<int> sums;
  graph.rewrite([&](const Node& node) { return product_of_levels(node, sums); });
  graph.rewrite([&](const Node& node) { return with_one_factor(node, sums); });
  graph.rewrite(spelt_out);
  graph.rewrite(with_scales_and_bias);
}

}  // namespace iw::passes
