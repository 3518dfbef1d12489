#include "image/cpu/pictures.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/image/yuv.hpp"
#include "image/cpu/rows.hpp"

namespace iw::image::cpu {
namespace {

using namespace cuda::image;

/// Room for rows, with nothing written in it.
class Rows {
 public:
  Rows() = default;
  Rows(std::size_t count, std::int32_t channels, std::int32_t width)
      : channels_(channels),
        lines_per_channel_(width / kLine + 1),
        lines_(new Line[count * channels * lines_per_channel_]) {}

  Row operator[](std::size_t index) const {
    Row row{{}, channels_};
    for (std::int32_t c = 0; c < channels_; ++c) {
      row.channels.at(c) = reinterpret_cast<float*>(&lines_[(index * channels_ + c) * lines_per_channel_]);
    }
    return row;
  }

 private:
  static constexpr std::int32_t kLine = 16;
  struct alignas(kLine * sizeof(float)) Line {
    std::array<float, kLine> numbers;
  };

  std::int32_t channels_ = 0;
  std::size_t lines_per_channel_ = 0;
  std::unique_ptr<Line[]> lines_;  // NOLINT(*-avoid-c-arrays): a vector would clear them
};

void fill(const Row& row, std::int32_t count, const Color& color) {
  const std::array numbers{color.r, color.g, color.b, color.a};
  for (std::int32_t c = 0; c < row.channel_count; ++c) std::fill_n(row.channels.at(c), count, numbers.at(c));
}

/// The source's channels that the target has a use for.
std::int32_t channels_read(const Surface& source, const Surface& target) {
  return std::min(source.channels, std::max(target.channels, 3));
}

/// Calls `add(index, weight)` for each term of the filter at one pixel, in the kernels' order.
template <typename Add>
void for_each_term(const Axis& axis, indwell_filter filter, std::int32_t pixel, const Add& add) {
  const Position position = locate(axis, pixel);
  if (filter == INDWELL_FILTER_NEAREST) {
    add(nearest(axis, position), 1.0F);
  } else if (filter == INDWELL_FILTER_BILINEAR) {
    add(readable(axis, position.index), 1.0F - position.fraction);
    add(readable(axis, position.index + 1), position.fraction);
  } else {
    const Window window = window_at(axis, filter, position);
    for (std::int32_t index = window.first; index <= window.last; ++index) {
      if (const float weight = weight_at(window, filter, index); weight != 0) add(index, weight);
    }
  }
}

/// The rows of a region, in the source's own numbers. An upright one is filtered across, and then down.
class Sampler {
 public:
  Sampler(const Surface& source, const Region& region, std::int32_t channels)
      : source_(source), region_(region), width_(region.x.end - region.x.begin), result_(1, channels, width_) {
    if (region.warped) return;
    find_taps();
    // Enough for the rows under the filter. With fewer, rows are filtered again, and come out the same.
    constexpr std::int32_t kMostKeptPixels = 1 << 20;
    const auto under_filter = static_cast<std::int32_t>(widened() ? 4 * region.y.spread + 2 : 2);
    kept_rows_.assign(std::min(under_filter, std::max(kMostKeptPixels / width_, 2)), -1);
    kept_ = Rows(kept_rows_.size(), channels, width_);
    if (!is_copy_ && !reads_packed()) span_ = Rows(1, channels, last_ - first_ + 1 + kTapGroup);
  }

  /// `y` counts from the region's `begin`. The result lasts until the next call.
  Row row(std::int32_t y) { return mixed(mixture(y), width_, result_[0]); }

  Mixture mixture(std::int32_t y) {
    if (region_.warped) return {warped_row(y)};
    terms_.clear();
    for_each_term(region_.y, region_.filter, y,
                  [&](std::int32_t index, float weight) { terms_.push_back({index, weight}); });
    if (region_.filter == INDWELL_FILTER_NEAREST) return {across(terms_[0].index)};
    if (!widened()) return {across(terms_[0].index), across(terms_[1].index), terms_[0].weight, terms_[1].weight};
    const Row result = result_[0];
    Term term = Term::kFirst;
    for (const auto& [index, weight] : terms_) {
      const Row from = across(index);
      for (std::int32_t c = 0; c < result.channel_count; ++c) {
        add_row(from.channels.at(c), weight, term, width_, result.channels.at(c));
      }
      term = Term::kNext;
    }
    return {result};
  }

 private:
  struct Weighted {
    std::int32_t index;
    float weight;
  };

  [[nodiscard]] bool widened() const {
    return region_.filter != INDWELL_FILTER_NEAREST && region_.filter != INDWELL_FILTER_BILINEAR;
  }

  [[nodiscard]] bool narrow() const { return !widened() && region_.x.step >= 0 && region_.x.step <= kOne; }
  /// Whether taps read the source itself, and not a row of floats made from it.
  [[nodiscard]] bool reads_packed() const { return has_packed_bytes(source_) && !narrow(); }

  /// Tap k holds each pixel's k-th term. A pixel with fewer has weights of 0.
  void find_taps() {
    first_ = region_.x.last;
    for (std::int32_t x = 0; x < width_; ++x) {
      std::size_t at = x;
      for_each_term(region_.x, region_.filter, x, [&](std::int32_t index, float weight) {
        if (at >= indices_.size()) {
          indices_.resize(indices_.size() + width_, index);
          weights_.resize(indices_.size());
        }
        indices_[at] = index;
        weights_[at] = weight;
        first_ = std::min(first_, index);
        last_ = std::max(last_, index);
        at += width_;
      });
    }
    is_copy_ = region_.filter == INDWELL_FILTER_NEAREST && region_.x.step == kOne && last_ - first_ + 1 == width_;
  }

  [[nodiscard]] Tap tap_at(std::size_t at) const { return {&indices_[at], &weights_[at], first_, narrow()}; }

  /// Planes of floats need no reading.
  [[nodiscard]] Row in_place(std::int32_t y) const {
    Row row = result_[0];
    for (std::int32_t c = 0; c < row.channel_count; ++c) {
      std::byte* const first = source_.data + y * source_.row_stride + c * source_.channel_stride;
      row.channels.at(c) = reinterpret_cast<float*>(first) + first_;
    }
    if (source_.blue_first) std::swap(row.channels[0], row.channels[2]);
    return row;
  }

  /// A row of the source, filtered across.
  Row across(std::int32_t y) {
    if (is_copy_ && source_.sample == Sample::kFloat && source_.pixel_stride == sizeof(float)) return in_place(y);
    const std::size_t slot = y % kept_rows_.size();
    const Row sum = kept_[slot];
    if (std::exchange(kept_rows_[slot], y) == y) return sum;
    if (is_copy_) {
      read_row(source_, first_, y, width_, sum);
      return sum;
    }
    const bool packed = reads_packed();
    if (!packed) read_row(source_, first_, y, last_ - first_ + 1, span_[0]);
    if (!packed && !narrow() && region_.filter == INDWELL_FILTER_BILINEAR) {
      for (std::int32_t c = 0; c < sum.channel_count; ++c) {
        sum_tap_pair(span_[0].channels.at(c), tap_at(0), tap_at(width_), width_, sum.channels.at(c));
      }
      return sum;
    }
    for (std::size_t at = 0; at < indices_.size(); at += width_) {
      const Tap tap = tap_at(at);
      const Term term = at == 0 ? Term::kFirst : widened() ? Term::kNextUnlessZero : Term::kNext;
      if (packed) {
        add_packed_tap(source_, y, tap, term, width_, sum);
        continue;
      }
      for (std::int32_t c = 0; c < sum.channel_count; ++c) {
        add_tap(span_[0].channels.at(c), tap, term, width_, sum.channels.at(c));
      }
    }
    return sum;
  }

  Row warped_row(std::int32_t y) {
    const Row result = result_[0];
    if (region_.filter == INDWELL_FILTER_BILINEAR && has_packed_bytes(source_)) {
      warp_packed_row(source_, region_, y, width_, result);
      return result;
    }
    for (std::int32_t x = 0; x < width_; ++x) fill(result.from(x), 1, sample(InMemory{source_}, region_, x, y));
    return result;
  }

  const Surface& source_;
  const Region& region_;
  std::int32_t width_;
  Rows result_;

  std::vector<std::int32_t> indices_;
  std::vector<float> weights_;
  std::int32_t first_ = 0;  // the source's columns that the taps read
  std::int32_t last_ = 0;
  bool is_copy_ = false;
  Rows span_;

  Rows kept_;
  std::vector<std::int32_t> kept_rows_;
  std::vector<Weighted> terms_;
};

/// Takes a picture's rows from the top down, and keeps those that its chroma still needs.
class Writer {
 public:
  explicit Writer(const Surface& target)
      : target_(target),
        kept_(target.is_yuv() ? 3 : 1),
        rows_(kept_, target.channels, target.width),
        sums_(target.is_yuv() ? 3 * (target.width + 2) : 0) {}

  /// Fill it, and then call `write`.
  [[nodiscard]] Row row(std::int32_t y) const { return rows_[y % kept_]; }

  void write(std::int32_t y) {
    write_row(target_, y, row(y));
    const std::int32_t shift = target_.chroma.y.shift;
    if (!target_.is_yuv() || (shift == 1 && y % 2 == 0 && y + 1 < target_.height)) return;
    const std::int32_t top = y >> shift << shift;
    write_chroma(target_, y >> shift, {row(std::max(top - 1, 0)), row(top), row(y)}, sums_.data());
  }

 private:
  const Surface& target_;
  std::int32_t kept_;
  Rows rows_;
  std::vector<float> sums_;
};

/// Some columns of a target that is not YUV.
Surface columns_of(Surface target, std::int32_t begin, std::int32_t end) {
  target.data += begin * target.pixel_stride;
  target.width = end - begin;
  return target;
}

void resample_item(const Resampling& job, const Region& region, const Surface& target, const Row& padding) {
  const std::int32_t left = region.x.begin;
  const std::int32_t right = region.x.end;
  std::optional<Sampler> sampler;
  if (right > left) sampler.emplace(job.source, region, channels_read(job.source, target));
  const auto shows = [&](std::int32_t y) { return sampler && y >= region.y.begin && y < region.y.end; };

  if (takes_mixtures(target, job.conversion)) {
    const std::array parts{columns_of(target, 0, left), columns_of(target, left, right),
                           columns_of(target, right, target.width)};
    for (std::int32_t y = 0; y < target.height; ++y) {
      if (!shows(y)) {
        write_row(target, y, padding);
        continue;
      }
      write_row(parts[0], y, padding);
      write_mixture(parts[1], y, job.conversion, sampler->mixture(y - region.y.begin));
      write_row(parts[2], y, padding);
    }
    return;
  }
  Writer writer(target);
  for (std::int32_t y = 0; y < target.height; ++y) {
    const Row row = writer.row(y);
    if (shows(y)) {
      fill(row, left, job.pad);
      convert_row(job.conversion, sampler->row(y - region.y.begin), right - left, row.from(left));
      fill(row.from(right), target.width - right, job.pad);
    } else {
      fill(row, target.width, job.pad);
    }
    writer.write(y);
  }
}

}  // namespace

void resample(const Resampling& job, std::int32_t items) {
  Surface target = job.target;
  const Rows padding(1, target.channels, target.width);
  fill(padding[0], target.width, job.pad);
  for (std::int32_t item = 0; item < items; ++item) {
    target.data = job.target.data + item * job.item_stride;
    resample_item(job, job.placed != nullptr ? job.placed[item] : job.regions[item], target, padding[0]);
  }
}

void blend(const Blending& job) {
  const std::int32_t width = job.target.width;
  Sampler matte(job.matte, job.region, 1);
  Writer writer(job.target);
  const Rows room(3, 4, width);
  const auto read = [&](const Layer& layer, std::int32_t y, const Row& to) {
    const Row stored{room[0].channels, channels_read(layer.surface, job.target)};
    read_row(layer.surface, 0, y, width, stored);
    convert_row(layer.conversion, stored, width, to);
  };
  const Row other{room[1].channels, job.target.channels};
  float* const shares = room[2].channels[0];
  fill(other, width, job.cut_out ? Color{} : job.color);
  for (std::int32_t y = 0; y < job.target.height; ++y) {
    const Row row = writer.row(y);
    read(job.frame, y, row);
    if (job.other.surface.width != 0) read(job.other, y, other);
    find_shares(job.share, matte.row(y).channels[0], width, shares);
    for (std::int32_t c = job.cut_out ? 3 : 0; c < row.channel_count; ++c) {
      blend_row(other.channels.at(c), shares, width, row.channels.at(c));
    }
    writer.write(y);
  }
}

}  // namespace iw::image::cpu
