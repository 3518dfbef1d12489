#pragma once

// Except for the general pool's, inputs are channels-last, with each pixel padded by zeros to whole chunks.

#include "kernels/common/machine.hpp"
#include "kernels/common/walk.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kDepthwiseThreads = 128;
constexpr int kDepthwiseStrip = 4;  // outputs side by side that one thread makes
constexpr int kMeanLanes = 8;
constexpr int kMostPoolAxes = 3;

enum class Pooling : u8 { kWeighted, kMax, kMean, kPaddedMean };

struct WindowArguments {
  const void* input = nullptr;
  const float* weights = nullptr;  // [tap][channel]
  const float* bias = nullptr;
  u32 pitch = 0;
  u32 channels = 0;  // padded
  Slide y;
  Slide x;
  Pooling pooling = Pooling::kWeighted;
  Divisor gap_y;  // the dilations, for strips
  Divisor gap_x;
  Walk walk;
  Epilogue epilogue;
};

/// Writes `parts` rows for each image, whose mean is the mean of its pixels.
struct MeanArguments {
  const void* input = nullptr;
  u32 pitch = 0;
  u32 channels = 0;
  u32 pixels = 0;
  u32 part_pixels = 0;
  Divisor parts;
  Epilogue epilogue;
};

/// A matrix times the mean of each image's `pixels`.
struct DenseArguments {
  const void* input = nullptr;
  const void* weights = nullptr;  // a padded row for each output
  const float* bias = nullptr;
  u32 pitch = 0;
  u32 weights_pitch = 0;
  u32 channels = 0;  // of the output
  u32 pixels = 0;
  Divisor vectors;
  u32 slices = 1;
  Divisor image_blocks;
  Epilogue epilogue;
};

/// Dense tensors of [plane][z][y][x].
struct PoolArguments {
  const void* input = nullptr;
  void* output = nullptr;
  i64* indices = nullptr;  // of each maximum
  i64 count = 0;
  Slide slides[kMostPoolAxes];
  int positions[kMostPoolAxes] = {};
  Type type = Type::kFloat;
  Pooling pooling = Pooling::kMax;  // kWeighted sums
  bool column_major = false;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
