#include "engine/narrow_tiling.hpp"

#include <array>

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

constexpr u32 kMostColumns = 128;  // each tile of columns reads the input again

struct Grid {
  u32 across;
  u32 down;
  u32 group_tiles;
  std::int64_t blocks;
};

/// Less those that only pad the packed weights.
u32 real_columns(const GemmArguments& a) {
  return a.group_outputs.value * a.phases;
}

Grid grid_of(const GemmArguments& a, const Tiling& t) {
  const std::int64_t images = a.rows / (a.positions_y.value * a.positions_x.value);
  const u32 across = divide_up<u32>(a.positions_x.value, kNarrowWidth);
  const u32 down = divide_up(a.positions_y.value, t.rows / kNarrowWidth);
  const u32 group_tiles = divide_up(real_columns(a), t.columns);
  return {across, down, group_tiles,
          divide_up<std::int64_t>(images * across * down, kNarrowWarps) * group_tiles * a.groups};
}

}  // namespace

void add_narrow_tilings(const GemmArguments& product, std::vector<Tiling>& all) {
  const u32 real = real_columns(product);
  if (real > kMostColumns) return;
  const int columns = real <= 8 ? 8 : real <= 16 ? 16 : 32;
  all.push_back({.rows = static_cast<u32>(kNarrowWidth * narrow_height(columns)),
                 .columns = static_cast<u32>(columns),
                 .method = Method::kNarrow});
}

/// The constants are fitted to sweeps of every tiling on an H200.
double estimate_narrow(const GemmArguments& a, Math math, const Tiling& t, const Limits& gpu) {
  struct WarpCost {
    double fixed;
    double step;  // of four chunks
    double plain_step;
  };
  constexpr std::array<WarpCost, 3> kCosts{{{0.08, 0.045, 0.17}, {0.135, 0.047, 0.31}, {0.11, 0.038, 0.27}}};
  const WarpCost& cost = kCosts.at(t.columns / 16);
  const double warps = static_cast<double>(grid_of(a, t).blocks) * kNarrowWarps / gpu.multiprocessors;
  const double steps = divide_up(a.chunks, 4U);
  const bool plain = math == Math::kFloat;
  // The last term is one warp's time. It counts in full, since blocks that start early are spread unevenly.
  return warps * (cost.fixed + steps * (plain ? cost.plain_step : cost.step)) + 2 + steps * (plain ? 1.2 : 0.45);
}

void emit_narrow(GemmArguments a, Math math, const Tiling& tiling, Emitter& emitter) {
  const Grid grid = grid_of(a, tiling);
  a.group_tiles = divisor(grid.group_tiles);
  a.tiles = divisor(grid.group_tiles * a.groups);
  a.patch.across = divisor(grid.across);
  a.patch.down = divisor(grid.down);
  const int width = static_cast<int>(tiling.columns / 16);
  emitter.launch(gemm::kModule, variant(gemm::Kernel::gemm_narrow_8_f32, 3 * width + static_cast<int>(math)),
                 {{static_cast<u32>(grid.blocks)}, {32 * kNarrowWarps}}, a);
}

}  // namespace iw::engine
