#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/port.hpp"
#include "core/shape.hpp"
#include "core/value.hpp"

namespace iw {

struct NodeName {
  std::string name;
  std::string operator_type;
};

/// A node or a port that the engine lacks.
struct Uncovered {
  std::string node;  // its name, or else its first output's
  std::string op;
  std::string reason;
};

struct Coverage {
  std::vector<Uncovered> uncovered;
  /// The kernels of a whole run, or 0 where only a run's inputs tell.
  std::size_t steps = 0;
};

struct LayerReport {
  std::string kind;
  std::string output;                  // the tensor's name in the model
  std::vector<std::string> operators;  // those that it stands for
};

/// What the engine's steps stand for.
struct FusionReport {
  bool active = false;
  std::string why_inactive;
  std::size_t convolutions = 0;
  std::size_t fused_convolutions = 0;
  std::vector<LayerReport> layers;
};

struct PrecisionNote {
  std::string node;  // its name, or else its first output's
  std::string op;
  std::string reason;
};

/// What has come of asking for fp16.
struct PrecisionReport {
  bool requested = true;
  bool active = false;
  std::string why_inactive;
  std::vector<PrecisionNote> wide_products;
  std::uint64_t redone_runs = 0;
  std::vector<PrecisionNote> overflowed;
  std::uint64_t pinned_bytes = 0;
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
  /// The model's operators; under ONNX Runtime, those that are left after its optimisation, unless it uses NHWC.
  std::set<std::string> operators;
  /// On a GPU: the nodes placed on the CPU, other than shape arithmetic.
  std::vector<NodeName> cpu_nodes;
  FusionReport fusion;
};

/// An output that is an input with more after it along one axis, as a decoder's cache is.
struct CacheGrowth {
  std::size_t input = 0;
  std::size_t output = 0;
  int axis = 0;
  std::int64_t places = 0;  // of the output, along that axis
};

/// An input lies as if it had `places` along `axis`, and the run makes `output` by writing after it.
struct Room {
  int axis = -1;
  std::size_t output = 0;
  std::int64_t places = 0;

  explicit operator bool() const noexcept { return axis >= 0; }
};

/// An input, in the model's order. `data` is on the GPU unless the port is `on_host`.
struct Feed {
  std::byte* data = nullptr;
  Shape shape;
  const Value* value = nullptr;
  Room room{};
};

struct Fetch {
  std::size_t port = 0;
  /// Where to write it, if the shape is known. Null leaves that to the executor.
  std::byte* data = nullptr;
  Shape shape;
};

}  // namespace iw
