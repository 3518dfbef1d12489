#pragma once

#include <optional>

#include "core/shape.hpp"
#include "device/buffer.hpp"

namespace iw {

/// A caller's tensor, checked. With a shape, `memory` is exactly its bytes; without, all the room that was offered.
struct Tensor {
  Buffer memory;
  indwell_type type = INDWELL_TYPE_UNDEFINED;
  std::optional<Shape> shape;
};

}  // namespace iw
