#pragma once

#include "kernels/common/device.cuh"

namespace iw::kernels {

/// The range that `DynamicQuantizeLinear` needs. It always holds 0, and passes over NaN.
struct alignas(8) Bounds {
  float least = 0;
  float greatest = 0;

  IW_DEVICE void add(const Bounds& other) {
    least = fminf(least, other.least);
    greatest = fmaxf(greatest, other.greatest);
  }

  /// The first `count` of them.
  IW_DEVICE void add(float4 v, int count) {
    const float each[4] = {v.x, v.y, v.z, v.w};
    IW_EACH(i, 4) {
      if (i < count) add({each[i], each[i]});
    }
  }

  /// Over each `lanes` neighbours of a warp, all of which calls it.
  IW_DEVICE void join_lanes(u32 lanes = 32) {
    for (u32 mask = lanes / 2; mask > 0; mask /= 2)
      add({__shfl_xor_sync(~0U, least, mask), __shfl_xor_sync(~0U, greatest, mask)});
  }

  /// Every thread calls it, with a power of two of warps. It uses the start of shared memory.
  IW_DEVICE void join_block() {
    join_lanes();
    auto* const warps = reinterpret_cast<Bounds*>(shared_bytes());
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = *this;
    __syncthreads();
    *this = warps[threadIdx.x & (blockDim.x / 32 - 1)];
    join_lanes(blockDim.x / 32);
  }

  /// One warp for each of `parts` calls it, and so all of `kBoundSlots` are written.
  IW_DEVICE void leave(float* slots, u32 part, u32 parts) const {
    for (u32 i = part + threadIdx.x % 32 * parts; i < kBoundSlots; i += 32 * parts)
      reinterpret_cast<Bounds*>(slots)[i] = *this;
  }
};

}  // namespace iw::kernels
