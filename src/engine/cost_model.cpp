// A tiling takes its serial costs, and then about the largest of three bounds: the latency of one block after another,
// the throughput of a multiprocessor, and that of the L2 cache. Each is a sum of terms, whose costs are fitted.

#include "engine/cost_model.hpp"

#include <cmath>
#include <limits>

#include "engine/cost_table.hpp"
#include "engine/emitter.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

enum Bound : u8 { kSerial, kLatency, kThroughput, kCache };

struct Terms {
#define IW_TERM(name, ...) double name = 0;
  IW_COSTS(IW_TERM)
#undef IW_TERM
};

const Terms& costs_on(const Limits& gpu) {
#define IW_TERM(name, bound, with_wgmma, portable) with_wgmma,
  static constexpr Terms kWithWgmma{IW_COSTS(IW_TERM)};
#undef IW_TERM
#define IW_TERM(name, bound, with_wgmma, portable) portable,
  static constexpr Terms kPortable{IW_COSTS(IW_TERM)};
#undef IW_TERM
  return gpu.has_wgmma() ? kWithWgmma : kPortable;
}

/// How many times as long as on sm_90 tensor cores take. There, shared memory holds mma.sync to half their rate.
double slowness(const Limits& gpu) {
  return std::max(2048 / operations_per_clock(gpu.compute_capability, Math::kHalf), 1.0);
}

/// A tile, in units of 64 rows and 32 columns.
struct Tile {
  Tile(const GemmArguments& a, Math math, const Tiling& t, const Limits& gpu)
      : rows(t.rows / 64.0),
        columns(t.columns / 32.0),
        products(math == Math::kFloat ? 0 : columns * slowness(gpu)),
        plain_products(math == Math::kFloat ? columns : 0),
        stores(columns * (math == Math::kHalf && t.splits == 1 ? 1 : 2)) {
    const bool mixes_phases = a.phases > 1 && a.group_outputs.value % t.columns != 0 && t.method != Method::kNarrow;
    const double turns = mixes_phases ? 2.0 + divide_up(t.columns, std::max(a.group_outputs.value, 16U)) : 1;
    const bool ends = a.ending.output.data != nullptr && t.method != Method::kNarrow;
    const double count =
        ends ? 0.3 * a.epilogue.actions + (a.ending.activation.gated ? 0.5 : 0) : turns * (a.epilogue.actions + 1);
    actions = t.splits > 1 ? 0 : columns * count;
  }

  double rows;
  double columns;
  double products;  // for each step, on sm_90's tensor cores
  double plain_products;
  double stores;
  double actions;
};

void count_streaming(const GemmArguments& a, const Tiling& t, const Outline& o, const Tile& tile, const Limits& gpu,
                     Terms& terms) {
  const bool patch = t.method == Method::kPatch;
  const bool gathers = !patch && !a.pointwise;
  const double patch_rows = patch ? o.patch_pixels / 64.0 / a.taps.value : 0;
  terms.streaming = 1;
  if (t.splits > 1) {
    terms.joining = 1;
    terms.joined_splits = t.splits;
    terms.joined_sums = 1e-6 * t.splits * a.rows * a.columns.value * a.groups;
  }
  if (t.teams > 1) terms.joined_teams = t.teams * tile.columns;

  const i64 turns = divide_up<i64>(o.blocks, gpu.multiprocessors);
  terms.waves = static_cast<double>(divide_up<i64>(turns, o.together));
  terms.wave_steps = terms.waves * o.split_steps;
  terms.wave_products = terms.wave_steps * tile.products;
  terms.wave_team_products = terms.wave_products * t.teams * tile.rows;  // a block's warps all multiply at once
  terms.wave_plain_products = terms.wave_steps * tile.plain_products;
  terms.wave_gathers = gathers ? terms.wave_steps : 0;
  const double refills = terms.waves * (o.split_steps - std::min(o.split_steps, t.stages - 1));
  terms.wave_steps_of_two_stages = t.stages == 2 ? refills : 0;
  terms.wave_steps_of_three_stages = t.stages == 3 ? refills : 0;
  terms.wave_patches = terms.wave_steps * patch_rows / tile.rows;
  terms.wave_stores = terms.waves * tile.stores / std::min(t.teams, 2U);
  terms.wave_actions = terms.waves * tile.actions / std::min(t.teams, 2U);

  const auto blocks = static_cast<double>(turns);
  const double steps = blocks * t.teams * o.split_steps;
  terms.products = steps * tile.rows * tile.products;
  terms.plain_products = steps * tile.rows * tile.plain_products;
  (patch ? terms.patch_steps : terms.row_steps) = steps * tile.rows;
  terms.gathers = gathers ? steps * tile.rows : 0;
  terms.patches = steps * patch_rows;
  terms.weight_steps = steps * tile.columns;
  terms.starts = blocks * t.teams * tile.rows;
  terms.stores = blocks * tile.rows * tile.stores;
  terms.actions = blocks * tile.rows * tile.actions;

  const double share = static_cast<double>(o.blocks) / gpu.multiprocessors;
  terms.cache_loads = share * t.teams * o.split_steps * (2 * (patch ? patch_rows : tile.rows) + tile.columns);
  terms.cache_stores = share * tile.rows * tile.stores;
}

void count_resident(const GemmArguments& a, Math math, const Tiling& t, const Outline& o, const Tile& tile,
                    const Limits& gpu, Terms& terms) {
  const i64 slots = o.blocks / (i64{o.column_tiles} * a.groups);
  const i64 turns = divide_up<i64>(o.blocks, gpu.multiprocessors);
  const double loads = static_cast<double>(o.patch_pixels * pixel_chunks(a, math)) / kTeamThreads;
  terms.resident = 1;
  terms.resident_weights = static_cast<double>(turns) * a.steps * tile.columns;

  terms.rounds = static_cast<double>(divide_up<i64>(turns, o.together) * divide_up<i64>(o.row_tiles, slots * t.teams));
  terms.round_steps = terms.rounds * a.steps;
  terms.round_products = terms.round_steps * tile.products;
  terms.round_loads = terms.rounds * loads;
  terms.round_stores = terms.rounds * tile.stores;
  terms.round_actions = terms.rounds * tile.actions;
  terms.rounds_of_one_stage = t.stages == 1 ? terms.rounds - 1 : 0;
  terms.rounds_of_two_stages = t.stages == 2 ? terms.rounds - 1 : 0;

  terms.tiles = static_cast<double>(turns * divide_up<i64>(o.row_tiles, slots));
  terms.tile_steps = terms.tiles * a.steps;
  terms.tile_strided_steps = a.x.stride % 2 == 0 ? terms.tile_steps * (a.x.stride - 1) : 0;
  terms.tile_products = terms.tile_steps * tile.products;
  terms.tile_loads = terms.tiles * loads;
  terms.tile_stores = terms.tiles * tile.stores;
  terms.tile_actions = terms.tiles * tile.actions;

  const double share = 1.0 * o.row_tiles * o.column_tiles * a.groups / gpu.multiprocessors;
  terms.cache_loads = share * loads / 2;
  terms.cache_stores = share * tile.stores;
}

void count_narrow(const GemmArguments& a, Math math, const Outline& o, const Tile& tile, const Limits& gpu,
                  Terms& terms) {
  terms.narrow = 1;
  terms.narrow_steps = divide_up(a.chunks, 4U);
  terms.narrow_plain_steps = math == Math::kFloat ? terms.narrow_steps : 0;
  terms.warps = static_cast<double>(o.blocks) * kNarrowWarps / gpu.multiprocessors;
  terms.warp_stores = terms.warps * tile.rows * tile.stores;
  terms.warp_actions = terms.warps * tile.rows * tile.actions;
  terms.warp_steps = terms.warps * terms.narrow_steps;
  terms.warp_loads = terms.warp_steps * tile.rows;
  terms.warp_plain_products = terms.warp_loads * tile.plain_products;
}

/// Blocks that find room while the kernel before still runs have started by the time it ends, but may bunch up.
void count_start(const Tiling& t, const Outline& o, const Tile& tile, const Limits& gpu, Terms& terms) {
  const i64 turns = divide_up<i64>(o.blocks, gpu.multiprocessors);
  const i64 places = (t.spreads ? std::min<i64>(turns, o.together) : o.together) * gpu.multiprocessors;
  const bool early = gpu.compute_capability >= 90 && (t.splits > 1 || 2 * o.blocks <= places);
  terms.late_start = early ? 0 : 1;
  terms.late_columns = terms.late_start * tile.columns;
  terms.late_teams = terms.late_start * t.teams * tile.rows;
  terms.late_windows = t.method == Method::kPatch ? terms.late_start : terms.late_start * (terms.gathers > 0 ? 1 : 0);
  if (t.spreads || gpu.compute_capability < 90) return;
  const double fill = std::min(static_cast<double>(o.blocks) / gpu.multiprocessors, 1.0);
  terms.bunching = fill;
  terms.bunched_steps = fill * t.teams * tile.rows * o.split_steps * (1 + tile.columns) * (t.splits > 1 ? 0.5 : 1);
}

Terms terms_of(const GemmArguments& a, Math math, const Tiling& t, const Outline& o, const Limits& gpu) {
  Terms terms;
  const Tile tile(a, math, t, gpu);
  if (t.method == Method::kNarrow) {
    count_narrow(a, math, o, tile, gpu, terms);
  } else if (t.method == Method::kResident) {
    count_resident(a, math, t, o, tile, gpu, terms);
  } else {
    count_streaming(a, t, o, tile, gpu, terms);
  }
  if (t.method != Method::kNarrow) count_start(t, o, tile, gpu, terms);
  return terms;
}

double microseconds(const Terms& terms, const Terms& costs) {
  std::array<double, 4> sums{};
#define IW_TERM(name, bound, ...) sums[bound] += terms.name * costs.name;
  IW_COSTS(IW_TERM)
#undef IW_TERM
  const auto squared = [&](Bound bound) { return sums.at(bound) * sums.at(bound); };
  return sums[kSerial] + std::sqrt(squared(kLatency) + squared(kThroughput) + squared(kCache));
}

/// With any spreading, and however many more stages.
double least_microseconds(Terms terms, const Terms& costs) {
  terms.wave_steps_of_two_stages = terms.wave_steps_of_three_stages = 0;
  terms.rounds_of_one_stage = terms.rounds_of_two_stages = 0;
  terms.late_start = terms.late_columns = terms.late_teams = terms.late_windows = 0;
  terms.bunching = terms.bunched_steps = 0;
  return microseconds(terms, costs);
}

/// A few of a streaming tiling's terms, which are quick to count and rule most tilings out.
bool may_beat(double time, const GemmArguments& a, const Tiling& t, const Tile& tile, double turns,
              const Terms& costs) {
  const double steps = 1.0 * a.steps / (t.splits * t.teams);
  const double joining = costs.joining + costs.joined_sums * 1e-6 * t.splits * a.rows * a.columns.value * a.groups;
  const double left = time - costs.streaming - (t.splits > 1 ? joining : 0) -
                      (t.teams > 1 ? costs.joined_teams * t.teams * tile.columns : 0);
  const double latency = costs.waves + steps * (costs.wave_steps + costs.wave_products * tile.products) +
                         (costs.wave_stores * tile.stores + costs.wave_actions * tile.actions) / (t.teams > 1 ? 2 : 1);
  const double loading =
      t.method == Method::kPatch ? costs.patch_steps : costs.row_steps + (a.pointwise ? 0 : costs.gathers);
  const double team = costs.starts + steps * (loading + costs.products * tile.products);
  const double throughput =
      turns * tile.rows * (t.teams * team + costs.stores * tile.stores + costs.actions * tile.actions);
  return left > 0 && latency * latency + throughput * throughput < left * left;
}

}  // namespace

double operations_per_clock(int architecture, Math math) {
  const double halves = architecture == 100 ? 8192 : architecture == 90 ? 4096 : architecture == 80 ? 2048 : 512;
  return math == Math::kHalf ? halves : math == Math::kTf32 ? halves / 2 : architecture <= 80 ? 128 : 256;
}

Tiling choose_tiling(const GemmArguments& a, Math math, const Limits& gpu) {
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  const Terms& costs = costs_on(gpu);
  const auto visit = [&](const Tiling& tiling, const Outline& outline) {
    const Terms terms = terms_of(a, math, tiling, outline, gpu);
    const double time = microseconds(terms, costs);
    if (time >= least) return least_microseconds(terms, costs) < least;
    best = tiling;
    least = time;
    return true;
  };
  for_each_tiling(a, math, gpu, visit, [&](const Tiling& tiling, i64 blocks) {
    const double turns = std::ceil(static_cast<double>(blocks) / gpu.multiprocessors);
    return may_beat(least, a, tiling, Tile(a, math, tiling, gpu), turns, costs);
  });
  return best;
}

std::vector<Candidate> likely_tilings(const GemmArguments& a, Math math, const Limits& gpu) {
  std::vector<Candidate> all;
  for_each_tiling(a, math, gpu, [&](const Tiling& tiling, const Outline& outline) {
    const Terms terms = terms_of(a, math, tiling, outline, gpu);
    Candidate& candidate = all.emplace_back(Candidate{tiling, microseconds(terms, costs_on(gpu)), {}});
#define IW_TERM(name, ...) {#name, terms.name},
    candidate.terms = {IW_COSTS(IW_TERM)};
#undef IW_TERM
    std::erase_if(candidate.terms, [](const auto& term) { return term.second == 0; });
    return true;
  });
  std::ranges::sort(all, {}, &Candidate::microseconds);
  // Ever fewer of the slower ones, so that a sweep is short and the fit still meets them.
  std::vector<Candidate> likely;
  for (std::size_t i = 0; i < all.size() && all[i].microseconds < 3 * all[0].microseconds; i += 1 + i / 24)
    likely.push_back(all[i]);
  return likely;
}

}  // namespace iw::engine
