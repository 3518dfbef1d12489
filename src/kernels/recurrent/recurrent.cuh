#pragma once

#include "kernels/common/general.cuh"
#include "kernels/recurrent/arguments.hpp"

namespace iw::kernels {

IW_DEVICE float activate(const Gate& gate, float x) {
  using Curve = Gate::Curve;
  // clang-format off
  switch (gate.curve) {
    case Curve::kSigmoid: return 1 / (1 + expf(-x));
    case Curve::kTanh: return tanhf(x);
    case Curve::kRelu: return larger(x, 0);
    case Curve::kAffine: return gate.alpha * x + gate.beta;
    case Curve::kLeakyRelu: return x < 0 ? gate.alpha * x : x;
    case Curve::kThresholdedRelu: return x > gate.alpha ? x : 0;
    case Curve::kScaledTanh: return gate.alpha * tanhf(gate.beta * x);
    case Curve::kHardSigmoid: return smaller(larger(gate.alpha * x + gate.beta, 0), 1);
    case Curve::kElu: return x < 0 ? gate.alpha * expm1f(x) : x;
    case Curve::kSoftsign: return x / (1 + fabsf(x));
    default: return apply_real(Opcode::kSoftplus, x, 0.0F);
  }
  // clang-format on
}

/// One unit of one sequence, given its recurrent sums.
IW_DEVICE void update_unit(const CellArguments& a, u32 direction, u32 sequence, u32 unit, const float (&sums)[4]) {
  const std::size_t state = (std::size_t{direction} * a.sequences + sequence) * a.units + unit;
  const std::size_t states = std::size_t{a.directions} * a.sequences * a.units;
  auto length = a.lengths ? static_cast<u32>(a.lengths[sequence]) : a.steps;
  if (length > a.steps) {
    report(a.fault);
    length = 0;
  }
  const u32 time = a.step < length && (a.reversed || direction > 0) ? length - 1 - a.step : a.step;
  const std::size_t row = (std::size_t{time} * a.sequences + sequence) * a.directions + direction;
  const float previous = a.hidden[state];
  if (a.step >= length) {
    a.next_hidden[state] = length > 0 ? previous : 0;
    if (a.cell == Cell::kLstm) a.next_memory[state] = length > 0 ? a.memory[state] : 0;
    a.output[row * a.units + unit] = 0;
    return;
  }

  const auto input = [&](u32 gate) { return a.inputs[(row * a.gates + gate) * a.units + unit]; };
  const auto curve = [&](int which, float x) {
    return activate(a.curves[direction][which], smaller(larger(x, -a.clip), a.clip));
  };
  float hidden = 0;
  if (a.cell == Cell::kPlain) {
    hidden = curve(0, input(0) + sums[0]);
  } else if (a.cell == Cell::kLstm) {
    const auto peep = [&](u32 gate, float memory) {
      return a.extras ? a.extras[(direction * 3 + gate) * a.units + unit] * memory : 0;
    };
    float memory = a.memory[state];
    const float admit = curve(0, input(0) + sums[0] + peep(0, memory));
    const float retain = a.couples ? 1 - admit : curve(0, input(2) + sums[2] + peep(2, memory));
    memory = a.next_memory[state] = retain * memory + admit * curve(1, input(3) + sums[3]);
    hidden = curve(0, input(1) + sums[1] + peep(1, memory)) * activate(a.curves[direction][2], memory);
  } else {
    const bool second = a.cell == Cell::kGruState;
    const float update = second ? a.next_memory[state] : curve(0, input(0) + sums[0]);
    const float reset = second ? 1 : curve(0, input(1) + sums[1]);
    if (a.cell == Cell::kGruGates) {
      a.next_memory[state] = update;
      a.next_memory[states + state] = reset * previous;
      return;
    }
    hidden = (1 - update) * curve(1, input(2) + reset * (sums[2] + a.extras[direction * a.units + unit])) +
             update * previous;
  }
  a.next_hidden[state] = a.output[row * a.units + unit] = hidden;
}

/// A warp makes one unit's sums for a few sequences.
IW_DEVICE void step_cells(const CellArguments& a) {
  const u32 lane = threadIdx.x % 32;
  const u32 tiles = (a.units + kCellThreads / 32 - 1) / (kCellThreads / 32);
  const u32 unit = min(blockIdx.x % tiles * (kCellThreads / 32) + threadIdx.x / 32, a.units);
  const u32 first = blockIdx.x / tiles * kCellBatch;
  const u32 direction = blockIdx.y;
  const u32 first_gate = a.cell == Cell::kGruState ? 2 : 0;
  const u32 gates = a.cell == Cell::kGruGates ? 2 : a.gates;
  const std::size_t states = std::size_t{a.directions} * a.sequences * a.units;
  const float* const hidden = (a.cell == Cell::kGruState ? a.next_memory + states : a.hidden) +
                              (std::size_t{direction} * a.sequences + first) * a.units;
  await_inputs();
  if (unit == a.units) return;
  if (a.lengths == nullptr && lane < a.gates) {  // so that `update_unit` need not wait for them in turn
    const u32 time = a.reversed || direction > 0 ? a.steps - 1 - a.step : a.step;
    prefetch(a.inputs +
             (((std::size_t{time} * a.sequences + first) * a.directions + direction) * a.gates + lane) * a.units +
             unit);
    if (a.cell == Cell::kLstm && lane == 0)
      prefetch(a.memory + (std::size_t{direction} * a.sequences + first) * a.units + unit);
  }

  float sums[kCellBatch][4] = {};
#pragma unroll 8
  for (u32 k = lane; k < a.units; k += 32) {
    float weights[4] = {};
    IW_EACH(gate, 4) {
      if (gate < static_cast<int>(first_gate) || gate >= static_cast<int>(gates)) continue;
      weights[gate] = a.weights[(std::size_t{direction * a.gates + gate} * a.units + unit) * a.units + k];
    }
    IW_EACH(i, kCellBatch) {
      const float value = first + i < a.sequences ? hidden[i * a.units + k] : 0;
      IW_EACH(gate, 4) sums[i][gate] = fmaf(value, weights[gate], sums[i][gate]);
    }
  }
  float own[4] = {};
  IW_EACH(i, kCellBatch) {
    if (first + i >= a.sequences) continue;
    IW_EACH(gate, 4) {
      IW_EACH(bit, 5) sums[i][gate] += __shfl_xor_sync(~0U, sums[i][gate], 1 << bit);
      if (static_cast<int>(lane) == i) own[gate] = sums[i][gate];
    }
  }
  if (lane < kCellBatch && first + lane < a.sequences) update_unit(a, direction, first + lane, unit, own);
}

}  // namespace iw::kernels
