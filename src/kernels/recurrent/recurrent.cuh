#pragma once

#include "kernels/common/general.cuh"
#include "kernels/common/machine.cuh"
#include "kernels/recurrent/arguments.hpp"

namespace iw::kernels {

static __device__ __noinline__ float activate_rarely(Gate gate, float x) {
  using Curve = Gate::Curve;
  // clang-format off
  switch (gate.curve) {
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

IW_DEVICE float activate(const Gate& gate, float x) {
  if (gate.curve == Gate::Curve::kSigmoid) return quick_sigmoid(x);
  return gate.curve == Gate::Curve::kTanh ? quick_tanh(x) : activate_rarely(gate, x);
}

/// What one unit of one sequence reads. It is loaded along with the state that the sums need.
struct Unit {
  std::size_t state;
  std::size_t row;
  u32 length;
  float previous;
  float memory;  // of an LSTM; or a GRU's update gate, from the launch before
  float inputs[4];
  float extras[3];
};

IW_DEVICE Unit load_unit(const CellArguments& a, u32 direction, u32 sequence, u32 unit) {
  Unit own{(std::size_t{direction} * a.sequences + sequence) * a.units + unit};
  own.length = a.lengths ? static_cast<u32>(a.lengths[sequence]) : a.steps;
  if (own.length > a.steps) {
    report(a.fault);
    own.length = 0;
  }
  const u32 time = a.step < own.length && (a.reversed || direction > 0) ? own.length - 1 - a.step : a.step;
  own.row = (std::size_t{time} * a.sequences + sequence) * a.directions + direction;
  own.previous = a.hidden[own.state];
  if (a.cell == Cell::kLstm || a.cell == Cell::kGruState)
    own.memory = (a.cell == Cell::kLstm ? a.memory : a.next_memory)[own.state];
  const float* const inputs = a.inputs + own.row * a.gates * a.units + unit;
  const u32 extras = a.extras == nullptr ? 0 : a.cell == Cell::kLstm ? 3 : 1;
  IW_EACH(gate, 4) {
    if (gate < static_cast<int>(a.gates)) own.inputs[gate] = inputs[gate * a.units];
    if (gate < 3 && gate < static_cast<int>(extras))
      own.extras[gate] = a.extras[(direction * extras + gate) * a.units + unit];
  }
  return own;
}

IW_DEVICE void update_unit(const CellArguments& a, u32 direction, u32 unit, const Unit& own, const float (&sums)[4]) {
  const std::size_t state = own.state;
  const float previous = own.previous;
  float& output = a.output[own.row * a.units + unit];
  if (a.step >= own.length) {
    a.next_hidden[state] = own.length > 0 ? previous : 0;
    if (a.cell == Cell::kLstm) a.next_memory[state] = own.length > 0 ? own.memory : 0;
    output = 0;
    return;
  }

  const auto input = [&](int gate) { return own.inputs[gate]; };
  const auto curve = [&](int which, float x) {
    return activate(a.curves[direction][which], smaller(larger(x, -a.clip), a.clip));
  };
  float hidden = 0;
  if (a.cell == Cell::kPlain) {
    hidden = curve(0, input(0) + sums[0]);
  } else if (a.cell == Cell::kLstm) {
    const auto peep = [&](int gate, float memory) { return a.extras ? own.extras[gate] * memory : 0; };
    float memory = own.memory;
    const float admit = curve(0, input(0) + sums[0] + peep(0, memory));
    const float retain = a.couples ? 1 - admit : curve(0, input(2) + sums[2] + peep(2, memory));
    memory = a.next_memory[state] = retain * memory + admit * curve(1, input(3) + sums[3]);
    hidden = curve(0, input(1) + sums[1] + peep(1, memory)) * activate(a.curves[direction][2], memory);
  } else {
    const bool second = a.cell == Cell::kGruState;
    const float update = second ? own.memory : curve(0, input(0) + sums[0]);
    const float reset = second ? 1 : curve(0, input(1) + sums[1]);
    if (a.cell == Cell::kGruGates) {
      a.next_memory[state] = update;
      a.next_memory[std::size_t{a.directions} * a.sequences * a.units + state] = reset * previous;
      return;
    }
    hidden = (1 - update) * curve(1, input(2) + reset * (sums[2] + own.extras[0])) + update * previous;
  }
  a.next_hidden[state] = output = hidden;
}

/// A warp makes one unit's sums for kBatch sequences. Its first weights arrive while the step before still runs.
template <typename Weight, int kBatch>
IW_DEVICE void step_cells(const CellArguments& a) {
  constexpr int kTerms = 8;  // that a lane takes at once
  const u32 lane = threadIdx.x % 32;
  const u32 tiles = (a.units + kCellThreads / 32 - 1) / (kCellThreads / 32);
  const u32 unit = blockIdx.x % tiles * (kCellThreads / 32) + threadIdx.x / 32;
  if (unit >= a.units) return await_inputs();
  const u32 first = blockIdx.x / tiles * kBatch;
  const u32 direction = blockIdx.y;
  const int first_gate = a.cell == Cell::kGruState ? 2 : 0;
  const int gates = a.cell == Cell::kGruGates ? 2 : static_cast<int>(a.gates);
  const std::size_t states = std::size_t{a.directions} * a.sequences * a.units;
  const float* const hidden = (a.cell == Cell::kGruState ? a.next_memory + states : a.hidden) +
                              (std::size_t{direction} * a.sequences + first) * a.units;
  const auto load_terms = [&](float(&to)[kTerms], bool present, const auto* row, u32 begin) {
    const auto* const from = row + begin + lane;
    const int left = present ? static_cast<int>(a.units - begin - lane) : 0;
    IW_EACH(k, kTerms) to[k] = load1_if(32 * k < left, from + 32 * k);
  };
  float weights[4][kTerms];
  const auto load_all_weights = [&](u32 begin) {
    IW_EACH(gate, 4) {
      load_terms(weights[gate], gate >= first_gate && gate < gates,
                 static_cast<const Weight*>(a.weights) + (std::size_t{direction * a.gates + gate} * a.units + unit) * a.units, begin);
    }
  };
  load_all_weights(0);
  await_inputs();

  float values[kBatch][kTerms];
  const auto load_values = [&](u32 begin) {
    IW_EACH(i, kBatch) load_terms(values[i], first + i < a.sequences, hidden + i * a.units, begin);
  };
  load_values(0);
  const Unit own = load_unit(a, direction, min(first + lane % kBatch, a.sequences - 1), unit);
  float sums[kBatch][4] = {};
#pragma unroll 1
  for (u32 next = 32 * kTerms;; next += 32 * kTerms) {
    IW_EACH(k, kTerms) {
      IW_EACH(i, 4 * kBatch) sums[i / 4][i % 4] = fmaf(values[i / 4][k], weights[i % 4][k], sums[i / 4][i % 4]);
    }
    if (next >= a.units) break;
    load_all_weights(next);
    load_values(next);
  }
  float totals[4] = {};
  IW_EACH(bit, 5) {
    IW_EACH(i, 4 * kBatch) sums[i / 4][i % 4] += __shfl_xor_sync(~0U, sums[i / 4][i % 4], 1 << bit);
  }
  IW_EACH(i, 4 * kBatch) {
    if (static_cast<int>(lane) == i / 4) totals[i % 4] = sums[i / 4][i % 4];
  }
  if (lane < kBatch && first + lane < a.sequences) update_unit(a, direction, unit, own, totals);
}

}  // namespace iw::kernels
