#pragma once

#include "kernels/common/sizes.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kCellThreads = 128;
constexpr int kCellBatch = 4;
// Where one block runs a whole sequence.
constexpr int kUnitLanes = 4;
constexpr int kMostBlockUnits = 128;

/// A GRU that resets before its product needs two launches a step: `kGruGates`, then `kGruState`.
enum class Cell : u8 { kPlain, kLstm, kGru, kGruGates, kGruState };

struct Gate {
  // clang-format off
  enum class Curve : u8 {
    kSigmoid, kTanh, kRelu, kAffine, kLeakyRelu, kThresholdedRelu, kScaledTanh, kHardSigmoid, kElu, kSoftsign, kSoftplus
  };
  // clang-format on
  Curve curve = Curve::kSigmoid;
  float alpha = 0;
  float beta = 0;

  bool operator==(const Gate&) const = default;
};

/// One step of every sequence, or all of them, in both directions. The inputs and the weights may both be halves.
/// States are [direction][sequence][unit].
struct CellArguments {
  const void* inputs = nullptr;   // [time][sequence][direction][gate][unit], already multiplied and biased
  const void* weights = nullptr;  // [direction][gate][unit][unit]
  const float* extras = nullptr;  // for each direction and unit: an LSTM's three peepholes, or a GRU's inner bias
  const int* lengths = nullptr;
  const float* hidden = nullptr;
  const float* memory = nullptr;
  float* next_hidden = nullptr;
  float* next_memory = nullptr;  // a GRU in two launches keeps its update gate here, and then its reset state
  float* output = nullptr;       // [time][sequence][direction][unit]
  i64 time_stride = 0;           // of the inputs
  i64 sequence_stride = 0;
  u32 step = 0;
  u32 steps = 0;
  u32 sequences = 0;
  u32 directions = 1;
  u32 units = 0;
  u32 gates = 1;
  float clip = 0;
  bool reversed = false;  // the first direction; a second always is
  bool couples = false;
  Cell cell = Cell::kPlain;
  Gate curves[2][3];
  FaultReport fault;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
