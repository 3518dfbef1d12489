#pragma once

// How large a graph's values are likely to be, as far as its constants tell. Inputs are taken to be of order 1.

#include <unordered_map>

#include "ir/graph.hpp"

namespace iw::passes {

constexpr double kLargestHalf = 65504;

struct Magnitude {
  double most = 1;     // of the finite elements
  double typical = 1;  // their root mean square
  double least = 1;    // of a constant's, if that is below 1 and is not 0

  [[nodiscard]] bool is_huge() const noexcept { return most > kLargestHalf; }
  /// Halves lose bits below 2^-14.
  [[nodiscard]] bool is_faint() const noexcept { return typical > 0 && typical < 0x1p-13; }
  [[nodiscard]] bool fits_half() const noexcept { return !is_huge() && !is_faint(); }
};

/// By a constant's key. It outlasts the bytes of large ones.
using ConstantMagnitudes = std::unordered_map<ir::u64, Magnitude>;

/// By each value's id. These are estimates: large constants are sampled.
std::vector<Magnitude> estimate_magnitudes(const ir::Graph& graph, ConstantMagnitudes& constants);

}  // namespace iw::passes
