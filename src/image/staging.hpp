#pragma once

#include <array>

#include "device/operation.hpp"
#include "image/views.hpp"

// Kernels touch only device memory. These stand in for any other kind with a pooled copy, and are free otherwise.
namespace iw::image {

Buffer stage_source(Operation& operation, const Buffer& source);
Buffer stage_target(Operation& operation, const Buffer& target);

/// Brings back what was written to `stage_target(target)`.
void deliver(Operation& operation, const Buffer& target, const Buffer& staged);

/// Pictures where the work can reach them. They must outlive this.
class Staged {
 public:
  static Staged source(Operation& operation, const Pictures& pictures) { return {operation, pictures, true}; }
  static Staged target(Operation& operation, const Pictures& pictures) { return {operation, pictures, false}; }
  Staged() = default;

  /// With its addresses, which last as long as the operation.
  [[nodiscard]] Surface surface() const noexcept;
  /// Brings back what was written to a target, and leaves the bytes between its pixels as they were.
  void deliver(Operation& operation) const;

 private:
  Staged(Operation& operation, const Pictures& pictures, bool is_source);

  const Pictures* pictures_ = nullptr;
  std::array<Buffer, 3> planes_;
};

}  // namespace iw::image
