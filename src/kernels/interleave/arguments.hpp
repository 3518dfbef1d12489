#pragma once

#include "kernels/common/scalar.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kMostPlanes = 32;

/// One channel of floats or halves, or zeros if it has no data. Strides are in bytes.
struct Plane {
  char* data = nullptr;
  i64 image_stride = 0;
  i64 y_stride = 0;
  int x_stride = 0;
  bool is_half = false;
};

struct InterleaveArguments {
  Plane planes[kMostPlanes];
  Plane output;    // its first channel, which the others follow
  u32 chunks = 0;  // of each pixel
  u32 pixels = 0;
  Divisor width;
  Divisor height;
  u32* overflow = nullptr;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
