#include "kernels/common/device.cuh"
#include "kernels/vision/boxes.hpp"
#include "kernels/vision/patches.hpp"

namespace iw::kernels {

/// A block's threads as a team. It takes `kChoosingThreads + 32` keys of shared memory.
struct ChoosingBlock {
  [[nodiscard]] IW_DEVICE u32 member() const { return threadIdx.x; }
  [[nodiscard]] IW_DEVICE u32 size() const { return kChoosingThreads; }

  /// Each array is read before the barrier that follows the other's writes, so calls need no third barrier.
  [[nodiscard]] IW_DEVICE u64 greatest(u64 key) const {
    u64* const of_thread = reinterpret_cast<u64*>(shared_bytes());
    u64* const of_lane = of_thread + kChoosingThreads;
    const auto raise = [&key](u64 other) { key = other > key ? other : key; };
    of_thread[threadIdx.x] = key;
    __syncthreads();
    if (threadIdx.x < 32) {
      for (u32 other = 32; other < kChoosingThreads; other += 32) raise(of_thread[other + threadIdx.x]);
      of_lane[threadIdx.x] = key;
    }
    __syncthreads();
    IW_EACH(lane, 32) raise(of_lane[lane]);
    return key;
  }
};

IW_DEVICE void score_by_thread(const ScoreArguments& a) {
  const u32 candidate = blockIdx.x * kBlockThreads + threadIdx.x;
  if (candidate < a.candidates) score_candidate(a, blockIdx.y, candidate);
}

IW_DEVICE void choose_by_block(const ChooseArguments& a) {
  choose_boxes(a, blockIdx.x, ChoosingBlock{});
}

IW_DEVICE void patch_by_thread(const PatchArguments& a) {
  const u32 x = blockIdx.y * kBlockThreads + threadIdx.x;
  if (x < a.width) patch_pixel(a, x, blockIdx.x);
}

IW_DEFINE_KERNEL(score_candidates, ScoreArguments, kBlockThreads, 1, score_by_thread)
IW_DEFINE_KERNEL(choose_detections, ChooseArguments, kChoosingThreads, 1, choose_by_block)
IW_DEFINE_KERNEL(patch_pixels, PatchArguments, kBlockThreads, 1, patch_by_thread)

}  // namespace iw::kernels
