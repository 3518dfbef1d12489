#include "engine/tiling.hpp"

#include <algorithm>
#include <limits>

#include "engine/emitter.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

constexpr u32 kMostReach = 256;

u32 reach_of(const Slide& slide) {
  return static_cast<u32>(std::min<i64>(i64{slide.kernel - 1} * slide.dilation + 1, kMostReach));
}

bool has_small_window(const GemmArguments& a, int most_stride) {
  return std::max(a.y.stride, a.x.stride) <= most_stride && std::max(reach_of(a.y), reach_of(a.x)) < kMostReach;
}

u32 images_of(const GemmArguments& a) {
  return a.rows / (a.positions_y.value * a.positions_x.value);
}

/// Takes the rectangle that loads and multiplies least.
Outline patches_of(const GemmArguments& a, u32 rows) {
  Outline outline;
  double least = std::numeric_limits<double>::infinity();
  for (u32 width = 8; width <= rows; width *= 2) {
    const u32 tiles =
        images_of(a) * divide_up(a.positions_y.value, rows / width) * divide_up(a.positions_x.value, width);
    const u32 patch_width = (width - 1) * a.x.stride + reach_of(a.x);
    const u32 pixels = patch_width * ((rows / width - 1) * a.y.stride + reach_of(a.y));
    if (const double cost = tiles * (4.0 * rows + pixels); cost < least) {
      least = cost;
      outline = {.row_tiles = tiles, .tile_width = width, .patch_width = patch_width, .patch_pixels = pixels};
    }
  }
  return outline;
}

/// The part of an outline that depends only on a tiling's rows and method.
Outline tiles_of(const GemmArguments& a, const Tiling& t) {
  if (t.method == Method::kNarrow) {
    return {.row_tiles = images_of(a) * divide_up<u32>(a.positions_x.value, kNarrowWidth) *
                         divide_up(a.positions_y.value, t.rows / kNarrowWidth)};
  }
  if (t.method == Method::kGathered || a.pointwise) return {divide_up(a.rows, t.rows), t.rows, t.rows, t.rows};
  return patches_of(a, t.rows);
}

/// As the kernels' bounds on registers allow.
u32 most_threads(const Tiling& t) {
  if (t.method != Method::kResident) return t.columns <= 48 ? 768 : 512;
  return t.columns <= 32 ? 768 : t.columns <= 64 ? 512 : 384;
}

void outline_streaming(const GemmArguments& a, const Tiling& t, const Limits& gpu, Outline& o) {
  const u32 unit = t.method == Method::kPatch ? a.taps.value : 1;
  o.split_steps = std::min(divide_up(divide_up(a.steps, unit), t.splits * t.teams) * unit, a.steps);
  // Asynchronous products still read one step's weights while the next begins.
  const bool overlaps = gpu.has_wgmma();
  o.weight_stages = std::min(t.stages + (overlaps ? 1 : 0), o.split_steps);
  const u32 rows = t.method == Method::kPatch
                       ? (o.split_steps > unit && a.run.value == kStepChunks ? 2 : 1) * o.patch_pixels
                       : std::min(t.stages, o.split_steps) * t.rows;
  const u32 lines = std::max(o.weight_stages * t.columns + rows, t.teams > 1 ? 2 * t.columns : 0);
  o.team_bytes = divide_up(lines, 8U) * 8 * kStepBytes;
  o.shared_bytes = t.teams * (o.team_bytes + (overlaps ? kArrivalBytes : 0));
}

void outline_resident(const GemmArguments& a, Math math, const Tiling& t, Outline& o) {
  o.split_steps = a.steps;
  o.patch_pitch = (pixel_chunks(a, math) | 1U) * kChunkBytes;
  o.team_bytes = t.stages * o.patch_pixels * o.patch_pitch;
  o.patch_turns = divide_up<u32>(o.patch_pixels * pixel_chunks(a, math), kTeamThreads);
  const u32 tables = kChunkBytes + (t.columns + a.steps * kStepChunks) * 4 + o.patch_turns * kTeamThreads * 8;
  o.shared_bytes = a.steps * t.columns * kStepBytes + tables + t.teams * o.team_bytes;
}

Outline completed(const GemmArguments& a, Math math, const Tiling& t, const Limits& gpu, Outline o) {
  o.column_tiles = divide_up(real_columns(a), t.columns);
  const i64 across = i64{o.column_tiles} * a.groups;
  if (t.method == Method::kNarrow) {
    o.threads = 32 * kNarrowWarps;
    o.blocks = divide_up<i64>(o.row_tiles, kNarrowWarps) * across;
    return o;
  }
  t.method == Method::kResident ? outline_resident(a, math, t, o) : outline_streaming(a, t, gpu, o);
  o.threads = 2 * t.rows * t.teams;
  o.together = std::min(blocks_with_room(o.shared_bytes, gpu), most_threads(t) / o.threads);
  const i64 slots = std::clamp<i64>(o.together * gpu.multiprocessors / across, 1, divide_up(o.row_tiles, t.teams));
  o.blocks = across * (t.method == Method::kResident ? slots : i64{o.row_tiles} * t.splits);
  return o;
}

/// Visits each depth of ring that fits.
void visit_stages(const GemmArguments& a, Math math, Tiling t, const Outline& tiles, const Limits& gpu,
                  const Visit& visit) {
  for (t.stages = t.method == Method::kResident ? 1 : 2; t.stages <= kMostStages; ++t.stages) {
    const Outline outline = completed(a, math, t, gpu, tiles);
    const bool overtakes = t.method == Method::kPatch && (t.stages - 1) * kStepChunks >= a.taps.value * a.run.value;
    if (outline.together == 0 || overtakes) return;
    const u32 sharers = t.splits * t.teams;
    if (t.method != Method::kResident && (sharers - 1) * outline.split_steps >= a.steps) return;
    if (t.splits > 1 && outline.split_steps * t.teams < 3) return;
    t.spreads = gpu.compute_capability >= 90;
    if (!visit(t, outline)) return;
    // Unspread, it leaves room for the next kernel to start early.
    t.spreads = false;
    if (gpu.compute_capability >= 90 && outline.together > divide_up<i64>(outline.blocks, gpu.multiprocessors))
      visit(t, outline);
    if (t.method != Method::kResident && t.stages > outline.split_steps) return;
  }
}

void visit_streaming(const GemmArguments& a, Math math, Tiling t, const Limits& gpu, const Visit& visit,
                     const Screen& screen) {
  for (t.rows = 64; t.rows <= 256 && t.rows / 2 < std::max(a.rows, 64U); t.rows *= 2) {
    const Outline tiles = tiles_of(a, t);
    for (const u32 columns : std::span(kTileWidths).subspan(t.rows > 128 ? 2 : 1)) {
      t.columns = columns;
      const u32 across = divide_up(real_columns(a), columns);
      // An odd width is for leaving out the packed weights' padding, which a join of splits would read.
      const bool odd = columns % kColumnUnit != 0;
      if (columns > a.columns.value || (odd && across * columns >= a.columns.value)) continue;
      // Runs of half a step have that width's kernel to themselves, since a choice in the loop slows every patch.
      if (t.method == Method::kPatch && odd != (a.run.value < kStepChunks)) continue;
      const i64 whole = i64{tiles.row_tiles} * across * a.groups;
      for (const u32 splits : {1, 2, 3, 4, 6, 8, 12, 16}) {
        if (odd && splits > 1) break;
        t.splits = splits;
        for (t.teams = 1; t.teams <= (t.rows == 64 ? kMostTeams : 1); ++t.teams) {
          if (splits * t.teams > 1 && whole * splits * t.teams > (splits > 1 ? 3 : 4) * gpu.multiprocessors) break;
          if (!screen || screen(t, whole * splits)) visit_stages(a, math, t, tiles, gpu, visit);
        }
      }
    }
  }
}

void visit_resident(const GemmArguments& a, Math math, const Limits& gpu, const Visit& visit) {
  Tiling t{.method = Method::kResident};
  const Outline tiles = tiles_of(a, t);
  // A chunk's place in the patch has a byte for each axis, and 32 bits for its distance in the input.
  const u32 height = tiles.patch_pixels / tiles.patch_width;
  const double line = a.pointwise ? t.rows : a.x.size + tiles.patch_width;
  if (std::max(height, tiles.patch_width) > 256 || 4.0 * height * line * a.pitch >= 0x1p32 ||
      tiles.patch_pixels * pixel_chunks(a, math) > 4096 ||
      2 * tiles.row_tiles < static_cast<u32>(gpu.multiprocessors)) {
    return;
  }
  for (const u32 columns : kTileWidths) {
    t.columns = columns;
    const u32 across = divide_up(real_columns(a), columns);
    if (across * columns >= real_columns(a) + 32 + real_columns(a) / 8 || (columns == 16 && across > 2)) continue;
    for (t.teams = 2; t.teams <= kMostTeams; ++t.teams) visit_stages(a, math, t, tiles, gpu, visit);
  }
}

}  // namespace

Outline outline_of(const GemmArguments& a, Math math, const Tiling& tiling, const Limits& gpu) {
  return completed(a, math, tiling, gpu, tiles_of(a, tiling));
}

void for_each_tiling(const GemmArguments& a, Math math, const Limits& gpu, const Visit& visit, const Screen& screen) {
  if (a.taps.value > 1 && (a.run.value == kStepChunks || a.run.value == kStepChunks / 2) && has_small_window(a, 1))
    visit_streaming(a, math, {.method = Method::kPatch}, gpu, visit, screen);
  visit_streaming(a, math, {.method = Method::kGathered}, gpu, visit, screen);
  if (math != Math::kFloat && a.steps <= 128 && has_small_window(a, 4)) visit_resident(a, math, gpu, visit);
  // Each tile of columns reads the input again.
  if (const u32 real = real_columns(a); real <= 128) {
    const u32 columns = real <= 8 ? 8 : real <= 16 ? 16 : 32;
    const Tiling t{.rows = static_cast<u32>(kNarrowWidth * narrow_height(static_cast<int>(columns))),
                   .columns = columns,
                   .method = Method::kNarrow};
    visit(t, outline_of(a, math, t, gpu));
  }
}

}  // namespace iw::engine
