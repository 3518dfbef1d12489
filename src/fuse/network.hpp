#pragma once

// The part of a graph that indwell can run itself, between reading the model and writing its replacement.

#include <string_view>
#include <unordered_set>
#include <vector>

#include "cuda/conv/layer.hpp"
#include "cuda/conv/pack.hpp"
#include "fuse/constants.hpp"
#include "fuse/formula.hpp"
#include "fuse/graph.hpp"

namespace iw::fuse {

using cuda::conv::Kind;
using cuda::conv::Layer;
using cuda::conv::Operand;
using cuda::conv::Term;

/// A tensor known to be a batch of images with this many channels.
struct Value {
  std::string_view name;
  int channels = 0;
  bool half = false;
  bool pooled = false;    // one pixel an image
  int step = -1;          // what makes it; -1 for ONNX Runtime
  int reads = 0;          // by steps
  bool exported = false;  // ONNX Runtime or the caller reads it
};

/// A layer in the making. Its operands number the network's values.
struct Step {
  Layer layer;
  cuda::conv::Constants constants;
  Formula formula;
  int output = -1;
  std::size_t position = 0;  // the node whose place it takes
  bool live = true;

  template <typename Visit>
  void for_each_operand(Visit visit) {
    for (Term& term : layer.terms) {
      visit(term.value);
      if (term.gate.present()) visit(term.gate);
    }
    if (layer.residual.value.present()) visit(layer.residual.value);
  }
};

struct Network {
  std::vector<Value> values;
  std::vector<Step> steps;                      // each after those that it reads
  std::vector<bool> kept_nodes;                 // ONNX Runtime still runs these
  std::unordered_set<std::string_view> wanted;  // by the kept nodes or the caller
};

/// Makes a step of each node that the kernels can run, and drops what is then unread.
Network lift(const Graph& graph, ConstantTable& constants);

/// Joins steps into as few as give the same results.
void merge(Network& network);

}  // namespace iw::fuse
