#pragma once

#include "kernels/recurrent/cell.cuh"

namespace iw::kernels {

/// A warp makes one unit's sums for kBatch sequences. Its first weights arrive while the step before still runs.
template <typename T, int kBatch>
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
  const auto load_terms = [&]<typename Term>(Term(&to)[kTerms], bool present, const Term* row, u32 begin) {
    const Term* const from = row + begin + lane;
    const int left = present ? static_cast<int>(a.units - begin - lane) : 0;
    IW_EACH(k, kTerms) to[k] = 32 * k < left ? from[32 * k] : Term{};
  };
  T weights[4][kTerms];  // widening them here would hold up the next step's start
  const auto load_all_weights = [&](u32 begin) {
    IW_EACH(gate, 4) {
      load_terms(
          weights[gate], gate >= first_gate && gate < gates,
          static_cast<const T*>(a.weights) + (std::size_t{direction * a.gates + gate} * a.units + unit) * a.units,
          begin);
    }
  };
  load_all_weights(0);
  await_inputs();

  float values[kBatch][kTerms];
  const auto load_values = [&](u32 begin) {
    IW_EACH(i, kBatch) load_terms(values[i], first + i < a.sequences, hidden + i * a.units, begin);
  };
  load_values(0);
  const u32 sequence = min(first + lane % kBatch, a.sequences - 1);
  Unit own = load_unit(a, direction, sequence, unit);
  load_inputs<T>(a, direction, sequence, unit, a.step, own);
  float sums[kBatch][4] = {};
#pragma unroll 1
  for (u32 next = 32 * kTerms;; next += 32 * kTerms) {
    IW_EACH(k, kTerms) {
      IW_EACH(i, 4 * kBatch) sums[i / 4][i % 4] = fmaf(values[i / 4][k], load1(&weights[i % 4][k]), sums[i / 4][i % 4]);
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
  if (lane >= kBatch || first + lane >= a.sequences) return;
  const bool goes_on = a.step < own.length;
  if (goes_on) advance_unit(a, direction, own, totals);
  if (a.cell == Cell::kGruGates) {
    a.next_memory[own.state] = own.memory;
    a.next_memory[states + own.state] = own.hidden;
    return;
  }
  store_state(a, own);
  a.output[own.row * a.units + unit] = goes_on ? own.hidden : 0;
}

/// A block takes every step of one sequence in one direction, of up to kUnits units, whose weights stay with it.
template <typename T, int kUnits>
IW_DEVICE void run_sequence(const CellArguments& a) {
  constexpr int kVectors = kUnits / (4 * kUnitLanes);  // of the state, that a lane takes
  const u32 lane = threadIdx.x % kUnitLanes;
  const u32 place = threadIdx.x / kUnitLanes;
  const u32 unit = min(place, a.units - 1);
  const bool stores = lane == 0 && place < a.units;
  const u32 sequence = blockIdx.x;
  const u32 direction = blockIdx.y;
  float4 weights[4][kVectors];
  IW_EACH(gate, 4) IW_EACH(i, kVectors) {
    const u32 first = (i * kUnitLanes + lane) * 4;
    const T* const from = static_cast<const T*>(a.weights) + ((direction * a.gates + gate) * a.units + unit) * a.units;
    const auto weight = [&](u32 term) {
      return load1_if(gate < static_cast<int>(a.gates) && term < a.units, from + term);
    };
    weights[gate][i] = make_float4(weight(first), weight(first + 1), weight(first + 2), weight(first + 3));
  }
  await_inputs();

  Unit own = load_unit(a, direction, sequence, unit);
#pragma unroll 1
  for (u32 step = 0; step < a.steps; ++step) {
    float* const hidden = reinterpret_cast<float*>(shared_bytes()) + step % 2 * kUnits;
    if (lane == 0) hidden[place] = stores ? own.hidden : 0;
    load_inputs<T>(a, direction, sequence, unit, step, own);
    __syncthreads();
    float sums[4] = {};
    IW_EACH(i, kVectors) {
      const float4 terms = load4(hidden + (i * kUnitLanes + lane) * 4);
      IW_EACH(gate, 4) sums[gate] = dot_add(terms, weights[gate][i], sums[gate]);
    }
    for (int apart = 1; apart < kUnitLanes; apart *= 2) IW_EACH(i, 4) sums[i] += __shfl_xor_sync(~0U, sums[i], apart);
    const bool goes_on = step < own.length;
    if (goes_on) advance_unit(a, direction, own, sums);
    if (stores) a.output[own.row * a.units + unit] = goes_on ? own.hidden : 0;
  }
  if (stores) store_state(a, own);
}

}  // namespace iw::kernels
