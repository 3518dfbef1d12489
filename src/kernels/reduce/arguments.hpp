#pragma once

#include "kernels/common/machine.hpp"

namespace iw::kernels {

constexpr int kSortRun = 128;

enum class Reduction : u8 { kSum, kMean, kSumSquares, kSumMagnitudes, kProduct, kMax, kMin, kArgMax, kArgMin };

/// A reduction in progress.
struct Partial {
  Scalar value;
  i64 index;
};

/// `team` threads, a power of two, share each output, and so do the blocks along y. With several of those, each writes
/// partials, which a second launch reads in place of the input.
struct ReduceArguments {
  const void* input = nullptr;
  void* output = nullptr;
  Partial* partials = nullptr;  // [output][split]
  i64 joins = 0;                // in the second launch, the splits
  Scalar start = 0;
  u32 team = 1;
  bool team_adjacent = false;  // its threads are neighbours
  bool last_of_equals = false;
  Reduction reduction = Reduction::kSum;
  Type from = Type::kNone;
  Type to = Type::kNone;
  Action finish;  // of a result in floats: scales and shifts, around a square root or nothing
  u32* overflow = nullptr;
  Space<2> kept;  // output, input
  Space<1> reduced;
};

/// `team` is 1, or the whole block.
struct ScanArguments {
  const void* input = nullptr;
  void* output = nullptr;
  i64 length = 0;
  i64 input_step = 0;
  i64 output_step = 0;
  u32 team = 1;
  bool exclusive = false;
  bool multiplies = false;
  Type type = Type::kNone;
  Space<2> lines;  // output, input
};

struct SortEntry {
  u64 key;
  i64 index;
};

/// One pass of a merge sort of dense rows, which drops all but the first `wanted` of each run.
struct SortArguments {
  const void* input = nullptr;  // elements in the first pass, then entries
  void* output = nullptr;       // entries, and indices in the last pass
  i64 rows = 0;
  i64 length = 0;
  i64 wanted = 0;
  i64 run = 0;  // the elements behind each run that the pass makes
  bool descending = false;
  Type type = Type::kNone;
};

}  // namespace iw::kernels
