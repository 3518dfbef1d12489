#include "ops/heads.hpp"

#include <cmath>

namespace iw::ops {
namespace {

/// Has [batch][head][position][size] as [batch][group][head][position][size], where a group shares a head of `keys`.
Ref grouped(Ref x, Ref keys) {
  const i64 heads = x.graph().sizes->fix(x.dim(1));
  const i64 groups = x.graph().sizes->fix(keys.dim(1));
  if (groups == 0 || heads % groups != 0) invalid("{} heads cannot share {} heads of keys", heads, groups);
  return regroup(x, 1, 2, {groups, heads / groups});
}

}  // namespace

Ref split_heads(Ref x, Dim heads) {
  const Dim size = quotient(x.dim(2), heads);
  x.graph().require(equal(size * heads, x.dim(2)), "{} does not split into {} heads", {x.dims(), {heads}});
  return transpose(regroup(x, 2, 3, {heads, size}), {0, 2, 1, 3});
}

Ref join_heads(Ref x) {
  return merge_axes(transpose(x, {0, 2, 1, 3}), 2, 4);
}

Ref scaled_scores(const Call& call, Ref queries, Ref keys) {
  const float scale = call.real("scale", 0);
  const auto size = static_cast<double>(call.graph.sizes->fix(queries.dim(-1)));
  return matmul(queries, move_axis(keys, keys.rank() - 1, keys.rank() - 2)) *
         (scale != 0 ? scale : 1 / std::sqrt(size));
}

Ref weights_of(Ref scores) {
  return normalise(kernels::RowNorm::kSoftmax, scores, scores.rank() - 1);
}

Ref grouped_scores(const Call& call, Ref queries, Ref keys) {
  return merge_axes(scaled_scores(call, grouped(queries, keys), unsqueeze(keys, 2)), 1, 3);
}

Ref grouped_sums(Ref weights, Ref values) {
  return merge_axes(matmul(grouped(cast(weights, values.type()), values), unsqueeze(values, 2)), 1, 3);
}

Ref capped(Ref scores, double cap) {
  return map(Opcode::kTanh, scores * (1 / cap)) * cap;
}

Ref rotated(Ref x, Ref cosines, Ref sines, Dim length, bool interleaved) {
  const Dim half = quotient(length, 2);
  x.graph().require(equal(2 * half, length) * at_most(length, x.dim(3)), "it cannot rotate {} elements of {}",
                    {{length}, x.dims()});
  // Pairs lie along an axis of their own, so that the rotation is element-wise.
  const int axis = interleaved ? 4 : 3;
  const auto table = [&](Ref rows) {
    if (rows.rank() != 3) invalid("its positions or tables have the wrong rank");
    x.graph().require(at_most(half, rows.dim(2)), "its tables of {} are too narrow", {rows.dims()});
    return unsqueeze(unsqueeze(slice(rows, 2, 0, half), 1), axis);
  };
  const Ref pairs = regroup(slice(x, 3, 0, length), 3, 4, interleaved ? Dims{half, 2} : Dims{2, half});
  const Ref signs =
      reshape(concat({unsqueeze(scalar(x, -1), 0), unsqueeze(scalar(x, 1), 0)}, 0), interleaved ? Dims{2} : Dims{2, 1});
  const Ref turned = pairs * broadcast_to(table(cosines), pairs.dims()) +
                     reverse(pairs, axis) * broadcast_to(table(sines) * signs, pairs.dims());
  return concat({merge_axes(turned, 3, 5), slice(x, 3, length, x.dim(3) - length)}, 3);
}

}  // namespace iw::ops
