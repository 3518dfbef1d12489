#pragma once

#include "cuda/image/resample.hpp"

// Two pictures mixed through a matte.
namespace iw::cuda::image {

struct Layer {
  Surface surface;
  Conversion conversion;  // to the target's numbers
};

/// From a number of the matte to the other picture's share of a pixel.
struct Share {
  float unit;  // what takes the matte to 0..1
  float gain;
  float bias;
};

struct Blending {
  Layer frame;
  Layer other;  // with no width, `color` stands for it
  Color color;
  Surface matte;
  Region region;  // of the matte
  Share share;
  bool cut_out;  // the share is taken from alpha alone
  Surface target;
};

IW_PORTABLE float share_of(const Share& share, float matte) {
  return times(bounded(times(matte, share.unit), 0.0F, 1.0F), share.gain) + share.bias;
}

IW_PORTABLE float mix(float frame, float other, float share) {
  return times(frame, 1.0F - share) + times(other, share);
}

}  // namespace iw::cuda::image
