#pragma once

#include "kernels/common/machine.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kMapThreads = 128;
constexpr int kMapRun = 4;
constexpr int kMostMapAxes = 6;
constexpr int kMostInstructions = 48;
constexpr int kMostLiterals = 64;

/// The first axis is the fastest, and counts vectors. Another may count more of them, so that a warp can take a patch
/// that is whole sectors in two layouts. A thread may take several vectors, evenly spaced on one axis.
template <int kAxes>
struct MapArguments {
  u32 threads = 0;
  u32 along[kAxes] = {};    // the elements that each axis moves by, on the one that vectors lie along
  u32 leaping[kAxes] = {};  // 1 for the axis of a thread's vectors
  u32 full = 0;             // threads from here on that axis lack their last vector
  Divisor sizes[kAxes];
  Machine<kAxes> machine;
};

/// Registers are numbered from the sources on, and each instruction writes the next.
struct Instruction {
  Opcode op = Opcode::kConstant;
  Type from = Type::kNone;
  Type to = Type::kNone;
  u8 operands[3] = {};
  Scalar constant = 0;
};

/// The output comes first in `space`, `data` and `types`. It takes the last register.
struct EvaluateArguments {
  void* data[1 + kMostSources] = {};
  Type types[1 + kMostSources] = {};
  int sources = 0;
  u32* overflow = nullptr;
  int instructions = 0;
  Instruction program[kMostInstructions];
  Space<1 + kMostSources> space;
};

struct CopyArguments {
  void* output = nullptr;
  const void* input = nullptr;
  int bytes = 0;
  Space<2> space;
};

enum class Sequence : u8 { kIndices, kUniform, kNormal };

/// Fills a dense tensor: indices as int64, and random numbers as floats.
struct GenerateArguments {
  void* output = nullptr;
  i64 count = 0;
  u64 seed = 0;
  Sequence sequence = Sequence::kIndices;
};

struct LiteralArguments {
  void* output = nullptr;
  u32 count = 0;
  Type type = Type::kNone;
  Scalar values[kMostLiterals] = {};
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
