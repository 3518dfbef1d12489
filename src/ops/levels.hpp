#pragma once

// What the operators of quantisation share. Levels between two operators stay floats, and are never stored as bytes
// unless something reads them so.

#include "ops/call.hpp"

namespace iw::ops {

/// How real numbers and levels correspond. The scale and the zero have one of `Dequantise`'s forms.
struct Grid {
  Ref scale;
  Ref zero{};  // of the levels' type
  int axis = 0;
  i64 block = 0;
};

/// A scalar, if x has one element or is known to repeat one. Otherwise x, which may be nothing.
Ref scalar_if_uniform(Ref x);
/// Checks the shapes of a scale and a zero against x's.
Grid checked_grid(Ref x, Ref scale, Ref zero, i64 axis = 0, i64 block = 0);

/// The floats that these levels were before they became integers, or nothing.
Ref levels_as_floats(Ref x);
/// `type` is that of the levels, and has `bits` of them.
Ref quantise(Ref x, const Grid& grid, Type type, int bits);
Ref dequantise(Ref levels, const Grid& grid, Type type = Type::kFloat);

/// The levels, the scale and the zero.
std::vector<Ref> quantise_dynamically(Ref x);

/// Floats that broadcast against the result. A vector goes along the axis that has `trailing` more after it.
Ref scale_of(const Call& call, std::size_t index, int trailing = 0);
/// (a - a_zero) (b - b_zero) scale, as floats. A zero may be nothing.
Ref product_of_levels(Ref a, Ref a_zero, Ref b, Ref b_zero, Ref scale);

/// The first result of one of ONNX's operators.
Ref import_as(const char* name, const Call& call);

/// Makes each field of `bits` along the last axis of x, the lowest first, a byte. The first `count` are kept.
Ref unpack(Ref x, int bits, Dim count);
Ref import_four_bits(Graph& graph, const onnx::Tensor& tensor);

}  // namespace iw::ops
