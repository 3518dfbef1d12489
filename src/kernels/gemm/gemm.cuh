#pragma once

// Dense, grouped and transposed convolutions as an implicit matrix product. A team makes a tile of kColumns columns,
// with a row for every two of its threads, and streams its operands through rings of stages in shared memory. The
// teams of a block, and blocks with different blockIdx.y, share one tile's sums.

#include "kernels/gemm/results.cuh"
#include "kernels/gemm/weight_ring.cuh"

namespace iw::kernels {

/// Leaves the block's sums of the upper rows with the first team, and those of the lower rows with the second.
template <int kColumns>
IW_DEVICE void join_teams(const GemmArguments& a, const Team& team, TileRows<kColumns>& results) {
  constexpr int kCount = kColumns / 16;
  const auto vectors_of = [&](u32 index, u32 r) {
    return reinterpret_cast<float4*>(shared_bytes() + index * a.team_bytes) + r * kCount * kTeamThreads + team.thread;
  };
  synchronise_teams();
  IW_EACH(i, kCount) {
    vectors_of(team.index, 0)[i * kTeamThreads] = results.values[i];
    vectors_of(team.index, 1)[i * kTeamThreads] = results.later[i];
  }
  synchronise_teams();
  if (team.index >= 2) return;
  IW_EACH(i, kCount) results.values[i] = vectors_of(0, team.index)[i * kTeamThreads];
#pragma unroll 1
  for (u32 other = 1; other < a.teams; ++other) {
    IW_EACH(i, kCount) results.values[i] = results.values[i] + vectors_of(other, team.index)[i * kTeamThreads];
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

template <typename T, Math kMath, int kColumns, template <typename> class Rows>
IW_DEVICE void gemm(const GemmArguments& a) {
  if constexpr (!kIsChosenHere<kMath>) return;
  u32 row_tile = blockIdx.x;
  u32 group = peel(row_tile, a.tiles);
  const u32 first_column = peel(group, a.group_tiles) * kColumns;
  const u32 own_column = first_column + threadIdx.x % 4 * 4;
  const Team team = Team::of(a.team_threads);
  const u32 split = blockIdx.y * a.teams + team.index;
  const u32 first_step = split * a.split_steps;
  const u32 steps = min(a.split_steps, a.steps - first_step);
  u32 row = team.thread / 32 * 16 + team.thread % 32 / 4;

  const Shared shared = shared_start() + team.index * a.team_bytes;
  WeightRing<kColumns> weights(a, team, shared, group, first_step, first_column);
  const u32 ahead = a.stages - 1;
#pragma unroll 1
  for (u32 step = 0; step < min(ahead, steps); ++step) weights.load();
  float sums[kColumns / 2];
  IW_EACH(i, kColumns / 16) start_sums(sums, i, splat(0));
  if (split == 0) load_biases<kColumns>(a, sums, group, own_column);
  Rows<T> rows(a, team, shared + a.weight_stages * WeightRing<kColumns>::kStageBytes, row_tile, group, first_step);

  await_inputs();
#pragma unroll 1
  for (u32 step = 0; step < ahead; ++step) {
    if (step < steps) rows.load();
    commit_copies();
  }
  if (a.splits == 1 && team.index == 0) prefetch_rows<T, kColumns>(a, rows, row, group, own_column);
  if (a.ending.early && split == 0) add_early<T, kColumns>(a, sums, rows, row, group, own_column);
  u32 left = steps;
  // Every team has a step. If the loop could be skipped, the compiler would make each product wait for the last.
#pragma unroll 1
  do {
    await_copies(ahead - 1);
    synchronise_teams();
    const Fragments fragments = rows.next();
    multiply<T, kMath, kColumns>(sums, fragments, weights.next(), [&] {
      if (left > ahead) {
        weights.load();
        rows.load();
      }
      commit_copies();
    });
  } while (--left != 0);
  settle<kMath>(sums);

  TileRows<kColumns> results(sums);
  if (a.teams > 1) {
    const u32 most = min(a.split_steps, a.steps - blockIdx.y * a.teams * a.split_steps);
    for (u32 step = steps; step < most; ++step) synchronise_teams();
    join_teams(a, team, results);
    if (team.index >= 2) return;
    row += 8 * team.index;
  }
  results.for_each_row(a.teams > 1 ? 1 : 2, [&](u32 below) {
    if (a.splits > 1) return store_partials(a, results.values, rows.line(row + below), group, own_column);
    finish_row<T>(a, results.values, rows, row + below, group, own_column);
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
