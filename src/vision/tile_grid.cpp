#include "vision/tile_grid.hpp"

#include <algorithm>

namespace iw::vision {
namespace {

std::int64_t up_to(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

std::int64_t alignment_for(const SideRules& rules, std::int64_t longest) {
  std::int64_t alignment = rules.multiple;
  while (2 * alignment <= std::min(rules.hidden_stride, (longest - rules.shared()) / 4)) alignment *= 2;
  return alignment;
}

/// Nothing where tiles would advance so little that the bands in which they fade would meet.
std::optional<Side> with_tile(const SideRules& rules, std::int64_t tile, std::int64_t alignment) {
  const std::int64_t step = (tile - rules.shared()) / alignment * alignment;
  if (step < rules.blend + rules.grain()) return std::nullopt;
  return Side{rules, tile, step, 1 + (rules.padded() - tile + step - 1) / step};
}

}  // namespace

std::int64_t SideRules::padded() const {
  return fixed_tile + up_to(std::max<std::int64_t>(size - fixed_tile, 0), multiple);
}

std::int64_t SideRules::shortest_tile() const {
  return std::min(padded(), up_to(shared(), multiple) + up_to(blend + grain(), multiple));
}

std::int64_t Side::origin(std::int64_t index) const {
  return std::min(index * step, rules.padded() - tile);
}

std::int64_t Side::cut(std::int64_t index) const {
  if (index == 0) return 0;
  if (index == count) return rules.size;
  return (origin(index - 1) + tile - rules.overlap) / rules.grain() * rules.grain();
}

std::optional<Side> lay_out(const SideRules& rules, std::int64_t longest) {
  const std::int64_t whole = rules.padded();
  if (rules.fixed_tile != 0) longest = rules.fixed_tile;
  if (longest >= whole) return Side{rules, whole};
  const std::int64_t alignment = alignment_for(rules, longest);
  const auto aligned = [&](std::int64_t most) { return whole - up_to(whole - most, alignment); };
  const std::optional<Side> fewest = with_tile(rules, aligned(longest), alignment);
  if (!fewest) return std::nullopt;
  if (rules.fixed_tile != 0) return fewest;
  for (std::int64_t tile = aligned(rules.shared() + (whole - rules.shared()) / fewest->count);; tile += alignment) {
    const std::optional<Side> evened = with_tile(rules, tile, alignment);
    if (evened && evened->count <= fewest->count) return evened;
  }
}

Grid best_grid(const std::array<SideRules, 2>& rules, std::int64_t most_area) {
  constexpr double kPixelsPerLaunch = 64 * 64;  // what one more tile costs, beside its pixels
  const auto cost = [](const Grid& grid) {
    return static_cast<double>(grid[0].count * grid[1].count) * (static_cast<double>(area_of(grid)) + kPixelsPerLaunch);
  };
  const auto shortest = [](const SideRules& side) {
    std::int64_t length = side.shortest_tile();
    while (!lay_out(side, length)) length += side.multiple;
    return *lay_out(side, length);
  };
  Grid best{shortest(rules[0]), shortest(rules[1])};
  const std::int64_t narrowest = best[0].tile;
  for (std::int64_t width = rules[0].padded(); width >= narrowest; --width) {
    const std::optional<Side> across = lay_out(rules[0], width);
    if (!across) continue;
    width = std::min(width, across->tile);
    const std::optional<Side> down = lay_out(rules[1], most_area / across->tile);
    if (!down) continue;
    const Grid grid{*across, *down};
    if (area_of(grid) <= most_area && cost(grid) < cost(best)) best = grid;
  }
  return best;
}

}  // namespace iw::vision
