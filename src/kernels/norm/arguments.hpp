#pragma once

#include "kernels/common/machine.hpp"

namespace iw::kernels {

constexpr int kMomentLanes = 8;

enum class RowNorm : u8 { kStandardise, kRootMeanSquare, kSoftmax, kLogSoftmax };

/// A row is the channels of one pixel of the epilogue's. `team` threads, a power of two, share each.
struct RowArguments {
  Operand<4> input;
  u32 rows = 0;
  u32 team = 1;
  Divisor width;
  Divisor height;
  RowNorm norm = RowNorm::kStandardise;
  float epsilon = 0;
  Epilogue epilogue;
};

/// The statistics of groups of channels over each channels-last image, as a scale and a shift for each channel.
struct MomentArguments {
  const void* input = nullptr;
  float* partials = nullptr;  // [image][part][sum, sum of squares][channel]
  const float* gains = nullptr;
  const float* biases = nullptr;
  float* scales = nullptr;  // [image][channel], padded as the input is
  float* shifts = nullptr;
  u32 pitch = 0;
  u32 channels = 0;  // padded
  u32 pixels = 0;
  u32 pivot = 0;  // the pixel that sums are taken relative to, so that a large mean does not swamp the variance
  u32 part_pixels = 0;
  Divisor parts;
  Divisor groups;
  Divisor group_channels;
  float epsilon = 0;
};

}  // namespace iw::kernels
