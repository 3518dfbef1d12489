#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/image/resample.hpp"

// Where a rectangle of the source lands in the target. Kernels need it too, for boxes that only the device knows.
namespace iw::cuda::image {

/// False for NaN too.
IW_PORTABLE bool in_reach(double coordinate) {
  return std::abs(coordinate) <= 16.0 * static_cast<double>(INDWELL_MAX_IMAGE_SIDE);
}

/// The target's pixels [begin, end) show the fraction `share` of the source, taken from its middle.
struct Span {
  std::int32_t begin = 0;
  std::int32_t end = 0;
  double share = 1.0;
};

struct Spans {
  Span x;
  Span y;
};

struct Size {
  std::int32_t width;
  std::int32_t height;
};

IW_PORTABLE Spans fit_into(double width, double height, Size target, indwell_fit fit) {
  if (fit == INDWELL_FIT_STRETCH || width <= 0 || height <= 0) return {{0, target.width}, {0, target.height}};
  const double across = target.width / width;
  const double down = target.height / height;
  if (fit == INDWELL_FIT_COVER) {
    const double zoom = across > down ? across : down;
    return {{0, target.width, across / zoom}, {0, target.height, down / zoom}};
  }
  const auto place = [&](double size, std::int32_t room) {
    const auto wanted = static_cast<std::int32_t>(std::lround(times(size, across < down ? across : down)));
    const std::int32_t used = bounded(wanted, 1, room);
    const std::int32_t begin = fit == INDWELL_FIT_LETTERBOX ? (room - used) / 2 : 0;
    return Span{begin, begin + used};
  };
  return {place(width, target.width), place(height, target.height)};
}

/// Upwards, so that a position exactly on an edge is never taken for the pixel before it.
IW_PORTABLE Fixed to_fixed(double value) {
  return static_cast<Fixed>(std::ceil(value * static_cast<double>(kOne)));
}

/// Shows [origin, origin + length) of the source, which has `size` pixels.
IW_PORTABLE Axis straight_axis(const Span& span, double origin, double length, std::int32_t size) {
  const double step = length * span.share / (span.end - span.begin);
  const double start = origin + times(length, 1 - span.share) / 2 + step / 2;
  const double spread = std::abs(step) > 1 ? std::abs(step) : 1;
  return {to_fixed(start), to_fixed(step), span.begin, span.end, 0, size - 1, static_cast<float>(spread)};
}

IW_PORTABLE Region straight_region(const Axis& x, const Axis& y, indwell_filter filter) {
  const auto on_centres = [](const Axis& axis) { return axis.step == kOne && (axis.start - kOne / 2) % kOne == 0; };
  return {x, y, {}, on_centres(x) && on_centres(y) ? indwell_filter{INDWELL_FILTER_NEAREST} : filter, false};
}

/// One image's boxes, to become a region for each of its items.
struct Placing {
  const float* boxes;
  const std::byte* count;  // null: every row is in use
  Region* regions;
  std::int64_t rows;
  std::int64_t row_length;
  std::int32_t items;
  bool wide_count;
  Size source;
  Size target;
  indwell_fit fit;
  indwell_filter filter;
};

IW_PORTABLE void place_box(const Placing& job, std::int32_t item) {
  job.regions[item] = {};
  if (item >= job.rows) return;
  if (job.count != nullptr && item >= (job.wide_count ? *reinterpret_cast<const std::int64_t*>(job.count)
                                                      : *reinterpret_cast<const std::int32_t*>(job.count))) {
    return;
  }
  const float* box = job.boxes + item * job.row_length;
  if (!in_reach(box[0]) || !in_reach(box[1]) || !in_reach(box[2]) || !in_reach(box[3])) return;
  const double width = static_cast<double>(box[2]) - box[0];
  const double height = static_cast<double>(box[3]) - box[1];
  const Spans spans = fit_into(std::abs(width), std::abs(height), job.target, job.fit);
  job.regions[item] = straight_region(straight_axis(spans.x, box[0], width, job.source.width),
                                      straight_axis(spans.y, box[1], height, job.source.height), job.filter);
}

}  // namespace iw::cuda::image
