#pragma once

// What the products share. Each warp reads its operands straight from memory, through L1, for one tile and one share of
// the depth. The shares then meet in shared memory, on their way to the epilogue.

#include "kernels/common/bounds.cuh"
#include "kernels/common/epilogue.cuh"
#include "kernels/quantised/arguments.hpp"

namespace iw::kernels {

struct alignas(16) Words {
  u32 of[4];
};

IW_DEVICE Words words_if(bool present, const void* at) {
  float4 bits{};
  if (present) bits = *static_cast<const float4*>(at);
  return same_bits<Words>(bits);
}

/// A warp's work. `Sum` is float, or u32 for int32 that wraps around.
template <typename Sum, int kRows, int kColumns>
class Tile {
 public:
  static constexpr bool kOfIntegers = std::is_same_v<Sum, u32>;
  /// Shared memory holds this many rows at a time.
  static constexpr int kPassRows = kRows < 16 ? kRows : 16;

  explicit IW_DEVICE Tile(const QuantisedArguments& a) : a_(a) {
    u32 tile = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    split = peel(tile, a.splits);
    const u32 near = peel(tile, a.neighbours);
    row = (kOfIntegers ? near : tile) * kRows;
    column = (kOfIntegers ? tile : near) * kColumns;
    steps = row < a.rows && column < a.columns ? a.steps : 0;
  }

  // Rows and columns past the end repeat the last, and are never stored.
  template <typename T>
  IW_DEVICE const T* input_row(u32 within) const {
    return static_cast<const T*>(a_.input) + row_offset(within);
  }
  IW_DEVICE std::size_t row_offset(u32 within) const { return std::size_t{min(row + within, a_.rows - 1)} * a_.pitch; }
  IW_DEVICE u32 clamped_column(u32 within) const { return min(column + within, a_.columns - 1); }

  /// Which of the packed weights' lanes this one is, in that strip of the tile.
  IW_DEVICE std::size_t lane_at(u32 strip, u32 step) const {
    return std::size_t{(column / kStripColumns + strip) * a_.steps + step} * 32 + threadIdx.x % 32;
  }

  /// What the results need beside their sums, early enough to have arrived. The first are weights.
  IW_DEVICE void load_columns() {
    IW_EACH(i, 4) {
      const u32 at = clamped_column(own_column() + i);
      if constexpr (kOfIntegers) columns_.sums[i] = a_.column_sums[at];
      columns_.scales[i] = a_.column_scales != nullptr ? a_.column_scales[at] : 1;
      columns_.biases[i] = a_.bias != nullptr ? a_.bias[at] : 0;
    }
  }
  IW_DEVICE void load_input_scale() {
    input_scale_ = a_.input_scale != nullptr ? *a_.input_scale : 1;
    if constexpr (kOfIntegers) input_zero_ = *a_.input_zero;
  }

  IW_DEVICE void set_input_scale(float scale, u32 zero) {
    input_scale_ = a_.input_scale != nullptr ? scale : 1;
    input_zero_ = zero;
  }

  /// The shared memory after all the warps' sums.
  static IW_DEVICE u8* spare_bytes() { return reinterpret_cast<u8*>(stage(blockDim.x / 32, 0)); }

  IW_DEVICE Sum& staged(u32 within_row, u32 within_column) const {
    return stage(threadIdx.x / 32, within_row)[within_column];
  }

  /// Takes sums as tensor cores leave them, for each 16 rows and 8 columns.
  IW_DEVICE void finish_fragments(Sum (&sums)[kRows / kPassRows][kColumns / 8][4]) {
#pragma unroll 1
    for (u32 first = 0; first < kRows; first += kPassRows) {
      if (first > 0) __syncthreads();
      IW_EACH(j, kColumns / 8) IW_EACH(i, 4) {
        staged(threadIdx.x % 32 / 4 + i / 2 * 8, j * 8 + threadIdx.x % 4 * 2 + i % 2) = sums[0][j][i];
        sums[0][j][i] = sums[kRows / kPassRows - 1][j][i];
      }
      finish_staged(first);
    }
    if (!kOfIntegers || a_.bounds == nullptr) return;
    __syncthreads();
    bounds_.join_block();
    if (threadIdx.x < 32) bounds_.leave(a_.bounds, blockIdx.x, gridDim.x);
  }

  /// Every thread of the block calls it.
  IW_DEVICE void finish_staged(u32 first_row) {
    constexpr int kBatch = kColumns > kStripColumns ? 2 : 1;
    const u32 member = split * 32 + threadIdx.x % 32;
    const u32 within = own_column();
    const u32 leap = a_.splits.value * 32 / kLanes;
    __syncthreads();
#pragma unroll 1
    for (u32 next = member / kLanes; next < kPassRows; next += kBatch * leap) {
      float4 values[kBatch];
      Site sites[kBatch];
      IW_EACH(i, kBatch) {
        const u32 own = next + i * leap;
        const u32 place = row + first_row + own;
        const bool valid = own < kPassRows && place < a_.rows;
        values[i] = result(min(own, kPassRows - 1U), within, valid, place);
        u32 image = place;
        const u32 x = peel(image, a_.width);
        const u32 y = peel(image, a_.height);
        sites[i] = locate(a_.epilogue, image, y, x, column + within);
        sites[i].valid = valid;
      }
      if (!kOfIntegers || a_.exact_sums == nullptr) finish(a_.epilogue, values, sites);
      if (kOfIntegers && a_.bounds != nullptr) IW_EACH(i, kBatch) bounds_.add(values[i], left_of(sites, i, a_.columns));
    }
  }

  u32 row;
  u32 column;
  u32 split;
  u32 steps;  // none, for a tile past the end

 private:
  struct Columns {
    Sum sums[4];
    float scales[4];
    float biases[4];
  };

  static constexpr int kLanes = kColumns / 4;

  /// The first of the four whose results this thread makes.
  static IW_DEVICE u32 own_column() { return threadIdx.x % kLanes * 4; }

  static IW_DEVICE Sum* stage(u32 warp, u32 within_row) {
    return reinterpret_cast<Sum*>(shared_bytes()) + (warp * kPassRows + within_row) * (kColumns + kTileSkew);
  }

  IW_DEVICE float4 result(u32 within_row, u32 within, bool valid, u32 place) const {
    Sum sums[4];
    IW_EACH(i, 4) sums[i] = kOfIntegers ? 0 - input_zero_ * columns_.sums[i] : 0;
#pragma unroll 1
    for (u32 share = 0; share < a_.splits.value; ++share) {
      const Words part = words_if(true, stage(threadIdx.x / 32 - split + share, within_row) + within);
      IW_EACH(i, 4) sums[i] += same_bits<Sum>(part.of[i]);
    }
    float v[4];
    IW_EACH(i, 4) {
      if constexpr (kOfIntegers) {
        if (a_.exact_sums != nullptr && valid && column + within + i < a_.columns)
          a_.exact_sums[std::size_t{place} * a_.columns + column + within + i] = sums[i];
        v[i] = static_cast<float>(static_cast<int>(sums[i]));
      } else {
        v[i] = sums[i];
      }
      v[i] = __fmul_rn(v[i], input_scale_ * columns_.scales[i]) + columns_.biases[i];
    }
    return make_float4(v[0], v[1], v[2], v[3]);
  }

  const QuantisedArguments& a_;
  Columns columns_{};
  Bounds bounds_;
  float input_scale_ = 1;
  u32 input_zero_ = 0;
};

}  // namespace iw::kernels
