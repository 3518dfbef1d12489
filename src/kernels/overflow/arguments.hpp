#pragma once

#include "kernels/common/scalar.hpp"

namespace iw::kernels {

/// A run whose fp32 result has an Inf or a NaN may have had a wild input, which says nothing of later runs. It is
/// believed only when this many come in a row.
constexpr u32 kDoubtfulRuns = 16;

/// On the device, and all zeros between runs but for `doubtful`.
struct RunWords {
  u32 fault;      // a `FaultReport`'s word, for the program on halves
  u32 nonfinite;  // an output of the redo has an Inf or a NaN
  u32 doubtful;
};

/// Tells whether any step has overflowed: to a graph's condition, or else to `verdict`.
struct JudgeArguments {
  RunWords* run = nullptr;
  const u32* flags = nullptr;
  u32 steps = 0;
  bool is_last_stage = true;
  u32* fault = nullptr;  // receives the run's, unless an overflow may be its cause
  u32* verdict = nullptr;
  u64 condition = 0;
};

/// Raises `peak` to the bits of the largest finite magnitude among floats or halves.
struct PeakArguments {
  const void* data = nullptr;
  Type type = Type::kFloat;
  u32* peak = nullptr;
  u32* nonfinite = nullptr;  // either may be null
  Space<1> space;
};

/// Ends a redo: moves the words to the host's, which only rise, and then counts the run there.
struct PublishArguments {
  RunWords* run = nullptr;
  u32* words = nullptr;
  u32* host_words = nullptr;
  u32 count = 0;
  u32* redone = nullptr;
};

}  // namespace iw::kernels
