// Between real numbers and levels, and the operators that are a real one between those two steps.

#include <array>

#include "ir/quantised.hpp"
#include "ops/coverage.hpp"
#include "ops/levels.hpp"

namespace iw::ops {
namespace {

Grid grid_of(const Call& call) {
  return checked_grid(call.input(0), call.input(1), call.optional(2), call.integer("axis", 1),
                      call.integer("block_size", 0));
}

const char* output_obstacle(const onnx::Node& node) {
  const onnx::Attribute* const given = node.find("output_dtype");
  const i64 type = given != nullptr && !given->integers.empty() ? given->integers.front() : 0;
  return type == 0 || onnx::is_covered_type(type) || onnx::has_four_bits(type)
             ? nullptr
             : "the engine quantises only to integers of 4, 8 and 16 bits";
}

Results quantize_linear(const Call& call) {
  const i64 asked = call.integer("output_dtype", 0);
  const Type named = asked == INDWELL_TYPE_INT4                  ? Type::kInt8
                     : asked == 0 || asked == INDWELL_TYPE_UINT4 ? Type::kUint8
                                                                 : checked_type(asked);
  const Ref zero = call.optional(2);
  const Type type = zero ? zero.type() : named;
  if (asked != 0 && type != named) invalid("its output_dtype is not its zero point's type, {}", name_of(type));
  const bool four_bits = zero ? zero->has_four_bits : onnx::has_four_bits(asked);

  Ref x = call.input(0);
  Grid grid = grid_of(call);
  // ONNX Runtime divides in fp32 whatever the scale's type, so only the attribute lowers that.
  const Type precision = call.integer("precision", 0) != 0 ? call.type("precision") : Type::kFloat;
  if (precision == Type::kHalf || precision == Type::kBfloat16) {
    const auto rounded = [&](Ref value) { return widen(cast(value, precision)); };
    x = rounded(rounded(x) / spread_over(rounded(grid.scale), x, grid.axis, grid.block));
    grid.scale = scalar(x, 1);
  }
  return quantise(x, grid, type, four_bits ? 4 : 8 * bytes_of(type));
}

Results dequantize_linear(const Call& call) {
  const bool typed = call.integer("output_dtype", 0) != 0;
  return dequantise(call.input(0), grid_of(call), typed ? call.type("output_dtype") : call.input(1).type());
}

/// Gathers levels, scales and zeros, so that the table stays small.
Results gather_blocks(const Call& call) {
  const Ref table = call.input(0, 2);
  const int rank = table.rank();
  const int gathered = checked_axis(call.integer("gather_axis", 0), rank);
  const int axis = checked_axis(call.integer("quantize_axis", 1), rank);
  const int block = call.count("block_size", 128);
  const int bits = table->has_four_bits ? 8 : call.count("bits", 4);  // of what is still packed
  if (bytes_of(table.type()) != 1 || (bits != 2 && bits != 4 && bits != 8))
    invalid("it cannot take {} bits of {}", bits, name_of(table.type()));
  if (axis == gathered || (bits < 8 && gathered == rank - 1))
    uncovered("the engine gathers only whole blocks and bytes");
  const Ref chosen = call.index_input(1);
  const auto rows = [&](std::size_t input) { return gather(call.input(input, rank, rank), chosen, gathered); };
  const Ref scales = rows(2);
  const Ref levels = unpack(rows(0), bits, rows(0).dim(-1) * (8 / bits));
  Ref zeros = scalar(levels, table->has_four_bits ? 0 : 1 << (bits - 1));
  if (call.has_input(3)) {
    call.graph.require_equal(rows(3).dim(-1), quotient_up(scales.dim(-1), 8 / bits),
                             "its zero points are {}, and its scales {}", {call.input(3).dims(), call.input(2).dims()});
    zeros = unpack(rows(3), bits, scales.dim(-1));
  }
  return dequantise(levels,
                    checked_grid(levels, scales, zeros, axis < gathered ? axis : axis + chosen.rank() - 1, block),
                    scales.type());
}

/// The input at `first`, whose scale and zero follow it.
Ref real_input(const Call& call, std::size_t first) {
  const Ref x = call.input(first);
  return dequantise(x, checked_grid(x, call.input(first + 1), call.optional(first + 2)));
}

Ref quantised_output(const Call& call, Ref y, std::size_t scale, std::size_t like = 0) {
  return quantise(y, checked_grid(y, call.input(scale), call.optional(scale + 1)), call.input(like).type(), 8);
}

/// One of ONNX's operators of one input, with this node's attributes.
Results around(const Call& call, const char* name, i64 opset = kNewestOpset) {
  const bool moves = call.flag("channels_last");
  Ref x = real_input(call, 0);
  if (moves) x = move_axis(x, call.input(0, 3).rank() - 1, 1);
  const Ref y = import_as(name, call.with({x}, opset));
  return quantised_output(call, moves ? move_axis(y, 1, y.rank() - 1) : y, 3);
}

Results concatenation(const Call& call) {
  std::vector<Ref> parts;
  for (std::size_t first = 2; first == 2 || first < call.inputs.size(); first += 3)
    parts.push_back(real_input(call, first));
  return quantised_output(call, import_as("Concat", call.with(std::move(parts), kNewestOpset)), 0, 1);
}

using C = const Call&;
using R = Results;
// clang-format off
constexpr auto kOperators = std::to_array<Operator>({
    {"QuantizeLinear", quantize_linear, 0, output_obstacle},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", [](C c) { return R(quantise_dynamically(c.input(0))); }},
    {"com.microsoft::QuantizeLinear", quantize_linear},
    {"com.microsoft::DequantizeLinear", dequantize_linear},
    {"com.microsoft::GatherBlockQuantized", gather_blocks},
    {"com.microsoft::QLinearAdd", [](C c) -> R { return quantised_output(c, real_input(c, 0) + real_input(c, 3), 6); }},
    {"com.microsoft::QLinearMul", [](C c) -> R { return quantised_output(c, real_input(c, 0) * real_input(c, 3), 6); }},
    {"com.microsoft::QLinearWhere", [](C c) -> R {
       return quantised_output(c, where(c.input(0), real_input(c, 1), real_input(c, 4)), 7, 1); }},
    {"com.microsoft::QLinearConcat", concatenation},
    {"com.microsoft::QLinearSigmoid", [](C c) { return around(c, "Sigmoid"); }},
    {"com.microsoft::QLinearLeakyRelu", [](C c) { return around(c, "LeakyRelu"); }},
    {"com.microsoft::QLinearSoftmax", [](C c) { return around(c, "Softmax", c.integer("opset")); }},
    {"com.microsoft::QLinearAveragePool", [](C c) { return around(c, "AveragePool"); }},
    {"com.microsoft::QLinearGlobalAveragePool", [](C c) { return around(c, "GlobalAveragePool"); }},
});
// clang-format on

}  // namespace

Family quantisation_operators() {
  return kOperators;
}

}  // namespace iw::ops
