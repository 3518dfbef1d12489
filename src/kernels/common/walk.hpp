#pragma once

#include "kernels/common/sizes.hpp"

namespace iw::kernels {

/// Turns a thread's index into its place: `lanes` vectors of four channels vary fastest, then `band` rows.
struct Walk {
  u32 items = 0;
  u32 vectors = 0;
  Divisor lanes;
  Divisor band;
  Divisor columns;
  Divisor bands;
  Divisor images;
};

}  // namespace iw::kernels
