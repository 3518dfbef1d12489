#pragma once

// Makes an fp32 graph run its products on halves. It follows the other passes, so that the graph's weights are either
// those of the fp32 graph, or those rounded.

#include <set>

#include "passes/magnitudes.hpp"
#include "passes/passes.hpp"

namespace iw::passes {

/// What is known of a model beside its graph. It only grows, and each graph is then as wide as the last or wider.
struct Ranges {
  /// By their place among the model's inputs.
  std::set<std::size_t> large_inputs;
  /// Nodes, by `Origin::output`, whose results are stored as floats.
  std::set<std::string> large_results;
  /// Those that compute on floats too.
  std::set<std::string> wide_nodes;
  ConstantMagnitudes constants;
};

struct Narrowed {
  struct Exception {
    int origin;
    const char* reason;
  };

  /// With none, the graph is as it was.
  int half_products = 0;
  /// The products that are left on floats.
  std::vector<Exception> exceptions;
};

/// Inputs and outputs keep their types. A value becomes a half only in a map, an epilogue or a norm, which can tell
/// when it overflows.
Narrowed narrow_to_half(Graph& graph, const Options& options, Ranges& ranges);

}  // namespace iw::passes
