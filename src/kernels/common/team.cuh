#pragma once

#include "kernels/common/device.cuh"

namespace iw::kernels {

/// Tells the compiler that a branch on `value` keeps a warp together, which frees it to use the uniform registers.
IW_DEVICE u32 same_in_warp(u32 value) {
#ifdef __CUDA_ARCH__
  return __shfl_sync(~0U, value, 0);
#else
  return value;
#endif
}

/// Neighbouring warps that work apart from the rest of their block, with a barrier of their own.
struct Team {
  u32 size;
  u32 index;
  u32 thread;

  /// `size` is a power of two, and a block has at most `kMostTeams`.
  static IW_DEVICE Team of(u32 size) {
    return {size, same_in_warp(threadIdx.x >> (31 - __clz(static_cast<int>(size)))), threadIdx.x & (size - 1)};
  }

  IW_DEVICE void synchronise() const {
#ifdef __CUDACC__
    // A barrier that is named by a register would reserve all sixteen, and so limit the blocks on a multiprocessor.
    static_assert(kMostTeams == 4);
    asm volatile(
        "{ .reg .pred p;\n"
        "setp.eq.u32 p, %0, 0; @p bar.sync 1, %1;\n"
        "setp.eq.u32 p, %0, 1; @p bar.sync 2, %1;\n"
        "setp.eq.u32 p, %0, 2; @p bar.sync 3, %1;\n"
        "setp.eq.u32 p, %0, 3; @p bar.sync 4, %1; }" ::"r"(index),
        "r"(size)
        : "memory");
#else
    emulator::synchronise_team(index, size);
#endif
  }
};

/// The block's barrier, for warps that may come to it from different places.
IW_DEVICE void synchronise_teams() {
#ifdef __CUDACC__
  asm volatile("bar.sync 0;" ::: "memory");
#else
  __syncthreads();
#endif
}

}  // namespace iw::kernels
