#pragma once

#include <functional>
#include <memory>

// Objects of the provider's that a graph points at, though the provider may destroy them on any later run: blocks from
// cudaMalloc, and cuDNN's plans, which own the kernels that cuDNN compiles at run time.
namespace iw::ort {

/// While any copy of it lives, the object is not destroyed.
using Hold = std::shared_ptr<void>;
Hold hold(void* object);

/// If the object is held, keeps `destroy` for when the last hold goes, and returns true.
bool put_off_if_held(void* object, const std::function<void()>& destroy);

}  // namespace iw::ort
