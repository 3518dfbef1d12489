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

class Quantiser {
 public:
  explicit IW_DEVICE Quantiser(const Bounds& range)
      : scale(range.greatest == range.least ? 1 : (range.greatest - range.least) / 255),
        zero(rintf(saturated(-range.least / scale))) {}

  IW_DEVICE float level(float x) const { return saturated(rintf(x / scale) + zero); }
  IW_DEVICE float4 levels(float4 v) const { return make_float4(level(v.x), level(v.y), level(v.z), level(v.w)); }

  const float scale;
  const float zero;

 private:
  static IW_DEVICE float saturated(float level) { return fminf(fmaxf(level, 0), 255); }
};

IW_DEVICE void quantise_dynamically(const DynamicQuantiseArguments& a) {
  await_inputs();
  const i64 own = i64{blockIdx.x} * kRangeThreads + threadIdx.x;
  float4 next = load4_if(own < a.input.vectors, a.input.data + 4 * own);  // travels with the samples
  const Quantiser grid(range_in_block(a.samples, threadIdx.x, kRangeThreads));
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    *a.scale = grid.scale;
    store1(a.zero, grid.zero);
  }
  for_each_index(a.input.vectors, [&](i64 i) {
    const float4 v = next;
    const i64 after = i + i64{gridDim.x} * kRangeThreads;
    next = load4_if(after < a.input.vectors, a.input.data + 4 * after);
    store4(a.levels + 4 * i, grid.levels(v));
  });
  const i64 done = 4 * a.input.vectors;
  for_each_index(a.input.count - done, [&](i64 i) { store1(a.levels + done + i, grid.level(a.input.data[done + i])); });
}

/// One block does it all, for itself. `levels` lie past the shared memory that `join_block` uses.
IW_DEVICE Quantiser quantise_in_block(const Floats& x, u8* levels) {
  const Quantiser grid(range_in_block(x, threadIdx.x, blockDim.x));
#pragma unroll 4
  for (u32 i = threadIdx.x; i < x.vectors; i += blockDim.x) store4(levels + 4 * i, grid.levels(load4(x.data + 4 * i)));
#pragma unroll 1
  for (i64 i = 4 * x.vectors + threadIdx.x; i < x.count; i += blockDim.x) store1(levels + i, grid.level(x.data[i]));
  __syncthreads();
  return grid;
}

}  // namespace iw::kernels
