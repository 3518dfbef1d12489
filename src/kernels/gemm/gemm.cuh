#pragma once

// Dense, grouped and transposed convolutions as an implicit matrix product. A team makes a tile of kColumns columns,
// with a row for every two of its threads, and streams its operands through rings of stages in shared memory. The
// teams of a block, and blocks with different blockIdx.y, share one tile's sums.

#include "kernels/gemm/results.cuh"
#include "kernels/gemm/weight_ring.cuh"

namespace iw::kernels {

/// Leaves the block's sums of each thread's upper rows with the first team, and those of its lower rows with the
/// second.
template <typename Part>
IW_DEVICE void join_teams(const GemmArguments& a, const Team& team, TileRows<Part>& results) {
  constexpr int kCount = TileRows<Part>::kCount;
  constexpr int kHalf = Part::kBands * kCount;
  const auto vectors_of = [&](u32 index, u32 half) {
    return reinterpret_cast<float4*>(shared_bytes() + index * a.team_bytes) + half * kHalf * kTeamThreads + team.thread;
  };
  const auto own = [&](int i) -> float4& { return results.values[i / kCount][i % kCount]; };
  synchronise_teams();
  IW_EACH(i, 2 * kHalf) vectors_of(team.index, 0)[i * kTeamThreads] = own(i);
  synchronise_teams();
  if (team.index >= 2) return;
  IW_EACH(i, kHalf) own(i) = vectors_of(0, team.index)[i * kTeamThreads];
#pragma unroll 1
  for (u32 other = 1; other < a.teams; ++other) {
    IW_EACH(i, kHalf) own(i) = own(i) + vectors_of(other, team.index)[i * kTeamThreads];
  }
}

template <int kCount>
IW_DEVICE void store_partials(const GemmArguments& a, const float4 (&values)[kCount], const Line& at, u32 group,
                              u32 column) {
  const std::size_t line = (static_cast<std::size_t>(blockIdx.y) * a.rows + at.index) * a.groups + group;
  float* const to = a.partials + line * a.columns.value + column;
  IW_EACH(i, kCount) {
    if (at.valid && column + 16 * i < a.columns.value) store4(to + 16 * i, values[i]);
  }
}

template <typename T, Math kMath, int kColumns, template <typename, typename> class Rows>
IW_DEVICE void gemm(const GemmArguments& a) {
  if constexpr (!kIsChosenHere<kMath>) return;
  using Part = PartOf<kMath, kColumns>;
  u32 row_tile = blockIdx.x;
  u32 group = peel(row_tile, a.tiles);
  const u32 first_column = peel(group, a.group_tiles) * kColumns;
  const u32 own_column = first_column + Part::first_column() + threadIdx.x % 4 * 4;
  const Team team = Team::of(a.team_threads);
  const u32 split = blockIdx.y * a.teams + team.index;
  const u32 first_step = split * a.split_steps;
  const u32 steps = min(a.split_steps, a.steps - first_step);
  u32 row = Part::first_row(team.thread) + team.thread % 32 / 4;

  const Shared shared = shared_start() + team.index * a.team_bytes;
  WeightRing<kColumns> weights(a, team, shared, group, first_step, first_column);
  const u32 ahead = a.stages - 1;
#pragma unroll 1
  for (u32 step = 0; step < min(ahead, steps); ++step) weights.load();
  typename Part::Sums sums;
  IW_EACH(i, Part::kWidth / 16) start_sums(sums, i, splat(0));
  if (split == 0) load_biases<Part>(a, sums, group, own_column);
  Rows<T, Part> rows(a, team, shared + a.weight_stages * WeightRing<kColumns>::kStageBytes, row_tile, group,
                     first_step);

  await_inputs();
#pragma unroll 1
  for (u32 step = 0; step < ahead; ++step) {
    if (step < steps) rows.load();
    commit_copies();
  }
  if (a.splits == 1 && team.index == 0) prefetch_rows<T, Part>(a, rows, row, group, own_column);
  if (a.ending.early && split == 0) add_early<T, Part>(a, sums, rows, row, group, own_column);
  u32 left = steps;
  // Every team has a step. If the loop could be skipped, the compiler would make each product wait for the last.
#pragma unroll 1
  do {
    await_copies(ahead - 1);
    synchronise_teams();
    Fragments fragments[Part::kBands];
    rows.next(fragments);
    multiply<T, kMath, Part>(sums, fragments, weights.next(), [&] {
      if (left > ahead) {
        weights.load();
        rows.load();
      }
      commit_copies();
    });
  } while (--left != 0);
  settle<kMath>(sums);

  TileRows<Part> results(sums);
  if (a.teams > 1) {
    const u32 most = min(a.split_steps, a.steps - blockIdx.y * a.teams * a.split_steps);
    for (u32 step = steps; step < most; ++step) synchronise_teams();
    join_teams(a, team, results);
    if (team.index >= 2) return;
    row += 8 * Part::kBands * team.index;
  }
  results.for_each_row((a.teams > 1 ? 1 : 2) * Part::kBands, [&](auto& values, u32 below) {
    if (a.splits > 1) return store_partials(a, values, rows.line(row + below), group, own_column);
    finish_row<T>(a, values, rows, row + below, group, own_column);
  });
}

/// Adds up a split product in a fixed order, so that results repeat exactly.
template <typename T>
IW_DEVICE void join_splits(const GemmArguments& a) {
  const u32 item = blockIdx.x * blockDim.x + threadIdx.x;
  u32 row = item;
  u32 group = peel(row, a.row_vectors) * 4;
  const u32 column = peel(group, a.columns);
  const float* const partials = a.partials + std::size_t{item} * 4;
  const std::size_t apart = std::size_t{a.rows} * a.row_vectors.value * 4;
  await_inputs();
  if (row >= a.rows) return;
  const RunOfRows rows{a, row};
  prefetch_row<T, 1>(a, rows, 0, group, column);
  float4 values[1] = {splat(0)};
#pragma unroll 1
  for (u32 first = 0; first < a.splits; first += 8) {
    float4 loaded[8];
    IW_EACH(i, 8) loaded[i] = load4_if(first + i < a.splits, partials + (first + i) * apart);
    IW_EACH(i, 8) values[0] = values[0] + loaded[i];
  }
  finish_row<T>(a, values, rows, 0, group, column);
}

}  // namespace iw::kernels
