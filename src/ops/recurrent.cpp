#include <algorithm>
#include <array>
#include <cctype>

#include "ops/levels.hpp"

namespace iw::ops {
namespace {

using kernels::Cell;
using kernels::Gate;

struct NamedCurve {
  std::string_view name;
  int parameters;
  float alpha;
  float beta;
};

// In the order of `Gate::Curve`.
constexpr auto kCurves = std::to_array<NamedCurve>({{"sigmoid", 0, 0, 0},
                                                    {"tanh", 0, 0, 0},
                                                    {"relu", 0, 0, 0},
                                                    {"affine", 2, 1, 0},
                                                    {"leakyrelu", 1, 0.01F, 0},
                                                    {"thresholdedrelu", 1, 1, 0},
                                                    {"scaledtanh", 2, 1, 1},
                                                    {"hardsigmoid", 2, 0.2F, 0.5F},
                                                    {"elu", 1, 1, 0},
                                                    {"softsign", 0, 0, 0},
                                                    {"softplus", 0, 0, 0}});

std::vector<Curve> read_curves(const Call& call, const std::vector<std::string>& usual, int directions) {
  const onnx::Attribute* const given = call.find("activations");
  if (given != nullptr && given->texts.size() < directions * usual.size()) invalid("it has too few activations");
  std::vector<float> alphas = call.reals("activation_alpha");
  std::vector<float> betas = call.reals("activation_beta");
  const auto take = [](std::vector<float>& from, bool wanted, float fallback) {
    if (!wanted || from.empty()) return fallback;
    const float first = from.front();
    from.erase(from.begin());
    return first;
  };
  std::vector<Curve> curves(6);
  for (std::size_t i = 0; i < directions * usual.size(); ++i) {
    std::string name = given != nullptr ? given->texts[i] : usual[i % usual.size()];
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* const found = std::ranges::find(kCurves, name, &NamedCurve::name);
    if (found == kCurves.end()) invalid("it has the activation '{}'", name);
    curves[i / usual.size() * 3 + i % usual.size()].gate = {static_cast<Gate::Curve>(found - kCurves.begin()),
                                                            take(alphas, found->parameters > 0, found->alpha),
                                                            take(betas, found->parameters > 1, found->beta)};
  }
  return curves;
}

Results recur(const Call& call, Cell cell, i64 gates, const std::vector<std::string>& usual_curves) {
  Graph& graph = call.graph;
  const bool batch_first = call.flag("layout");
  const auto swapped = [&](Ref x) { return batch_first ? move_axis(x, 0, 1) : x; };
  const auto floats = [](Ref x) { return cast(as_kernel_real(x), Type::kFloat); };
  const Ref x = swapped(as_kernel_real(call.input(0, 3, 3)));
  const int direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const i64 directions = direction == 2 ? 2 : 1;
  const i64 units = call.count("hidden_size", graph.sizes->fix(call.input(2, 3, 3).dim(2)));
  const Dim width = gates * units;
  const Ref input_weights =
      with_dims(as_kernel_real(call.alike(1, 3, 3)), {directions, width, call.input(1, 3, 3).dim(2)});
  const Ref weights = with_dims(as_kernel_real(call.alike(2)), {directions, width, units});
  const Ref biases = call.has_input(3) ? with_dims(floats(call.alike(3)), {directions, 2 * width})
                                       : filled(graph, Type::kFloat, 0, {directions, 2 * width});

  Ref outer_bias = slice(biases, 1, width, width);
  Ref extras =
      cell == Cell::kLstm && call.has_input(7) ? with_dims(floats(call.alike(7)), {directions, 3 * units}) : Ref();
  if (cell == Cell::kGru || cell == Cell::kGruGates) {
    extras = slice(outer_bias, 1, 2 * units, units);
    outer_bias = pad_axis(slice(outer_bias, 1, 0, 2 * units), 1, 0, units);
  }
  const Ref inputs = matmul(x, transpose(merge_axes(input_weights, 0, 2), {1, 0})) +
                     cast(merge_axes(slice(biases, 1, 0, width) + outer_bias, 0, 2), x.type());
  const Dims state{directions, x.dim(1), units};
  const auto initial = [&](std::size_t index) {
    return call.has_input(index) ? with_dims(swapped(floats(call.alike(index, 3, 3))), state)
                                 : filled(graph, Type::kFloat, 0, state);
  };
  const Ref lengths = call.has_input(4) ? with_dims(cast(call.index_input(4), Type::kInt32), {x.dim(1)}) : Ref();
  const Recurrent op{cell, read_curves(call, usual_curves, static_cast<int>(directions)), call.real("clip", INFINITY),
                     direction == 1, call.flag("input_forget")};
  const std::vector<Ref> made = graph.add_node(
      op, {inputs, weights, extras, lengths, initial(5), cell == Cell::kLstm ? initial(6) : Ref()},
      {{Type::kFloat, {x.dim(0), x.dim(1), directions, units}}, {Type::kFloat, state}, {Type::kFloat, state}});
  const Type type = call.input(0).type();
  return {move_axis(cast(made[0], type), 1, batch_first ? 0 : 2), swapped(cast(made[1], type)),
          cell == Cell::kLstm ? swapped(cast(made[2], type)) : Ref()};
}

Results long_short_term(const Call& call) {
  return recur(call, Cell::kLstm, 4, {"sigmoid", "tanh", "tanh"});
}

/// Its input and weights are rounded as ONNX Runtime rounds them. Its state, which that rounds at each step, is not.
Results quantised_long_short_term(const Call& call) {
  const auto weights = [&](std::size_t index, std::size_t scale) {
    const Ref levels = move_axis(call.input(index, 3, 3), 2, 1);
    const Dims gates{levels.dim(0), levels.dim(1)};
    const auto by_gate = [&](Ref x) {
      return merge_axes(broadcast_to(x.rank() == 1 ? unsqueeze(x, 1) : x, gates), 0, 2);
    };
    const Ref rows = merge_axes(levels, 0, 2);
    const Grid grid = checked_grid(rows, by_gate(call.input(scale, 1, 2)), by_gate(call.input(scale + 1, 1, 2)));
    return regroup(dequantise(rows, grid), 0, 1, gates);
  };
  std::vector<Ref> inputs = call.inputs;
  const std::vector<Ref> x = quantise_dynamically(call.input(0, 3, 3));
  inputs.resize(8);
  inputs[0] = dequantise(x[0], {x[1], x[2]});
  inputs[1] = weights(1, 8);
  inputs[2] = weights(2, 10);
  return long_short_term(call.with(std::move(inputs), call.opset));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"RNN", [](const Call& call) { return recur(call, Cell::kPlain, 1, {"tanh"}); }},
    {"LSTM", long_short_term},
    {"com.microsoft::DynamicQuantizeLSTM", quantised_long_short_term},
    {"GRU",
     [](const Call& call) {
       return recur(call, call.flag("linear_before_reset") ? Cell::kGru : Cell::kGruGates, 3, {"sigmoid", "tanh"});
     }},
});

}  // namespace

Family recurrent_operators() {
  return kOperators;
}

}  // namespace iw::ops
