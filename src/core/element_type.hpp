#pragma once

#include <cstdint>

#include "indwell/c/tensor.h"

namespace iw {

const char* type_name(indwell_type type) noexcept;
/// 0 for strings and unknown numbers.
std::uint32_t type_bits(indwell_type type) noexcept;

}  // namespace iw
