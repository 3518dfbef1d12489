#pragma once

#include <onnxruntime_c_api.h>

#include <cstddef>
#include <span>

#include "model/source.hpp"

namespace iw::ort {

/// Has ONNX Runtime load the model, and explains a failure. `replacement`, if given, is a rewritten form of the model
/// that names the same weight files. `options` is left as it was. The caller releases the session.
OrtSession* create_session(OrtEnv& environment, OrtSessionOptions& options, const model::Source& source,
                           std::span<const std::byte> replacement, bool on_cpu);

}  // namespace iw::ort
