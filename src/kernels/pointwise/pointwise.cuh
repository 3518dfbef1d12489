#pragma once

#include "kernels/common/general.cuh"
#include "kernels/common/machine.cuh"
#include "kernels/pointwise/arguments.hpp"

namespace iw::kernels {

template <int kAxes, int kCount, bool kAll>
IW_DEVICE void map(const MapArguments<kAxes>& a) {
  u32 index = blockIdx.x * kMapThreads + threadIdx.x;
  Run<kAxes> run{{}, index < a.threads ? kCount : 0};
  Point<kAxes>& point = run.first;
  IW_EACH(axis, kAxes - 1) point.at[axis] = peel(index, a.sizes[axis]);
  point.at[kAxes - 1] = index;
  point.along = point.at[0] *= 4;
  IW_EACH(axis, kAxes) {
    if (axis > 0 && axis == static_cast<int>(a.rest)) point.along += point.at[axis] * a.sizes[0].value * 4;
    if (kCount > 1 && axis == static_cast<int>(a.leaping)) {
      const u32 first = axis == 0 ? point.at[0] / 4 : point.at[axis];
      run.count =
          min(run.count, static_cast<int>(quotient(a.whole_size - first + a.sizes[axis].value - 1, a.sizes[axis])));
    }
  }
  float4 values[kCount] = {};
  await_inputs();
  prefetch_sources<kCount>(a.machine, run);
  run_and_store<kAll>(a.machine, values, run);
}

/// Any formula on any types, an element at a time.
IW_DEVICE void evaluate(const EvaluateArguments& a) {
  await_inputs();
  for_each_index(a.space.count, [&](i64 index) {
    const auto offsets = offsets_at(a.space, index);
    Scalar registers[kMostSources + kMostInstructions];
    IW_EACH(i, kMostSources) {
      if (i < a.sources) registers[i] = load_scalar(a.data[i + 1], offsets.of[i + 1], a.types[i + 1]);
    }
#pragma unroll 1
    for (int i = 0; i < a.instructions; ++i) {
      const Instruction& step = a.program[i];
      registers[a.sources + i] = step.op == Opcode::kConstant
                                     ? step.constant
                                     : apply(step.op, step.from, step.to, registers[step.operands[0]],
                                             registers[step.operands[1]], registers[step.operands[2]]);
    }
    store_scalar(a.data[0], offsets.of[0], a.types[0], registers[a.sources + a.instructions - 1]);
  });
}

IW_DEVICE void copy(const CopyArguments& a) {
  await_inputs();
  for_each_index(a.space.count, [&](i64 index) {
    const auto offsets = offsets_at(a.space, index);
    move_element(a.output, offsets.of[0], a.input, offsets.of[1], a.bytes);
  });
}

/// Steele, Lea and Flood's SplitMix64 finaliser.
IW_DEVICE u64 scrambled(u64 x) {
  x = (x ^ x >> 30U) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ x >> 27U) * 0x94D049BB133111EBULL;
  return x ^ x >> 31U;
}

IW_DEVICE void generate(const GenerateArguments& a) {
  await_inputs();
  for_each_index(a.count, [&](i64 index) {
    if (a.sequence == Sequence::kIndices) {
      static_cast<i64*>(a.output)[index] = index;
      return;
    }
    const u64 bits = scrambled(scrambled(a.seed) + static_cast<u64>(index + 1) * 0x9E3779B97F4A7C15ULL);
    const float uniform = static_cast<float>(bits >> 40U) * 0x1p-24F;
    const float radius = sqrtf(-2 * logf(static_cast<float>(static_cast<u32>(bits)) * 0x1p-32F + 0x1p-33F));
    static_cast<float*>(a.output)[index] = a.sequence == Sequence::kUniform ? uniform : radius * cospif(2 * uniform);
  });
}

IW_DEVICE void literal(const LiteralArguments& a) {
  await_inputs();
  if (threadIdx.x < a.count) store_scalar(a.output, threadIdx.x, a.type, a.values[threadIdx.x]);
}

}  // namespace iw::kernels
