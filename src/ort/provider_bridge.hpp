#pragma once

#include <filesystem>
#include <functional>

namespace iw::ort {

/// Calls `load`, which has ONNX Runtime load this provider, so that the provider calls back into our copy of the
/// runtime. Left alone it would call whichever copy came first, such as the one in Python's `onnxruntime` module.
/// Not for two threads at once.
void load_for_our_runtime(const std::filesystem::path& provider, const std::function<void()>& load);

}  // namespace iw::ort
