#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/model_info.hpp"
#include "ir/graph.hpp"
#include "onnx/proto.hpp"

namespace iw::ops {

/// One input of a run. `elements` has those of an input that is read on the host, as `kernels::Scalar`s.
struct Example {
  std::vector<ir::i64> dims;
  std::vector<ir::i64> elements;
  Room room{};
};

struct Imported {
  std::unique_ptr<ir::Graph> graph;
  /// For each input that is read on the host.
  std::vector<ir::Dims> elements;
  /// Why its runs cannot be replayed, or "".
  std::string obstacle;
};

/// A fault of one node. Its code is INVALID_MODEL or UNSUPPORTED.
struct NodeError : Error {
  NodeError(const Error& cause, ir::Origin at)
      : Error(cause.code(), at.label() + ": " + cause.what()), origin(std::move(at)), reason(cause.what()) {}

  ir::Origin origin;
  std::string reason;
};

/// Builds the model's graph for the likely inputs, or for those like `examples`. Without them it may throw
/// `ir::NeedsInputs`. Sizes in the file count only where they fix an input's.
Imported import_model(const onnx::Model& model, const std::vector<bool>& on_host, const std::vector<Example>* examples);

}  // namespace iw::ops
