#include "engine/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/narrow_tiling.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

constexpr u32 kReservedBytes = 1024;  // of shared memory, by the driver for each block

bool suits_patches(const GemmArguments& a) {
  return a.taps.value > 1 && a.y.stride == 1 && a.x.stride == 1 && a.run.value == kStepChunks &&
         std::max((a.y.kernel - 1) * a.y.dilation, (a.x.kernel - 1) * a.x.dilation) < 64;
}

/// What a tiling comes to for one product.
struct Outline {
  u32 row_tiles = 0;
  u32 split_steps = 0;
  u32 splits = 0;
  u32 shared_bytes = 0;
  u32 tile_width = 0;
  u32 patch_width = 0;
  u32 patch_pixels = 0;
};

/// Takes the rectangle that loads and multiplies least.
void shape_patch(const GemmArguments& a, u32 rows, Outline& outline) {
  const u32 images = a.rows / (a.positions_y.value * a.positions_x.value);
  double least = std::numeric_limits<double>::infinity();
  for (u32 width = 8; width <= rows; width *= 2) {
    const u32 tiles = images * divide_up(a.positions_y.value, rows / width) * divide_up(a.positions_x.value, width);
    const u32 patch_width = width + (a.x.kernel - 1) * a.x.dilation;
    const u32 pixels = patch_width * (rows / width + (a.y.kernel - 1) * a.y.dilation);
    if (const double cost = tiles * (4.0 * rows + pixels); cost < least) {
      least = cost;
      outline = {.row_tiles = tiles, .tile_width = width, .patch_width = patch_width, .patch_pixels = pixels};
    }
  }
}

/// The part that depends only on a tiling's rows and method.
Outline tiles_of(const GemmArguments& a, const Tiling& t) {
  Outline outline{.row_tiles = divide_up(a.rows, t.rows)};
  if (t.patch()) shape_patch(a, t.rows, outline);
  return outline;
}

Outline outline_of(const GemmArguments& a, const Tiling& t, Outline outline) {
  const u32 unit = t.patch() ? a.taps.value : 1;
  outline.split_steps = divide_up(a.steps / unit, t.splits) * unit;
  outline.splits = divide_up(a.steps, outline.split_steps);
  const u32 stages = std::min(t.stages, outline.split_steps);
  const u32 input_rows = t.patch() ? (outline.split_steps > unit ? 2 : 1) * outline.patch_pixels : stages * t.rows;
  outline.shared_bytes = (stages * t.columns + input_rows) * kStepBytes;
  return outline;
}

std::int64_t blocks_of(const GemmArguments& a, const Tiling& t, const Outline& outline) {
  return std::int64_t{outline.row_tiles} * divide_up(a.columns.value, t.columns) * a.groups * outline.splits;
}

/// Microseconds. The constants are a least-squares fit to sweeps of every tiling on an H200.
double estimate(const GemmArguments& a, Math math, const Tiling& t, const Outline& outline, const Limits& gpu) {
  const double rows = t.rows / 64.0;
  const double columns = t.columns / 32.0;
  // What a step takes of a multiprocessor, and how long it takes a block that is alone there.
  const double patch_rows = outline.patch_pixels / 64.0 / a.taps.value;
  const double loading = t.patch() ? 0.164 * patch_rows + 0.062 * rows : (a.pointwise ? 0.105 : 0.151) * rows;
  // Plain arithmetic was not swept: its figure is the multiprocessor's peak rate.
  const double work = loading + (math == Math::kFloat ? 0.3 : 0.028) * rows * columns;
  const double waiting = t.stages == 2 ? 0.137 : t.stages == 3 ? 0.006 : 0;
  const double latency = (t.patch() ? 0.205 : a.pointwise ? 0.189 : 0.229) + 0.042 * columns + waiting;
  const auto longer = [](double x, double y) { return std::sqrt(x * x + y * y); };
  const auto wave = [&](std::int64_t blocks) {
    const auto n = static_cast<double>(blocks);
    const double starting_and_storing = longer(2.08 + 0.1 * columns, 0.244 * n * rows * columns);
    return blocks == 0 ? 0 : outline.split_steps * longer(latency, n * work) + starting_and_storing;
  };

  const std::int64_t turns = divide_up<std::int64_t>(blocks_of(a, t, outline), gpu.multiprocessors);
  const std::int64_t resident =
      std::min((gpu.shared_memory_cap + kReservedBytes) / (outline.shared_bytes + kReservedBytes),
               (t.columns == kColumnUnit ? 384 : 256) / t.rows);
  const std::int64_t waves = turns / resident;
  const double sums = 1e-6 * a.rows * a.columns.value * a.groups;
  const double joining = outline.splits > 1 ? 0.52 + outline.splits * (0.97 * sums + 0.027) : 0;
  return static_cast<double>(waves) * wave(resident) + wave(turns % resident) + joining;
}

/// A kernel that starts early has its blocks placed wherever room first comes free, so some multiprocessors would get
/// two and others none. Asking for more shared memory than it needs lets each take only its share.
u32 spreading_bytes(std::int64_t blocks, const Limits& gpu) {
  if (gpu.compute_capability < 90) return 0;
  const std::int64_t share = divide_up<std::int64_t>(blocks, gpu.multiprocessors);
  const std::int64_t too_many = (gpu.shared_memory_cap + kReservedBytes) / (share + 1);
  return static_cast<u32>(std::max<std::int64_t>(too_many - kReservedBytes + kStepBytes, 0));
}

template <typename Visit>
void for_each_split(const GemmArguments& a, Tiling t, const Outline& tiles, const Limits& gpu, Visit visit) {
  u32 previous = 0;
  for (const u32 splits : {1, 2, 3, 4, 8, 16}) {
    t.splits = splits;
    Outline outline;
    for (t.stages = 2; t.stages <= kMostStages && (!t.patch() || t.stages <= a.taps.value); ++t.stages) {
      outline = outline_of(a, t, tiles);
      if (splits > 1 && (outline.split_steps < 3 || blocks_of(a, t, outline) > 3 * gpu.multiprocessors)) return;
      if (outline.splits == previous || outline.shared_bytes > gpu.shared_memory_cap) break;
      visit(Tiling{t.rows, t.columns, t.stages, outline.splits, t.method}, outline);
      if (t.stages > outline.split_steps) break;
    }
    previous = outline.splits;
  }
}

template <typename Visit>
void for_each_wide_tiling(const GemmArguments& a, const Limits& gpu, Visit visit) {
  for (const Method method : {Tiling().method, Method::kPatch}) {
    if (method == Method::kPatch && !suits_patches(a)) break;
    for (Tiling t{.rows = 64, .method = method}; t.rows <= 256 && t.rows / 2 < std::max(a.rows, 64U); t.rows *= 2) {
      const Outline tiles = tiles_of(a, t);
      for (t.columns = kColumnUnit * (t.rows > 128 ? 2 : 1); t.columns <= std::min(128U, a.columns.value);
           t.columns += kColumnUnit) {
        for_each_split(a, t, tiles, gpu, visit);
      }
    }
  }
}

/// Moves what it can of the epilogue out of the interpreter.
void simplify_ending(GemmArguments& a, Type type) {
  Epilogue& e = a.epilogue;
  const auto is_plain = [type](const Operand<4>& x) { return x.type == type && x.spacing == Spacing::kVector; };
  if (a.phases > 1 || a.has_gaps || a.crop_y != 0 || a.crop_x != 0 || e.length != e.padded) return;
  if (const u8 source = e.program[0].operand;
      e.actions > 0 && is_bare(e.program[0], Verb::kAdd) && source < kFirstTemporary && is_plain(e.sources[source])) {
    a.addend = e.sources[source];
    e.prefetched &= ~(1U << source);
    std::shift_left(e.program, e.program + e.actions--, 1);
  }
  if (!is_plain(e.output) || e.actions > 1 || (e.actions == 1 && e.program[0].verb >= Verb::kLoad)) return;
  a.ending = e.actions == 0                        ? Ending::kStore
             : is_bare(e.program[0], Verb::kClamp) ? Ending::kClamp
                                                   : Ending::kActivation;
}

}  // namespace

Tiling choose_tiling(const GemmArguments& product, Math math, const Limits& gpu) {
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&](const Tiling& tiling, double time) {
    if (time < least) best = tiling;
    least = std::min(least, time);
  };
  for_each_wide_tiling(product, gpu, [&](const Tiling& t, const Outline& outline) {
    consider(t, estimate(product, math, t, outline, gpu));
  });
  std::vector<Tiling> narrow;
  add_narrow_tilings(product, narrow);
  for (const Tiling& t : narrow) consider(t, estimate_narrow(product, math, t, gpu));
  return best;
}

void emit_gemm(GemmArguments a, Math math, const Tiling& tiling, Emitter& emitter) {
  if (tiling.method == Method::kNarrow) return emit_narrow(a, math, tiling, emitter);
  a.group_tiles = divisor(divide_up(a.columns.value, tiling.columns));
  a.tiles = divisor(a.group_tiles.value * a.groups);
  a.row_vectors = divisor(a.groups * a.columns.value / 4);
  a.stages = tiling.stages;
  simplify_ending(a, math == Math::kHalf ? Type::kHalf : Type::kFloat);
  const Outline outline = outline_of(a, tiling, tiles_of(a, tiling));
  a.split_steps = outline.split_steps;
  a.splits = outline.splits;
  if (tiling.patch()) {
    const u32 height = tiling.rows / outline.tile_width;
    a.patch = {divisor(outline.tile_width),
               height,
               divisor(divide_up(a.positions_x.value, outline.tile_width)),
               divisor(divide_up(a.positions_y.value, height)),
               divisor(outline.patch_width),
               outline.patch_pixels};
  }
  const std::size_t vectors = std::size_t{a.rows} * a.row_vectors.value;
  if (a.splits > 1) a.partials = reinterpret_cast<float*>(emitter.workspace(a.splits * vectors * 4 * sizeof(float)));

  const int width = static_cast<int>(tiling.columns / kColumnUnit) - 1;
  emitter.launch(gemm::kModule,
                 variant(tiling.patch() ? gemm::Kernel::gemm_patch_32_f32 : gemm::Kernel::gemm_32_f32,
                         3 * width + static_cast<int>(math)),
                 {{counted(1.0 * outline.row_tiles * a.tiles.value), a.splits},
                  {2 * tiling.rows},
                  std::max(outline.shared_bytes, spreading_bytes(blocks_of(a, tiling, outline), emitter.limits()))},
                 a);
  if (a.splits > 1) {
    emitter.launch(gemm::kModule, variant(gemm::Kernel::join_splits_f32, math == Math::kHalf ? 1 : 0),
                   {{divide_up<u32>(static_cast<u32>(vectors), kBlockThreads)}, {kBlockThreads}}, a);
  }
}

}  // namespace iw::engine
