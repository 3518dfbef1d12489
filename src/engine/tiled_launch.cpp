#include "engine/tiled_launch.hpp"

#include <algorithm>

#include "engine/cost_model.hpp"
#include "engine/endings.hpp"
#include "platform/system.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

Problem problem_of(const GemmArguments& a, Math math) {
  const auto number = [](auto value) { return static_cast<u32>(value); };
  return {a.rows,
          a.positions_y.value,
          a.positions_x.value,
          a.group_inputs,
          a.chunks,
          a.groups,
          a.group_outputs.value,
          a.phases,
          a.taps.value,
          a.taps_x.value,
          number(math),
          number(a.pointwise),
          number(a.y.stride),
          number(a.x.stride),
          number(a.y.dilation),
          number(a.x.dilation),
          a.epilogue.actions,
          number(a.ending.output.data != nullptr),
          number(a.ending.activation.gated)};
}

/// For tests: first a method and then one of its tilings, so that each method is tried as often.
Tiling any_tiling(const GemmArguments& a, Math math, const Limits& gpu, u64 seed) {
  std::map<Method, std::vector<Tiling>> methods;
  for_each_tiling(a, math, gpu, [&](const Tiling& t, const Outline&) {
    methods[t.method].push_back(t);
    return true;
  });
  for (const u32 size : problem_of(a, math)) seed = ir::mixed(seed, size);
  const std::vector<Tiling>& all = std::next(methods.begin(), static_cast<int>(seed % methods.size()))->second;
  return all[(seed >> 16U) % all.size()];
}

Tiling tiling_for(const GemmArguments& a, Math math, Emitter& emitter) {
  const Limits& gpu = emitter.limits();
  if (Sweep* const sweep = emitter.bindings().sweep) {
    sweep->problem = problem_of(a, math);
    if (sweep->candidates.empty()) sweep->candidates = likely_tilings(a, math, gpu);
    return sweep->candidates[sweep->next].tiling;
  }
  return emitter.remembered(problem_of(a, math), [&] {
    const auto seed = platform::environment("INDWELL_TILING_SEED");
    return seed ? any_tiling(a, math, gpu, std::hash<std::string>()(*seed)) : choose_tiling(a, math, gpu);
  });
}

void shape_patch(GemmArguments& a, const Tiling& tiling, const Outline& outline) {
  const u32 width = tiling.method == Method::kNarrow ? kNarrowWidth : outline.tile_width;
  const bool one_row = a.pointwise && tiling.method != Method::kNarrow;
  a.patch = {.tile_width = divisor(width),
             .tile_height = tiling.rows / width,
             .across = divisor(divide_up(one_row ? a.rows : a.positions_x.value, width)),
             .down = divisor(one_row ? 1 : divide_up(a.positions_y.value, tiling.rows / width)),
             .width = divisor(outline.patch_width),
             .pixels = outline.patch_pixels,
             .line_shift = a.y.dilation * outline.patch_width - a.taps_x.value * a.x.dilation,
             .height = outline.patch_pixels / std::max(outline.patch_width, 1U),
             .pitch = outline.patch_pitch};
}

/// Each group of rows reads all the weights, so only small products may have several.
bool is_skinny(const GemmArguments& a, Math math) {
  constexpr u64 kMostBytes = u64{8} << 20U;
  const u64 most_groups = math == Math::kHalf ? 4 : 2;
  const u64 groups = divide_up<u64>(a.rows, kSkinnyRows);
  const bool is_small = groups <= most_groups && groups * a.steps * a.columns.value * kStepBytes <= kMostBytes;
  return (groups == 1 || is_small) && a.pointwise && a.groups == 1 && a.phases == 1 && math != Math::kFloat;
}

void emit_skinny(GemmArguments& a, Math math, Emitter& emitter) {
  schedule_ending(a, true);
  const u32 blocks = divide_up<u32>(a.group_outputs.value, kSkinnyColumns);
  const u32 warps = std::min<u32>(divide_up<u32>(a.steps, kSkinnySteps), kMostSkinnyWarps);
  const auto for_floats = a.rows == 1 ? skinny::Kernel::skinny_row_tf32 : skinny::Kernel::skinny_tf32;
  emitter.launch(skinny::kModule, math == Math::kHalf ? skinny::Kernel::skinny_f16 : for_floats,
                 {{blocks, divide_up<u32>(a.rows, kSkinnyRows)},
                  {32 * warps},
                  warps * kSkinnyRows * kSkinnyColumns * u32{sizeof(float)}},
                 a);
}

}  // namespace

GemmArguments product_of_rows(const Tensor& y, u32 depth, Type type) {
  const u32 chunks = depth / chunk_elements(type);
  return {.y = {static_cast<int>(y.dims[1])},
          .x = {static_cast<int>(y.dims[2])},
          .pointwise = true,
          .rows = counted(static_cast<double>(y.dims[0] * y.dims[1] * y.dims[2])),
          .positions_y = divisor(y.dims[1]),
          .positions_x = divisor(y.dims[2]),
          .run = divisor(chunks),
          .chunks = chunks,
          .steps = divide_up<u32>(chunks, kStepChunks),
          .group_inputs = depth,
          .group_outputs = divisor(y.dims[3]),
          .columns = divisor(divide_up<i64>(y.dims[3], kColumnUnit) * kColumnUnit)};
}

void split_sums(GemmArguments& a, u32 splits, Emitter& emitter) {
  a.splits = splits;
  a.row_vectors = divisor(a.groups * a.columns.value / 4);
  const u64 bytes = u64{splits} * a.rows * a.row_vectors.value * 4 * sizeof(float);
  if (splits > 1) a.partials = reinterpret_cast<float*>(emitter.workspace(bytes));
}

void join_sums(const GemmArguments& a, Type type, Emitter& emitter) {
  if (a.splits > 1) {
    emitter.launch(gemm::kModule, for_type(gemm::Kernel::join_splits_f32, type),
                   blocks_for(a.rows * a.row_vectors.value, 128), a);
  }
}

void emit_gemm(GemmArguments a, Math math, Emitter& emitter) {
  const Type type = math == Math::kHalf ? Type::kHalf : Type::kFloat;
  a.ending = ending_of(a, type);
  if (is_skinny(a, math)) return emit_skinny(a, math, emitter);
  const Tiling tiling = tiling_for(a, math, emitter);
  const Outline outline = outline_of(a, math, tiling, emitter.limits());
  a.group_tiles = divisor(outline.column_tiles);
  a.tiles = divisor(outline.column_tiles * a.groups);
  if (tiling.method != Method::kGathered) shape_patch(a, tiling, outline);
  cuda::LaunchShape shape{{counted(static_cast<double>(outline.blocks)) / tiling.splits, tiling.splits},
                          {outline.threads}};
  const int maths = static_cast<int>(math);
  if (tiling.method == Method::kNarrow) {
    const int width = static_cast<int>(tiling.columns / 16);
    return emitter.launch(gemm::kModule, variant(gemm::Kernel::gemm_narrow_8_f32, 3 * width + maths), shape, a);
  }

  shape.dynamic_shared_bytes =
      std::max(outline.shared_bytes, tiling.spreads ? spreading_bytes(outline.blocks, emitter.limits()) : 0);
  schedule_ending(a, tiling.method != Method::kResident);
  a.stages = tiling.stages;
  a.teams = tiling.teams;
  a.team_bytes = outline.team_bytes;
  const auto width = static_cast<int>(std::ranges::find(kTileWidths, tiling.columns) - kTileWidths.begin());
  if (tiling.method == Method::kResident) {
    a.patch.pixel_chunks = divisor(pixel_chunks(a, math));
    a.patch.turns = outline.patch_turns;
    a.row_stage_bytes = outline.team_bytes / tiling.stages;
    a.row_tiles = outline.row_tiles;
    a.slots = shape.grid.x / a.tiles.value;
    return emitter.launch(resident::kModule, variant(resident::Kernel::resident_16_f16, 2 * width + maths - 1), shape,
                          a);
  }

  a.row_stage_bytes = tiling.rows * kStepBytes;
  a.row_ring_bytes = tiling.stages * a.row_stage_bytes;
  a.team_threads = 2 * tiling.rows;
  a.weight_stages = outline.weight_stages;
  a.split_steps = outline.split_steps;
  split_sums(a, tiling.splits, emitter);
  const auto first = tiling.method == Method::kPatch ? gemm::Kernel::gemm_patch_32_f32 : gemm::Kernel::gemm_32_f32;
  emitter.launch(gemm::kModule, variant(first, 3 * (width - 1) + maths), shape, a);
  join_sums(a, type, emitter);
}

}  // namespace iw::engine
