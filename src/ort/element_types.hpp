#pragma once

#include <onnxruntime_c_api.h>

#include "indwell/c/tensor.h"

// ONNX Runtime's C interface numbers the last three element types in another order than ONNX does.
namespace iw::ort {

/// Takes an int, because newer runtimes report numbers that our headers' enumeration lacks.
indwell_type from_reported(int reported) noexcept;
/// The number to create a tensor with, which in some releases is ONNX's and not the one reported.
ONNXTensorElementDataType to_accepted(indwell_type type);

}  // namespace iw::ort
