#include "vision/tile_choice.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>

namespace iw::vision {
namespace {

using Trial = TiledModel::Trial;

constexpr std::int64_t kUsualOverlap = 32;
constexpr std::int64_t kWidestUsualBlend = 16;
constexpr std::int64_t kUsualStride = 16;
constexpr std::uint64_t kUsualRoom = std::uint64_t{1} << 30U;

Pair given_tile(const TiledModel& model, const indwell_tiler_options& options) {
  const auto [width, height] = model.fixed_size();
  return {width != 0 ? width : options.tile_width, height != 0 ? height : options.tile_height};
}

/// `side` where the model leaves a side open.
Pair size_near(const TiledModel& model, std::int64_t side) {
  const auto [width, height] = model.fixed_size();
  return {width != 0 ? width : side, height != 0 ? height : side};
}

bool is_in_scale(const TileRules& rules, Pair input, Pair output) {
  const auto& [across, down] = rules.sides;
  return input[0] * across.enlarge == output[0] * across.shrink && input[1] * down.enlarge == output[1] * down.shrink;
}

TileRules scale_at(const TiledModel& model, const Stream& stream, Pair size) {
  const Trial trial = model.try_size(stream, size);
  TileRules rules{{}, trial.kind};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    rules.sides.at(axis).enlarge = std::max<std::int64_t>(trial.size.at(axis) / size.at(axis), 1);
    rules.sides.at(axis).shrink = std::max<std::int64_t>(size.at(axis) / trial.size.at(axis), 1);
  }
  if (!is_in_scale(rules, size, trial.size)) {
    fail(INDWELL_ERROR_RUN_FAILED, "it turns them into {} by {}, which is no whole number of times larger or smaller",
         trial.size[0], trial.size[1]);
  }
  return rules;
}

bool takes_size(const TiledModel& model, const Stream& stream, const TileRules& rules, Pair size) {
  try {
    return is_in_scale(rules, size, model.try_size(stream, size).size);
  } catch (const Error& error) {
    if (error.code() != INDWELL_ERROR_RUN_FAILED) throw;
    return false;
  }
}

/// The scale and the multiple.
TileRules try_small_sizes(const TiledModel& model, const Stream& stream, std::int64_t given_multiple) {
  const bool is_open = model.fixed_size()[0] == 0 || model.fixed_size()[1] == 0;
  for (std::int64_t least = 64;; least *= 4) {
    const auto side = static_cast<std::int64_t>(round_up(least, std::max<std::int64_t>(given_multiple, 1)));
    const Pair size = size_near(model, side);
    try {
      TileRules rules = scale_at(model, stream, size);
      std::int64_t multiple = std::max<std::int64_t>(given_multiple, 1);
      while (is_open && given_multiple == 0 && multiple < side &&
             !takes_size(model, stream, rules, size_near(model, side + multiple))) {
        multiple *= 2;
      }
      for (SideRules& each : rules.sides) each.multiple = std::lcm(multiple, each.shrink);
      return rules;
    } catch (const Error& error) {
      if (error.code() != INDWELL_ERROR_RUN_FAILED) throw;
      if (is_open && least < 256) continue;
      fail(INDWELL_ERROR_UNSUPPORTED, "the model cannot be tiled. On {} by {} pixels: {}{}", size[0], size[1],
           error.what(), is_open ? ". If it needs sides that are a multiple of something, set `multiple`" : "");
    }
  }
}

std::uint64_t room_for_tiles(Device& device, const indwell_tiler_options& options) {
  if (options.memory != 0) return options.memory;
  indwell_memory_stats stats{};
  device.memory().fill(stats);
  const std::uint64_t free_memory = device.info().free_memory + stats.reserved - stats.in_use;
  const std::uint64_t left = stats.budget - std::min(stats.in_use, stats.budget);
  return std::min(stats.budget != 0 ? left / 4 * 3 : kUsualRoom, free_memory / 2);
}

TileChoice measure(const TiledModel& model, const Stream& stream, const TileRules& rules, const Grid& grid) {
  const Pair tile{grid[0].tile, grid[1].tile};
  const Trial trial = model.try_size(stream, tile);
  if (!is_in_scale(rules, tile, trial.size) || trial.kind.channels != rules.output.channels) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "the model turns {} by {} pixels into {} by {}, and not {} by {} as at other sizes. Check `multiple`", tile[0],
         tile[1], trial.size[0], trial.size[1], rules.in_output(tile)[0], rules.in_output(tile)[1]);
  }
  return {grid, trial.bytes + rules.output.bytes(seam_size(grid, 0)) + rules.output.bytes(seam_size(grid, 1))};
}

/// Grows the tile by steps, so that a model whose memory explodes is seen to before it takes the machine's.
TileChoice fit_in_memory(const TiledModel& model, const Stream& stream, const TileRules& rules,
                         const indwell_tiler_options& options) {
  constexpr double kLargestStep = 8;
  constexpr double kStepBack = 0.7;
  constexpr double kMargin = 0.97;
  const std::uint64_t room = room_for_tiles(*model.device(), options);
  const std::int64_t least_area = area_of(best_grid(rules.sides, 0));
  std::int64_t most_area = std::numeric_limits<std::int64_t>::max();
  std::optional<TileChoice> fitting;
  Grid grid = best_grid(rules.sides, std::int64_t{128} * 128);
  while (!fitting || area_of(grid) > area_of(fitting->grid)) {
    const bool is_least = area_of(grid) == least_area;
    double growth = kStepBack;
    try {
      const TileChoice tried = measure(model, stream, rules, grid);
      growth = std::min(static_cast<double>(room) / static_cast<double>(tried.bytes), kLargestStep);
      if (tried.bytes <= room || (is_least && options.memory == 0)) {
        fitting = tried;
      } else if (is_least) {
        throw Error(INDWELL_ERROR_OUT_OF_MEMORY, format("they take {} bytes, and `memory` is {}", tried.bytes, room),
                    tried.bytes, room);
      }
    } catch (const Error& error) {
      if (error.code() != INDWELL_ERROR_OUT_OF_MEMORY) throw;
      if (is_least) {
        throw Error(error.code(),
                    format("even tiles of {} by {}, the least that the model and the overlap allow, do not fit: {}",
                           grid[0].tile, grid[1].tile, error.what()),
                    error.bytes_needed(), error.bytes_held());
      }
    }
    const auto area = static_cast<std::int64_t>(static_cast<double>(area_of(grid)) * growth * kMargin);
    if (growth < 1) most_area = area;
    grid = best_grid(rules.sides, std::min(area, most_area));
  }
  return *fitting;
}

}  // namespace

Pair seam_size(const Grid& grid, std::size_t axis) {
  const auto& [across, down] = grid;
  if (grid.at(axis).count == 1) return {0, 0};
  if (axis == 0) return {across.rules.in_output(across.rules.blend), down.rules.in_output(down.tile)};
  return {across.count * across.rules.in_output(across.tile), down.rules.in_output(down.rules.blend)};
}

TileRules discover_rules(const TiledModel& model, const Stream& stream, Pair frame,
                         const indwell_tiler_options& options) {
  TileRules rules = try_small_sizes(model, stream, options.multiple);
  std::int64_t overlap = options.overlap;
  if (overlap == 0) {
    overlap = kUsualOverlap;
    for (const std::int64_t side : given_tile(model, options)) {
      if (side != 0) overlap = std::clamp<std::int64_t>(side / 8, 1, overlap);
    }
  }
  const std::int64_t blend =
      options.blend != 0 ? options.blend : std::clamp<std::int64_t>(overlap / 4, 1, kWidestUsualBlend);
  for (std::size_t axis = 0; axis < 2; ++axis) {
    SideRules& side = rules.sides.at(axis);
    side.size = frame.at(axis);
    side.fixed_tile = model.fixed_size().at(axis);
    if (options.multiple == 0 && side.fixed_tile == 0) side.hidden_stride = kUsualStride;
    side.overlap = static_cast<std::int64_t>(round_up(overlap, side.shrink));
    side.blend = static_cast<std::int64_t>(round_up(blend, side.shrink));
  }
  return rules;
}

TileChoice choose_tiles(const TiledModel& model, const Stream& stream, const TileRules& rules,
                        const indwell_tiler_options& options) {
  const Pair given = given_tile(model, options);
  Grid grid;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const SideRules& side = rules.sides.at(axis);
    const std::optional<Side> laid = lay_out(side, given.at(axis) != 0 ? given.at(axis) : side.padded());
    if (!laid) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT,
           "a tile's side of {} is too short for an overlap of {}, a blend of {} and a multiple of {}, which need {}",
           given.at(axis), side.overlap, side.blend, side.multiple, side.shortest_tile());
    }
    grid.at(axis) = *laid;
  }
  if (given[0] != 0 && given[1] != 0) return measure(model, stream, rules, grid);
  return fit_in_memory(model, stream, rules, options);
}

}  // namespace iw::vision
