#pragma once

// Streams a tile's packed weights through shared memory, a step at a time. On sm_90 one thread asks for each step with
// a bulk copy. Elsewhere every thread copies its share, in the same groups of copies as the rows.

#include "kernels/gemm/rows.cuh"

namespace iw::kernels {

template <int kColumns>
class WeightRing {
 public:
  static constexpr u32 kStageBytes = kColumns * kStepBytes;

  IW_DEVICE WeightRing(const GemmArguments& a, const Team& team, Shared ring, u32 group, u32 first_step,
                       u32 first_column)
      : a_(a),
        team_(team),
        ring_(same_in_warp(ring)),
        bytes_(min(static_cast<u32>(kColumns), a.columns.value - first_column) * kStepBytes),
        from_(reinterpret_cast<std::uintptr_t>(a.weights) +
              (static_cast<std::size_t>(group * a.steps + first_step) * a.columns.value + first_column) * kStepBytes) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    arrivals_ = same_in_warp(shared_start() + a.teams * a.team_bytes + team.index * kArrivalBytes);
    asks_ = same_in_warp(team.thread / 32) == 0;
    if (!asks_) return;
    if (team.thread < a.weight_stages)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(arrivals_ + team.thread * 8) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
#endif
  }

  IW_DEVICE void load() {
    const Shared to = ring_ + filling_.offset * kStageBytes;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (asks_) {
      asm volatile(
          "{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF;\n"
          "@p mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
          "@p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3]; }" ::"r"(to),
          "l"(from_), "r"(bytes_), "r"(arrivals_ + filling_.offset * 8)
          : "memory");
    }
#else
    const u32 own = team_.thread * kChunkBytes;
    IW_EACH(i, kColumns / 16) {
      const u32 byte = own + i * team_.size * kChunkBytes;
      if (i % 2 == 0 && i * team_.size * kChunkBytes >= kStageBytes) break;
      if (byte < bytes_) copy_chunk<false>(shared_at(to + byte), from_ + byte, true);
    }
#endif
    from_ += a_.columns.value * kStepBytes;
    filling_.advance(1, a_.weight_stages);
  }

  /// Call it after the team's barrier.
  IW_DEVICE Shared next() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(
                     arrivals_ + reading_.offset * 8),
                 "r"(lap_)
                 : "memory");
#endif
    const Shared stage = ring_ + reading_.offset * kStageBytes;
    if (reading_.advance(1, a_.weight_stages)) lap_ ^= 1U;
    return stage;
  }

 private:
  const GemmArguments& a_;
  const Team& team_;
  Shared ring_;
  u32 bytes_;
  std::uintptr_t from_;
  RingPlace filling_;
  RingPlace reading_;
  u32 lap_ = 0;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  Shared arrivals_;
  bool asks_;
#endif
};

}  // namespace iw::kernels
