#pragma once

#include <fmt/core.h>

#include <indwell/indwell.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace cli {

struct Opened {
  indwell::Device device;
  indwell::Session session;
};

inline indwell::SessionOptions session_options(const Options& options) {
  const auto graphs = options.no_graphs ? indwell::Graphs::kOff : indwell::Graphs::kAuto;
  std::optional<bool> fusion;
  if (options.no_fusion || options.describe_fusion) fusion = !options.no_fusion;
  const auto executor = options.executor == "engine"        ? indwell::Executor::kEngine
                        : options.executor == "onnxruntime" ? indwell::Executor::kOnnxRuntime
                                                            : indwell::Executor::kAuto;
  const auto precision = options.precision == "fp16" ? indwell::Precision::kFp16 : indwell::Precision::kModel;
  return {.fusion = fusion, .graphs = graphs, .executor = executor, .precision = precision};
}

/// Says so on standard error if `auto` falls back to the CPU.
inline Opened open_model(const Options& options) {
  const auto device = indwell::Device::named(options.device, {.budget = options.budget});
  Opened opened{device, device.load(to_path(options.model), session_options(options))};
  if (const std::string reason = device.fallback_reason(); !reason.empty()) {
    fmt::print(stderr, "indwell: using the CPU: {}\n", printable(reason));
  }
  return opened;
}

}  // namespace cli
