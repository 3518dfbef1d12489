#pragma once

// Dense, grouped and transposed convolutions as an implicit matrix product. A block makes a tile of blockDim.x / 2
// rows and kColumns columns, with its operands streamed through a ring of stages in shared memory.

#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/multiply.cuh"

namespace iw::cuda::conv {

struct Position {
  u32 image;
  u32 y;
  u32 x;
};

IW_DEVICE Position position_of(const GemmArguments& a, u32 row) {
  const u32 x = peel(row, a.positions_x);
  const u32 y = peel(row, a.positions_y);
  return {row, y, x};
}

IW_DEVICE Site site_of(const GemmArguments& a, const Position& at, u32 group, u32 column) {
  u32 phase = column;
  const u32 channel = group * a.group_outputs.value + peel(phase, a.group_outputs);
  const bool exists = phase < a.phases;
  const u32 phase_x = peel(phase, a.phases_x);
  Site site = locate(a.epilogue, at.image, at.y * a.phases_y + phase - a.crop_y,
                     at.x * a.phases_x.value + phase_x - a.crop_x, channel);
  site.valid &= exists;
  return site;
}

/// Gathers one chunk of four rows of the tile for each step.
template <typename T>
class RowGatherer {
 public:
  IW_DEVICE RowGatherer(const GemmArguments& a, u32 first_row, u32 group) : a_(a) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const u32 row = first_row + threadIdx.x / kStepChunks + i * (blockDim.x / kStepChunks);
      const Position at = position_of(a, row);
      const int y = static_cast<int>(at.y) * a.y.stride - a.y.pad;
      x_[i] = static_cast<int>(at.x) * a.x.stride - a.x.pad;
      y_[i] = row < a.rows ? y : a.y.size;
      const std::ptrdiff_t pixel = (static_cast<std::ptrdiff_t>(at.image) * a.y.size + y) * a.x.size + x_[i];
      origin_[i] = reinterpret_cast<std::uintptr_t>(a.input) + (pixel * a.pitch + group * a.group_inputs) * sizeof(T);
    }
  }

  IW_DEVICE void gather(char* tile, u32 step) const {
    const u32 chunk = step * kStepChunks + threadIdx.x % kStepChunks;
    char* to = tile + swizzled(threadIdx.x / kStepChunks, threadIdx.x % kStepChunks);
    if (a_.taps.value == 1) return copy<false>(to, 0, 0, chunk * kChunkBytes, chunk < a_.chunks);
    u32 run = chunk;
    const u32 within = peel(run, a_.run);
    u32 tap = peel(run, a_.taps);
    const int dx = static_cast<int>(peel(tap, a_.taps_x)) * a_.x.dilation;
    const int dy = static_cast<int>(tap) * a_.y.dilation;
    const std::size_t offset =
        static_cast<std::size_t>(static_cast<u32>(dy * a_.x.size + dx)) * static_cast<u32>(a_.pitch * sizeof(T)) +
        (run * a_.run.value + within) * kChunkBytes;
    copy<true>(to, dy, dx, offset, chunk < a_.chunks);
  }

 private:
  static constexpr int kRows = 4;

  template <bool kReused>
  IW_DEVICE void copy(char* to, int dy, int dx, std::size_t offset, bool exists) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const bool present = exists && inside(y_[i] + dy, a_.y.size) && inside(x_[i] + dx, a_.x.size);
      copy_chunk<kReused>(to + i * blockDim.x * kChunkBytes, reinterpret_cast<const char*>(origin_[i] + offset),
                          present);
    }
  }

  const GemmArguments& a_;
  std::uintptr_t origin_[kRows];  // may lie outside the tensor, in its padding
  int y_[kRows];
  int x_[kRows];
};

/// Weights are packed so that a thread's sums in each 16 columns are four neighbouring channels of two rows.
IW_DEVICE float4 vector_of(const float* sums, int sixteen, int row) {
  const float* s = sums + 8 * sixteen + 2 * row;
  return make_float4(s[0], s[1], s[4], s[5]);
}

template <typename T, int kColumns>
IW_DEVICE void store_tile(const GemmArguments& a, float (&sums)[kColumns / 2], u32 row, u32 group, u32 column) {
  if (a.splits > 1) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const std::size_t line = (static_cast<std::size_t>(blockIdx.y) * a.rows + row + 8 * r) * a.groups + group;
#pragma unroll
      for (int i = 0; i < kColumns / 16; ++i) {
        if (row + 8 * r < a.rows && column + 16 * i < a.columns.value) {
          store4(a.partials + line * a.columns.value + column + 16 * i, vector_of(sums, i, r));
        }
      }
    }
    return;
  }
  const Position at[2] = {position_of(a, row), position_of(a, row + 8)};
  const Site pixels[2] = {site_of(a, at[0], group, 0), site_of(a, at[1], group, 0)};
  // Shifting the sums down lets this loop stay rolled, so the epilogue's code is fetched once.
#pragma unroll 1
  for (int done = 0; done < kColumns && column + done < a.columns.value; done += kColumnUnit) {
    float4 values[4];
    Site sites[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = vector_of(sums, i / 2, i % 2);
      sites[i] = pixels[i % 2];
      sites[i].channel += column + done + i / 2 * 16;
      sites[i].valid &= column + done + i / 2 * 16 < a.group_outputs.value;
    }
    if (a.phases > 1) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sites[i] = site_of(a, at[i % 2], group, column + done + i / 2 * 16);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sites[i].valid &= row + i % 2 * 8 < a.rows;
    finish<T>(a.epilogue, values, sites);
#pragma unroll
    for (int i = 0; i + 16 < kColumns / 2; ++i) sums[i] = sums[i + 16];
  }
}

template <typename T, Math kMath, int kColumns>
IW_DEVICE void gemm(const GemmArguments& a) {
  const u32 tile_rows = blockDim.x / 2;
  u32 row_tile = blockIdx.x;
  u32 group = peel(row_tile, a.tiles);
  const u32 first_column = peel(group, a.group_tiles) * kColumns;
  const u32 first_step = blockIdx.y * a.split_steps;
  const u32 steps = min(a.split_steps, a.steps - first_step);
  const u32 own_column = first_column + threadIdx.x % 4 * 4;

  char* const ring = shared_bytes();
  const u32 stage_bytes = (kColumns + tile_rows) * kStepBytes;
  const u32 weight_bytes = min(static_cast<u32>(kColumns), a.columns.value - first_column) * kStepBytes;
  const char* const weights =
      static_cast<const char*>(a.weights) +
      (static_cast<std::size_t>(group * a.steps + first_step) * a.columns.value + first_column) * kStepBytes;
  const auto copy_weights = [&](char* stage, u32 step) {
    const char* from = weights + static_cast<std::size_t>(step) * (a.columns.value * kStepBytes);
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) {
      const u32 byte = (threadIdx.x + i * blockDim.x) * kChunkBytes;
      if (byte < weight_bytes) copy_chunk<false>(stage + byte, from + byte, true);
    }
  };

  const u32 ahead = a.stages - 1;
#pragma unroll 1
  for (u32 step = 0; step < min(ahead, steps); ++step) copy_weights(ring + step * stage_bytes, step);
  float sums[kColumns / 2];
#pragma unroll
  for (int i = 0; i < kColumns / 16; ++i) {
    const u32 column = own_column + 16 * i;
    const float4 bias = blockIdx.y == 0 && column < a.columns.value
                            ? load_weights(a.bias + group * a.columns.value + column)
                            : splat(0);
    float* s = sums + 8 * i;
    s[0] = s[2] = bias.x;
    s[1] = s[3] = bias.y;
    s[4] = s[6] = bias.z;
    s[5] = s[7] = bias.w;
  }
  const RowGatherer<T> rows(a, row_tile * tile_rows, group);

  await_inputs();
#pragma unroll 1
  for (u32 step = 0; step < ahead; ++step) {
    if (step < steps) rows.gather(ring + step * stage_bytes + kColumns * kStepBytes, first_step + step);
    commit_copies();
  }
  const u32 warp_row = threadIdx.x / 32 * 16;
  u32 current = 0;
  u32 vacant = ahead * stage_bytes;
#pragma unroll 1
  for (u32 step = 0; step < steps; ++step) {
    await_copies(ahead - 1);
    publish_copies();
    __syncthreads();
    multiply<T, kMath, kColumns>(sums, ring + current + (kColumns + warp_row) * kStepBytes, ring + current, [&] {
      if (step + ahead < steps) {
        rows.gather(ring + vacant + kColumns * kStepBytes, first_step + step + ahead);
        copy_weights(ring + vacant, step + ahead);
      }
      commit_copies();
    });
    vacant = current;
    current = current == ahead * stage_bytes ? 0 : current + stage_bytes;
  }
  store_tile<T, kColumns>(a, sums, row_tile * tile_rows + warp_row + threadIdx.x % 32 / 4, group, own_column);
}

/// Adds up a split product in a fixed order, so that results repeat exactly.
template <typename T>
IW_DEVICE void join_splits(const GemmArguments& a) {
  const u32 item = blockIdx.x * blockDim.x + threadIdx.x;
  u32 row = item;
  u32 group = peel(row, a.row_vectors) * 4;
  const u32 column = peel(group, a.columns);
  const Site site = site_of(a, position_of(a, row), group, column);
  await_inputs();
  if (row >= a.rows) return;
  float4 sum = splat(0);
#pragma unroll 8
  for (u32 split = 0; split < a.splits; ++split) {
    sum = sum + load4(a.partials + (static_cast<std::size_t>(split) * a.rows * a.row_vectors.value + item) * 4);
  }
  finish_one<T>(a.epilogue, sum, site);
}

}  // namespace iw::cuda::conv
