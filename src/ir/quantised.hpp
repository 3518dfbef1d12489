#pragma once

// Builds what quantised models need. A level is a quantised integer, whatever type holds it.

#include "ir/build.hpp"

namespace iw::ir {

/// Whether a scale is so far from 0 and from overflow that a product or a quotient of two is too.
bool is_ordinary_scale(double scale);

/// A scale or a zero in one of `Dequantise`'s forms, so that it broadcasts against `like`.
Ref spread_over(Ref parameter, Ref like, int axis, i64 block);

/// Of a `Dequantise`'s result: its levels less its zero, as that type.
Ref centred_levels(Ref dequantised, Type type);

/// The inputs of a `QuantisedLinear` of x by `levels` of int8 or uint8, with their zeros given to them or to `op`.
/// `zeros` is nothing, a number, or floats with the columns as their last axis.
std::vector<Ref> quantised_linear_inputs(QuantisedLinear& op, Ref x, Ref levels, Ref zeros);

/// Adds the node, whose result has the input's leading dimensions.
Ref quantised_linear(const QuantisedLinear& op, std::vector<Ref> inputs, Type type);

}  // namespace iw::ir
