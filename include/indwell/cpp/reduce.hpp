// Reductions. Each writes to the caller's tensors, or to new ones on the stream's device.
#pragma once

#include <cstddef>
#include <cstdint>

#include "indwell/c/reduce.h"
#include "indwell/cpp/tensor.hpp"

namespace indwell {

/// As a target, one of the two may be left empty.
struct Ranking {
  Tensor indices{};
  Tensor values{};
};

struct TopKOptions {
  int axis = -1;
  /// The values become probabilities over the whole axis.
  bool softmax = false;
};

namespace detail {

inline const indwell_tensor* optional_target(const Tensor& tensor) {
  return tensor.type() == Type::kUndefined && tensor.native().buffer == nullptr ? nullptr : target(tensor);
}

/// The input's shape with `k` at the axis, or for 0 without it. A wrong axis is left for the C call to refuse.
inline Ranking allocate_ranking(const Stream& stream, const Tensor& input, int axis, std::int64_t k) {
  Shape shape = input.shape();
  const auto rank = static_cast<std::ptrdiff_t>(shape.size());
  if (axis >= -rank && axis < rank) {
    const auto place = shape.begin() + (axis < 0 ? axis + rank : axis);
    if (k == 0) {
      shape.erase(place);
    } else if (k < *place) {
      *place = k;
    }
  }
  return {Tensor::allocate(stream, Type::kInt32, shape), Tensor::allocate(stream, Type::kFloat32, shape)};
}

}  // namespace detail

inline void argmax(const Stream& stream, const Tensor& input, int axis, const Ranking& target) {
  check(indwell_argmax(stream.handle(), &input.native(), axis, detail::optional_target(target.indices),
                       detail::optional_target(target.values)));
}
/// int32 indices and float32 values, of the input's shape without the axis.
inline Ranking argmax(const Stream& stream, const Tensor& input, int axis = -1) {
  Ranking best = detail::allocate_ranking(stream, input, axis, 0);
  argmax(stream, input, axis, best);
  return best;
}

inline void top_k(const Stream& stream, const Tensor& input, std::uint32_t k, TopKOptions options,
                  const Ranking& target) {
  check(indwell_top_k(stream.handle(), &input.native(), options.axis, k, detail::to_switch(options.softmax),
                      detail::optional_target(target.indices), detail::optional_target(target.values)));
}
/// int32 indices and float32 values, greatest first.
inline Ranking top_k(const Stream& stream, const Tensor& input, std::uint32_t k, TopKOptions options = {}) {
  Ranking best = detail::allocate_ranking(stream, input, options.axis, k);
  top_k(stream, input, k, options, best);
  return best;
}

inline void threshold(const Stream& stream, const Tensor& input, float level, const Tensor& mask) {
  check(indwell_threshold(stream.handle(), &input.native(), level, detail::target(mask)));
}
/// A uint8 mask: 255 where the input is greater than `level`, else 0.
inline Tensor threshold(const Stream& stream, const Tensor& input, float level) {
  Tensor mask = Tensor::allocate(stream, Type::kUint8, input.shape());
  threshold(stream, input, level, mask);
  return mask;
}

}  // namespace indwell
