#include "ops/levels.hpp"

#include <algorithm>

#include "ir/quantised.hpp"
#include "ops/coverage.hpp"

namespace iw::ops {
namespace {

/// x's elements, if the host has them in every compilation. Otherwise none.
std::vector<double> known_numbers(Ref x) {
  constexpr std::size_t kMostBytes = 64 << 10;  // larger weights leave the host
  while (x.made_by<Reshape>()) x = x.input(0);
  const bool known =
      x->constant ? !x->constant->dropped && x->constant->bytes.size() <= kMostBytes : x->contents && x->fixed;
  std::vector<double> numbers;
  for (const Dim element : known ? host_elements(x) : Dims())
    numbers.push_back(kernels::as_double(kernels::cast(element.value(), x.type(), Type::kDouble)));
  return numbers;
}

Ref checked_parameter(Ref parameter, Ref x, int axis, i64 block) {
  if (!parameter || parameter.count() == 1) return scalar_if_uniform(parameter);
  Dims dims = block > 0 ? x.dims() : Dims{x.dim(axis)};
  if (block > 0) dims[axis] = quotient_up(dims[axis], block);
  return scalar_if_uniform(with_dims(parameter, dims, "a scale or zero point has shape {}, and should have {}"));
}

/// It moves or picks elements, so it gives the same numbers whatever type holds them.
bool only_selects(const Node& node) {
  const auto* const pool = std::get_if<Pool>(&node.op);
  return is_view(node.op) || std::holds_alternative<Concat>(node.op) || std::holds_alternative<Pad>(node.op) ||
         (pool != nullptr && pool->pooling == kernels::Pooling::kMax && node.outputs.size() == 1);
}

/// Nothing, unless x leads back to floats. `visits` bounds the search.
Ref earlier_floats(Ref x, int& visits) {
  if (x->as_floats != nullptr) return x->as_floats;
  if (x->fixed || x->producer == nullptr || !only_selects(*x->producer) || --visits < 0) return {};
  std::vector<Ref> inputs;
  for (const Ref input : x->producer->inputs) {
    if (!inputs.emplace_back(input->fixed ? cast(input, Type::kFloat) : earlier_floats(input, visits))) return {};
  }
  return x.graph().add(x->producer->op, std::move(inputs), Type::kFloat, x.dims());
}

bool has_four_bits(Ref x) {
  while (!x->has_four_bits && x->producer != nullptr && is_view(x->producer->op)) x = x.input(0);
  return x->has_four_bits;
}

/// Rounds x / step, and saturates it to the `bits` that begin at `low`. NaN gives `low`, as in ONNX Runtime.
Ref saturated(Ref x, double step, double low, int bits) {
  const Ref high = scalar(x, low + (1 << bits) - 1);
  if (bits > 8) {
    const Ref rounded = map(Opcode::kRound, x / scalar(x, step));
    return map(Opcode::kMin, where(map(Opcode::kLess, scalar(x, low), rounded), rounded, scalar(x, low)), high);
  }
  const Ref y = x.graph().add(Elementwise{Opcode::kQuantise}, {x, scalar(x, step), scalar(x, low)}, x.type(), x.dims());
  return bits < 8 ? map(Opcode::kMin, y, high) : y;
}

}  // namespace

Ref scalar_if_uniform(Ref x) {
  if (!x) return x;
  if (x.count() == 1) return reshape(x, {});
  const std::vector<double> numbers = known_numbers(x);
  return !numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers) ? scalar(x, numbers[0]) : x;
}

Grid checked_grid(Ref x, Ref scale, Ref zero, i64 axis, i64 block) {
  if (!is_narrow_real(scale.type()) && scale.type() != Type::kInt32) invalid("its scale is {}", name_of(scale.type()));
  if (block < 0 || block > INT32_MAX) invalid("its block_size is {}", block);
  const bool per_tensor = scale.count() == 1 && (!zero || zero.count() == 1);
  const int along = per_tensor ? 0 : checked_axis(axis, x.rank());
  return {checked_parameter(scale, x, along, block), checked_parameter(zero, x, along, block), along,
          per_tensor ? 0 : block};
}

Ref levels_as_floats(Ref x) {
  int visits = 64;
  return earlier_floats(x, visits);
}

Ref quantise(Ref x, const Grid& grid, Type type, int bits) {
  if (is_real(type) || type == Type::kBool || bytes_of(type) > 2)
    uncovered("the engine does not quantise to {}", name_of(type));
  const auto spread = [&](Ref parameter) {
    return spread_over(cast(parameter, Type::kFloat), x, grid.axis, grid.block);
  };
  x = cast(x, Type::kFloat);
  auto step = uniform_number(grid.scale);
  if (!step || !is_ordinary_scale(*step)) {
    x = x / spread(grid.scale);
    step = 1;
  }
  const double low = is_signed_integer(type) ? -(1 << (bits - 1)) : 0;
  const auto zero = grid.zero ? uniform_number(grid.zero) : 0.0;
  const Ref floats = zero ? saturated(x, *step, low - *zero, bits) + *zero
                          : saturated(map(Opcode::kRound, x / scalar(x, *step)) + spread(grid.zero), 1, low, bits);
  const Ref levels = cast(floats, type);
  if (!levels->fixed) levels->as_floats = floats.operator->();
  levels->has_four_bits = bits == 4;
  return levels;
}

Ref dequantise(Ref levels, const Grid& grid, Type type) {
  if (is_real(levels.type()) || levels.type() == Type::kBool || bytes_of(levels.type()) > 4 || !is_narrow_real(type))
    invalid("it cannot dequantise {} to {}", name_of(levels.type()), name_of(type));
  if (grid.zero && grid.zero.type() != levels.type())
    invalid("its input is {} and its zero point {}, and they must be alike", name_of(levels.type()),
            name_of(grid.zero.type()));
  const std::vector<double> scales = known_numbers(grid.scale);
  const Dequantise op{grid.axis, grid.block, has_four_bits(levels) ? 4 : 8 * bytes_of(levels.type()),
                      !scales.empty() && std::ranges::all_of(scales, is_ordinary_scale)};
  Ref zero = grid.zero && uniform_number(grid.zero) != 0 ? grid.zero : Ref();
  if (zero && op.bits == 32) levels = levels - spread_over(std::exchange(zero, {}), levels, op.axis, op.block);
  if (const Ref floats = levels_as_floats(levels)) levels = floats;
  // A zero that was added to whole numbers just before need not be.
  const auto* const sum = levels.made_by<Elementwise>();
  if (zero && levels.type() == Type::kFloat && sum != nullptr && sum->op == Opcode::kAdd && uniform_number(zero) &&
      uniform_number(zero) == uniform_number(levels.input(1))) {
    levels = levels.input(0);
    zero = {};
  }
  return levels.graph().add(op, {levels, grid.scale, zero ? cast(zero, Type::kFloat) : zero}, type, levels.dims());
}

std::vector<Ref> quantise_dynamically(Ref x) {
  if (x.type() != Type::kFloat) invalid("it takes float32, not {}", name_of(x.type()));
  return x.graph().add_node(DynamicQuantise{}, {x}, {{Type::kUint8, x.dims()}, {Type::kFloat, {}}, {Type::kUint8, {}}});
}

Ref import_as(const char* name, const Call& call) {
  return find_operator({.type = name})->import(call).values.front();
}

Ref unpack(Ref x, int bits, Dim count) {
  const int last = x.rank() - 1;
  if (bits < 8) {
    Dims shifts;
    for (int shift = 0; shift < 8; shift += bits) shifts.emplace_back(shift);
    const Ref shifted = map(Opcode::kShiftRight, unsqueeze(x, last + 1), cast(integers(x.graph(), shifts), x.type()));
    x = merge_axes(map(Opcode::kAnd, shifted, scalar(x, (1 << bits) - 1)), last, last + 2);
  }
  x = slice(x, last, 0, count);
  if (bits <= 4) x->has_four_bits = true;
  return x;
}

Ref import_four_bits(Graph& graph, const onnx::Tensor& tensor) {
  const Dims dims(tensor.dims.begin(), tensor.dims.end());
  const Ref bytes =
      graph.add_constant({Type::kUint8, {quotient_up(product(dims), 2)}}, tensor.constant, tensor.identity);
  Ref levels = reshape(unpack(bytes, 4, product(dims)), dims);
  if (tensor.type == INDWELL_TYPE_INT4)
    levels = bit_cast(map(Opcode::kXor, levels, scalar(levels, 8)) - scalar(levels, 8), Type::kInt8);
  levels->has_four_bits = true;
  return levels;
}

}  // namespace iw::ops
