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
};

IW_PORTABLE Window window_at(const Axis& axis, indwell_filter filter, Position centre) {
  const auto reach = static_cast<std::int32_t>(times(axis.spread, filter == INDWELL_FILTER_BICUBIC ? 2.0F : 1.0F));
  return {bounded(centre.index - reach, axis.first, axis.last),
          bounded(centre.index + reach + 1, axis.first, axis.last), centre, 1.0F / axis.spread};
}

IW_PORTABLE float weight_at(const Window& window, indwell_filter filter, std::int32_t index) {
  const float offset = static_cast<float>(index - window.centre.index) - window.centre.fraction;
  return filter_weight(filter, times(offset, window.narrowing));
}

template <typename Source>
IW_PORTABLE Color sample_widened(const Source& source, const Region& region, Position x, Position y) {
  const Window columns = window_at(region.x, region.filter, x);
  const Window rows = window_at(region.y, region.filter, y);
  Color sum{};
  float total = 0.0F;
  for (std::int32_t row = rows.first; row <= rows.last; ++row) {
    const float row_weight = weight_at(rows, region.filter, row);
    if (row_weight == 0.0F) continue;
    Color row_sum{};
    float row_total = 0.0F;
    for (std::int32_t column = columns.first; column <= columns.last; ++column) {
      const float weight = weight_at(columns, region.filter, column);
      if (weight == 0.0F) continue;
      row_sum = row_sum + source.at(column, row) * weight;
      row_total += weight;
    }
    sum = sum + row_sum * row_weight;
    total += times(row_total, row_weight);
  }
  return sum * (1.0F / total);
}

template <typename Source>
IW_PORTABLE Color sample_bilinear(const Source& source, const Region& region, Position x, Position y) {
  const std::int32_t left = bounded(x.index, region.x.first, region.x.last);
  const std::int32_t right = bounded(x.index + 1, region.x.first, region.x.last);
  const std::int32_t top = bounded(y.index, region.y.first, region.y.last);
  const std::int32_t bottom = bounded(y.index + 1, region.y.first, region.y.last);
  const float rest = 1.0F - x.fraction;
  const Color upper = source.at(left, top) * rest + source.at(right, top) * x.fraction;
  const Color lower = source.at(left, bottom) * rest + source.at(right, bottom) * x.fraction;
  return upper * (1.0F - y.fraction) + lower * y.fraction;
}

IW_PORTABLE float project(const float* row, float x, float y) {
  return times(row[0], x) + times(row[1], y) + row[2];
}

IW_PORTABLE Fixed to_fixed(float position) {
  return static_cast<Fixed>(times(bounded(position, 0.0F, float{INDWELL_MAX_IMAGE_SIDE}), 0x1p32F));
}

/// `column` and `row` count from the region's `begin`.
template <typename Source>
IW_PORTABLE Color sample(const Source& source, const Region& region, std::int32_t column, std::int32_t row) {
  Fixed x = region.x.start + column * region.x.step;
  Fixed y = region.y.start + row * region.y.step;
  if (region.warped) {
    const auto u = static_cast<float>(column);
    const auto v = static_cast<float>(row);
    const float depth = project(region.warp + 6, u, v);
    x = to_fixed(project(region.warp, u, v) / depth);
    y = to_fixed(project(region.warp + 3, u, v) / depth);
  }
  if (region.filter == INDWELL_FILTER_NEAREST) {
    return source.at(bounded(static_cast<std::int32_t>(x >> 32), region.x.first, region.x.last),
                     bounded(static_cast<std::int32_t>(y >> 32), region.y.first, region.y.last));
  }
  const Position across = between_centres(region.x, x);
  const Position down = between_centres(region.y, y);
  return region.filter == INDWELL_FILTER_BILINEAR ? sample_bilinear(source, region, across, down)
                                                  : sample_widened(source, region, across, down);
}

template <typename Source>
IW_PORTABLE Color target_pixel(const Resampling& job, std::int32_t item, std::int32_t x, std::int32_t y) {
  const Region& region = job.regions[item];
  if (x < region.x.begin || x >= region.x.end || y < region.y.begin || y >= region.y.end) return job.pad;
  return convert(job.conversion, sample(Source{job.source}, region, x - region.x.begin, y - region.y.begin));
}

/// The common case, a whole frame of four bytes a pixel to three planes, which needs no positions.
struct Unpacking {
  Surface source;
  Surface target;
  Conversion conversion;
};
constexpr std::int32_t kPixelsPerUnpack = 4;

}  // namespace iw::cuda::image
