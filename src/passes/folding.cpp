// Takes work into the convolutions, products and norms beside it.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "passes/passes.hpp"

namespace iw::passes {
namespace {

/// x as a vector of floats for the channels on `axis` of `result`, if it is the same in every run and varies along no
/// other axis.
Ref per_channel(Ref x, Ref result, int axis) {
  const Dim channels = result.dim(axis);
  if (const auto number = uniform_number(x)) return filled(x.graph(), Type::kFloat, *number, {channels});
  while (x.made_by<Expand>()) x = x.input(0);
  const int own = axis - (result.rank() - x.rank());
  if (!x->fixed || own < 0 || x.dim(own) != channels || x.count() != channels) return {};
  return cast(reshape(x, {channels}), Type::kFloat);
}

/// The axis of y's channels, if y's producer has a bias for each.
std::optional<int> biased_axis(Ref y) {
  if (y.made_by<Linear>()) return y.rank() - 1;
  return y.made_by<Conv>() || y.made_by<GroupNorm>() ? std::optional(1) : std::nullopt;
}

/// Whether a scale may go into the weights. Halves could overflow or vanish, and shared weights are packed once.
bool takes_scale(Ref y) {
  if (y.made_by<GroupNorm>()) return true;
  Ref weights = y.input(1);
  for (; weights->readers <= 1 && weights->producer != nullptr && is_view(weights->producer->op);
       weights = weights.input(0)) {
  }
  return y.type() == Type::kFloat && weights->fixed && weights->readers <= 1;
}

Ref folded(Ref result) {
  const bool scales = is(result, Opcode::kMul);
  if (!scales && !is(result, Opcode::kAdd) && !is(result, Opcode::kSub)) return {};
  for (std::size_t side = 0; side < (is(result, Opcode::kSub) ? 1U : 2U); ++side) {
    // A convolution of one axis, or a product of flattened rows, is behind a reshape that leaves its channels alone.
    const Ref seen = result.input(side);
    const Ref y = seen.made_by<Reshape>() && is_private(seen) ? seen.input(0) : seen;
    const auto own_axis = biased_axis(y);
    if (!own_axis || !is_private(y) || seen.rank() != result.rank() || seen.rank() < 2 || (scales && !takes_scale(y)))
      continue;
    const int axis = y.made_by<Linear>() ? seen.rank() - 1 : 1;
    if (!has_dims(seen, result.dims()) || !seen.dim(axis).known() || seen.dim(axis) != y.dim(*own_axis) ||
        (!y.made_by<Linear>() && seen.dim(0) != y.dim(0))) {
      continue;
    }
    std::vector<Ref> inputs = y->producer->inputs;
    inputs.resize(3);
    Ref& weights = inputs[1];
    Ref& bias = inputs[2];
    const auto number = uniform_number(result.input(1 - side));
    const Ref vector = (!bias || bias->fixed) && (!number || std::isfinite(*number))
                           ? per_channel(result.input(1 - side), result, axis)
                           : Ref();
    if (!vector) continue;
    if (scales) {
      weights = weights * (y.made_by<Conv>() ? reshape(vector, {weights.dim(0), weights.dim(1), 1, 1, 1}) : vector);
      if (bias) bias = bias * vector;
    } else {
      const Ref shift = is(result, Opcode::kSub) ? map(Opcode::kNeg, vector) : vector;
      bias = bias ? bias + shift : shift;
    }
    const Ref made = y.graph().add(y->producer->op, std::move(inputs), y.type(), y.dims());
    if (seen != y) made->readers = 1;
    return reshape(made, seen.dims());
  }
  return {};
}

/// The image whose pixels x repeats twice on both axes, or nothing.
Ref undoubled(Ref x) {
  if (!is_private(x) || !x.made_by<Reshape>() || !x.input(0).made_by<Expand>()) return {};
  const Ref small = x.input(0).input(0);
  if (small.rank() != 6 || small.dim(3) != 1 || small.dim(5) != 1) return {};
  const Dims dims{small.dim(0), small.dim(1), small.dim(2), small.dim(4)};
  const bool doubles = x.input(0).dims() == Dims{dims[0], dims[1], dims[2], 2, dims[3], 2} &&
                       has_dims(x, {dims[0], dims[1], 2 * dims[2], 2 * dims[3]});
  return doubles ? reshape(small, dims) : Ref();
}

}  // namespace

void fold_upsampling(Graph& graph, const Options& /*options*/) {
  // The weights grow by up to 7/9, and wider layers work on images too small to repay that.
  constexpr i64 kMostChannelPairs = i64{512} * 512;
  const auto suits = [](const Window& window) {
    const auto is_inside = [&](Dim pad) { return pad.known() && pad.value() < window.kernel; };
    return window.kernel > 1 && window.kernel % 2 == 1 && window.stride == 1 && window.dilation == 1 &&
           is_inside(window.pad) && is_inside(window.pad_end);
  };
  const auto spread = [](const Window& window) {
    return Window{window.kernel + 1, 2, 1, window.kernel - 1 - window.pad, window.kernel - 1 - window.pad_end};
  };
  graph.rewrite([&](const Node& node) -> Ref {
    const auto* const op = std::get_if<Conv>(&node.op);
    if (op == nullptr || op->transposed || !suits(op->y) || !suits(op->x)) return {};
    Ref weights = node.inputs[1];
    if (!weights->fixed || weights.dim(0) != 1 || (weights.dim(1) * weights.dim(2)).value() > kMostChannelPairs ||
        weights.dim(1) * weights.dim(2) == 1) {
      return {};
    }
    const Ref x = undoubled(node.inputs[0]);
    if (!x) return {};
    // Two neighbouring taps meet the same pixel, so each result needs only their sum.
    weights = widen(weights);
    for (const int axis : {3, 4}) {
      weights = reverse(weights, axis);
      weights = pad_axis(weights, axis, 0, 1) + pad_axis(weights, axis, 1, 0);
    }
    const Ref y = node.outputs[0];
    return graph.add(Conv{spread(op->y), spread(op->x), true}, {x, cast(weights, x.type()), y.input(2)}, y.type(),
                     y.dims());
  });
}

void fold_padding(Graph& graph, const Options& /*options*/) {
  graph.rewrite([&](const Node& node) -> Ref {
    const auto* const given = std::get_if<Conv>(&node.op);
    if (given == nullptr || given->transposed) return {};
    // A convolution of one axis has been given a second.
    const bool lifted =
        node.inputs[0].made_by<Reshape>() && node.inputs[0].input(0).rank() == 3 && node.inputs[0].dim(2) == 1;
    const Ref padded = lifted ? node.inputs[0].input(0) : node.inputs[0];
    const auto* const pad = padded.made_by<Pad>();
    if (pad == nullptr || pad->padding != kernels::Padding::kConstant || uniform_number(padded.input(1)) != 0)
      return {};
    const Ref x = padded.input(0);
    if (x.dim(0) != node.inputs[0].dim(0) || x.dim(1) != node.inputs[0].dim(1) || x.dim(0) != padded.dim(0) ||
        x.dim(1) != padded.dim(1))
      return {};
    Conv op = *given;
    for (int axis = 2; axis < x.rank(); ++axis) {
      Window& window = axis == x.rank() - 1 ? op.x : op.y;
      window.pad = window.pad + pad->begins[axis];
      window.pad_end = window.pad_end + padded.dim(axis) - x.dim(axis) - pad->begins[axis];
    }
    return graph.add(op, {lifted ? unsqueeze(x, 2) : x, node.inputs[1], node.inputs[2]}, x.type(),
                     node.outputs[0].dims());
  });
}

void slice_before_resizing(Graph& graph, const Options& /*options*/) {
  const auto takes_channels = [](const Node& node) {
    const Ref x = std::holds_alternative<Slice>(node.op) ? node.inputs[0] : Ref();
    if (!x.made_by<Resize>() || x.made_by<Resize>()->stretches.size() != 2 || x->producer->when != node.when)
      return false;
    const Ref y = node.outputs[0];
    return takes_whole_axis(y, 0) && takes_whole_axis(y, 2) && takes_whole_axis(y, 3) && y.dim(1).known() &&
           y.dim(1) != 0;
  };
  std::unordered_map<int, int> slices;
  for (const Node* node : graph.nodes) {
    if (takes_channels(*node)) ++slices[node->inputs[0]->id];
  }
  graph.rewrite([&](const Node& node) -> Ref {
    if (!takes_channels(node) || slices[node.inputs[0]->id] != node.inputs[0]->readers) return {};
    const Ref y = node.outputs[0];
    const Ref small = y.input(0).input(0);
    const Ref part = graph.add(node.op, {small}, y.type(), {small.dim(0), y.dim(1), small.dim(2), small.dim(3)});
    graph.origin = y.input(0)->producer->origins.front();
    return graph.add(y.input(0)->producer->op, {part}, y.type(), y.dims());
  });
}

void fold_constants_into_weights(Graph& graph, const Options& /*options*/) {
  std::vector<bool> exact = find_exact_values(graph);
  const auto is_free = [&](const Node& node) {
    return std::holds_alternative<Elementwise>(node.op) && !exact[node.outputs[0]->id];
  };
  graph.rewrite([&](const Node& node) -> Ref {
    if (!is_free(node) || !is_narrow_real(node.outputs[0].type())) return {};
    const auto divided = with_number(node.outputs[0], Opcode::kDiv);
    return divided && std::abs(divided->second) > 1e-30 && std::abs(divided->second) < 1e30
               ? divided->first * (1 / divided->second)
               : Ref();
  });
  exact = find_exact_values(graph);
  graph.rewrite([&](const Node& node) { return is_free(node) ? folded(node.outputs[0]) : Ref(); });
}

}  // namespace iw::passes
