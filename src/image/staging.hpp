#pragma once

#include <cstdint>

#include "device/operation.hpp"

// Kernels touch only device memory. These stand in for any other kind with a pooled copy, and are free otherwise.
namespace iw::image {

Buffer stage_source(Operation& operation, const Buffer& source);
Buffer stage_target(Operation& operation, const Buffer& target);

/// Brings back what was written to `stage_target(target)`.
void deliver(Operation& operation, const Buffer& target, const Buffer& staged);
/// The same for rows that start `pitch` bytes apart, leaving the target's bytes between them alone.
void deliver_rows(Operation& operation, const Buffer& target, const Buffer& staged, std::uint64_t row_size,
                  std::uint64_t pitch);

}  // namespace iw::image
