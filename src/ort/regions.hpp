#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "engine/model.hpp"
#include "ort/value_guesses.hpp"

namespace iw::ort {

/// How a model's main graph is shared between the engine and ONNX Runtime.
struct Partition {
  /// Each is a model of its own, whose ports are values of the whole. Its weights are borrowed until `detach`.
  std::vector<std::shared_ptr<engine::Model>> regions;
  /// By position in the file: the nodes that ONNX Runtime does not get.
  std::vector<bool> taken_nodes;
  std::unordered_set<std::string> taken_weights;
  /// The regions' outputs whose shapes hold in every run.
  Values proven;
  FusionReport report;
};

/// Finds the regions that are worth running on the engine, with no GPU. `declared` is what the file says of its values.
Partition find_regions(const onnx::Model& model, const Values& declared, engine::Target target);

}  // namespace iw::ort
