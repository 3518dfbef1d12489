#pragma once

// What can be said of a model with no shapes.

#include <set>

#include "core/model_info.hpp"
#include "ops/call.hpp"

namespace iw::ops {

constexpr i64 kOldestOpset = 7;
constexpr i64 kNewestOpset = 26;
constexpr i64 kNewestIrVersion = 13;

/// Null if the engine lacks it.
const Operator* find_operator(const onnx::Node& node);
bool is_branch(const onnx::Node& node);
Origin origin_of(const onnx::Node& node);

/// Why the engine lacks this node, or something in its branches or its function; or "".
std::string obstacle_in(const onnx::Model& model, const onnx::Node& node);
/// The nodes and ports that the engine lacks. Importing may find one more, since it knows the types.
std::vector<Uncovered> find_uncovered(const onnx::Model& model);
/// If any port, weight or cast is float64: the nodes that lack that type.
std::vector<const onnx::Node*> find_nodes_that_may_lack_types(const onnx::Model& model);
std::size_t count_convolutions(const onnx::Model& model);
/// Those of every node that is not a call of a function.
std::set<std::string> operators_in(const onnx::Model& model);

/// For each input: whether it gives sizes, axes or the like, and so is read on the host.
std::vector<bool> find_host_inputs(const onnx::Model& model);

/// Fails with INVALID_MODEL on a window or a group that no runtime could use. ONNX Runtime crashes on some.
void check_windows(const onnx::Model& model);

}  // namespace iw::ops
