#pragma once

#include "core/model_info.hpp"
#include "engine/program.hpp"
#include "ops/import.hpp"
#include "passes/passes.hpp"

namespace iw::engine {

/// Imports, rewrites and lowers, with no GPU. Fails as `ops::import_model` does. `last_pass` may follow the others.
Program compile(const onnx::Model& model, const std::vector<bool>& on_host, const std::vector<ops::Example>* examples,
                const passes::Options& options, const std::function<void(ir::Graph&)>& last_pass = {});

/// The values of its sizes for those inputs, or nothing if they are not the kind that it was compiled for.
std::optional<ir::Evaluation> bind_sizes(const Program& program, std::span<const ops::Example> inputs);

/// Adds its steps to the report.
void describe_steps(const Program& program, FusionReport& report);

}  // namespace iw::engine
