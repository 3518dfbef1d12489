#pragma once

// The product of gemm.cuh for large images with short sums. A block loads all the weights of its columns once, and
// stays. Each of its teams then works through tiles of 64 positions on its own, so that one multiplies while others
// load or store. The patch of input under a tile is loaded whole, and a table says where each chunk of a sum lies.

#include "kernels/gemm/results.cuh"

namespace iw::kernels {

/// One chunk of a patch.
struct alignas(8) Transfer {
  u32 source;  // bytes from the patch's corner
  u32 place;   // its chunk in shared memory, and its row and column above that

  static IW_DEVICE Transfer of(const GemmArguments& a, u32 index, u32 pixel_bytes) {
    const u32 chunk = peel(index, a.patch.pixel_chunks);
    const u32 target = index * (a.patch.pitch / kChunkBytes) + chunk;
    const u32 column = peel(index, a.patch.width);
    return {(index * a.x.size + column) * pixel_bytes + chunk * kChunkBytes, target | column << 16U | index << 24U};
  }
};

template <typename T>
IW_DEVICE void load_patch(const GemmArguments& a, const Rectangle& tile, u32 group, Shared patch, Shared transfers,
                          u32 thread) {
  const u32 width = a.pointwise ? a.rows : a.x.size;
  const int top = static_cast<int>(tile.top) * a.y.stride - a.y.pad;
  const int left = static_cast<int>(tile.left) * a.x.stride - a.x.pad;
  const std::uintptr_t corner = origin_of<T>(a, (std::ptrdiff_t{tile.image} * a.y.size + top) * a.x.size + left, group);
  // The last turn repeats the last chunk, so that no lane is left out.
  const auto copy = [&](auto is_present) {
#pragma unroll 2
    for (u32 turn = 0; turn < a.patch.turns; ++turn) {
      const Transfer each = shared_at<const Transfer>(transfers)[turn * kTeamThreads + thread];
      copy_chunk<false>(shared_at(patch + (each.place & 0xFFFFU) * kChunkBytes), corner + each.source,
                        is_present(each.place));
    }
  };
  if (top >= 0 && left >= 0 && top + a.patch.height <= static_cast<u32>(a.y.size) &&
      left + a.patch.width.value <= width) {
    return copy([](u32) { return true; });
  }
  copy([&](u32 place) {
    return top + (place >> 24U) < static_cast<u32>(a.y.size) && left + (place >> 16U & 0xFFU) < width;
  });
}

/// From a window's first pixel to a lane's `Fragments` of one step.
struct alignas(16) ChunkOffsets {
  u32 each[4];
};

template <typename T, Math kMath, int kColumns>
IW_DEVICE void resident_gemm(const GemmArguments& a) {
  if constexpr (!kIsChosenHere<kMath>) return;
  using Part = PartOf<kMath, kColumns>;
  constexpr u32 kStageBytes = kColumns * kStepBytes;
  constexpr u32 kAbsent = 1U << 30U;  // a chunk past the sum reads the zeros, which lie after the patches
  u32 slot = blockIdx.x;
  u32 group = peel(slot, a.tiles);
  const u32 first_column = peel(group, a.group_tiles) * kColumns;
  const u32 own_column = first_column + Part::first_column() + threadIdx.x % 4 * 4;
  const Team team = Team::of(kTeamThreads);

  const Shared weights = same_in_warp(shared_start());
  const Shared patches = weights + a.steps * kStageBytes + team.index * a.team_bytes;
  const Shared zeros = weights + a.steps * kStageBytes + a.teams * a.team_bytes;
  const Shared biases = zeros + kChunkBytes;
  const Shared table = biases + kColumns * 4;  // [step][odd or even chunk][pair of chunks]
  const Shared transfers = table + a.steps * kStepChunks * 4;

#pragma unroll 2
  for (u32 byte = threadIdx.x * kChunkBytes; byte < a.steps * kStageBytes; byte += blockDim.x * kChunkBytes) {
    const std::size_t row = std::size_t{group * a.steps + byte / kStageBytes} * a.columns.value + first_column;
    copy_chunk<false>(shared_at(weights + byte),
                      reinterpret_cast<std::uintptr_t>(a.weights) + row * kStepBytes + byte % kStageBytes,
                      first_column + byte % kStageBytes / kStepBytes < a.columns.value);
  }
  if (threadIdx.x == 0) *shared_at<float4>(zeros) = splat(0);
  if (const u32 column = first_column + 4 * threadIdx.x; threadIdx.x < kColumns / 4) {
    shared_at<float4>(biases)[threadIdx.x] = column < a.columns.value ? bias_of(a, group, column) : splat(0);
  }
  for (u32 i = threadIdx.x; i < a.steps * kStepChunks; i += blockDim.x) {
    const Reach reach = reach_of<T>(a, i / 8 * 8 + i % 4 * 2 + i % 8 / 4);
    shared_at<u32>(table)[i] =
        reach.exists ? (reach.dy * a.patch.width.value + reach.dx) * a.patch.pitch + reach.byte : kAbsent;
  }
  for (u32 i = threadIdx.x; i < a.patch.turns * kTeamThreads; i += blockDim.x) {
    const u32 last = a.patch.pixels * a.patch.pixel_chunks.value - 1;
    shared_at<Transfer>(transfers)[i] = Transfer::of(a, min(i, last), a.pitch * sizeof(T));
  }
  u32 windows[Part::kBands];
  IW_EACH(i, Part::kBands)
  windows[i] = pinned(Rectangle::pixel_of(a, Part::first_row(team.thread) + 16 * i + fragment_row()) * a.patch.pitch);
  const Shared own_table = pinned(table + threadIdx.x % 32 / 16 * 16);
  const u32 own_row = pinned(Part::first_row(team.thread) + team.thread % 32 / 4);
  __syncthreads();

  const u32 hop = a.slots * a.teams;
  const u32 first = team.index * a.slots + slot;
  const auto load = [&](u32 index, Shared patch) {
    if (index < a.row_tiles) {
      const Rectangle tile(a, index);
      load_patch<T>(a, tile, group, patch, transfers, team.thread);
      prefetch_rows<T, Part>(a, tile, own_row, group, own_column);
    }
    commit_copies();
  };
  await_inputs();
#pragma unroll 1
  for (u32 stage = 0; stage < a.stages; ++stage) load(first + stage * hop, patches + stage * a.row_stage_bytes);
  await_copies(a.stages - 1);
  publish_copies();
  __syncthreads();

  RingPlace stage;
#pragma unroll 1
  for (u32 index = first; index < a.row_tiles; index += hop) {
    typename Part::Sums sums;
    IW_EACH(i, Part::kWidth / 16)
    start_sums(sums, i, shared_at<float4>(biases)[(own_column - first_column) / 4 + 4 * i]);
    const Shared patch = patches + stage.offset;
    stage.advance(a.row_stage_bytes, a.team_bytes);
    ChunkOffsets offsets = *shared_at<const ChunkOffsets>(own_table);
    await_copies(a.stages - 1);
    team.synchronise();
    u32 step = 0;
#pragma unroll 1
    do {
      Fragments rows[Part::kBands];
      IW_EACH(i, Part::kBands) IW_EACH(k, 4) rows[i].at[k] = min(patch + windows[i] + offsets.each[k], zeros);
      offsets = shared_at<const ChunkOffsets>(own_table)[2 * step + 2];  // the last reads into the transfers
      multiply<T, kMath, Part>(sums, rows, weights + step * kStageBytes, [] {});
    } while (++step < a.steps);
    settle<kMath>(sums);
    team.synchronise();
    load(index + a.stages * hop, patch);
    TileRows<Part> results(sums);
    const Rectangle tile(a, index);
    results.for_each_row(2 * Part::kBands, [&](auto& values, u32 below) {
      finish_row<T>(a, values, tile, own_row + below, group, own_column);
    });
  }
}

}  // namespace iw::kernels
