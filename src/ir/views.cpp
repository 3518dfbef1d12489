// The part of build.hpp that makes and moves elements, and computes none.

#include <algorithm>
#include <numeric>

#include "ir/build.hpp"
#include "kernels/pointwise/arguments.hpp"

namespace iw::ir {
namespace {

bool is_small(const Dims& dims) {
  return std::ranges::all_of(dims,
                             [](Dim dim) { return dim.known() && dim.value() >= 0 && dim.value() <= kMostFolded; }) &&
         std::accumulate(dims.begin(), dims.end(), 1.0, [](double n, Dim dim) { return n * dim.most(); }) <=
             kMostFolded;
}

std::vector<i64> strides_of(Ref small) {
  std::vector<i64> strides(small.rank(), 1);
  for (int axis = small.rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * small.dim(axis).value();
  return strides;
}

/// A view of a value whose contents are known.
Ref rearranged(Ref x, Dims dims, i64 offset, const std::vector<i64>& strides) {
  Dims contents;
  for (i64 index = 0; index < product(dims).value(); ++index) {
    i64 at = offset;
    for (i64 axis = std::ssize(dims) - 1, rest = index; axis >= 0; rest /= dims[axis--].value()) {
      at += rest % dims[axis].value() * strides[axis];
    }
    // Only a run that fails a requirement has a place outside.
    contents.push_back(at >= 0 && at < std::ssize(*x->contents) ? (*x->contents)[at] : 0);
  }
  return x.graph().add_literal({x.type(), std::move(dims)}, std::move(contents));
}

/// A reshape, as a split of its input's axes into `finer` ones and then a merge.
struct Regrouping {
  Dims finer;
  Axes firsts;  // for each axis of the result, and for the end: where its own begin among those
};

/// Nothing if it merges none, or if the sizes do not show how.
std::optional<Regrouping> regrouping_of(Ref x) {
  if (!x.made_by<Reshape>()) return std::nullopt;
  const Sizes& sizes = *x.graph().sizes;
  Regrouping made{x.input(0).dims(), {}};
  Dims& finer = made.finer;
  int next = 0;
  for (const Dim dim : x.dims()) {
    made.firsts.push_back(next);
    for (Dim merged = 1; !sizes.same(merged, dim); merged = merged * finer[next++]) {
      if (next == std::ssize(finer)) return std::nullopt;
      const auto part = exact_quotient(dim, merged);
      const auto rest = part ? exact_quotient(finer[next], *part) : std::nullopt;
      if (!rest || *rest == 1 || *rest == 0) continue;
      finer[next] = *rest;
      finer.insert(finer.begin() + next, *part);
    }
  }
  made.firsts.push_back(next);
  // More axes than a fast map has would slow the copy, if one is still needed.
  const bool fits = next <= std::max(x.input(0).rank(), kernels::kMostMapAxes);
  return next == std::ssize(finer) && next > x.rank() && fits ? std::optional(std::move(made)) : std::nullopt;
}

Dim broadcast_dim(Graph& graph, Dim a, Dim b, const std::vector<Dims>& shown) {
  constexpr const char* kMessage = "cannot broadcast {} against {}";
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Sizes& sizes = *graph.sizes;
  if (a != b && (a.depends_on_data() || b.depends_on_data())) {
    graph.require(either(equal(a, b), either(equal(a, 1), equal(b, 1))), kMessage, shown);
    return a.known() ? a : b.known() ? b : select(equal(a, 1), b, a);
  }
  if (sizes.assume_equal(a, b)) return b.known() ? b : a;
  if (sizes.assume(equal(a, 1), false)) return b;
  graph.require(equal(b, 1), kMessage, shown);
  return a;
}

Ref index_elements(Ref table, Ref chosen, int axis, Ref updates, std::optional<Opcode> merge) {
  if (chosen.rank() != table.rank()) invalid("its indices have rank {}, and its data {}", chosen.rank(), table.rank());
  Axes follows = axes_between(0, table.rank());
  follows[axis] = -1;
  for (const int other : follows) {
    if (other < 0) continue;
    table.graph().require(at_most(chosen.dim(other), table.dim(other)),
                          "indices of shape {} reach past data of shape {}", {chosen.dims(), table.dims()});
  }
  return table.graph().add(Index{{axis}, follows, merge}, {table, unsqueeze(chosen, chosen.rank()), updates},
                           table.type(), updates ? table.dims() : chosen.dims());
}

}  // namespace

Axes axes_between(int first, int end) {
  Axes axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Ref scalar(Graph& graph, Type type, double value) {
  return graph.add_literal({type, {}}, {kernels::cast_real(value, type)});
}

Ref scalar(Ref like, double value) {
  return scalar(like.graph(), like.type(), value);
}

Ref integer(Graph& graph, Dim value) {
  return graph.add_literal({Type::kInt64, {}}, {value});
}

Ref integers(Graph& graph, Dims values) {
  const Dims dims{std::ssize(values)};
  return graph.add_literal({Type::kInt64, dims}, std::move(values));
}

Ref filled(Graph& graph, Type type, double value, Dims dims) {
  return broadcast_to(scalar(graph, type, value), dims);
}

Ref indices(Graph& graph, Dim count, int trailing) {
  Dims dims(trailing + 1, 1);
  dims[0] = count;
  if (!is_small({count})) return reshape(graph.add(Generate{}, {}, Type::kInt64, {count}), dims);
  const Axes numbers = axes_between(0, static_cast<int>(count.value()));
  return graph.add_literal({Type::kInt64, dims}, Dims(numbers.begin(), numbers.end()));
}

std::optional<Dim> uniform_element(Ref x) {
  while (x->producer != nullptr && is_view(x->producer->op)) x = x.input(0);
  if (!x->contents || x->contents->empty()) return std::nullopt;
  const Dims& all = *x->contents;
  return std::ranges::count(all, all[0]) == std::ssize(all) ? std::optional(all[0]) : std::nullopt;
}

std::optional<double> uniform_number(Ref x) {
  const auto element = uniform_element(x);
  if (!element || !element->known()) return std::nullopt;
  return kernels::as_double(kernels::cast(element->value(), x.type(), Type::kDouble));
}

Dims host_elements(Ref x) {
  constexpr i64 kMostRead = 1 << 16;
  if (x->contents) return *x->contents;
  Graph& graph = x.graph();
  const i64 count = graph.sizes->fix(x.count());
  if (count > kMostRead) uncovered("it takes {} numbers as parameters, above {}", count, kMostRead);
  if (const auto element = uniform_element(x); element || count == 0) return Dims(count, element.value_or(0));
  Dims elements;
  if (x->constant && !x->constant->dropped) {
    for (i64 i = 0; i < count; ++i) elements.emplace_back(element_of(*x->constant, x.type(), i));
    return elements;
  }
  if (!x->read_back.empty()) return x->read_back;
  // Exporters join a computed size with known ones, which should stay known.
  if (x.made_by<Reshape>() || (x.made_by<Concat>() && x.rank() == 1)) {
    for (const Ref part : x->producer->inputs) std::ranges::copy(host_elements(part), std::back_inserter(elements));
    return elements;
  }
  graph.add_node(ReadBack{graph.sizes->symbols(), static_cast<int>(count)}, {x}, {});
  ++graph.stage;
  const bool truth = x.type() == Type::kBool;
  for (i64 i = 0; i < count; ++i)
    elements.push_back(graph.sizes->add_symbol(truth ? 0 : -1e19, truth ? 1 : 1e19, 0, true));
  if (graph.when == 1) x->read_back = elements;
  return elements;
}

Ref reshape(Ref x, Dims dims) {
  if (x.made_by<Reshape>() && !x->contents) x = x.input(0);
  if (dims == x.dims()) return x;
  if (x->contents && is_small(dims) && product(dims) == x.count()) {
    return x.graph().add_literal({x.type(), std::move(dims)}, *x->contents);
  }
  return x.graph().add(Reshape{}, {x}, x.type(), std::move(dims));
}

Ref transpose(Ref x, Axes order) {
  if (std::ranges::is_sorted(order)) return x;
  Dims dims;
  for (const int axis : order) dims.push_back(x.dim(axis));
  if (x->contents) {
    std::vector<i64> strides;
    for (const int axis : order) strides.push_back(strides_of(x)[axis]);
    return rearranged(x, std::move(dims), 0, strides);
  }
  if (const auto* earlier = x.made_by<Transpose>()) {
    for (int& axis : order) axis = earlier->order[axis];
    return transpose(x.input(0), std::move(order));
  }
  // A merge that needs a copy may be undone by the next reshape, so it goes last.
  if (const auto parts = regrouping_of(x)) {
    Axes finer;
    for (const int axis : order) {
      for (int each = parts->firsts[axis]; each < parts->firsts[axis + 1]; ++each) finer.push_back(each);
    }
    return reshape(transpose(reshape(x.input(0), parts->finer), std::move(finer)), std::move(dims));
  }
  return x.graph().add(Transpose{std::move(order)}, {x}, x.type(), std::move(dims));
}

Ref move_axis(Ref x, int from, int to) {
  Axes order = axes_between(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, std::move(order));
}

bool takes_whole_axis(Ref part, int axis) {
  const Slice& op = *part.made_by<Slice>();
  return op.starts[axis] == 0 && op.steps[axis] == 1 && part.dim(axis) == part.input(0).dim(axis);
}

Ref slice(Ref x, int axis, Dim start, Dim length, Dim step) {
  if (start == 0 && step == 1 && x.graph().sizes->same(length, x.dim(axis))) return x;
  Dims dims = x.dims();
  dims[axis] = length;
  if (length == 1) step = 1;
  if (x->contents && is_small(dims) && is_small({start}) && step.known() && std::abs(step.most()) <= kMostFolded) {
    std::vector<i64> strides = strides_of(x);
    const i64 offset = start.value() * strides[axis];
    strides[axis] *= step.value();
    return rearranged(x, std::move(dims), offset, strides);
  }
  Slice op{Dims(x.rank(), 0), Dims(x.rank(), 1)};
  op.starts[axis] = start;
  op.steps[axis] = step;
  return x.graph().add(std::move(op), {x}, x.type(), std::move(dims));
}

Ref pick(Ref x, int axis, Dim index) {
  return regroup(slice(x, axis, index, 1), axis, axis + 1, {});
}

Ref reverse(Ref x, int axis) {
  return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Ref unsqueeze(Ref x, int axis) {
  return regroup(x, axis, axis, {1});
}

Ref regroup(Ref x, int first, int end, const Dims& with) {
  if (first < 0 || end < first || end > x.rank()) invalid("an input of shape {} has too few axes", to_text(x.dims()));
  Dims dims = x.dims();
  dims.insert(dims.erase(dims.begin() + first, dims.begin() + end), with.begin(), with.end());
  return reshape(x, std::move(dims));
}

Ref merge_axes(Ref x, int first, int end) {
  return regroup(x, first, end, {product(std::span(x.dims()).subspan(first, end - first))});
}

Dims broadcast_dims(Graph& graph, const Dims& a, const Dims& b) {
  if (a == b) return a;
  const std::vector<Dims> shown{a, b};
  Dims dims(std::max(a.size(), b.size()));
  for (std::size_t back = 1; back <= dims.size(); ++back) {
    const auto of = [back](const Dims& each) { return back <= each.size() ? each[each.size() - back] : 1; };
    dims[dims.size() - back] = broadcast_dim(graph, of(a), of(b), shown);
  }
  return dims;
}

Ref broadcast_to(Ref x, const Dims& dims) {
  if (x.dims() == dims) return x;
  Graph& graph = x.graph();
  const auto added = static_cast<int>(dims.size()) - x.rank();
  if (added < 0) invalid("cannot broadcast {} to {}", to_text(x.dims()), to_text(dims));
  bool grows = false;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const Dim own = axis < added ? 1 : x.dim(axis - added);
    const bool decidable = own != 1 && !own.depends_on_data() && !dims[axis].depends_on_data();
    if (own == dims[axis] || (decidable && graph.sizes->assume_equal(own, dims[axis]))) continue;
    graph.require(either(equal(own, 1), equal(own, dims[axis])), "cannot broadcast {} to {}", {x.dims(), dims});
    grows = true;
  }
  x = regroup(x, 0, 0, Dims(added, 1));
  if (!grows) return x;
  if (x->contents && is_small(dims)) {
    std::vector<i64> strides = strides_of(x);
    for (int axis = 0; axis < x.rank(); ++axis) strides[axis] *= x.dim(axis) == 1 ? 0 : 1;
    return rearranged(x, dims, 0, strides);
  }
  return graph.add(Expand{}, {x}, x.type(), dims);
}

Ref along_channels(Ref vector, int rank) {
  Dims dims(std::max(rank - 1, 1), 1);
  dims[0] = vector.count();
  return reshape(vector, std::move(dims));
}

Ref concat(const std::vector<Ref>& given, int axis) {
  Graph& graph = given.front().graph();
  std::vector<Ref> parts;
  // Exporters join in empty vectors, whatever the rank of the rest.
  std::ranges::copy_if(given, std::back_inserter(parts), [axis](Ref part) {
    return part.dims() != Dims{0} && (axis >= part.rank() || part.dim(axis) != 0);
  });
  if (parts.empty()) return given.front();
  Dims dims = parts.front().dims();
  Dim length = 0;
  for (const Ref part : parts) {
    if (part.type() != parts[0].type()) invalid("it joins {} and {}", name_of(parts[0].type()), name_of(part.type()));
    if (part.rank() != parts[0].rank() || axis >= part.rank()) {
      invalid("cannot concatenate {} and {} on axis {}", to_text(parts[0].dims()), to_text(part.dims()), axis);
    }
    for (int other = 0; other < part.rank(); ++other) {
      if (other == axis || dims[other] == part.dim(other)) continue;
      graph.require_equal(dims[other], part.dim(other), "cannot concatenate {} and {}", {parts[0].dims(), part.dims()});
      if (part.dim(other).known()) dims[other] = part.dim(other);
    }
    length = length + part.dim(axis);
  }
  if (parts.size() == 1) return parts[0];
  dims[axis] = length;
  if (!is_small(dims) || !std::ranges::all_of(parts, [](Ref part) { return part->contents.has_value(); })) {
    return graph.add(Concat{axis}, parts, parts[0].type(), std::move(dims));
  }
  const i64 rows = product(std::span(dims).first(axis)).value();
  Dims contents;
  for (i64 row = 0; row < rows; ++row) {
    for (const Ref part : parts) {
      const i64 run = part.count().value() / rows;
      contents.insert(contents.end(), part->contents->begin() + row * run, part->contents->begin() + (row + 1) * run);
    }
  }
  contents.resize(product(dims).value());
  return graph.add_literal({parts[0].type(), std::move(dims)}, std::move(contents));
}

Ref pad(Ref x, const Dims& begins, const Dims& ends, kernels::Padding padding, Ref fill) {
  Graph& graph = x.graph();
  Pad op{{}, padding};
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto cropped = [&](Dim amount) { return graph.sizes->choose(less(amount, 0), false, 0 - amount, 0); };
    const Dim first = cropped(begins[axis]);
    const Dim kept = x.dim(axis) - first - cropped(ends[axis]);
    graph.require(at_most(0, kept) * at_most(0, first), "it crops more than there is of {}", {x.dims()});
    op.begins.push_back(begins[axis] + first);
    dims.push_back(x.dim(axis) + begins[axis] + ends[axis]);
    if (padding != kernels::Padding::kConstant) {
      graph.require(either(less(0, kept), equal(dims.back(), 0)), "it cannot extend the empty axis of {}", {x.dims()});
    }
    x = slice(x, axis, first, kept);
  }
  if (dims == x.dims()) return x;
  return graph.add(std::move(op), {x, fill ? reshape(fill, {}) : scalar(x, 0)}, x.type(), std::move(dims));
}

Ref pad_axis(Ref x, int axis, Dim begin, Dim end) {
  Dims begins(x.rank(), 0);
  Dims ends(x.rank(), 0);
  begins[axis] = begin;
  ends[axis] = end;
  return pad(x, begins, ends);
}

Ref gather(Ref table, Ref chosen, int axis) {
  Graph& graph = table.graph();
  const Dim size = table.dim(axis);
  const bool on_host =
      chosen->contents && !chosen->contents->empty() && std::ranges::none_of(*chosen->contents, &Dim::depends_on_data);
  if (on_host && (chosen->contents->size() == 1 || table->contents)) {
    std::vector<Ref> parts;
    for (const Dim given : *chosen->contents) {
      const Dim index = graph.sizes->choose(less(given, 0), false, given + size, given);
      graph.require(at_most(0, index) * less(index, size), "index {} is outside an axis of {}", {{given}, {size}});
      parts.push_back(slice(table, axis, index, 1));
    }
    return regroup(concat(parts, axis), axis, axis + 1, chosen.dims());
  }
  Dims dims = table.dims();
  dims.insert(dims.erase(dims.begin() + axis), chosen.dims().begin(), chosen.dims().end());
  Axes follows = axes_between(0, table.rank());
  follows.insert(follows.erase(follows.begin() + axis), chosen.rank(), -1);
  Dims listed = dims;
  listed.emplace_back(1);
  const Ref spread = regroup(chosen, chosen.rank(), chosen.rank(), Dims(table.rank() - axis, 1));
  return graph.add(Index{{axis}, follows}, {table, broadcast_to(spread, listed)}, table.type(), std::move(dims));
}

Ref gather_elements(Ref table, Ref chosen, int axis) {
  return index_elements(table, chosen, axis, {}, std::nullopt);
}

Ref scatter_elements(Ref table, Ref chosen, Ref updates, int axis, Opcode merge) {
  if (updates.rank() != chosen.rank())
    invalid("its updates have rank {}, and its indices {}", updates.rank(), chosen.rank());
  for (int each = 0; each < chosen.rank(); ++each) {
    table.graph().require_equal(chosen.dim(each), updates.dim(each), "its indices are {}, and its updates {}",
                                {chosen.dims(), updates.dims()});
  }
  return index_elements(table, chosen, axis, updates, merge);
}

Ref places_of(Ref mask) {
  Graph& graph = mask.graph();
  const Dim length = mask.dim(0);
  // With one more place, the count is the last of the running sums, and unset elements have somewhere to go.
  const Ref before =
      graph.add(Scan{.exclusive = true}, {pad_axis(cast(mask, Type::kInt64), 0, 0, 1)}, Type::kInt64, {length + 1});
  const Dim count = maximum(host_elements(pick(before, 0, length)).front(), 0);
  const Ref targets = where(mask, slice(before, 0, 0, length), integer(graph, count));
  return slice(scatter_elements(filled(graph, Type::kInt64, 0, {count + 1}), targets, indices(graph, length), 0), 0, 0,
               count);
}

}  // namespace iw::ir
