#pragma once

#include <onnxruntime_c_api.h>

#include <string>

#include "platform/shared_library.hpp"

namespace iw::ort {

/// Finds and loads ONNX Runtime on first use. A failure is not remembered, so `configure` can cure it.
const OrtApi& api();
std::string runtime_version();

/// Has ONNX Runtime load its CUDA provider, with the libraries that it needs, and returns the provider's library.
/// Touches no CUDA context. The OrtEnv must exist. Fails with MISSING_LIBRARY, or UNSUPPORTED for a plugin build.
platform::SharedLibrary prepare_cuda_provider();

}  // namespace iw::ort
