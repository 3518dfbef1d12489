#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/port.hpp"
#include "fuse/report.hpp"
#include "model/source.hpp"

struct OrtSession;

namespace iw::ort {

struct NodeName {
  std::string name;
  std::string operator_type;
};

/// What a loaded model says of itself.
struct ModelInfo {
  std::string label;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool has_value_ports = false;
  std::string producer;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::int64_t version = 0;
  std::int64_t ir_version = 0;
  std::map<std::string, std::int64_t> opsets;
  std::map<std::string, std::string> metadata;
  /// The operators that are left after optimisation.
  std::set<std::string> operators;
  /// On a GPU: the nodes placed on the CPU, other than shape arithmetic.
  std::vector<NodeName> cpu_nodes;
  bool fused = false;
  fuse::Report fusion;
};

/// Fails with UNSUPPORTED, by name, on an input or output that cannot be bound.
ModelInfo read_model_info(const OrtSession& session, const model::Source& source, bool on_gpu);

}  // namespace iw::ort
