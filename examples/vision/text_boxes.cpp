#include "text_boxes.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace vision {
namespace {

using indwell::Point;

constexpr std::uint8_t kTextLevel = 77;  // 0.3
constexpr float kLeastMeanLevel = 0.5F * 255;
constexpr float kLeastSide = 3;
/// The detector marks the core of a line, which grows by this times its area over its perimeter. In a tighter box the
/// recogniser drops spaces.
constexpr float kGrowth = 2.1F;

/// Pixels [begin, end) of one row.
struct Run {
  int y;
  int begin;
  int end;
};

/// Groups of runs that touch, or come within a pixel of touching.
std::vector<std::vector<Run>> find_blobs(std::span<const std::uint8_t> map, int width, int height) {
  std::vector<Run> runs;
  std::vector<std::size_t> parents;
  const auto root_of = [&](std::size_t run) {
    while (parents[run] != run) run = parents[run] = parents[parents[run]];
    return run;
  };
  std::array<std::size_t, 3> row_starts{};  // two rows up, one row up, this row
  for (int y = 0; y < height; ++y) {
    row_starts = {row_starts[1], row_starts[2], runs.size()};
    const std::uint8_t* row = map.data() + static_cast<std::size_t>(y) * width;
    for (int x = 0; x < width; ++x) {
      if (row[x] < kTextLevel) continue;
      Run run{y, x, x};
      for (; x < width && x <= run.end + 1; ++x) run.end = row[x] >= kTextLevel ? x + 1 : run.end;
      --x;
      parents.push_back(runs.size());
      for (std::size_t above = row_starts[0]; above < row_starts[2]; ++above) {
        if (runs[above].begin <= run.end + 1 && run.begin <= runs[above].end + 1) parents[root_of(above)] = runs.size();
      }
      runs.push_back(run);
    }
  }
  std::vector<std::vector<Run>> blobs(runs.size());
  for (std::size_t run = 0; run < runs.size(); ++run) blobs[root_of(run)].push_back(runs[run]);
  std::erase_if(blobs, [](const auto& blob) { return blob.empty(); });
  return blobs;
}

std::vector<Point> convex_hull(const std::vector<Run>& blob) {
  std::vector<Point> corners;
  for (const Run& run : blob) {
    for (const int y : {run.y, run.y + 1}) {
      for (const int x : {run.begin, run.end}) corners.push_back({static_cast<float>(x), static_cast<float>(y)});
    }
  }
  std::ranges::sort(corners, {}, [](Point p) { return std::pair(p.y, p.x); });
  std::vector<Point> hull;
  for (int side = 0; side < 2; ++side) {  // down one side, and up the other
    const std::size_t start = hull.size();
    for (const Point p : corners) {
      for (; hull.size() >= start + 2; hull.pop_back()) {
        const Point a = hull[hull.size() - 2];
        const Point b = hull.back();
        if ((b.x - a.x) * (p.y - a.y) > (b.y - a.y) * (p.x - a.x)) break;
      }
      hull.push_back(p);
    }
    hull.pop_back();
    std::ranges::reverse(corners);
  }
  return hull;
}

/// A rectangle whose sides run along and across the unit vector `along`.
struct Frame {
  Point along;
  float left = std::numeric_limits<float>::max();
  float top = left;
  float right = -left;
  float bottom = -left;

  [[nodiscard]] float area() const { return (right - left) * (bottom - top); }
  [[nodiscard]] Point at(float u, float v) const { return {u * along.x - v * along.y, u * along.y + v * along.x}; }
  void enclose(Point p) {
    const float u = p.x * along.x + p.y * along.y;
    const float v = p.y * along.x - p.x * along.y;
    *this = {along, std::min(left, u), std::min(top, v), std::max(right, u), std::max(bottom, v)};
  }
};

/// The smallest has a side on an edge of the hull.
Frame smallest_frame(const std::vector<Point>& hull) {
  Frame best{};
  for (std::size_t i = 0; i < hull.size(); ++i) {
    const Point next = hull[(i + 1) % hull.size()];
    const float length = distance(hull[i], next);
    Point along{(next.x - hull[i].x) / length, (next.y - hull[i].y) / length};
    while (along.x < std::abs(along.y)) along = {along.y, -along.x};
    Frame frame{along};
    for (const Point p : hull) frame.enclose(p);
    if (i == 0 || frame.area() < best.area()) best = frame;
  }
  return best;
}

}  // namespace

std::vector<Box> find_text_boxes(std::span<const std::uint8_t> map, int width, int height) {
  std::vector<Box> boxes;
  for (const std::vector<Run>& blob : find_blobs(map, width, height)) {
    const Frame frame = smallest_frame(convex_hull(blob));
    const auto [along, left, top, right, bottom] = frame;
    std::uint64_t total = 0;
    for (const Run& run : blob) {
      const std::uint8_t* row = map.data() + static_cast<std::size_t>(run.y) * width;
      total = std::accumulate(row + run.begin, row + run.end, total);
    }
    if (std::min(right - left, bottom - top) < kLeastSide) continue;
    if (static_cast<float>(total) < kLeastMeanLevel * frame.area()) continue;
    const float margin = kGrowth * frame.area() / (2 * (right - left + bottom - top));
    boxes.push_back({frame.at(left - margin, top - margin), frame.at(right + margin, top - margin),
                     frame.at(right + margin, bottom + margin), frame.at(left - margin, bottom + margin)});
  }
  return boxes;
}

}  // namespace vision
