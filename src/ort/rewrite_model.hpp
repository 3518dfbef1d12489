#pragma once

#include <string>

#include "model/source.hpp"
#include "ort/value_guesses.hpp"

namespace iw::ort {

struct Partition;

constexpr const char* kRegionDomain = "indwell.engine";
/// The operator that stands for a partition's region.
std::string region_operator(std::size_t index);

/// The main graph's outputs and value_info, whose sizes may be stale. Empty for an .ort model.
Values read_declared(const model::Source& source);

/// The ONNX model as ONNX Runtime is to see it: with no declared sizes but its inputs', and with a node for each
/// region, if there is a partition. Fails with INVALID_MODEL.
std::string rewrite_model(const model::Source& source, const Partition* partition);

}  // namespace iw::ort
