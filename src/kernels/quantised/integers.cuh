#pragma once

// uint8 rows by int8 weights, on the tensor cores for integers.

#include "kernels/quantised/dynamic.cuh"
#include "kernels/quantised/tile.cuh"

namespace iw::kernels {

#ifdef __CUDACC__
/// As `warp_multiply`, for 16 rows of uint8 and 8 columns of int8. The emulator has its own.
IW_DEVICE void warp_multiply_bytes(u32* s, const u32 (&a)[4], u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(s[0]), "+r"(s[1]), "+r"(s[2]), "+r"(s[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  // The odd registers of `a` are the lower 8 rows, and its last two the later 16 of the depth.
  IW_EACH(i, 4) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(s[i % 2 * 2]), "+r"(s[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
  }
#endif
}
#endif

template <int kBands, int kStrips, bool kQuantises = false>
IW_DEVICE void integer_product(const QuantisedArguments& a) {
  constexpr int kSteps = kStrips > 1 ? 2 : kMostBatchSteps;
  constexpr u32 kOnes = 0x01010101;
  constexpr u32 kOffset = 128;  // that packing took from each level
  Tile<u32, kBands * 16, kStrips * kStripColumns> tile(a);
  const u8* const input = kQuantises ? tile.spare_bytes() : static_cast<const u8*>(a.input);
  const u8* rows[2 * kBands];
  IW_EACH(r, 2 * kBands) rows[r] = input + tile.row_offset(r * 8 + threadIdx.x % 32 / 4);
  const bool has_zeros = a.zeros != nullptr || a.zero != kOffset;
  u32 sums[kBands][2 * kStrips][4] = {};
  u32 row_sums[kBands][4] = {};
  Words weights[kSteps][kStrips];
  const auto load_weights_from = [&](u32 first) {
    IW_EACH(s, kSteps) IW_EACH(j, kStrips) {
      weights[s][j] = words_if(first < tile.steps, static_cast<const Words*>(a.weights) + tile.lane_at(j, first + s));
    }
  };
  load_weights_from(tile.split * kSteps);
  tile.load_columns();

  await_inputs();
  if constexpr (kQuantises) {
    const Quantiser grid = quantise_in_block(a.floats, tile.spare_bytes());
    tile.set_input_scale(grid.scale, static_cast<u32>(grid.zero));
  } else {
    tile.load_input_scale();
  }
#pragma unroll 1
  for (u32 first = tile.split * kSteps; first < tile.steps; load_weights_from(first += a.splits.value * kSteps)) {
    Words inputs[kSteps / 2][2 * kBands];
    IW_EACH(s, kSteps / 2) IW_EACH(r, 2 * kBands) {
      const u32 along = (first + 2 * s) * kStepDepth + threadIdx.x % 4 * 16;
      inputs[s][r] = words_if(along < a.depth, rows[r] + along);
    }
    IW_EACH(s, kSteps) IW_EACH(band, kBands) {
      const u32* const upper = inputs[s / 2][2 * band].of + s % 2 * 2;
      const u32* const lower = inputs[s / 2][2 * band + 1].of + s % 2 * 2;
      const u32 fragment[4] = {upper[0], lower[0], upper[1], lower[1]};
      IW_EACH(j, 2 * kStrips)
      warp_multiply_bytes(sums[band][j], fragment, weights[s][j / 2].of[j % 2 * 2],
                          weights[s][j / 2].of[j % 2 * 2 + 1]);
      if (has_zeros) warp_multiply_bytes(row_sums[band], fragment, kOnes, kOnes);
    }
  }
  if (has_zeros) {
    IW_EACH(j, 2 * kStrips) IW_EACH(i, 4) {
      const u32 zero = a.zeros != nullptr ? a.zeros[tile.clamped_column(j * 8 + threadIdx.x % 4 * 2 + i % 2)] : a.zero;
      IW_EACH(band, kBands) sums[band][j][i] -= (zero - kOffset) * row_sums[band][i];
    }
  }
  tile.finish_fragments(sums);
}

}  // namespace iw::kernels
