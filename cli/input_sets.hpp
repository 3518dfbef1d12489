// The inputs of bench, profile and check: those that --input gives, and made-up ones for the rest.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "open.hpp"

namespace cli {

using ShapesByName = std::map<std::string, std::vector<indwell::Shape>>;

/// Reads `NAME=1x3x224x224` arguments.
ShapesByName parse_shapes(const std::vector<std::string>& arguments);
/// For a command that takes one shape for each name.
ShapesByName parse_single_shapes(const std::vector<std::string>& arguments, const char* command);

/// The n-th shape of each name belongs to the n-th set. An input with no shape given takes each named dimension from
/// the inputs that have one.
std::vector<std::vector<indwell::Input>> make_input_sets(const Opened& model, const ShapesByName& shapes,
                                                         const Options& options);

}  // namespace cli
