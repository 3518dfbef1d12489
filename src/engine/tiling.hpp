#pragma once

// The ways to divide a product among blocks, and what each comes to.

#include <array>
#include <functional>

#include "engine/plan.hpp"
#include "kernels/gemm/arguments.hpp"

namespace iw::engine {

using kernels::GemmArguments;
using kernels::Math;

/// The columns of a staged tile. Only the resident kernel has the first.
constexpr std::array<u32, 6> kTileWidths{16, 32, 48, 64, 96, 128};

struct Outline {
  u32 row_tiles = 0;
  u32 tile_width = 0;
  u32 patch_width = 0;
  u32 patch_pixels = 0;
  u32 patch_pitch = 0;
  u32 patch_turns = 0;
  u32 column_tiles = 0;  // of one group
  u32 split_steps = 0;
  u32 weight_stages = 0;
  u32 team_bytes = 0;
  u32 shared_bytes = 0;
  u32 threads = 0;
  u32 together = 1;  // blocks that fit on a multiprocessor
  i64 blocks = 0;
};

/// Less those that only pad the packed weights.
inline u32 real_columns(const GemmArguments& a) {
  return a.group_outputs.value * a.phases;
}

inline u32 pixel_chunks(const GemmArguments& a, Math math) {
  return a.group_inputs / (math == Math::kHalf ? 8 : 4);
}

/// Returns false to pass over the tilings that differ from this one only in spreading, or in having more stages.
using Visit = std::function<bool(const Tiling&, const Outline&)>;

/// Returns false to pass over a streaming tiling with any stages, before it is outlined.
using Screen = std::function<bool(const Tiling&, i64 blocks)>;

/// Those that fit the GPU and could be the fastest. There is always one.
void for_each_tiling(const GemmArguments& a, Math math, const Limits& gpu, const Visit& visit,
                     const Screen& screen = {});

Outline outline_of(const GemmArguments& a, Math math, const Tiling& tiling, const Limits& gpu);

}  // namespace iw::engine
