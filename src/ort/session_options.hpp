#pragma once

#include <onnxruntime_c_api.h>

#include <map>
#include <string>
#include <vector>

#include "cuda/context.hpp"
#include "indwell/c/session.h"
#include "ort/environment.hpp"
#include "ort/plugin_provider.hpp"

namespace iw::ort {

/// indwell_session_options, checked and with the defaults filled in.
struct SessionOptions {
  int intra_op_threads = 0;
  int inter_op_threads = 0;
  indwell_optimization optimization = INDWELL_OPTIMIZATION_ALL;
  bool tf32 = true;
  indwell_conv_search conv_search = INDWELL_CONV_SEARCH_HEURISTIC;
  bool conv_max_workspace = false;
  indwell_switch nhwc = INDWELL_DEFAULT;
  bool fusion = true;
  bool preview_fusion = false;
  indwell_graphs graphs = INDWELL_GRAPHS_AUTO;
  bool refuse_cpu_nodes = false;
  std::map<std::string, std::string> config;
  std::map<std::string, std::string> provider_options;
  Log log;
  std::vector<std::string> operator_libraries;
  Plugin plugin;
  indwell_executor executor = INDWELL_EXECUTOR_AUTO;
  indwell_precision precision = INDWELL_PRECISION_MODEL;
};

/// The GPU side of a session. `context` is null for the CPU.
struct Placement {
  cuda::Context* context = nullptr;
  cuda::NativeStream stream = nullptr;
  bool plain_allocation = false;
};

/// Fails with UNKNOWN_OPTION, as the next one does. With no provider to ask, its keys are checked against a list.
void check_keys(const SessionOptions& options, bool has_provider);
bool knows_provider_options(const SessionOptions& options);
bool wants_tf32(const SessionOptions& options);

/// Fails with UNKNOWN_OPTION on a key that ONNX Runtime does not know. `options.log` must outlive the session.
Owned<OrtSessionOptions> make_session_options(const SessionOptions& options, const Placement& placement);

}  // namespace iw::ort
