#include "cuda/conv/tiling.hpp"

#include <algorithm>
#include <limits>

namespace iw::cuda::conv {
namespace {

using u32 = std::uint32_t;

u32 shared_bytes(const Tiling& tiling, u32 steps) {
  return std::min(tiling.stages, divide_up(steps, tiling.splits)) * (tiling.rows + tiling.columns) * kStepBytes;
}

double estimate(const GemmArguments& a, Precision precision, const Tiling& t, const Capabilities& gpu) {
  const double blocks = 1.0 * divide_up(a.rows, t.rows) * divide_up(a.columns.value, t.columns) * a.groups * t.splits;
  const double steps = divide_up(a.steps, t.splits);
  const double turns =
      static_cast<double>(divide_up<std::int64_t>(static_cast<std::int64_t>(blocks), gpu.multiprocessors));
  const double resident =
      std::min({turns, static_cast<double>(gpu.shared_memory_cap / shared_bytes(t, a.steps)), 512.0 / t.rows / 2});
  const double work =
      std::max((t.rows + t.columns) * 0.0018, t.rows * t.columns * (precision == Precision::kFloat ? 3e-4 : 2e-5));
  const double latency = std::max(0.2, 0.6 / (t.stages - 1));
  return std::max(turns * (steps * work + t.rows * t.columns * 5e-5), turns / resident * (steps * latency + 1.5)) +
         (t.splits > 1 ? 2 + blocks * t.rows * t.columns * 4e-6 : 0);
}

}  // namespace

std::vector<Tiling> tilings(const GemmArguments& product, const Capabilities& gpu) {
  std::vector<Tiling> all;
  for (const u32 rows : {64, 128}) {
    for (u32 columns = kColumnUnit; columns <= std::min(128U, product.columns.value); columns += kColumnUnit) {
      const double tiles =
          1.0 * divide_up(product.rows, rows) * divide_up(product.columns.value, columns) * product.groups;
      for (const u32 splits : {1, 2, 3, 4, 8, 16}) {
        if (splits > 1 && (3 * splits > product.steps || tiles * splits > 3 * gpu.multiprocessors)) break;
        for (const u32 stages : {2, 3, 4, 6}) {
          const Tiling tiling{rows, columns, stages, splits};
          if (shared_bytes(tiling, product.steps) > gpu.shared_memory_cap) break;
          all.push_back(tiling);
          if (stages > divide_up(product.steps, splits)) break;
        }
      }
    }
  }
  return all;
}

Tiling choose_tiling(const GemmArguments& product, Precision precision, const Capabilities& gpu) {
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  for (const Tiling& tiling : tilings(product, gpu)) {
    if (const double time = estimate(product, precision, tiling, gpu); time < least) {
      least = time;
      best = tiling;
    }
  }
  return best;
}

void enqueue_gemm(GemmArguments a, Precision precision, const Tiling& tiling, Queue& queue) {
  a.group_tiles = divisor(divide_up(a.columns.value, tiling.columns));
  a.tiles = divisor(a.group_tiles.value * a.groups);
  a.row_vectors = divisor(a.groups * a.columns.value / 4);
  a.stages = tiling.stages;
  a.split_steps = divide_up(a.steps, tiling.splits);
  a.splits = divide_up(a.steps, a.split_steps);
  const std::size_t vectors = std::size_t{a.rows} * a.row_vectors.value;
  if (a.splits > 1) a.partials = static_cast<float*>(queue.workspace(a.splits * vectors * 4 * sizeof(float)));

  const int width = static_cast<int>(tiling.columns / kColumnUnit) - 1;
  queue.launch(
      variant(Kernel::gemm_32_f32, 3 * width + static_cast<int>(precision)),
      {{divide_up(a.rows, tiling.rows) * a.tiles.value, a.splits}, {2 * tiling.rows}, shared_bytes(tiling, a.steps)},
      &a);
  if (a.splits > 1) {
    queue.launch(variant(Kernel::join_splits_f32, precision == Precision::kHalf ? 1 : 0),
                 {{divide_up<u32>(static_cast<u32>(vectors), kBlockThreads)}, {kBlockThreads}}, &a);
  }
}

}  // namespace iw::cuda::conv
