#pragma once

// Adds nodes to a graph. Each function checks its arguments, infers the result's dimensions, and folds what is known.

#include "ir/graph.hpp"

namespace iw::ir {

// Constants and host values.
Ref scalar(Graph& graph, Type type, double value);
/// Of `like`'s type.
Ref scalar(Ref like, double value);
Ref integer(Graph& graph, Dim value);
Ref integers(Graph& graph, Dims values);
Ref filled(Graph& graph, Type type, double value, Dims dims);
/// 0, 1, 2... as int64, with `trailing` more axes of 1.
Ref indices(Graph& graph, Dim count, int trailing = 0);
/// The one element that all of it is.
std::optional<Dim> uniform_element(Ref x);
/// The same, if it is a number.
std::optional<double> uniform_number(Ref x);
/// Its elements on the host. Those that the device computes are read back, which ends a plan.
Dims host_elements(Ref x);

// Views.
/// The caller knows that the counts agree.
Ref reshape(Ref x, Dims dims);
Ref transpose(Ref x, Axes order);
/// Takes one axis to another place.
Ref move_axis(Ref x, int from, int to);
/// The caller knows that the range is inside.
Ref slice(Ref x, int axis, Dim start, Dim length, Dim step = 1);
/// The caller knows that a Slice makes it.
bool takes_whole_axis(Ref part, int axis);
/// One place on the axis, which goes.
Ref pick(Ref x, int axis, Dim index);
Ref reverse(Ref x, int axis);
Ref unsqueeze(Ref x, int axis);
/// Puts `with` in place of the axes from `first` up to `end`.
Ref regroup(Ref x, int first, int end, const Dims& with);
Ref merge_axes(Ref x, int first, int end);
/// Fails unless x broadcasts to just those dimensions.
Ref broadcast_to(Ref x, const Dims& dims);
Dims broadcast_dims(Graph& graph, const Dims& a, const Dims& b);
/// A vector as [length, 1, ...], to go with the channels of a tensor of that rank.
Ref along_channels(Ref vector, int rank);

// Moves.
Ref concat(const std::vector<Ref>& given, int axis);
/// Negative amounts crop. No `fill` is zero.
Ref pad(Ref x, const Dims& begins, const Dims& ends, kernels::Padding padding = kernels::Padding::kConstant,
        Ref fill = {});
Ref pad_axis(Ref x, int axis, Dim begin, Dim end);
/// As ONNX's Gather.
Ref gather(Ref table, Ref chosen, int axis);
/// As ONNX's GatherElements and ScatterElements.
Ref gather_elements(Ref table, Ref chosen, int axis);
Ref scatter_elements(Ref table, Ref chosen, Ref updates, int axis, Opcode merge = Opcode::kConstant);
/// The places of a vector's set elements, as int64.
Ref places_of(Ref mask);

// Arithmetic, with broadcasting.
Ref map(Opcode op, Ref a, Ref b = {}, Ref c = {});
Ref cast(Ref x, Type type);
Ref bit_cast(Ref x, Type type);
/// Halves and bfloat16 become floats.
Ref widen(Ref x);
Ref where(Ref condition, Ref if_set, Ref otherwise);
Ref negation(Ref truth);
Ref clamp(Ref x, double low, double high);
inline Ref operator+(Ref a, Ref b) {
  return map(Opcode::kAdd, a, b);
}
inline Ref operator-(Ref a, Ref b) {
  return map(Opcode::kSub, a, b);
}
inline Ref operator*(Ref a, Ref b) {
  return map(Opcode::kMul, a, b);
}
inline Ref operator/(Ref a, Ref b) {
  return map(Opcode::kDiv, a, b);
}
/// The number is not rounded to a half's or a bfloat16's precision.
Ref operator+(Ref a, double b);
Ref operator*(Ref a, double b);

// The rest. Reductions keep their axes, as 1.
Ref reduce(kernels::Reduction reduction, Ref x, Axes axes, Type to = Type::kNone);
/// Over the axes from `first` on.
Ref normalise(kernels::RowNorm norm, Ref x, int first, float epsilon = 0);
Ref normalise_axis(kernels::RowNorm norm, Ref x, int axis, float epsilon = 0);
/// As NumPy's.
Ref matmul(Ref a, Ref b);
/// For kernels that take only floats and halves: a bfloat16 becomes a float, and other types are refused.
Ref as_kernel_real(Ref x);

Axes axes_between(int first, int end);

}  // namespace iw::ir
