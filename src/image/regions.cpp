#include "image/regions.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.hpp"
#include "cuda/image/placement.hpp"

namespace iw::image {
namespace {

using cuda::image::Axis;
using cuda::image::fit_into;
using cuda::image::in_reach;
using cuda::image::kOne;
using cuda::image::Span;
using cuda::image::Spans;

double step_of(const Span& span) {
  return span.share / (span.end - span.begin);
}

double first_centre(const Span& span) {
  return (1 - span.share + step_of(span)) / 2;
}

struct Vector {
  double x;
  double y;

  Vector operator+(const Vector& other) const { return {x + other.x, y + other.y}; }
  Vector operator-(const Vector& other) const { return {x - other.x, y - other.y}; }
  Vector operator*(double factor) const { return {x * factor, y * factor}; }
  [[nodiscard]] double cross(const Vector& other) const { return x * other.y - y * other.x; }
  [[nodiscard]] double length() const { return std::hypot(x, y); }
};

using Corners = std::array<Vector, 4>;

/// The projective map that takes the unit square to the corners, by rows.
std::array<double, 9> square_to(const Corners& p, std::uint64_t number) {
  const Vector skew = p[0] - p[1] + p[2] - p[3];
  double g = 0;
  double h = 0;
  if (skew.length() > 1e-3) {  // else a parallelogram, which may be as thin as it likes
    const double area = (p[1] - p[2]).cross(p[3] - p[2]);
    g = skew.cross(p[3] - p[2]) / area;
    h = (p[1] - p[2]).cross(skew) / area;
  }
  if (!std::isfinite(g + h) || std::min({g, h, g + h}) <= -1) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "crop {} is not convex. Give its corners in turn: top left, top right, bottom right, bottom left", number);
  }
  const Vector across = p[1] * (1 + g) - p[0];
  const Vector down = p[3] * (1 + h) - p[0];
  return {across.x, down.x, p[0].x, across.y, down.y, p[0].y, g, h, 1};
}

Region warped_region(const Corners& p, const Spans& spans, const Surface& source, indwell_filter filter,
                     std::uint64_t number) {
  const auto& [x, y] = spans;
  const Vector across = (p[1] - p[0] + p[2] - p[3]) * (step_of(x) / 2);
  const Vector down = (p[3] - p[0] + p[2] - p[1]) * (step_of(y) / 2);
  const auto spread = [](double a, double b) { return static_cast<float>(std::max(std::hypot(a, b), 1.0)); };
  Region region{{0, 0, x.begin, x.end, 0, source.width - 1, spread(across.x, down.x)},
                {0, 0, y.begin, y.end, 0, source.height - 1, spread(across.y, down.y)},
                {},
                filter,
                true};
  const std::array<double, 9> m = square_to(p, number);
  for (std::size_t row = 0; row < m.size(); row += 3) {
    region.warp[row] = static_cast<float>(m[row] * step_of(x));
    region.warp[row + 1] = static_cast<float>(m[row + 1] * step_of(y));
    region.warp[row + 2] = static_cast<float>(m[row] * first_centre(x) + m[row + 1] * first_centre(y) + m[row + 2]);
  }
  return region;
}

}  // namespace

Region resize_region(const Surface& source, const Surface& target, const indwell_image_options& options) {
  indwell_rect crop = options.crop;
  if (crop.x == 0 && crop.y == 0 && crop.width == 0 && crop.height == 0) {
    crop = {0, 0, static_cast<float>(source.width), static_cast<float>(source.height)};
  }
  if (!in_reach(crop.x) || !in_reach(crop.y) || !in_reach(crop.width) || !in_reach(crop.height) || crop.width <= 0 ||
      crop.height <= 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "a crop of {} by {} at ({}, {}) is empty, or out of all range", crop.width,
         crop.height, crop.x, crop.y);
  }
  // What lies beside the crop, such as a letterbox's padding, must not bleed in.
  const auto confined = [](const Span& span, double origin, double length, std::int32_t size) {
    Axis axis = straight_axis(span, origin, length, size);
    axis.first = std::clamp(static_cast<std::int32_t>(std::floor(origin)), 0, size - 1);
    axis.last = std::clamp(static_cast<std::int32_t>(std::ceil(origin + length)) - 1, axis.first, size - 1);
    return axis;
  };
  const auto [x, y] = fit_into(crop.width, crop.height, {target.width, target.height}, options.fit);
  return straight_region(confined(x, crop.x, crop.width, source.width), confined(y, crop.y, crop.height, source.height),
                         options.filter);
}

Region crop_region(const Surface& source, const Surface& target, const indwell_image_options& options,
                   const indwell_crop& crop, std::uint64_t number) {
  Corners p{};
  for (std::size_t i = 0; i < p.size(); ++i) {
    p[i] = {crop.corners[i].x, crop.corners[i].y};
    if (!in_reach(p[i].x) || !in_reach(p[i].y)) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT, "crop {} has a corner at ({}, {}), out of all range", number, p[i].x,
           p[i].y);
    }
  }
  Spans spans{};
  if (crop.width == 0 && crop.height == 0) {
    spans =
        fit_into(std::max((p[1] - p[0]).length(), (p[2] - p[3]).length()),
                 std::max((p[3] - p[0]).length(), (p[2] - p[1]).length()), {target.width, target.height}, options.fit);
  } else if (crop.width - 1 < static_cast<std::uint32_t>(target.width) &&
             crop.height - 1 < static_cast<std::uint32_t>(target.height)) {
    spans = {{0, static_cast<std::int32_t>(crop.width)}, {0, static_cast<std::int32_t>(crop.height)}};
  } else {
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "crop {} asks for {} by {} pixels, and an item has from 1 by 1 to {} by {}",
         number, crop.width, crop.height, target.width, target.height);
  }
  if (p[0].y != p[1].y || p[3].y != p[2].y || p[0].x != p[3].x || p[1].x != p[2].x) {
    return warped_region(p, spans, source, options.filter, number);
  }
  return straight_region(straight_axis(spans.x, p[0].x, p[1].x - p[0].x, source.width),
                         straight_axis(spans.y, p[0].y, p[3].y - p[0].y, source.height), options.filter);
}

indwell_mapping mapping_of(const Region& region) noexcept {
  const auto scale = [](const Axis& axis) { return static_cast<double>(axis.step) / kOne; };
  const auto offset = [&](const Axis& axis) {
    return static_cast<float>(static_cast<double>(axis.start) / kOne - (axis.begin + 0.5) * scale(axis));
  };
  const Axis& x = region.x;
  const Axis& y = region.y;
  return {0,
          {static_cast<float>(scale(x)), static_cast<float>(scale(y))},
          {offset(x), offset(y)},
          {static_cast<float>(x.begin), static_cast<float>(y.begin), static_cast<float>(x.end - x.begin),
           static_cast<float>(y.end - y.begin)}};
}

}  // namespace iw::image
