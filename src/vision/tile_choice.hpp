#pragma once

#include "vision/tile_grid.hpp"
#include "vision/tiled_model.hpp"

// Choosing tiles by trying the model, which suits every executor, and memory that grows faster than the area.
namespace iw::vision {

struct TileRules {
  std::array<SideRules, 2> sides;
  PixelKind output;

  [[nodiscard]] Pair in_output(Pair size) const { return {sides[0].in_output(size[0]), sides[1].in_output(size[1])}; }
};

struct TileChoice {
  Grid grid;
  std::uint64_t bytes = 0;
};

/// Finds how the model scales a picture, and the multiple that it needs.
TileRules discover_rules(const TiledModel& model, const Stream& stream, Pair frame,
                         const indwell_tiler_options& options);
/// Large tiles that were seen to fit.
TileChoice choose_tiles(const TiledModel& model, const Stream& stream, const TileRules& rules,
                        const indwell_tiler_options& options);

/// In the output's pixels, of the bands that tiles leave to their neighbours along an axis.
Pair seam_size(const Grid& grid, std::size_t axis);

}  // namespace iw::vision
