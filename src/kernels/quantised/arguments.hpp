#pragma once

#include "kernels/common/machine.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

// Packed levels are [strip][step][lane][2][8]. A lane of a warp has eight levels of each of two columns of the strip,
// `lane / 4` and 8 more, which are what tensor cores want from that lane. A sum does not care in which order it takes
// its terms, so those eight are neighbours in depth, and the lane's part of an input row is whole chunks. With 4 bits,
// the first four levels are the low halves of four bytes, and the others the high halves.
constexpr int kStripColumns = 16;
constexpr int kStepDepth = 32;
// The counts of strips and of steps are padded to multiples of these.
constexpr int kMostTileStrips = 4;
constexpr int kMostBatchSteps = 4;

constexpr int kWideTileThreads = 128;
constexpr int kPlainTileRows = 4;
constexpr int kFineTileRows = 8;
/// Keeps the rows of a tile in different banks of shared memory.
constexpr int kTileSkew = 8;

struct PackLevelsArguments {
  const u8* levels = nullptr;
  u32* packed = nullptr;
  i64 words = 0;
  i64 strides[2] = {};
  u32 depth = 0;
  u32 columns = 0;
  u32 steps = 0;
  u32 bits = 8;
  /// Levels become int8, and a lane's are neighbours across two steps, which again makes a chunk of the input.
  bool for_integers = false;
};

/// Dense floats. The first `vectors` fours of them are aligned.
struct Floats {
  const float* data = nullptr;
  i64 count = 0;
  i64 vectors = 0;
};

/// Sums (input - input_zero) (level - zero) block_scale over the depth, multiplies by input_scale column_scale, and
/// adds the bias. Any pointer but the first two may be null.
struct QuantisedArguments {
  const void* input = nullptr;
  const void* weights = nullptr;
  const float* bias = nullptr;
  const float* column_scales = nullptr;
  const void* block_scales = nullptr;  // [block][column], of the input's type
  const u8* zeros = nullptr;           // [block][column]
  const u32* column_sums = nullptr;    // of level - zero, for an input of integers
  const float* input_scale = nullptr;
  const u8* input_zero = nullptr;
  u32* exact_sums = nullptr;  // dense int32, in place of the epilogue
  float* bounds = nullptr;    // of a product of integers: see `kBoundSlots`
  /// What each block of `integers_of_floats` quantises, in place of reading the input, its scale and its zero.
  Floats floats;

  u32 rows = 0;
  u32 depth = 0;
  u32 columns = 0;
  u32 pitch = 0;
  u32 steps = 0;
  u32 bits = 8;
  u32 zero = 0;
  Divisor block;

  /// The warps of a block that share each tile's sums.
  Divisor splits;
  /// Tiles along the axis that neighbouring warps differ on: the rows for integers, and otherwise the columns.
  Divisor neighbours;
  Divisor width;
  Divisor height;
  Epilogue epilogue;
};

/// The depth must be a multiple of 8. The product's `rows` are its steps.
struct UnpackArguments {
  QuantisedArguments product;
  void* packed = nullptr;
  u32 packed_steps = 0;
  u32 packed_columns = 0;
};

constexpr int kRangeThreads = 512;

struct RangeArguments {
  Floats input;
  float* bounds = nullptr;  // see `kBoundSlots`
};

struct DynamicQuantiseArguments {
  Floats input;
  /// They have the input's range. Each block reads them all.
  Floats samples;
  u8* levels = nullptr;
  float* scale = nullptr;
  u8* zero = nullptr;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
