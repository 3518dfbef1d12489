#include "ir/quantised.hpp"

namespace iw::ir {

bool is_ordinary_scale(double scale) {
  return scale > 1e-13 && scale < 1e13;
}

Ref spread_over(Ref parameter, Ref like, int axis, i64 block) {
  if (parameter.rank() == 0) return parameter;
  if (block == 0) return regroup(parameter, 1, 1, Dims(like.rank() - 1 - axis, 1));
  if (parameter.dim(axis) == 1) return parameter;
  Dims dims = parameter.dims();
  dims.insert(dims.begin() + axis + 1, block);
  return slice(merge_axes(broadcast_to(unsqueeze(parameter, axis + 1), dims), axis, axis + 2), axis, 0, like.dim(axis));
}

Ref centred_levels(Ref dequantised, Type type) {
  const Dequantise& op = *dequantised.made_by<Dequantise>();
  const Ref levels = dequantised.input(0);
  const Ref zero = dequantised.input(2);
  return cast(zero ? cast(levels, Type::kFloat) - spread_over(zero, levels, op.axis, op.block) : levels, type);
}

std::vector<Ref> quantised_linear_inputs(QuantisedLinear& op, Ref x, Ref levels, Ref zeros) {
  const int offset = levels.type() == Type::kInt8 ? 1 << (op.bits - 1) : 0;
  levels = bit_cast(levels, Type::kUint8);
  std::vector<Ref> inputs(QuantisedLinear::kInputs);
  inputs[QuantisedLinear::kRows] = x;
  inputs[QuantisedLinear::kLevels] = offset != 0 ? levels + scalar(levels, offset) : levels;
  if (const auto number = zeros ? uniform_number(zeros) : 0.0) {
    op.zero = static_cast<int>(*number) + offset;
  } else {
    const Dim blocks = op.block != 0 ? quotient_up(levels.dim(0), op.block) : 1;
    inputs[QuantisedLinear::kZeros] = broadcast_to(cast(zeros + offset, Type::kUint8), {blocks, levels.dim(1)});
  }
  return inputs;
}

Ref quantised_linear(const QuantisedLinear& op, std::vector<Ref> inputs, Type type) {
  const Ref x = inputs[QuantisedLinear::kRows];
  Dims dims = x.dims();
  dims.back() = inputs[QuantisedLinear::kLevels].dim(1);
  return x.graph().add(op, std::move(inputs), type, std::move(dims));
}

}  // namespace iw::ir
