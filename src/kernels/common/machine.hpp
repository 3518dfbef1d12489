#pragma once

// Element-wise work on floats, as data: a program for a machine with an accumulator and two temporaries.

#include "kernels/common/scalar.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kMostActions = 12;
constexpr int kMostSources = 6;
constexpr int kTemporaries = 2;

// clang-format off
/// Those from `kLoad` on have an operand. An epilogue has only the first half of each kind.
enum class Verb : u8 {
  kNone, kClamp, kLeaky, kSigmoid, kTanh, kCubicTanh, kErf, kExp, kSquare, kQuantise, kToHalf,
  kAbs, kSqrt, kLog, kSoftplus, kFloor, kCeil, kRound, kSin, kCos,
  kLoad, kAdd, kSub, kSubFrom, kMul, kPRelu,
  kDiv, kDivInto, kMax, kMin, kPow, kEqual, kLess, kGreater, kLessOrEqual, kGreaterOrEqual,
  kKeepIf, kKeepUnless, kMerge
};
// clang-format on

constexpr bool suits_epilogue(Verb verb) {
  return verb <= Verb::kToHalf || (verb >= Verb::kLoad && verb <= Verb::kPRelu);
}

// An action's operand is a source's number, or one of these.
constexpr u8 kFirstTemporary = kMostSources;
constexpr u8 kImmediate = kFirstTemporary + kTemporaries;

/// The shift of -0 keeps the sign of a zero.
struct Affine {
  float scale = 1;
  float shift = -0.0F;

  bool operator==(const Affine&) const = default;
};

/// accumulator = after(verb(before(accumulator))), times the accumulator if `gated`; or after(accumulator verb
/// operand). So SiLU, GELU and hard-swish are one action each.
struct Action {
  Verb verb = Verb::kNone;
  u8 operand = kImmediate;
  u8 save = 0;  // 1 or 2: the temporary that first takes the accumulator
  bool gated = false;
  bool bare = false;  // it is not gated, and neither scales nor shifts
  Affine before;
  Affine after;
  float low = 0;  // a clamp's bound, a slope, the immediate, or the c of tanh(x + c x x x)
  float high = 0;
  float step = 1;  // what `kQuantise` divides by, before it rounds and clamps
};

/// Whether an action is its verb and nothing more.
constexpr bool is_bare(const Action& action, Verb verb) {
  return action.verb == verb && action.save == 0 && action.bare;
}

/// How four elements that are neighbours in the work lie in a tensor.
enum class Spacing : u8 { kVector, kApart };

/// A tensor over `kAxes` axes, of which the last is taken four elements at a time. Strides are in elements.
template <int kAxes>
struct Operand {
  void* data = nullptr;
  int strides[kAxes] = {};
  int step = 1;  // between the four
  int leap = 0;  // between the vectors of a `Run`
  Type type = Type::kFloat;
  Spacing spacing = Spacing::kVector;
};

template <int kAxes>
struct Machine {
  Operand<kAxes> output;
  u32* overflow = nullptr;  // see `watch_overflow`
  u32 actions = 0;
  u32 prefetched = 0;  // a bit for each source that is worth it
  u32 length = 0;      // of the axis that vectors lie along
  u32 padded = 0;      // the output has zeros from `length` to here
  Action program[kMostActions];
  Operand<kAxes> sources[kMostSources];
};

/// What happens to a kernel's results on their way to memory. Its axes are image, y, x and channel.
struct Epilogue : Machine<4> {
  u32 height = 0;
  u32 width = 0;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
