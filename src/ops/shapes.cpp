#include <algorithm>
#include <array>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

Results constant(const Call& call) {
  if (const onnx::Attribute* value = call.find("value"); value != nullptr && value->tensor) {
    return import_tensor(call.graph, *value->tensor);
  }
  const auto listed = [&](Type type, const auto& numbers, bool is_scalar) {
    auto bytes = std::make_shared<Constant>();
    bytes->own(std::string(reinterpret_cast<const char*>(numbers.data()), numbers.size() * bytes_of(type)));
    return call.graph.add_constant({type, is_scalar ? Dims{} : Dims{std::ssize(numbers)}}, bytes,
                                   mixed(0, std::hash<std::string>()(bytes->storage)));
  };
  if (call.find("value_int") != nullptr) return listed(Type::kInt64, std::array{call.integer("value_int")}, true);
  if (call.find("value_float") != nullptr) return listed(Type::kFloat, std::array{call.real("value_float", 0)}, true);
  if (call.find("value_ints") != nullptr) return listed(Type::kInt64, call.integers("value_ints"), false);
  if (call.find("value_floats") != nullptr) return listed(Type::kFloat, call.reals("value_floats"), false);
  invalid("it has no value");
}

const char* constant_obstacle(const onnx::Node& node) {
  return node.find("value_string") != nullptr || node.find("value_strings") != nullptr ? "the engine has no strings"
                                                                                       : nullptr;
}

Results constant_of_shape(const Call& call) {
  const onnx::Attribute* const value = call.find("value");
  const Ref fill = value != nullptr && value->tensor ? import_tensor(call.graph, *value->tensor)
                                                     : scalar(call.graph, Type::kFloat, 0);
  if (fill.count() != 1) invalid("its value has shape {}, and needs one element", to_text(fill.dims()));
  return broadcast_to(reshape(fill, {}), call.host(0));
}

Results shape(const Call& call) {
  const Ref x = call.input(0);
  const auto place = [&](i64 at) { return std::clamp<i64>(at < 0 ? at + x.rank() : at, 0, x.rank()); };
  const i64 start = place(call.integer("start", 0));
  const i64 end = std::max(place(call.integer("end", x.rank())), start);
  return integers(call.graph, {x.dims().begin() + start, x.dims().begin() + end});
}

Results reshape_to(const Call& call) {
  constexpr const char* kMessage = "cannot reshape {} to {}";
  Sizes& sizes = *call.graph.sizes;
  const Ref x = call.input(0);
  const Dims asked = call.host(1);
  Dims dims;
  Dims open;  // for each: whether it is -1
  for (const Dim given : asked) {
    const auto axis = static_cast<int>(dims.size());
    const bool may_copy = !call.flag("allowzero") && axis < x.rank();
    const Dim size = may_copy ? sizes.choose(equal(given, 0), false, x.dim(axis), given) : given;
    open.push_back(sizes.choose(equal(given, -1), false, 1, 0));
    dims.push_back(select(open.back(), 1, size));
  }
  const Dim rest = product(dims);
  // With an empty batch, the same sizes less the zeros say what was meant.
  const auto nonzero = [&](const Dims& all) {
    Dim count = 1;
    for (const Dim dim : all) count = count * (dim == 0 ? 1 : dim);
    return count;
  };
  Dim opens = 0;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (open[i] == 0) continue;
    const Dim fitted = rest == 0 ? quotient(nonzero(x.dims()), nonzero(dims))
                                 : exact_quotient(x.count(), rest).value_or(quotient(x.count(), rest));
    dims[i] = select(open[i], fitted, dims[i]);
    opens = opens + open[i];
  }
  call.graph.require(at_most(opens, 1), kMessage, {x.dims(), asked});
  call.graph.require(equal(x.count(), product(dims)), kMessage, {x.dims(), asked});
  return reshape(x, std::move(dims));
}

Results flatten(const Call& call) {
  const Ref x = call.input(0);
  const int axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(x.rank(), 1);
  return merge_axes(merge_axes(x, axis, x.rank()), 0, axis);
}

Results squeeze(const Call& call) {
  const Ref x = call.input(0);
  const Axes axes = checked_axes(call.fixed(call.list("axes", 1)), x.rank());
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      call.graph.require(equal(x.dim(axis), 1), "it cannot squeeze axis {} of {}", {{axis}, x.dims()});
    } else if (!axes.empty() || call.graph.sizes->fix(equal(x.dim(axis), 1)) == 0) {
      dims.push_back(x.dim(axis));
    }
  }
  return reshape(x, std::move(dims));
}

Results unsqueeze_axes(const Call& call) {
  Ref x = call.input(0);
  const std::vector<i64> given = call.fixed(call.list("axes", 1));
  Axes axes = checked_axes(given, x.rank() + static_cast<int>(given.size()));
  std::ranges::sort(axes);
  for (const int axis : axes) x = unsqueeze(x, axis);
  return x;
}

Results transpose_axes(const Call& call) {
  const Ref x = call.input(0);
  Axes order = checked_axes(call.integers("perm"), x.rank());
  for (int axis = x.rank() - 1; call.find("perm") == nullptr && axis >= 0; --axis) order.push_back(axis);
  if (std::cmp_not_equal(order.size(), x.rank()))
    invalid("its perm has {} axes, and its input {}", order.size(), x.rank());
  return transpose(x, std::move(order));
}

Ref slice_range(Ref x, int axis, Dim start, Dim end, i64 step) {
  Sizes& sizes = *x.graph().sizes;
  const Dim size = x.dim(axis);
  const auto place = [&](Dim at, Dim low, Dim high) {
    constexpr double kFar = 9999;  // some exporters write any large number for "to the end"
    const bool from_far_back = at.most() <= -kFar;
    if (at.least() >= INT32_MAX) return high;
    if (at.most() <= -INT32_MAX) return low;
    at = sizes.choose(less(at, 0), false, at + size, at);
    at = sizes.choose(less(at, low), from_far_back, low, at);
    return sizes.choose(less(high, at), at.least() >= kFar, high, at);
  };
  step = std::clamp<i64>(step, -(i64{1} << 56), i64{1} << 56);
  const Dim first = place(start, 0, step > 0 ? size : size - 1);
  // ONNX Runtime takes the largest end as "to the end" backwards too.
  const Dim last = step > 0 ? place(end, 0, size) : end.least() >= INT32_MAX ? -1 : place(end, -1, size - 1);
  const Dim span = step > 0 ? last - first : sizes.choose(less(0, size), true, first - last, 0);
  return slice(x, axis, first, quotient_up(sizes.choose(less(span, 0), false, 0, span), std::abs(step)), step);
}

Results slice_ranges(const Call& call) {
  Ref x = call.input(0);
  const Dims starts = call.list("starts", 1);
  const Dims ends = call.list("ends", 2);
  Axes axes = checked_axes(call.fixed(call.list("axes", 3)), x.rank());
  if (axes.empty()) axes = axes_between(0, std::min(static_cast<int>(starts.size()), x.rank()));
  std::vector<i64> steps = call.fixed(call.list("", 4));
  if (steps.empty()) steps.resize(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    invalid("its starts, ends, axes and steps differ in length");
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) invalid("it has a step of 0");
    x = slice_range(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Results split(const Call& call) {
  const Ref x = call.input(0, 1);
  const int axis = call.axis(x.rank(), 0);
  const auto count = static_cast<i64>(call.output_count());
  Dims lengths = call.list("split", 1);
  if (lengths.empty() && count > 0) {
    lengths.resize(count, call.opset >= 18 ? quotient_up(x.dim(axis), count) : quotient(x.dim(axis), count));
    if (call.opset >= 18) lengths.back() = x.dim(axis) - lengths.front() * (count - 1);
  }
  if (std::ssize(lengths) != count) invalid("it has {} lengths for {} outputs", lengths.size(), count);
  Dims starts{0};
  for (const Dim length : lengths) starts.push_back(starts.back() + length);
  call.graph.require_equal(x.dim(axis), starts.back(), "cannot split {} into {}", {{x.dim(axis)}, lengths});
  std::vector<Ref> parts;
  for (i64 i = 0; i < count; ++i) parts.push_back(slice(x, axis, starts[i], lengths[i]));
  return Results(std::move(parts));
}

Results concatenate(const Call& call) {
  const std::vector<Ref>& parts = call.all_inputs();
  return concat(parts, call.axis(std::ranges::max(parts, {}, &Ref::rank).rank()));
}

Results expand(const Call& call) {
  const Ref x = call.input(0);
  return broadcast_to(x, broadcast_dims(call.graph, x.dims(), call.host(1)));
}

Results tile(const Call& call) {
  Ref x = call.input(0);
  const Dims repeats = call.host(1);
  if (std::cmp_not_equal(repeats.size(), x.rank())) invalid("it has {} repeats for rank {}", repeats.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims dims = x.dims();
    dims.insert(dims.begin() + axis, repeats[axis]);
    x = merge_axes(broadcast_to(unsqueeze(x, axis), dims), axis, axis + 2);
  }
  return x;
}

Results pad_edges(const Call& call) {
  const Ref x = call.input(0);
  const Dims amounts = call.list("pads", 1);
  const Axes axes = call.has_input(3) ? checked_axes(call.fixed(call.host(3)), x.rank()) : axes_between(0, x.rank());
  if (amounts.size() != 2 * axes.size()) invalid("it has {} pads for {} axes", amounts.size(), axes.size());
  Dims begins(x.rank(), 0);
  Dims ends(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    begins[axes[i]] = amounts[i];
    ends[axes[i]] = amounts[i + axes.size()];
  }
  const bool given = call.has_input(2) && call.input(2).count() != 0;
  const Ref fill = given ? with_dims(call.alike(2), Dims(call.input(2).rank(), 1)) : scalar(x, call.real("value", 0));
  return pad(x, begins, ends, call.choice<kernels::Padding>("mode", {"constant", "edge", "reflect", "wrap"}), fill);
}

Results centre_crop_pad(const Call& call) {
  const Ref x = call.input(0);
  const Dims target = call.host(1);
  const Axes axes =
      call.find("axes") != nullptr ? checked_axes(call.integers("axes"), x.rank()) : axes_between(0, x.rank());
  if (target.size() != axes.size()) invalid("it has {} sizes for {} axes", target.size(), axes.size());
  Dims begins(x.rank(), 0);
  Dims ends(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = target[i] - x.dim(axes[i]);
    begins[axes[i]] = apply(Opcode::kDiv, Type::kInt64, Type::kInt64, growth, 2);
    ends[axes[i]] = growth - begins[axes[i]];
  }
  return pad(x, begins, ends);
}

Dim divided(Graph& graph, Dim size, Dim block) {
  graph.require(equal(quotient(size, block) * block, size), "{} is not a multiple of {}", {{size}, {block}});
  return quotient(size, block);
}

Results depth_to_space(const Call& call) {
  const Ref x = call.input(0, 4, 4);
  const Dim block = call.count("blocksize");
  const Dim channels = divided(call.graph, x.dim(1), block * block);
  const Ref moved = call.choice("mode", {"DCR", "CRD"}) == 0
                        ? transpose(regroup(x, 1, 2, {block, block, channels}), {0, 3, 4, 1, 5, 2})
                        : transpose(regroup(x, 1, 2, {channels, block, block}), {0, 1, 4, 2, 5, 3});
  return merge_axes(merge_axes(moved, 4, 6), 2, 4);
}

Results space_to_depth(const Call& call) {
  const Ref x = call.input(0, 4, 4);
  const Dim block = call.count("blocksize");
  const Ref blocks =
      regroup(x, 2, 4, {divided(call.graph, x.dim(2), block), block, divided(call.graph, x.dim(3), block), block});
  return merge_axes(transpose(blocks, {0, 3, 5, 1, 2, 4}), 1, 4);
}

Results range(const Call& call) {
  const Type type = call.input(0).type();
  const auto scalar_input = [&](std::size_t i) {
    return reshape(with_dims(call.alike(i), Dims(call.input(i).rank(), 1)), {});
  };
  Dim count;
  if (is_real(type)) {
    const auto real = [](Opcode op, Dim a, Dim b) { return apply(op, Type::kDouble, Type::kDouble, a, b); };
    const Dim span = real(Opcode::kSub, call.host_scalar(1, Type::kDouble), call.host_scalar(0, Type::kDouble));
    const Dim steps = real(Opcode::kCeil, real(Opcode::kDiv, span, call.host_scalar(2, Type::kDouble)), 0);
    count = apply(Opcode::kCast, Type::kDouble, Type::kInt64, steps);
  } else {
    call.graph.require(1 - equal(call.host_scalar(2), 0), "it has a step of 0");
    count = 0 - quotient(call.host_scalar(0) - call.host_scalar(1), call.host_scalar(2));
    if (call.host_scalar(2) == 1) count = call.host_scalar(1) - call.host_scalar(0);
  }
  Ref values = cast(indices(call.graph, call.graph.sizes->choose(less(count, 0), false, 0, count)), type);
  if (uniform_number(scalar_input(2)) != 1) values = values * scalar_input(2);
  return uniform_number(scalar_input(0)) != 0 ? values + scalar_input(0) : values;
}

/// Each element's column less its row.
Ref diagonals(Ref x) {
  return indices(x.graph(), x.dim(-1)) - indices(x.graph(), x.dim(-2), 1);
}

Results triangle(const Call& call) {
  const Ref x = call.input(0, 2);
  const Ref k =
      call.has_input(1) ? reshape(with_dims(call.input(1), Dims(call.input(1).rank(), 1)), {}) : integer(call.graph, 0);
  const Ref kept = call.flag("upper", true) ? map(Opcode::kLessOrEqual, k, diagonals(x))
                                            : map(Opcode::kLessOrEqual, diagonals(x), k);
  return where(kept, x, scalar(x, 0));
}

Results eye(const Call& call) {
  const Ref x = call.input(0, 2, 2);
  return cast(map(Opcode::kEqual, diagonals(x), integer(call.graph, call.integer("k", 0))),
              call.type("dtype", x.type()));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Constant", constant, 0, constant_obstacle},
    {"ConstantOfShape", constant_of_shape, 0b1},
    {"Identity", [](const Call& call) -> Results { return call.input(0); }},
    {"Shape", shape},
    {"Size", [](const Call& call) -> Results { return integer(call.graph, call.input(0).count()); }},
    {"Reshape", reshape_to, 0b10},
    {"Flatten", flatten},
    {"Squeeze", squeeze, 0b10},
    {"Unsqueeze", unsqueeze_axes, 0b10},
    {"Transpose", transpose_axes},
    {"Slice", slice_ranges, 0b11110},
    {"Split", split, 0b10},
    {"Concat", concatenate},
    {"Expand", expand, 0b10},
    {"Tile", tile, 0b10},
    {"Pad", pad_edges, 0b1010},
    {"CenterCropPad", centre_crop_pad, 0b10},
    {"DepthToSpace", depth_to_space},
    {"SpaceToDepth", space_to_depth},
    {"Range", range, 0b111},
    {"Trilu", triangle},
    {"EyeLike", eye},
});

}  // namespace

Family shape_operators() {
  return kOperators;
}

}  // namespace iw::ops
