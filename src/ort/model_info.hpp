#pragma once

#include "core/model_info.hpp"
#include "model/source.hpp"

struct OrtSession;

namespace iw::ort {

/// Fails with UNSUPPORTED, by name, on an input or output that cannot be bound.
ModelInfo read_model_info(const OrtSession& session, const model::Source& source, bool on_gpu);

}  // namespace iw::ort
