#pragma once

#include <memory>

#include "run/session.hpp"

namespace iw {

/// Examines the model, and makes a session with the executor that suits it and the options.
std::unique_ptr<Session> create_session(const DevicePtr& device, const model::Source& source,
                                        const ort::SessionOptions& options);

struct EnginePreview {
  Coverage coverage;
  FusionReport fusion;
};

/// What the engine would make of a model on a GPU. Fails for one that it finds damaged.
EnginePreview preview_engine(const model::Source& source);

}  // namespace iw
