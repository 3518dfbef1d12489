#pragma once

#include "kernels/common/general.cuh"
#include "kernels/overflow/arguments.hpp"

namespace iw::kernels {

/// One block.
template <bool kInGraph>
IW_DEVICE void judge(const JudgeArguments& a) {
  await_inputs();
  u32 flagged = 0;
  for_each_index(a.steps, [&](i64 step) { flagged |= a.flags[step]; });
  const u32 overflowed = __syncthreads_or(flagged != 0 ? 1 : 0) != 0 ? 1 : 0;
  if (threadIdx.x != 0) return;
  if (const u32 fault = a.run->fault; fault != 0) {
    a.run->fault = 0;
    if (overflowed == 0) report({a.fault, fault});
  }
  if (overflowed == 0 && a.is_last_stage) a.run->doubtful = 0;
  if constexpr (kInGraph) {
    cudaGraphSetConditional(a.condition, overflowed);
  } else {
    *a.verdict = overflowed;
  }
}

IW_DEVICE void peak(const PeakArguments& a) {
  constexpr u32 kInfinity = 0x7F800000;
  await_inputs();
  u32 most = 0;
  bool finite = true;
  for_each_index(a.space.count, [&](i64 index) {
    const u32 bits = same_bits<u32>(fabsf(load_real(a.data, offsets_at(a.space, index).of[0], a.type)));
    finite = finite && bits < kInfinity;
    if (bits < kInfinity && bits > most) most = bits;
  });
  if (a.peak != nullptr && most > *static_cast<volatile u32*>(a.peak)) atomicMax(a.peak, most);
  if (a.nonfinite != nullptr && !finite) *a.nonfinite = 1;
}

/// One block.
IW_DEVICE void publish(const PublishArguments& a) {
  await_inputs();
  const u32 doubtful = a.run->nonfinite != 0 ? a.run->doubtful + 1 : 0;
  for_each_index(a.count, [&](i64 index) {
    if ((doubtful == 0 || doubtful >= kDoubtfulRuns) && a.words[index] > a.host_words[index])
      a.host_words[index] = a.words[index];
    a.words[index] = 0;
  });
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x != 0) return;
  *a.run = {0, 0, doubtful};
  volatile u32* const redone = a.redone;
  *redone = *redone + 1;
}

}  // namespace iw::kernels
