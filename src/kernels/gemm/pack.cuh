#pragma once

#include "kernels/common/fine.cuh"
#include "kernels/common/general.cuh"
#include "kernels/gemm/arguments.hpp"

namespace iw::kernels {

/// The model's tap that a tap of the product holds at that phase, or -1.
IW_DEVICE int original_tap(const PackArguments& a, const Slide& slide, u32 tap, u32 phase) {
  if (!a.transposed) return static_cast<int>(tap);
  const int reach = (slide.size - 1 - static_cast<int>(tap)) * slide.stride + static_cast<int>(phase);
  return reach < slide.kernel ? reach : -1;
}

/// One of a weight's two neighbours in TF32. It leans against `excess`, which is what rounding added to the taps before
/// it: neighbouring pixels are alike, so errors that cancel over a window mostly cancel in its sum.
IW_DEVICE float rounded_against(float weight, float excess) {
  const u32 bits = same_bits<u32>(weight);
  if (truncated_to_tf32(bits) == bits || !(fabsf(weight) < INFINITY)) return same_bits<float>(to_tf32(bits));
  const auto inner = same_bits<float>(truncated_to_tf32(bits));
  const auto outer = same_bits<float>(truncated_to_tf32(bits) + 0x2000U);
  const auto miss = [&](float rounded) { return fabsf(rounded - weight + excess / 2); };
  return miss(outer) < miss(inner) ? outer : inner;
}

IW_DEVICE void pack(const PackArguments& a) {
  await_inputs();
  const u32 elements = kChunkBytes / bytes_of(a.type);
  for_each_index(a.count, [&](i64 index) {
    const auto place = static_cast<u32>(index & (elements * kStepChunks - 1));
    auto line = static_cast<u32>(a.type == Type::kHalf ? index / 64 : index / 32);
    const u32 row = line % a.columns;
    line /= a.columns;
    const u32 group = line / a.steps;
    const u32 chunk = line % a.steps * kStepChunks + (place / elements ^ row % 8);
    const u32 taps = a.y.size * a.x.size;
    const u32 tap = chunk / a.run % taps;
    const u32 channel = (chunk / a.run / taps * a.run + chunk % a.run) * elements + place % elements;

    const u32 column = row / 16 * 16 + row % 8 / 2 * 4 + row % 16 / 8 * 2 + row % 2;  // undoes `packed_row`
    const u32 phase = column / a.group_outputs;
    const u32 output = group * a.group_outputs + column % a.group_outputs;
    const u32 own_group = output / a.outputs;
    const u32 input = group * a.group_inputs + channel - own_group * a.inputs;
    const u32 phases = a.transposed ? a.y.stride * a.x.stride : 1;
    const i64 window = own_group * a.strides[0] + output % a.outputs * a.strides[1] + input * a.strides[2];
    const auto weight_at = [&](u32 which) {
      const int y = original_tap(a, a.y, which / a.x.size, phase / a.x.stride);
      const int x = original_tap(a, a.x, which % a.x.size, phase % a.x.stride);
      if (y < 0 || x < 0) return -0.0F;
      const float real = load_real(a.weights, window + y * a.strides[3] + x * a.strides[4], a.type);
      return same_bits<u32>(real) == 0x80000000U ? 0 : real;
    };

    const bool exists = channel < a.group_inputs && phase < phases && own_group < a.groups && input < a.inputs;
    float weight = exists ? weight_at(tap) : -0.0F;
    if (a.tf32 && same_bits<u32>(weight) != 0x80000000U) {
      // Plain arithmetic reads every bit around gaps, and only a single tap can meet the kernel for few rows.
      const bool keeps_rest = taps == 1 && a.groups == 1 && !a.transposed;
      constexpr u32 kTapsTogether = 64;  // each thread rounds all those before its own
      float excess = 0;
      for (u32 before = tap / kTapsTogether * kTapsTogether; before < tap; ++before) {
        const float other = weight_at(before);
        excess += rounded_against(other, excess) - other;
      }
      weight = keeps_rest ? same_bits<float>(packed_for_tf32(same_bits<u32>(weight))) : rounded_against(weight, excess);
      if (same_bits<u32>(weight) == 0x80000000U) weight = 0;
    }
    store_real(a.packed, index, a.type, weight);
  });
}

}  // namespace iw::kernels
