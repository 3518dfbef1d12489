#include <algorithm>
#include <array>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

using kernels::Reduction;

Ref without(Ref x, const Axes& axes, const Call& call) {
  if (call.flag("keepdims", true)) return x;
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) dims.push_back(x.dim(axis));
  }
  return reshape(x, std::move(dims));
}

/// What a function of a sum of x's elements is computed in.
Type real_type(Ref x) {
  return is_narrow_real(x.type()) ? Type::kFloat : Type::kDouble;
}

Ref root_sum_squares(Ref x, const Axes& axes) {
  if (!is_real(x.type())) x = cast(x, Type::kDouble);
  return map(Opcode::kSqrt, reduce(Reduction::kSumSquares, x, axes, real_type(x)));
}

Ref log_sum(Ref x, const Axes& axes) {
  if (!is_real(x.type())) x = cast(x, Type::kDouble);
  return map(Opcode::kLog, reduce(Reduction::kSum, x, axes, real_type(x)));
}

Ref log_sum_exp(Ref x, const Axes& axes) {
  x = cast(x, real_type(x));
  const Ref most = reduce(Reduction::kMax, x, axes);
  const Ref base = where(map(Opcode::kLess, map(Opcode::kAbs, most), scalar(x, INFINITY)), most, scalar(x, 0));
  return log_sum(map(Opcode::kExp, x - base), axes) + base;
}

template <Reduction kReduction>
Ref plainly(Ref x, const Axes& axes) {
  return reduce(kReduction, x, axes);
}

template <Ref (*kReduce)(Ref, const Axes&)>
Results reduction(const Call& call) {
  const Ref x = call.input(0);
  Axes axes;
  for (const i64 given : call.fixed(call.list("axes", 1))) {
    if (const int axis = checked_axis(given, x.rank()); std::ranges::count(axes, axis) == 0) axes.push_back(axis);
  }
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = axes_between(0, x.rank());
  return without(cast(kReduce(x, axes), x.type()), axes, call);
}

Ref place_of_extreme(Reduction reduction, Ref x, int axis, bool last) {
  Dims dims = x.dims();
  dims[axis] = 1;
  x.graph().require(either(less(0, x.dim(axis)), equal(product(dims), 0)), "it cannot choose along an empty axis of {}",
                    {x.dims()});
  return x.graph().add(Reduce{reduction, {axis}, last}, {x}, Type::kInt64, std::move(dims));
}

template <Reduction kReduction>
Results extreme(const Call& call) {
  const int axis = call.axis(call.input(0).rank(), 0);
  return without(place_of_extreme(kReduction, call.input(0), axis, call.flag("select_last_index")), {axis}, call);
}

Results hardmax(const Call& call) {
  const Ref x = call.input(0, 1);
  const int axis = call.axis(x.rank(), call.opset < 13 ? 1 : -1);
  const Ref rows = call.opset < 13 ? merge_axes(x, axis, x.rank()) : x;
  const Ref places = indices(call.graph, rows.dim(axis), rows.rank() - 1 - axis);
  return reshape(cast(map(Opcode::kEqual, place_of_extreme(Reduction::kArgMax, rows, axis, false), places), x.type()),
                 x.dims());
}

template <bool kMultiplies>
Results accumulate(const Call& call) {
  const int last = call.input(0, 1).rank() - 1;
  const int axis = checked_axis(call.graph.sizes->fix(call.host_scalar(1)), last + 1);
  const auto directed = [&](Ref x) { return call.flag("reverse") ? reverse(x, last) : x; };
  const Ref lines = directed(move_axis(call.input(0), axis, last));
  return move_axis(
      directed(call.graph.add(Scan{call.flag("exclusive"), kMultiplies}, {lines}, lines.type(), lines.dims())), last,
      axis);
}

Results top(const Call& call) {
  const int last = call.input(0, 1).rank() - 1;
  const int axis = call.axis(last + 1, -1);
  const Ref rows = move_axis(call.input(0), axis, last);
  Dims dims = rows.dims();
  dims.back() = call.opset < 10 ? call.integer("k") : call.host_scalar(1);
  call.graph.require(at_most(dims.back(), rows.dim(last)), "it wants the top {} of {}",
                     {{dims.back()}, {rows.dim(last)}});
  const Ref places = call.graph.add(Sort{call.flag("largest", true)}, {rows}, Type::kInt64, std::move(dims));
  return {move_axis(gather_elements(rows, places, last), last, axis), move_axis(places, last, axis)};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ReduceSum", reduction<plainly<Reduction::kSum>>, 0b10},
    {"ReduceMean", reduction<plainly<Reduction::kMean>>, 0b10},
    {"ReduceProd", reduction<plainly<Reduction::kProduct>>, 0b10},
    {"ReduceMax", reduction<plainly<Reduction::kMax>>, 0b10},
    {"ReduceMin", reduction<plainly<Reduction::kMin>>, 0b10},
    {"ReduceL1", reduction<plainly<Reduction::kSumMagnitudes>>, 0b10},
    {"ReduceSumSquare", reduction<plainly<Reduction::kSumSquares>>, 0b10},
    {"ReduceL2", reduction<root_sum_squares>, 0b10},
    {"ReduceLogSum", reduction<log_sum>, 0b10},
    {"ReduceLogSumExp", reduction<log_sum_exp>, 0b10},
    {"ArgMax", extreme<Reduction::kArgMax>},
    {"ArgMin", extreme<Reduction::kArgMin>},
    {"Hardmax", hardmax},
    {"CumSum", accumulate<false>, 0b10},
    {"CumProd", accumulate<true>, 0b10},
    {"TopK", top, 0b10},
});

}  // namespace

Family reduction_operators() {
  return kOperators;
}

}  // namespace iw::ops
