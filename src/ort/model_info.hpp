#pragma once

#include "core/model_info.hpp"
#include "model/source.hpp"

struct OrtSession;

namespace iw::ort {

/// Fails with UNSUPPORTED, by name, on an input or output that cannot be bound.
ModelInfo read_model_info(const OrtSession& session, const model::Source& source, bool on_gpu);

/// ONNX Runtime was not told the outputs' shapes. What it could not infer is described as the file declares it.
void restore_declared_shapes(std::vector<Port>& outputs, const model::Source& source);

}  // namespace iw::ort
