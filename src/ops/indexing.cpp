#include <array>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

Opcode merge_of(const Call& call) {
  constexpr std::array kMerges{Opcode::kConstant, Opcode::kAdd, Opcode::kMul, Opcode::kMax, Opcode::kMin};
  return kMerges.at(call.choice("reduction", {"none", "add", "mul", "max", "min"}));
}

Results gather_axis(const Call& call) {
  return gather(call.input(0, 1), call.index_input(1), call.axis(call.input(0).rank(), 0));
}

Results gather_each(const Call& call) {
  return gather_elements(call.input(0, 1), call.index_input(1), call.axis(call.input(0).rank(), 0));
}

Results scatter_each(const Call& call) {
  return scatter_elements(call.input(0, 1), call.index_input(1), call.alike(2), call.axis(call.input(0).rank(), 0),
                          merge_of(call));
}

/// GatherND, or ScatterND if there are updates.
Ref index_tuples(const Call& call, Ref updates) {
  const Ref table = call.input(0, 1);
  const Ref tuples = call.index_input(1);
  const i64 batch = call.integer("batch_dims", 0);
  const int listed = tuples.rank() - 1;
  if (batch < 0 || batch > listed) invalid("its indices have rank {}, with {} batch dimensions", tuples.rank(), batch);
  const i64 depth = call.graph.sizes->fix(tuples.dim(-1));
  if (depth > table.rank() - batch)
    invalid("its indices have {} coordinates, for data of rank {}", depth, table.rank() - batch);
  const auto rest = static_cast<int>(batch + depth);

  Index op{axes_between(static_cast<int>(batch), rest), axes_between(0, static_cast<int>(batch))};
  for (const int axis : op.follows) {
    call.graph.require_equal(table.dim(axis), tuples.dim(axis), "the batches of {} and {} differ",
                             {table.dims(), tuples.dims()});
  }
  op.follows.resize(listed, -1);
  Dims dims(tuples.dims().begin(), tuples.dims().end() - 1);
  for (const int axis : axes_between(rest, table.rank())) {
    op.follows.push_back(axis);
    dims.push_back(table.dim(axis));
  }
  Dims full = dims;
  full.emplace_back(depth);
  const Ref spread = broadcast_to(regroup(tuples, listed, listed, Dims(table.rank() - rest, 1)), full);
  if (!updates) return call.graph.add(std::move(op), {table, spread}, table.type(), std::move(dims));
  op.scatter = merge_of(call);
  return call.graph.add(std::move(op),
                        {table, spread, with_dims(updates, dims, "its updates are {}, and should be {}")}, table.type(),
                        table.dims());
}

Results one_hot(const Call& call) {
  const Dim depth = call.host_scalar(1);
  const Ref values = with_dims(call.input(2), {2});
  const int rank = call.input(0).rank() + 1;
  const int axis = call.axis(rank, -1);
  const Ref given = unsqueeze(cast(call.input(0), Type::kInt64), axis);
  const Ref place = where(map(Opcode::kLess, given, scalar(given, 0)), given + integer(call.graph, depth), given);
  return where(map(Opcode::kEqual, place, indices(call.graph, depth, rank - 1 - axis)), pick(values, 0, 1),
               pick(values, 0, 0));
}

/// The coordinates of flat places in a tensor of those dimensions.
std::vector<Ref> coordinates(Ref places, const Dims& dims) {
  std::vector<Ref> all(dims.size());
  for (std::size_t axis = dims.size() - 1; axis > 0; --axis) {
    all[axis] = map(Opcode::kMod, places, integer(places.graph(), dims[axis]));
    places = places / integer(places.graph(), dims[axis]);
  }
  all[0] = places;
  return all;
}

Results non_zero(const Call& call) {
  const Ref x = call.input(0).rank() == 0 ? unsqueeze(call.input(0), 0) : call.input(0);
  return concat(coordinates(unsqueeze(places_of(cast(merge_axes(x, 0, x.rank()), Type::kBool)), 0), x.dims()), 0);
}

Results compress(const Call& call) {
  Ref x = call.input(0, 1);
  if (call.find("axis") == nullptr) x = merge_axes(x, 0, x.rank());
  const int axis = call.axis(x.rank(), 0);
  const Ref mask = cast(call.input(1, 1, 1), Type::kBool);
  return gather(x, places_of(slice(mask, 0, 0, minimum(mask.dim(0), x.dim(axis)))), axis);
}

Results suppress(const Call& call) {
  Graph& graph = call.graph;
  const Ref scores = cast(as_kernel_real(call.input(1, 3, 3)), Type::kFloat);
  const Ref boxes = with_dims(cast(as_kernel_real(call.input(0)), Type::kFloat), {scores.dim(0), scores.dim(2), 4},
                              "its boxes are {}, and its scores need {}");
  const auto real = [&](std::size_t index) {
    return call.has_input(index) ? call.host_scalar(index, Type::kFloat) : 0;
  };
  const Suppress op{call.has_input(2) ? call.host_scalar(2) : 0, real(3), real(4), call.has_input(4),
                    call.flag("center_point_box")};
  const Ref order = graph.add(Sort{true}, {scores}, Type::kInt64, scores.dims());
  const Ref kept = graph.add(op, {boxes, scores, order}, Type::kBool, scores.dims());
  const Ref places = unsqueeze(places_of(merge_axes(kept, 0, 3)), 1);
  std::vector<Ref> columns = coordinates(places, scores.dims());
  columns[2] = gather(merge_axes(order, 0, 3), places, 0);
  return concat(columns, 1);
}

Results reverse_sequences(const Call& call) {
  const Ref x = call.input(0, 2);
  const int time = checked_axis(call.integer("time_axis", 0), 2);
  const Ref lengths = regroup(with_dims(cast(call.index_input(1), Type::kInt64), {x.dim(1 - time)}), 1, 1,
                              Dims(x.rank() - 2 + time, 1));
  const Ref step = indices(call.graph, x.dim(time), x.rank() - 1 - time);
  return gather_elements(
      x, broadcast_to(where(map(Opcode::kLess, step, lengths), lengths - step + -1.0, step), x.dims()), time);
}

Results scatter_into_cache(const Call& call) {
  const Ref cache = call.input(0, 2);
  const Ref update = call.alike(1, cache.rank(), cache.rank());
  const int axis = call.axis(cache.rank(), -2);
  Ref places = indices(call.graph, update.dim(axis), cache.rank() - 1 - axis);
  if (call.has_input(2)) places = places + along_channels(cast(call.index_input(2), Type::kInt64), cache.rank() + 1);
  if (call.choice("mode", {"linear", "circular"}) == 1)
    places = map(Opcode::kMod, places, integer(call.graph, cache.dim(axis)));
  return scatter_elements(cache, broadcast_to(places, update.dims()), update, axis);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Gather", gather_axis},
    {"GatherElements", gather_each},
    {"GatherND", [](const Call& call) -> Results { return index_tuples(call, {}); }},
    {"Scatter", scatter_each},
    {"ScatterElements", scatter_each},
    {"ScatterND", [](const Call& call) -> Results { return index_tuples(call, call.alike(2)); }},
    {"TensorScatter", scatter_into_cache},
    {"OneHot", one_hot, 0b10},
    {"NonZero", non_zero},
    {"Compress", compress},
    {"NonMaxSuppression", suppress, 0b11100},
    {"ReverseSequence", reverse_sequences},
});

}  // namespace

Family index_operators() {
  return kOperators;
}

}  // namespace iw::ops
