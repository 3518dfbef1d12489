#pragma once

// One unit of one sequence, from its sums to its next state.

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

/// What it reads beside its sums.
struct Unit {
  std::size_t state;
  std::size_t row;
  u32 length;
  float hidden;
  float memory;  // of an LSTM; or a GRU's update gate, between its two launches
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
  own.hidden = a.hidden[own.state];
  if (a.cell == Cell::kLstm || a.cell == Cell::kGruState)
    own.memory = (a.cell == Cell::kLstm ? a.memory : a.next_memory)[own.state];
  const int extras = a.extras == nullptr ? 0 : a.cell == Cell::kLstm ? 3 : 1;
  IW_EACH(gate, 3) {
    if (gate < extras) own.extras[gate] = a.extras[(direction * extras + gate) * a.units + unit];
  }
  return own;
}

template <typename T>
IW_DEVICE void load_inputs(const CellArguments& a, u32 direction, u32 sequence, u32 unit, u32 step, Unit& own) {
  const u32 time = step < own.length && (a.reversed || direction > 0) ? own.length - 1 - step : step;
  own.row = (std::size_t{time} * a.sequences + sequence) * a.directions + direction;
  const T* const inputs = static_cast<const T*>(a.inputs) + time * a.time_stride + sequence * a.sequence_stride +
                          direction * a.gates * a.units + unit;
  IW_EACH(gate, 4) own.inputs[gate] = load1_if(gate < static_cast<int>(a.gates), inputs + gate * a.units);
}

/// Replaces the hidden state and the memory. After `kGruGates` they are the reset state and the update gate.
IW_DEVICE void advance_unit(const CellArguments& a, u32 direction, Unit& own, const float (&sums)[4]) {
  const auto input = [&](int gate) { return own.inputs[gate]; };
  const auto curve = [&](int which, float x) {
    return activate(a.curves[direction][which], smaller(larger(x, -a.clip), a.clip));
  };
  if (a.cell == Cell::kPlain) {
    own.hidden = curve(0, input(0) + sums[0]);
  } else if (a.cell == Cell::kLstm) {
    const auto peep = [&](int gate) { return a.extras ? own.extras[gate] * own.memory : 0; };
    const float admit = curve(0, input(0) + sums[0] + peep(0));
    const float retain = a.couples ? 1 - admit : curve(0, input(2) + sums[2] + peep(2));
    own.memory = retain * own.memory + admit * curve(1, input(3) + sums[3]);
    own.hidden = curve(0, input(1) + sums[1] + peep(1)) * activate(a.curves[direction][2], own.memory);
  } else {
    const bool second = a.cell == Cell::kGruState;
    const float update = own.memory = second ? own.memory : curve(0, input(0) + sums[0]);
    const float reset = second ? 1 : curve(0, input(1) + sums[1]);
    own.hidden = a.cell == Cell::kGruGates
                     ? reset * own.hidden
                     : (1 - update) * curve(1, input(2) + reset * (sums[2] + own.extras[0])) + update * own.hidden;
  }
}

/// A sequence of no length ends in zeros.
IW_DEVICE void store_state(const CellArguments& a, const Unit& own) {
  a.next_hidden[own.state] = own.length > 0 ? own.hidden : 0;
  if (a.cell == Cell::kLstm) a.next_memory[own.state] = own.length > 0 ? own.memory : 0;
}

}  // namespace iw::kernels
