#pragma once

#include "kernels/common/machine.hpp"

namespace iw::kernels {

constexpr int kMostSlabChannels = 4 * kBlockThreads;

/// `kUnitLength` divides by the row's length, or by epsilon if that is more.
enum class RowNorm : u8 { kStandardise, kRootMeanSquare, kUnitLength, kSoftmax, kLogSoftmax };

/// A row is the channels of one pixel of the epilogue's. `team` threads, a power of two, share each.
struct RowArguments {
  Operand<4> input;
  u32 rows = 0;
  u32 team = 1;
  Divisor width;
  Divisor height;
  RowNorm norm = RowNorm::kStandardise;
  float epsilon = 0;
  float* bounds = nullptr;  // the least and the greatest of 0 and each row's results, less NaNs
  Epilogue epilogue;
};

/// The input is channels-last, with each pixel padded to whole chunks.
struct GroupArguments {
  const void* input = nullptr;
  const float* gains = nullptr;
  const float* biases = nullptr;
  float* partials = nullptr;  // [image][part][sum, sum of squares][channel]
  u32 measured = 0;           // the parts in `partials`. With none, each block adds up the whole image
  u32 pitch = 0;
  u32 channels = 0;  // padded
  u32 pixels = 0;
  u32 pivot = 0;  // the pixel that sums are taken relative to, so that a large mean does not swamp the variance
  u32 part_pixels = 0;
  u32 rows = 1;  // of threads, each of which has `lanes` vectors of a pixel
  Divisor lanes;
  Divisor parts;
  Divisor width;
  Divisor group_channels;
  float epsilon = 0;
  Epilogue epilogue;
};

}  // namespace iw::kernels
