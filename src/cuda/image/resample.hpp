#pragma once

#include <cstdint>

#include "cuda/image/pixels.hpp"
#include "indwell/c/image.h"

// What one pixel of the target becomes.
namespace iw::cuda::image {

/// Source positions have 32 fractional bits. A float could not tell which of two pixels of a 4K row is nearer.
using Fixed = std::int64_t;
constexpr Fixed kOne = Fixed{1} << 32;

struct Axis {
  Fixed start;         // the source position under the centre of the target's pixel `begin`
  Fixed step;          // for each further one
  std::int32_t begin;  // the target's pixels outside [begin, end) are padding
  std::int32_t end;
  std::int32_t first;  // the source's pixels that may be read, both included
  std::int32_t last;
  float spread;  // how much wider than a pixel the filter is
};

/// Where one item of the target comes from.
struct Region {
  Axis x;
  Axis y;
  /// If `warped`: a projective map, by rows, from the target's pixels counted from `begin`, in place of start and step.
  float warp[9];
  indwell_filter filter;
  bool warped;
};

/// As many as fit in a kernel's 4 KiB of parameters, so that nothing is uploaded.
constexpr int kRegionsPerLaunch = 24;

struct Resampling {
  Surface source;
  Surface target;
  std::int64_t item_stride;
  Conversion conversion;
  Color pad;
  /// In place of `regions`: one for each item, where the work can reach them.
  const Region* placed;
  Region regions[kRegionsPerLaunch];
};
static_assert(sizeof(Resampling) <= 4096);

/// A source position, `fraction` of the way from the centre of pixel `index` to that of the next.
struct Position {
  std::int32_t index;
  float fraction;
};

IW_PORTABLE Position between_centres(const Axis& axis, Fixed position) {
  const Fixed centred = bounded(position, axis.first * kOne, (axis.last + 1) * kOne) - kOne / 2;
  const auto upper_bits = static_cast<std::int32_t>(static_cast<std::uint32_t>(centred) >> 8U);
  return {static_cast<std::int32_t>(centred >> 32), times(static_cast<float>(upper_bits), 0x1p-24F)};
}

IW_PORTABLE Position between_centres(const Axis& axis, float position) {
  const float centred = bounded(position, static_cast<float>(axis.first), static_cast<float>(axis.last + 1)) - 0.5F;
  const std::int32_t index = static_cast<std::int32_t>(centred) - (centred < 0.0F ? 1 : 0);
  return {index, centred - static_cast<float>(index)};
}

IW_PORTABLE std::int32_t readable(const Axis& axis, std::int32_t index) {
  return bounded(index, axis.first, axis.last);
}

IW_PORTABLE std::int32_t nearest(const Axis& axis, Position position) {
  return readable(axis, position.index + (position.fraction >= 0.5F ? 1 : 0));
}

IW_PORTABLE float filter_weight(indwell_filter filter, float offset) {
  const float d = offset < 0.0F ? -offset : offset;
  if (filter != INDWELL_FILTER_BICUBIC) return d < 1.0F ? 1.0F - d : 0.0F;
  if (d < 1.0F) return times(times(times(d, 1.5F) - 2.5F, d), d) + 1.0F;  // Catmull-Rom
  return d < 2.0F ? times(times(times(d, -0.5F) + 2.5F, d) - 4.0F, d) + 2.0F : 0.0F;
}

/// The pixels of one axis under a widened filter.
struct Window {
  std::int32_t first;
  std::int32_t last;
  Position centre;
  float narrowing;
  float gain;  // makes the weights add up to 1
};

IW_PORTABLE float weight_at(const Window& window, indwell_filter filter, std::int32_t index) {
  const float offset = static_cast<float>(index - window.centre.index) - window.centre.fraction;
  return times(filter_weight(filter, times(offset, window.narrowing)), window.gain);
}

IW_PORTABLE Window window_at(const Axis& axis, indwell_filter filter, Position centre) {
  const auto reach = static_cast<std::int32_t>(times(axis.spread, filter == INDWELL_FILTER_BICUBIC ? 2.0F : 1.0F));
  Window window{readable(axis, centre.index - reach), readable(axis, centre.index + reach + 1), centre,
                1.0F / axis.spread, 1.0F};
  float total = 0.0F;
  IW_ROLLED
  for (std::int32_t index = window.first; index <= window.last; ++index) total += weight_at(window, filter, index);
  window.gain = 1.0F / total;
  return window;
}

/// Adding it changes no number, not even -0.
constexpr float kNothing = -0.0F;

template <typename Source>
IW_PORTABLE Color sample_widened(const Source& source, const Region& region, Position x, Position y) {
  const Window columns = window_at(region.x, region.filter, x);
  const Window rows = window_at(region.y, region.filter, y);
  Color sum{kNothing, kNothing, kNothing, kNothing};
  IW_ROLLED
  for (std::int32_t row = rows.first; row <= rows.last; ++row) {
    const float row_weight = weight_at(rows, region.filter, row);
    if (row_weight == 0.0F) continue;
    Color row_sum{kNothing, kNothing, kNothing, kNothing};
    IW_ROLLED
    for (std::int32_t column = columns.first; column <= columns.last; ++column) {
      const float weight = weight_at(columns, region.filter, column);
      if (weight != 0.0F) row_sum = row_sum + source.at(column, row) * weight;
    }
    sum = sum + row_sum * row_weight;
  }
  return sum;
}

template <typename Source>
IW_PORTABLE Color sample_bilinear(const Source& source, const Region& region, Position x, Position y) {
  const std::int32_t left = readable(region.x, x.index);
  const std::int32_t right = readable(region.x, x.index + 1);
  const std::int32_t top = readable(region.y, y.index);
  const std::int32_t bottom = readable(region.y, y.index + 1);
  const float rest = 1.0F - x.fraction;
  const Color upper = source.at(left, top) * rest + source.at(right, top) * x.fraction;
  const Color lower = source.at(left, bottom) * rest + source.at(right, bottom) * x.fraction;
  return upper * (1.0F - y.fraction) + lower * y.fraction;
}

struct Location {
  Position x;
  Position y;
};

/// Here and below, a target's pixels count from the region's `begin`.
IW_PORTABLE Position locate(const Axis& axis, std::int32_t pixel) {
  return between_centres(axis, axis.start + pixel * axis.step);
}

IW_PORTABLE Location locate_warped(const Region& region, std::int32_t column, std::int32_t row) {
  const auto project = [&](std::int32_t first) {
    return times(region.warp[first], static_cast<float>(column)) +
           times(region.warp[first + 1], static_cast<float>(row)) + region.warp[first + 2];
  };
  const float depth = project(6);
  return {between_centres(region.x, project(0) / depth), between_centres(region.y, project(3) / depth)};
}

template <typename Source>
IW_PORTABLE Color sample(const Source& source, const Region& region, std::int32_t column, std::int32_t row) {
  const auto [x, y] =
      region.warped ? locate_warped(region, column, row) : Location{locate(region.x, column), locate(region.y, row)};
  if (region.filter == INDWELL_FILTER_NEAREST) return source.at(nearest(region.x, x), nearest(region.y, y));
  return region.filter == INDWELL_FILTER_BILINEAR ? sample_bilinear(source, region, x, y)
                                                  : sample_widened(source, region, x, y);
}

/// A whole frame to or from three planes of floats at its own size, which needs no positions.
struct Repacking {
  Surface image;
  Surface tensor;  // with red first
  Conversion conversion;
};
/// The pixels of a row that one thread takes.
constexpr std::int32_t kPixelsAtOnce = 4;

/// A block's threads, as they lie on the target.
constexpr std::uint32_t kTileWidth = 32;
constexpr std::uint32_t kTileHeight = 8;

}  // namespace iw::cuda::image
