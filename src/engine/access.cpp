#include "engine/access.hpp"

#include <algorithm>
#include <ranges>

#include "ir/build.hpp"

namespace iw::engine {
namespace {

Axes without_ones(const Dims& dims) {
  Axes axes;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// Gives the axes `to` of `y` the elements of the axes `from` of `x`.
bool regroup(const Access& x, std::span<const int> from, Access& y, std::span<const int> to, Sizes& sizes) {
  if (from.empty() || to.empty()) return true;  // they are all 1 in any run with elements
  for (std::size_t i = 1; i < from.size(); ++i) {
    if (x.strides[from[i - 1]] != x.strides[from[i]] * x.dims[from[i]]) return false;
  }
  if (from.size() == 1 && to.size() == 1 && sizes.same(x.dims[from[0]], y.dims[to[0]])) {
    y.dims[to[0]] = x.dims[from[0]];  // which the strides are written in
    if (x.padded == from[0]) y.padded = to[0];
  }
  Dim stride = x.strides[from.back()];
  for (const int axis : std::views::reverse(to)) {
    y.strides[axis] = stride;
    stride = stride * y.dims[axis];
  }
  return true;
}

}  // namespace

bool Access::known() const {
  return offset.known() && std::ranges::all_of(dims, &Dim::known) && std::ranges::all_of(strides, &Dim::known);
}

Access laid_out(Type type, Dims dims, const Axes& order, bool pads, Dim& count) {
  Access x{.type = type, .dims = std::move(dims), .strides = Dims(order.size(), 0)};
  count = 1;
  for (const int axis : std::views::reverse(order)) {
    if (x.dims[axis] != 1) x.strides[axis] = count;
    Dim length = x.dims[axis];
    if (pads && axis == order.back()) length = quotient_up(length, chunk_elements(type)) * chunk_elements(type);
    if (length != x.dims[axis]) x.padded = axis;
    count = count * length;
  }
  return x;
}

Access permuted(const Access& x, const Axes& order) {
  Access y = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    y.dims[axis] = x.dims[order[axis]];
    y.strides[axis] = x.strides[order[axis]];
    if (order[axis] == x.padded) y.padded = axis;
  }
  return y;
}

std::optional<Access> reshaped(const Access& x, const Dims& dims, Sizes& sizes) {
  if (dims == x.dims) return x;
  Access y{x.buffer, x.type, x.offset, dims, Dims(dims.size(), 0), -1, x.whole};
  if (x.padded >= 0 && x.padded == x.rank() - 1 && x.dims.back() == 1 && !dims.empty() && dims.back() == 1)
    y.padded = y.rank() - 1;
  const Axes old_axes = without_ones(x.dims);
  const Axes new_axes = without_ones(dims);
  std::span<const int> from = old_axes;
  std::span<const int> to = new_axes;
  while (!from.empty() && !to.empty() && sizes.same(x.dims[from.back()], dims[to.back()])) {
    regroup(x, from.last(1), y, to.last(1), sizes);
    from = from.first(from.size() - 1);
    to = to.first(to.size() - 1);
  }
  // Each group ends where the products are sure to be equal, or else with the axes.
  while (!from.empty() && !to.empty()) {
    std::size_t taken = 1;
    std::size_t given = 1;
    for (Dim a = x.dims[from[0]], b = dims[to[0]]; !sizes.same(a, b) && (taken < from.size() || given < to.size());) {
      if (given == to.size() || (taken < from.size() && sizes.typical(a) < sizes.typical(b))) {
        a = a * x.dims[from[taken++]];
      } else {
        b = b * dims[to[given++]];
      }
    }
    if (!regroup(x, from.first(taken), y, to.first(given), sizes)) return std::nullopt;
    from = from.subspan(taken);
    to = to.subspan(given);
  }
  return y;
}

Axes order_of(const Access& x, Sizes& sizes) {
  // An axis with no stride stays behind the one before it.
  std::vector<double> ranks;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const double stride = std::abs(static_cast<double>(sizes.typical(x.strides[axis])));
    ranks.push_back(axis == x.padded                 ? 0
                    : x.strides[axis] != 0           ? stride
                    : axis == 0 || ranks.back() <= 1 ? INFINITY
                                                     : ranks.back());
  }
  Axes order = ir::axes_between(0, x.rank());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return ranks[axis]; });
  return order;
}

Axes inverse(const Axes& order) {
  Axes undone(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) undone[order[axis]] = axis;
  return undone;
}

bool is_dense(const Access& x, Sizes& sizes) {
  const auto flat = reshaped(x, {product(x.dims)}, sizes);
  return flat && (flat->strides[0] == 1 || flat->dims[0] == 1);
}

std::optional<Dim> pitch_of(const Access& x, Sizes& sizes) {
  const Dim length = x.dims.back();
  const Dim chunk = chunk_elements(x.type);
  Access firsts = x;
  firsts.dims.pop_back();
  firsts.strides.pop_back();
  const auto rows = reshaped(firsts, {product(firsts.dims)}, sizes);
  const bool in_chunks = x.padded == x.rank() - 1 || (x.strides.back() == 1 && exact_quotient(length, chunk));
  if (!rows || !in_chunks || !exact_quotient(x.offset, chunk)) return std::nullopt;
  const Dim pitch = rows->strides[0];
  return pitch.least() >= 0 && exact_quotient(pitch, chunk) ? std::optional(pitch) : std::nullopt;
}

}  // namespace iw::engine
