#pragma once

// The product of gemm.cuh for the few rows of a decoder, where the weights are all the cost. A block has eight rows and
// eight columns, and its warps share the depth. Their weights go straight to registers, while the kernel before still
// runs. There is time to spare for all of fp32's bits. One row of floats gets them sooner from plain arithmetic.

#include "kernels/common/fine.cuh"
#include "kernels/gemm/results.cuh"
#include "kernels/skinny/list.hpp"

namespace iw::kernels {

template <typename T, Math kMath, bool kOneRow = false>
IW_DEVICE void skinny_gemm(const GemmArguments& a) {
  if constexpr (!kIsChosenHere<kMath>) return;
  constexpr int kChunks = 2 * kSkinnySteps;
  const u32 warp = threadIdx.x / 32;
  const u32 warps = blockDim.x / 32;
  const u32 own = threadIdx.x % 32 / 4;  // of the rows, and of the columns
  const u32 first_column = blockIdx.x * kSkinnyColumns;
  const u32 packed = packed_row(first_column + own);
  const u32 first_row = kOneRow ? 0 : blockIdx.y * kSkinnyRows;
  const u32 own_row = kOneRow ? 0 : first_row + own;
  const auto* const inputs = reinterpret_cast<const char*>(origin_of<T>(a, own_row, 0));

  // A sum does not care for the order of its terms, so each of four lanes takes whole chunks of both operands.
  const auto chunk_at = [&](u32 step, int i) {
    return (step + i / 2 * warps) * kStepChunks + i % 2 * 4 + threadIdx.x % 4;
  };
  const auto load_if = [](bool present, const char* at) {
    return present ? *reinterpret_cast<const uint4*>(at) : uint4{};
  };
  uint4 weights[kChunks];
  const auto load_weights_from = [&](u32 step) {
    IW_EACH(i, kChunks) {
      const u32 chunk = chunk_at(step, i);
      const std::size_t line = std::size_t{chunk / kStepChunks} * a.columns.value + packed;
      weights[i] = load_if(chunk < a.chunks, static_cast<const char*>(a.weights) + line * kStepBytes +
                                                 (chunk % kStepChunks ^ packed % 8) * kChunkBytes);
    }
  };
  load_weights_from(warp);
  const u32 row = threadIdx.x / 2;
  const u32 column = first_column + threadIdx.x % 2 * 4;
  const bool finishes = row < kSkinnyRows && first_row + row < a.rows && column < a.group_outputs.value;
  float4 values[1] = {finishes ? bias_of(a, 0, column) : splat(0)};

  await_inputs();
  const RunOfRows rows{a, first_row};
  if (finishes && a.ending.early) {
    float4 addend[1];
    RowEnding<T, 1>(a, rows.line(row), 0, column).load(a.ending.addend, addend);
    values[0] = values[0] + addend[0];
  }
  float sums[2][4] = {};
  FineSums fine_sums[2];
  const auto add = [&](int chain, u32 x0, u32 x1, u32 w0, u32 w1) {
    u32 fragment[4] = {x0, 0, x1, 0};
    if constexpr (kOneRow) {
      sums[chain][0] = fmaf(same_bits<float>(x0), unpacked_weight(w0), sums[chain][0]);
      sums[chain][1] = fmaf(same_bits<float>(x1), unpacked_weight(w1), sums[chain][1]);
    } else if constexpr (kMath == Math::kHalf) {
      warp_multiply<kMath>(sums[chain], fragment, w0, w1);
    } else {
      split_row(fragment, x0, x1);
      fine_sums[chain].add(fragment, split_packed(w0), split_packed(w1));
    }
  };
#pragma unroll 1
  for (u32 step = warp;;) {
    uint4 own_inputs[kChunks];
    IW_EACH(i, kChunks) {
      const u32 chunk = chunk_at(step, i);
      own_inputs[i] = load_if(own_row < a.rows && chunk < a.chunks, inputs + std::size_t{chunk} * kChunkBytes);
    }
    IW_EACH(i, kChunks) {
      add(0, own_inputs[i].x, own_inputs[i].y, weights[i].x, weights[i].y);
      add(1, own_inputs[i].z, own_inputs[i].w, weights[i].z, weights[i].w);
    }
    step += kSkinnySteps * warps;
    if (step >= a.steps) break;
    load_weights_from(step);
  }

  auto* const shares = reinterpret_cast<float*>(shared_bytes());  // [warp][row][column]
  if constexpr (kOneRow) {
    float sum = sums[0][0] + sums[0][1] + (sums[1][0] + sums[1][1]);
    IW_EACH(i, 2) sum += __shfl_xor_sync(~0U, sum, 1 << i);
    if (threadIdx.x % 4 == 0) shares[warp * kSkinnyRows * kSkinnyColumns + own] = sum;
  } else {
    IW_EACH(i, 2) {
      shares[2 * threadIdx.x + i] =
          kMath == Math::kHalf ? sums[0][i] + sums[1][i] : fine_sums[0].total(i) + fine_sums[1].total(i);
    }
  }
  __syncthreads();
  if (!finishes) return;
#pragma unroll 4
  for (u32 other = 0; other < warps; ++other)
    values[0] = values[0] + load4(shares + other * kSkinnyRows * kSkinnyColumns + 4 * threadIdx.x);
  finish_row<T>(a, values, rows, row, 0, column);
}

}  // namespace iw::kernels
