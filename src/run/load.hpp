#pragma once

#include <memory>

#include "run/session.hpp"

namespace iw {

/// Examines the model, and makes a session with the executor that suits it and the options.
std::unique_ptr<Session> create_session(const DevicePtr& device, const model::Source& source,
                                        const ort::SessionOptions& options);

}  // namespace iw
