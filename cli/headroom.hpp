// What `check --precision fp16` adds: how near each node came to overflowing, and the speed gained.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "open.hpp"

namespace cli {

/// `model` is loaded with `options`, and has run on `inputs`.
nlohmann::ordered_json measure_headroom(const Opened& model, const Options& options,
                                        const std::vector<indwell::Input>& inputs);
void print_headroom(const nlohmann::ordered_json& report);

}  // namespace cli
