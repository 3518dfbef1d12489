#pragma once

#include <string>

struct OrtSessionOptions;

namespace iw::ort {

/// Loads a library of custom operators, and adds them to the options. It stays loaded until the process ends.
void register_operator_library(OrtSessionOptions& options, const std::string& path);

}  // namespace iw::ort
