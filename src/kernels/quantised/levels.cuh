#pragma once

// Rows of floats or halves by weights of 4 or 8 bits, which are dequantised in registers.

#include "kernels/common/fine.cuh"
#include "kernels/gemm/arguments.hpp"
#include "kernels/quantised/tile.cuh"

namespace iw::kernels {

/// The chunks that eight elements take.
template <typename T>
constexpr int kChunksOfEight = sizeof(T) / 2;

/// A lane's eight elements of a row, from `along` on.
template <typename T>
struct Eight {
  Words chunks[kChunksOfEight<T>];

  IW_DEVICE void load(const T* row, u32 along, u32 depth) {
    IW_EACH(c, kChunksOfEight<T>) chunks[c] = words_if(along + 4 * c < depth, row + along + 4 * c);
  }
  IW_DEVICE u32 word(int index) const { return chunks[index / 4].of[index % 4]; }
};

/// A lane's part of one step of a strip. All of a batch are loaded before any is used, so that they travel together.
template <typename T>
class StripStep {
 public:
  template <typename Work>
  IW_DEVICE void load(const QuantisedArguments& a, const Work& tile, u32 strip, u32 step) {
    if (a.bits == 4) {
      const uint2 pair = static_cast<const uint2*>(a.weights)[tile.lane_at(strip, step)];
      packed_ = {{pair.x, pair.y}};
    } else {
      packed_ = words_if(true, static_cast<const Words*>(a.weights) + tile.lane_at(strip, step));
    }
    const u32 block = quotient(min(step * kStepDepth + threadIdx.x % 4 * 8, a.depth - 1), a.block);
    IW_EACH(side, 2) {
      const u32 at = block * a.columns + tile.clamped_column(strip * kStripColumns + side * 8 + threadIdx.x % 32 / 4);
      zeros_[side] = a.zero;
      store1(&scales_[side], 1);
      if (a.zeros != nullptr) zeros_[side] = a.zeros[at];
      if (a.block_scales != nullptr) scales_[side] = static_cast<const T*>(a.block_scales)[at];
    }
  }

  /// A level put into the lowest bits of 1024 as a half, or of 2^23 as a float, is added to that with no conversion.
  IW_DEVICE Eight<T> weights(const QuantisedArguments& a, int side) const {
    Eight<T> eight;
    IW_EACH(half, 2) {
      const u32 four = a.bits == 4 ? packed_.of[side] >> 4 * half & 0x0F0F0F0FU : packed_.of[2 * side + half];
      if constexpr (std::is_same_v<T, float>) {
        const auto zero = same_bits<float>(0x4B000000U | zeros_[side]);
        IW_EACH(i, 4) {
          const auto level = same_bits<float>(__byte_perm(four, 0x4B000000U, 0x7440U + i));
          eight.chunks[half].of[i] = same_bits<u32>((level - zero) * scales_[side]);
        }
      } else {
        const auto zero = same_bits<__half2>(0x64006400U + zeros_[side] * 0x10001U);
        IW_EACH(i, 2) {
          const auto levels = same_bits<__half2>(__byte_perm(four, 0x64U, i == 0 ? 0x4140U : 0x4342U));
          eight.chunks[0].of[2 * half + i] =
              same_bits<u32>(__hmul2(__hsub2(levels, zero), __half2{scales_[side], scales_[side]}));
        }
      }
    }
    return eight;
  }

 private:
  Words packed_;
  u32 zeros_[2];
  T scales_[2];
};

template <typename T>
IW_DEVICE void round_for_tensor_cores(Eight<T>& x) {
  if constexpr (std::is_same_v<T, float>) IW_EACH(i, 8) x.chunks[i / 4].of[i % 4] = to_tf32(x.chunks[i / 4].of[i % 4]);
}

/// Gives `take` each batch of the tile's steps that is this warp's, and the place in depth of this lane's first
/// element.
template <typename T, int kSteps, int kStrips, typename Work, typename Take>
IW_DEVICE void for_each_batch(const QuantisedArguments& a, Work& tile, Take take) {
  StripStep<T> strips[kSteps][kStrips];
  const auto load_weights_from = [&](u32 first) {
    if (first < tile.steps) IW_EACH(s, kSteps) IW_EACH(j, kStrips) strips[s][j].load(a, tile, j, first + s);
  };
  load_weights_from(tile.split * kSteps);
  tile.load_columns();

  await_inputs();
  tile.load_input_scale();
#pragma unroll 1
  for (u32 first = tile.split * kSteps; first < tile.steps; load_weights_from(first += a.splits.value * kSteps))
    take(strips, first * kStepDepth + threadIdx.x % 4 * 8);
}

/// On tensor cores, in fp16 or TF32. A band is 16 rows.
template <typename T, int kBands, int kStrips>
IW_DEVICE void product_with_levels(const QuantisedArguments& a) {
  constexpr Math kMath = std::is_same_v<T, float> ? Math::kTf32 : Math::kHalf;
  constexpr int kSteps = kStrips > 1 ? 1 : kMostBatchSteps;
  if constexpr (!kIsChosenHere<kMath>) return;
  Tile<float, kBands * 16, kStrips * kStripColumns> tile(a);
  const T* rows[2 * kBands];
  IW_EACH(r, 2 * kBands) rows[r] = tile.template input_row<T>(r * 8 + threadIdx.x % 32 / 4);
  float sums[kBands][2 * kStrips][4] = {};
  for_each_batch<T, kSteps, kStrips>(a, tile, [&](const auto& strips, u32 along) {
    IW_EACH(s, kSteps) {
      Eight<T> inputs[2 * kBands];
      IW_EACH(r, 2 * kBands) inputs[r].load(rows[r], along + s * kStepDepth, a.depth);
      IW_EACH(r, 2 * kBands) round_for_tensor_cores(inputs[r]);
      IW_EACH(j, 2 * kStrips) {
        Eight<T> weights = strips[s][j / 2].weights(a, j % 2);
        round_for_tensor_cores(weights);
        IW_EACH(pair, 2 * kChunksOfEight<T>) IW_EACH(band, kBands) {
          const u32 fragment[4] = {inputs[2 * band].word(2 * pair), inputs[2 * band + 1].word(2 * pair),
                                   inputs[2 * band].word(2 * pair + 1), inputs[2 * band + 1].word(2 * pair + 1)};
          warp_multiply<kMath>(sums[band][j], fragment, weights.word(2 * pair), weights.word(2 * pair + 1));
        }
      }
    }
  });
  tile.finish_fragments(sums);
}

/// On tensor cores too, with nearly all of fp32's precision.
IW_DEVICE void fine_product_with_levels(const QuantisedArguments& a) {
  if constexpr (!kIsChosenHere<Math::kTf32>) return;
  Tile<float, kFineTileRows, kStripColumns> tile(a);
  const float* const row = tile.input_row<float>(threadIdx.x % 32 / 4);
  FineSums sums[2];
  for_each_batch<float, kMostBatchSteps, 1>(a, tile, [&](const auto& strips, u32 along) {
    Eight<float> inputs[kMostBatchSteps];
    IW_EACH(s, kMostBatchSteps) inputs[s].load(row, along + s * kStepDepth, a.depth);
    IW_EACH(s, kMostBatchSteps) IW_EACH(side, 2) {
      const Eight<float> weights = strips[s][0].weights(a, side);
      IW_EACH(pair, 4) {
        u32 fragment[4];
        split_row(fragment, inputs[s].word(2 * pair), inputs[s].word(2 * pair + 1));
        sums[side].add(fragment, split_for_tf32(weights.word(2 * pair)), split_for_tf32(weights.word(2 * pair + 1)));
      }
    }
  });
  IW_EACH(side, 2) IW_EACH(i, 2) {
    tile.staged(threadIdx.x % 32 / 4, side * 8 + threadIdx.x % 4 * 2 + i) = sums[side].total(i);
  }
  tile.finish_staged(0);
}

/// In exact fp32, for a decoder's one row, and for any number where there is no TF32.
template <int kRows>
IW_DEVICE void plain_product_with_levels(const QuantisedArguments& a) {
  Tile<float, kRows, kStripColumns> tile(a);
  float sums[kRows][2] = {};
  for_each_batch<float, kMostBatchSteps, 1>(a, tile, [&](const auto& strips, u32 along) {
    IW_EACH(s, kMostBatchSteps) {
      Eight<float> inputs[kRows];
      IW_EACH(r, kRows) inputs[r].load(tile.template input_row<float>(r), along + s * kStepDepth, a.depth);
      IW_EACH(side, 2) {
        const Eight<float> weights = strips[s][0].weights(a, side);
        IW_EACH(r, kRows) IW_EACH(c, 2) {
          sums[r][side] =
              dot_add(same_bits<float4>(inputs[r].chunks[c]), same_bits<float4>(weights.chunks[c]), sums[r][side]);
        }
      }
    }
  });
  IW_EACH(r, kRows) IW_EACH(side, 2) {
    IW_EACH(i, 2) sums[r][side] += __shfl_xor_sync(~0U, sums[r][side], 1 << i);
    if (threadIdx.x % 4 == 0) tile.staged(r, side * 8 + threadIdx.x % 32 / 4) = sums[r][side];
  }
  tile.finish_staged(0);
}

/// Writes the weights as `PackArguments` lays them out. A warp takes one step of one strip.
template <typename T>
IW_DEVICE void unpack_for_tiles(const UnpackArguments& u) {
  const QuantisedArguments& a = u.product;
  const Tile<float, 1, kStripColumns> tile(a);  // its row is the step
  StripStep<T> strip;
  const bool works = tile.row < a.steps && tile.column < u.packed_columns;
  if (works) strip.load(a, tile, 0, tile.row);
  await_inputs();
  if (!works) return;
  const u32 along = tile.row * kStepDepth + threadIdx.x % 4 * 8;
  IW_EACH(side, 2) {
    Eight<T> weights = strip.weights(a, side);
    round_for_tensor_cores(weights);
    const u32 column = tile.column + side * 8 + threadIdx.x % 32 / 4;
    const u32 row = packed_row(column);
    IW_EACH(c, kChunksOfEight<T>) {
      const u32 chunk = along * sizeof(T) / kChunkBytes + c;
      if (chunk >= u.packed_steps * kStepChunks) break;
      const bool exists = along < a.depth && column < a.columns;
      const std::size_t line = std::size_t{chunk / kStepChunks} * u.packed_columns + row;
      static_cast<Words*>(u.packed)[line * kStepChunks + (chunk % kStepChunks ^ row % 8)] =
          exists ? weights.chunks[c] : Words{};
    }
  }
}

}  // namespace iw::kernels
