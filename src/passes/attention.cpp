// Finds softmax(mask(scale q k + biases) + biases) v, or its transpose, among whatever casts and regroupings of heads
// an exporter adds.

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/attention/arguments.hpp"
#include "passes/passes.hpp"

namespace iw::passes {
namespace {

constexpr int kLongestChain = 16;

/// Adds `like`'s node again, on another input.
Ref view_like(Ref like, Ref x) {
  return like.graph().add(like->producer->op, {x}, like.type(), like.dims());
}

Ref transposed(Ref x) {
  return move_axis(x, x.rank() - 1, x.rank() - 2);
}

/// A cast between reals, or a reshape of the leading axes.
bool is_transparent(Ref x) {
  if (is(x, Opcode::kCast)) return is_narrow_real(x.type()) && is_narrow_real(x.input(0).type());
  if (!x.made_by<Reshape>() || x.rank() < 2 || x.input(0).rank() < 2) return false;
  const Sizes& sizes = *x.graph().sizes;
  return sizes.same(x.dim(-1), x.input(0).dim(-1)) && sizes.same(x.dim(-2), x.input(0).dim(-2));
}

/// x as a value times a number.
std::optional<std::pair<Ref, double>> as_scaled(Ref x) {
  auto found = with_number(x, Opcode::kMul);
  if (const auto divided = with_number(x, Opcode::kDiv)) found = {divided->first, 1 / divided->second};
  return found && std::isnormal(static_cast<float>(found->second)) ? found : std::nullopt;
}

Ref unscaled(Ref x, double& scale, int depth = 0) {
  if (!is_private(x) || depth > kLongestChain) return x;
  if (const auto scaled = as_scaled(x)) {
    scale *= scaled->second;
    return unscaled(scaled->first, scale, depth + 1);
  }
  if (!is_view(x->producer->op)) return x;
  const Ref inner = unscaled(x.input(0), scale, depth + 1);
  return inner == x.input(0) ? x : view_like(x, inner);
}

class Match {
 public:
  explicit Match(Ref weights) : weights_(weights), heads_(weights.dims().begin(), weights.dims().end() - 2) {}

  bool find() {
    Ref weights = through(weights_);
    const bool guarded = is(weights, Opcode::kWhere) && is_private(weights) && uniform_number(weights.input(1)) == 0;
    if (guarded) {  // Where(IsNaN(p), 0, p)
      const Ref test = weights.input(0);
      weights = weights.input(2);
      const auto negated = with_number(test, Opcode::kEqual);
      if (!negated || negated->second != 0 || !is(negated->first, Opcode::kEqual) ||
          negated->first.input(0) != weights || negated->first.input(1) != weights || weights->readers != 3 ||
          test->readers != 1) {
        return false;
      }
      op_.zeroes_nan = true;
      if (is_transparent(weights)) weights = through(weights.input(0));
    }
    const auto* const softmax = weights.made_by<Normalise>();
    return softmax != nullptr && softmax->norm == kernels::RowNorm::kSoftmax &&
           weights->readers == (guarded && weights->readers > 1 ? 3 : 1) &&
           weights->producer->when == weights.graph().when && walk(weights.input(0));
  }

  Ref build(Ref values, bool tf32) {
    const Type type = values.type();
    const auto fits = [&](Dim length) {
      return length.known() && length != 0 && length.value() * bytes_of(type) <= kernels::kLongestHeadBytes;
    };
    if (product_.type() != type || (type == Type::kFloat && !tf32) || !fits(values.dim(-1)) ||
        !fits(product_.input(0).dim(-1)))
      return {};
    double scale = scale_;
    Ref queries = unscaled(product_.input(0), scale);
    const Ref keys = unscaled(product_.input(1), scale);
    if (!std::isnormal(static_cast<float>(scale))) return {};
    op_.scale = static_cast<float>(scale);
    // Heads were merged with the batch, or spread over those that share their values, which would take a copy.
    for (const Ref x : {values, queries}) {
      const int axes = x.made_by<Reshape>() && is_transparent(x) ? x.input(0).rank() - 2 : 0;
      if (axes > std::ssize(heads_) && axes <= kernels::kHeadAxes)
        heads_.assign(x.input(0).dims().begin(), x.input(0).dims().end() - 2);
    }
    if (std::ssize(heads_) > kernels::kHeadAxes) heads_ = {product(heads_)};
    queries = by_head(queries);
    for (const Ref factor : factors_) queries = queries * cast(by_head(factor), type);
    // The kernel adds two, which saves spreading a table for each head over a mask for each window.
    if (!mask_ && biases_.size() > 1) {
      later_biases_.push_back(biases_.back());
      biases_.pop_back();
    }
    Dims dims = weights_.dims();
    dims.back() = values.dim(-1);
    const Ref made = values.graph().add(op_,
                                        {queries, by_head(transposed(keys)), by_head(values), sum_of(biases_),
                                         mask_ ? by_head(mask_) : Ref(), sum_of(later_biases_)},
                                        type, by_head_dims(dims));
    return reshape(made, dims);
  }

 private:
  Ref through(Ref x) {
    for (; is_private(x) && is_transparent(x); x = x.input(0)) {
      if (x.input(0).rank() - 2 > std::ssize(heads_))
        heads_.assign(x.input(0).dims().begin(), x.input(0).dims().end() - 2);
    }
    return x;
  }

  /// Whether x leads to a product, by work that `walk` might take.
  static bool holds_scores(Ref x, int depth = 0) {
    if (!is_private(x) || depth > 5) return false;
    if (x.made_by<MatMul>()) return true;
    if (!x.made_by<Elementwise>() && !is_transparent(x)) return false;
    return std::ranges::any_of(x->producer->inputs, [depth](Ref input) { return holds_scores(input, depth + 1); });
  }

  /// The input of x that is the scores, at their full size.
  static int scores_in(Ref x) {
    for (std::size_t i = 0; i < x->producer->inputs.size(); ++i) {
      if (holds_scores(x.input(i)) && has_dims(x.input(i), x.dims())) return static_cast<int>(i);
    }
    return -1;
  }

  /// From the softmax back: biases, a mask, more biases, and then scales.
  bool walk(Ref x) {
    for (int step = 0; step < kLongestChain; ++step) {
      x = through(x);
      if (!is_private(x)) return false;
      if (x.made_by<MatMul>()) return static_cast<bool>(product_ = x);
      const int side = x.made_by<Elementwise>() ? scores_in(x) : -1;
      if (side < 0) return false;
      if (const auto scaled = as_scaled(x)) {
        scale_ *= scaled->second;
      } else if (is(x, Opcode::kAdd) && factors_.empty()) {
        biases_.push_back(broadcast_to(x.input(1 - side) * scale_, x.dims()));
      } else if (is(x, Opcode::kMul) && (x.input(1 - side).rank() == 0 || x.input(1 - side).dim(-1) == 1)) {
        Dims dims = x.dims();
        dims.back() = 1;
        factors_.push_back(broadcast_to(x.input(1 - side), dims));
      } else if (is(x, Opcode::kWhere) && side > 0 && !mask_ && factors_.empty() && uniform_number(x.input(3 - side))) {
        op_.keeps_where_set = side == 1;
        op_.fill = static_cast<float>(*uniform_number(x.input(3 - side)) * scale_);
        mask_ = broadcast_to(x.input(0), x.dims());
        later_biases_ = std::exchange(biases_, {});
      } else {
        return false;
      }
      x = x.input(side);
    }
    return false;
  }

  [[nodiscard]] Dims by_head_dims(const Dims& own) const {
    Dims dims = heads_;
    dims.insert(dims.end(), own.end() - 2, own.end());
    return dims;
  }
  [[nodiscard]] Ref by_head(Ref x) const { return reshape(x, by_head_dims(x.dims())); }

  [[nodiscard]] Ref sum_of(const std::vector<Ref>& terms) const {
    Ref sum;
    for (const Ref term : terms) sum = sum ? widen(sum) + widen(by_head(term)) : by_head(term);
    return sum ? as_kernel_real(sum) : sum;
  }

  Ref weights_;
  Dims heads_;  // the finest leading dimensions on the way
  Attention op_;
  Ref product_;
  double scale_ = 1;
  std::vector<Ref> factors_;  // that are the same for every key
  std::vector<Ref> biases_;
  Ref mask_;
  std::vector<Ref> later_biases_;
};

/// The product with weights that x comes from, by way of views, a cache, norms and rotations. Nothing if it has work to
/// take into its epilogue, which a merged one could not.
Ref projection_behind(Ref x) {
  bool has_epilogue = false;
  for (int step = 0; step < 2 * kLongestChain && x->producer != nullptr; ++step) {
    const std::vector<Ref>& inputs = x->producer->inputs;
    if (x.made_by<Elementwise>()) {
      has_epilogue = true;
      x = is(x, Opcode::kWhere) ? inputs[1] : inputs[0]->fixed ? inputs.back() : inputs[0];
    } else if (x.made_by<Normalise>() || x.made_by<Concat>()) {
      has_epilogue = false;
      x = inputs.back();
    } else if (x.made_by<Index>()) {
      has_epilogue = false;
      x = inputs[0];
    } else if (is_view(x->producer->op)) {
      x = inputs[0];
    } else {
      break;
    }
    has_epilogue = has_epilogue && x->readers == 1;
  }
  const bool movable = !has_epilogue && (x.made_by<Linear>() || x.made_by<QuantisedLinear>()) &&
                       x->producer->when == 1 && (!x.input(2) || x.input(2)->fixed) && x.input(1)->fixed;
  // Each part of a merged product must begin a chunk.
  return movable && x.dim(-1).value() * bytes_of(x.type()) % kernels::kChunkBytes == 0 ? x : Ref();
}

// A `Linear` has the first of a `QuantisedLinear`'s inputs.
bool has_columns(std::size_t input) {
  return input >= QuantisedLinear::kLevels && input <= QuantisedLinear::kColumnSums;
}

/// Whether two products differ only in their columns.
bool can_merge(Ref a, Ref b) {
  for (std::size_t i = 0; i < QuantisedLinear::kInputs; ++i) {
    const bool alike = has_columns(i) ? !a.input(i) == !b.input(i) : a.input(i) == b.input(i);
    if (!alike && i != QuantisedLinear::kBias) return false;
  }
  return a->producer->op == b->producer->op && a.type() == b.type();
}

std::vector<Ref> merged_inputs(const std::vector<Ref>& members, std::vector<Ref> inputs) {
  inputs.resize(std::max<std::size_t>(inputs.size(), QuantisedLinear::kBias + 1));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!has_columns(i) || (!inputs[i] && i != QuantisedLinear::kBias)) continue;
    std::vector<Ref> parts;
    for (const Ref member : members)
      parts.push_back(member.input(i) ? member.input(i) : filled(member.graph(), Type::kFloat, 0, {member.dim(-1)}));
    inputs[i] = concat(parts, parts.front().rank() - 1);
  }
  return inputs;
}

}  // namespace

void fuse_attention(Graph& graph, const Options& options) {
  graph.rewrite([&](const Node& node) -> Ref {
    if (!std::holds_alternative<MatMul>(node.op)) return {};
    const Ref left = node.inputs[0];
    const Ref right = node.inputs[1];
    if (Match match(left); match.find()) return match.build(right, options.tf32);
    // Networks that keep channels first multiply their values by the transposed weights.
    Axes swap = axes_between(0, right.rank());
    std::swap(swap.back(), swap[swap.size() - 2]);
    const auto* const turn = right.made_by<Transpose>();
    if (turn == nullptr || turn->order != swap || !is_private(right)) return {};
    Match match(right.input(0));
    const Ref made = match.find() ? match.build(transposed(left), options.tf32) : Ref();
    return made ? transposed(made) : made;
  });
}

void merge_projections(Graph& graph, const Options& /*options*/) {
  struct Siblings {
    std::vector<Ref> members;
    Dim width = 0;
    Ref merged{};
  };
  struct Place {
    Siblings* siblings;
    Dim first_column;
  };
  // The first sibling's product reads the weights of them all, so those must be made before it.
  std::ranges::stable_partition(graph.nodes,
                                [](const Node* node) { return !node->outputs.empty() && node->outputs[0]->fixed; });
  std::map<int, Siblings> by_input;
  std::map<const Node*, Place> groups;
  for (const Node* node : graph.nodes) {
    for (std::size_t i = 0; std::holds_alternative<Attention>(node->op) && i < 3; ++i) {
      const Ref member = projection_behind(node->inputs[i]);
      if (!member || groups.contains(member->producer)) continue;
      Siblings& siblings = by_input[member.input(0)->id];
      if (!siblings.members.empty() && !can_merge(siblings.members.front(), member)) continue;
      siblings.members.push_back(member);
      groups[member->producer] = {&siblings, std::exchange(siblings.width, siblings.width + member.dim(-1))};
    }
  }
  graph.rewrite([&](const Node& node) -> Ref {
    const auto found = groups.find(&node);
    if (found == groups.end() || found->second.siblings->members.size() < 2) return {};
    Siblings& siblings = *found->second.siblings;
    const Ref x = node.inputs[0];
    if (!siblings.merged) {
      Dims dims = node.outputs.front().dims();
      dims.back() = siblings.width;
      siblings.merged =
          graph.add(node.op, merged_inputs(siblings.members, node.inputs), node.outputs.front().type(), dims);
    }
    return slice(siblings.merged, x.rank() - 1, found->second.first_column, node.outputs.front().dim(-1));
  });
}

}  // namespace iw::passes
