#pragma once

// DynamicQuantizeLinear, with ONNX Runtime's arithmetic.

#include "kernels/common/bounds.cuh"
#include "kernels/common/general.cuh"
#include "kernels/quantised/arguments.hpp"

namespace iw::kernels {

/// Every thread gets the range of all that the block's threads read, from their `first` on.
IW_DEVICE Bounds range_in_block(const Floats& x, i64 first, i64 stride) {
  Bounds range;
#pragma unroll 4
  for (i64 i = first; i < x.vectors; i += stride) range.add(load4(x.data + 4 * i), 4);
#pragma unroll 1
  for (i64 i = 4 * x.vectors + first; i < x.count; i += stride) range.add({x.data[i], x.data[i]});
  range.join_block();
  return range;
}

IW_DEVICE void find_block_ranges(const RangeArguments& a) {
  await_inputs();
  const Bounds range = range_in_block(a.input, blockIdx.x * kRangeThreads + threadIdx.x, gridDim.x * kRangeThreads);
  if (threadIdx.x < 32) range.leave(a.bounds, blockIdx.x, gridDim.x);
}

IW_DEVICE void quantise_dynamically(const DynamicQuantiseArguments& a) {
  await_inputs();
  const i64 own = i64{blockIdx.x} * kRangeThreads + threadIdx.x;
  float4 next = load4_if(own < a.input.vectors, a.input.data + 4 * own);  // travels with the samples
  const Bounds range = range_in_block(a.samples, threadIdx.x, kRangeThreads);
  const auto saturated = [](float level) { return fminf(fmaxf(level, 0), 255); };
  const float scale = range.greatest == range.least ? 1 : (range.greatest - range.least) / 255;
  const float zero = rintf(saturated(-range.least / scale));
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    *a.scale = scale;
    store1(a.zero, zero);
  }
  const auto level = [=](float x) { return saturated(rintf(x / scale) + zero); };
  for_each_index(a.input.vectors, [&](i64 i) {
    const float4 v = next;
    const i64 after = i + i64{gridDim.x} * kRangeThreads;
    next = load4_if(after < a.input.vectors, a.input.data + 4 * after);
    store4(a.levels + 4 * i, make_float4(level(v.x), level(v.y), level(v.z), level(v.w)));
  });
  const i64 done = 4 * a.input.vectors;
  for_each_index(a.input.count - done, [&](i64 i) { store1(a.levels + done + i, level(a.input.data[done + i])); });
}

}  // namespace iw::kernels
