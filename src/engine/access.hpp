#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace iw::engine {

using ir::Axes;
using ir::Dim;
using ir::Dims;
using ir::Sizes;
using kernels::i64;
using kernels::Type;
using kernels::u32;
using kernels::u64;

/// How a step reads or writes a tensor in a buffer. Offsets and strides count elements.
struct Access {
  int buffer = -1;
  Type type = Type::kNone;
  Dim offset = 0;
  Dims dims{};
  Dims strides{};  // 0 where the dimension is the number 1
  /// The axis whose elements are adjacent and followed by zeros up to a whole chunk, or -1.
  int padded = -1;
  /// It has each element that the buffer's writer wrote, once.
  bool whole = true;

  explicit operator bool() const noexcept { return buffer >= 0; }
  [[nodiscard]] int rank() const noexcept { return static_cast<int>(dims.size()); }
  [[nodiscard]] bool known() const;
  bool operator==(const Access&) const = default;
};

constexpr int chunk_elements(Type type) {
  return kernels::kChunkBytes / bytes_of(type);
}

/// Dense in `order`, outermost first, with the last of those padded if `pads`. `count` receives the elements.
Access laid_out(Type type, Dims dims, const Axes& order, bool pads, Dim& count);
Access permuted(const Access& x, const Axes& order);
/// Nothing if the strides do not allow it. The counts of elements must be equal.
std::optional<Access> reshaped(const Access& x, const Dims& dims, Sizes& sizes);
/// Its axes from the outermost in memory to the innermost.
Axes order_of(const Access& x, Sizes& sizes);
Axes inverse(const Axes& order);

bool is_dense(const Access& x, Sizes& sizes);
/// The distance between its rows, if the last axis is adjacent, in whole aligned chunks, and the rows are evenly
/// spaced.
std::optional<Dim> pitch_of(const Access& x, Sizes& sizes);

}  // namespace iw::engine
