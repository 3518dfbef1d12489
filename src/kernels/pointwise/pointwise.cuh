#pragma once

#include "kernels/common/general.cuh"
#include "kernels/common/machine.cuh"
#include "kernels/pointwise/arguments.hpp"

namespace iw::kernels {

template <int kAxes, int kCount, bool kAll>
IW_DEVICE void map(const MapArguments<kAxes>& a) {
  u32 index = blockIdx.x * kMapThreads + threadIdx.x;
  if (index >= a.threads) return await_inputs();
  Run<kAxes> run{{}, kCount};
  Point<kAxes>& point = run.first;
  u32 leaping = 0;
  IW_EACH(axis, kAxes) {
    point.at[axis] = axis < kAxes - 1 ? peel(index, a.sizes[axis]) : index;
    point.along += point.at[axis] * a.along[axis];
    leaping += point.at[axis] * a.leaping[axis];
  }
  point.at[0] *= 4;
  if (kCount > 1 && leaping >= a.full) --run.count;
  float4 values[kCount] = {};
  await_inputs();
  prefetch_sources<kCount>(a.machine, run);
  run_and_store<kAll>(a.machine, values, run);
}

/// Any formula on any types, an element at a time.
IW_DEVICE void evaluate(const EvaluateArguments& a) {
  const auto watch = [&](Scalar value, Type from, Type to) {
    if (to == Type::kHalf && a.overflow != nullptr)
      watch_overflow(a.overflow, splat(as_float(cast(value, from, Type::kFloat))));
  };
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
      if (step.op == Opcode::kCast) watch(registers[step.operands[0]], step.from, step.to);
      registers[a.sources + i] = step.op == Opcode::kConstant
                                     ? step.constant
                                     : apply(step.op, step.from, step.to, registers[step.operands[0]],
                                             registers[step.operands[1]], registers[step.operands[2]]);
    }
    watch(registers[a.sources + a.instructions - 1], a.types[0], a.types[0]);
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
