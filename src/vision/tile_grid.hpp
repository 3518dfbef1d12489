#pragma once

#include <array>
#include <cstdint>
#include <optional>

// Where tiles lie. All have one size, so that one graph serves them, and the outer ones end where the frame does, so
// that the model pads there as it would the whole frame. Lengths are in the source's pixels.
namespace iw::vision {

/// What the tiles along one side of the frame must obey.
struct SideRules {
  std::int64_t size = 0;
  std::int64_t fixed_tile = 0;  // by the model
  std::int64_t multiple = 1;
  /// Some models take any size, yet have strides inside. Where there is room, tiles start in step with one this long.
  std::int64_t hidden_stride = 1;
  std::int64_t overlap = 0;
  std::int64_t blend = 0;  // a multiple of `shrink`, as `multiple` is
  std::int64_t enlarge = 1;
  std::int64_t shrink = 1;

  [[nodiscard]] std::int64_t in_output(std::int64_t length) const { return (length * enlarge + shrink - 1) / shrink; }
  /// Cuts are multiples of it, and so fall between the pairs of pixels that share their chroma.
  [[nodiscard]] std::int64_t grain() const { return enlarge % 2 == 0 ? 1 : 2 * shrink; }
  /// What neighbours must have in common.
  [[nodiscard]] std::int64_t shared() const { return 2 * overlap + blend + grain() - 1; }
  [[nodiscard]] std::int64_t padded() const;
  [[nodiscard]] std::int64_t shortest_tile() const;
};

struct Side {
  SideRules rules;
  std::int64_t tile = 0;
  std::int64_t step = 0;
  std::int64_t count = 1;

  [[nodiscard]] std::int64_t origin(std::int64_t index) const;
  /// A tile gives the result from its own cut to the next one's. In the band before a cut, it fades into the next.
  [[nodiscard]] std::int64_t cut(std::int64_t index) const;
};

/// Across, and down.
using Grid = std::array<Side, 2>;

/// The fewest tiles of at most that length, made as short as they can be.
std::optional<Side> lay_out(const SideRules& rules, std::int64_t longest);
/// The grid that computes the fewest pixels with tiles of at most that area, or else the one of the smallest tiles.
Grid best_grid(const std::array<SideRules, 2>& rules, std::int64_t most_area);

inline std::int64_t area_of(const Grid& grid) {
  return grid[0].tile * grid[1].tile;
}

}  // namespace iw::vision
