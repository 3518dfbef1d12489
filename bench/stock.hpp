// Stock ONNX Runtime, for baselines. Its C++ header is an inline layer over the C API.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "engine.hpp"

namespace bench {

/// Loads ONNX Runtime too: call it before anything else in `Ort::`. A null stream leaves the session its own.
Ort::Session load_stock(const std::filesystem::path& model, const StockOptions& options, CUstream stream = nullptr);

}  // namespace bench
