// The part of build.hpp that computes.

#include <algorithm>

#include "ir/build.hpp"

namespace iw::ir {
namespace {

using kernels::Reduction;

bool needs_reals(Opcode op) {
  return op >= Opcode::kSqrt;
}

bool needs_integers(Opcode op) {
  return op >= Opcode::kAnd && op <= Opcode::kShiftRight;
}

Ref elementwise(Opcode op, std::vector<Ref> inputs, Type type) {
  Graph& graph = inputs[0].graph();
  Dims dims = inputs[0].dims();
  for (const Ref input : inputs) dims = broadcast_dims(graph, dims, input.dims());
  bool folds = true;
  for (Ref& input : inputs) {
    const auto own = std::span(dims).last(input.rank());
    const auto plain = [&](Dim a, Dim b) { return a == 1 || graph.sizes->same(a, b); };
    if (!std::ranges::equal(input.dims(), own, plain)) input = broadcast_to(input, dims);
    folds = folds && input->contents;
  }
  std::vector<Ref> spread;
  for (std::size_t i = 0; folds && i < inputs.size(); ++i)
    folds = spread.emplace_back(broadcast_to(inputs[i], dims))->contents.has_value();
  if (!folds) return graph.add(Elementwise{op}, std::move(inputs), type, std::move(dims));

  Dims contents;
  for (std::size_t i = 0; i < spread[0]->contents->size(); ++i) {
    const auto operand = [&](std::size_t which) { return which < spread.size() ? spread[which]->contents->at(i) : 0; };
    contents.push_back(apply(op, inputs[0].type(), type, operand(0), operand(1), operand(2)));
  }
  return graph.add_literal({type, std::move(dims)}, std::move(contents));
}

/// Narrow reals are floats inside a kernel, so a constant need not be rounded on the way there.
Ref precise(Ref like, double value) {
  const Type wide = is_narrow_real(like.type()) ? Type::kFloat : like.type();
  return like.graph().add_literal({like.type(), {}}, {kernels::cast_real(value, wide)});
}

Ref fold_reduction(Reduction reduction, Ref x, const Axes& axes) {
  const Opcode op = reduction == Reduction::kSum       ? Opcode::kAdd
                    : reduction == Reduction::kProduct ? Opcode::kMul
                    : reduction == Reduction::kMax     ? Opcode::kMax
                                                       : Opcode::kMin;
  for (const int axis : axes) {
    Ref total = slice(x, axis, 0, 1);
    for (i64 i = 1; i < x.dim(axis).value(); ++i) total = map(op, total, slice(x, axis, i, 1));
    x = total;
  }
  return x;
}

}  // namespace

Ref map(Opcode op, Ref a, Ref b, Ref c) {
  if (op == Opcode::kWhere) return where(a, b, c);
  if (b && a.type() != b.type())
    invalid("its inputs are {} and {}, and must be alike", name_of(a.type()), name_of(b.type()));
  if (is_real(a.type()) ? needs_integers(op) : needs_reals(op)) invalid("it cannot take {}", name_of(a.type()));
  return elementwise(op, b ? std::vector{a, b} : std::vector{a}, is_comparison(op) ? Type::kBool : a.type());
}

Ref cast(Ref x, Type type) {
  if (x->as_floats != nullptr && type == Type::kFloat) return x->as_floats;
  return x.type() == type ? x : elementwise(Opcode::kCast, {x}, type);
}

Ref bit_cast(Ref x, Type type) {
  if (bytes_of(x.type()) != bytes_of(type)) invalid("{} and {} differ in size", name_of(x.type()), name_of(type));
  return x.type() == type ? x : elementwise(Opcode::kBitCast, {x}, type);
}

Ref widen(Ref x) {
  return is_narrow_real(x.type()) ? cast(x, Type::kFloat) : x;
}

Ref where(Ref condition, Ref if_set, Ref otherwise) {
  if (condition.type() != Type::kBool || if_set.type() != otherwise.type()) {
    invalid("it cannot choose between {} and {} by {}", name_of(if_set.type()), name_of(otherwise.type()),
            name_of(condition.type()));
  }
  return elementwise(Opcode::kWhere, {condition, if_set, otherwise}, if_set.type());
}

Ref negation(Ref truth) {
  if (truth.type() != Type::kBool) invalid("it needs bool, not {}", name_of(truth.type()));
  return map(Opcode::kEqual, truth, scalar(truth, 0));
}

Ref clamp(Ref x, double low, double high) {
  return map(Opcode::kMin, map(Opcode::kMax, x, scalar(x, low)), scalar(x, high));
}

Ref operator+(Ref a, double b) {
  return b == 0 ? a : a + precise(a, b);
}

Ref operator*(Ref a, double b) {
  return b == 1 ? a : a * precise(a, b);
}

Ref reduce(Reduction reduction, Ref x, Axes axes, Type to) {
  if (to == Type::kNone) to = x.type();
  std::ranges::sort(axes);
  const bool simple =
      reduction == Reduction::kSum || (reduction >= Reduction::kProduct && reduction <= Reduction::kMin);
  if (simple && x->contents && x.count() != 0 && !is_real(x.type()))
    return cast(fold_reduction(reduction, x, axes), to);
  Dims dims = x.dims();
  for (const int axis : axes) dims[axis] = 1;
  return x.graph().add(Reduce{reduction, std::move(axes)}, {x}, to, std::move(dims));
}

Ref as_kernel_real(Ref x) {
  if (x.type() == Type::kDouble) uncovered("the engine does not run it in float64");
  if (!is_real(x.type())) uncovered("the engine does not run it in {}", name_of(x.type()));
  return x.type() == Type::kHalf ? x : widen(x);
}

Ref normalise(kernels::RowNorm norm, Ref x, int first, float epsilon) {
  const Ref rows = merge_axes(as_kernel_real(x), first, x.rank());
  return cast(reshape(x.graph().add(Normalise{norm, epsilon}, {rows}, rows.type(), rows.dims()), x.dims()), x.type());
}

Ref normalise_axis(kernels::RowNorm norm, Ref x, int axis, float epsilon) {
  const int last = x.rank() - 1;
  return move_axis(normalise(norm, move_axis(x, axis, last), last, epsilon), last, axis);
}

Ref matmul(Ref a, Ref b) {
  Graph& graph = a.graph();
  if (a.type() != b.type())
    invalid("its inputs are {} and {}, and must be alike", name_of(a.type()), name_of(b.type()));
  if (a.rank() == 0 || b.rank() == 0) invalid("it cannot multiply scalars");
  if (b.rank() == 1) {
    const Ref column = matmul(a, unsqueeze(b, 1));
    return regroup(column, column.rank() - 1, column.rank(), {});
  }
  if (a.rank() == 1) {
    const Ref row = matmul(unsqueeze(a, 0), b);
    return regroup(row, row.rank() - 2, row.rank() - 1, {});
  }
  graph.require_equal(a.dim(-1), b.dim(-2), "cannot multiply {} by {}", {a.dims(), b.dims()});
  if (a.type() == Type::kBfloat16) return cast(matmul(widen(a), widen(b)), a.type());

  const auto batch_of = [](Ref x) { return Dims(x.dims().begin(), x.dims().end() - 2); };
  Dims dims = broadcast_dims(graph, batch_of(a), batch_of(b));
  const auto spread = [&](Ref x) {
    Dims full = dims;
    full.insert(full.end(), {x.dim(-2), x.dim(-1)});
    return broadcast_to(x, full);
  };
  const auto is_weight = [&](Ref x) {
    return x->fixed && x.count() != 0 && product(batch_of(x)) == 1 && is_narrow_real(x.type());
  };
  const auto flipped = [](Ref x) { return move_axis(x, x.rank() - 1, x.rank() - 2); };
  if (is_weight(a) && !is_weight(b)) return flipped(matmul(flipped(b), flipped(a)));

  const Ref left = spread(a);
  const Ref right = is_weight(b) ? reshape(b, {b.dim(-2), b.dim(-1)}) : spread(b);
  dims.insert(dims.end(), {a.dim(-2), b.dim(-1)});
  if (is_weight(b)) return graph.add(Linear{}, {left, right}, a.type(), std::move(dims));
  if (is_narrow_real(a.type())) return graph.add(MatMul{}, {left, right}, a.type(), std::move(dims));
  const int rank = left.rank();
  return reshape(reduce(Reduction::kSum, unsqueeze(left, rank) * unsqueeze(right, rank - 2), {rank - 1}),
                 std::move(dims));
}

}  // namespace iw::ir
