#pragma once

#include "device/tensor.hpp"
#include "indwell/c/tensor.h"

namespace iw::api {

/// The shape alone, or nothing for INDWELL_RANK_UNKNOWN. Checks the type, the rank and the strides.
std::optional<Shape> read_shape(const indwell_tensor& tensor);

/// Checks that the memory is what it is said to be, is usable on the device, and holds the shape. If it is too small,
/// fails with `too_small`. The device's context must be current.
Tensor read_tensor(const Device& device, const indwell_tensor& tensor,
                   indwell_error_code too_small = INDWELL_ERROR_OUT_OF_BOUNDS);

}  // namespace iw::api
