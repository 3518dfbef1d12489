#pragma once

#include <array>
#include <cstdint>

#include "cuda/image/blend.hpp"
#include "cuda/image/resample.hpp"

// The inner loops. Each works on `count` pixels of a row, whose channels lie apart so that it can be vectorised.
namespace iw::image::cpu {

using cuda::image::Region;
using cuda::image::Surface;

/// Red, green, blue and alpha, or as many of them as are wanted. Gray has one.
struct Row {
  std::array<float*, 4> channels{};
  std::int32_t channel_count = 0;

  [[nodiscard]] Row from(std::int32_t pixel) const noexcept {
    Row rest = *this;
    for (std::int32_t c = 0; c < channel_count; ++c) rest.channels[c] += pixel;
    return rest;
  }
};

/// Two rows that are still to be weighted and added. Where `lower` has no channels, it is `upper` as it stands.
struct Mixture {
  Row upper;
  Row lower{};
  float upper_weight = 1;
  float lower_weight = 0;
};

/// One term of a filter's sum, for each pixel.
struct Tap {
  const std::int32_t* indices;
  const float* weights;
  std::int32_t first;  // the least of the indices
  /// No weight need be skipped, and kTapGroup pixels in turn read among the kTapGroup that start at the first one's.
  bool narrow;
};
constexpr std::int32_t kTapGroup = 8;

/// How a term joins a sum. A widened filter reads no pixel whose weight is 0.
enum class Term : std::uint8_t { kFirst, kNext, kNextUnlessZero };

void read_row(const Surface& source, std::int32_t x, std::int32_t y, std::int32_t count, const Row& to);
/// For YUV it writes luma alone.
void write_row(const Surface& target, std::int32_t y, const Row& from);
/// From the colours of the row above the samples' own two, and of those two. `sums` is room for 3 * (width + 2).
void write_chroma(const Surface& target, std::int32_t y, const std::array<Row, 3>& from, float* sums);

/// Gray or RGB in bytes that follow each other, so that one load takes a whole pixel.
bool has_packed_bytes(const Surface& source) noexcept;
void add_packed_tap(const Surface& source, std::int32_t y, Tap tap, Term term, std::int32_t count, const Row& sum);
/// `from` starts at the pixel `tap.first`, and has room for kTapGroup more after its last.
void add_tap(const float* from, Tap tap, Term term, std::int32_t count, float* sum);
/// Both taps of a bilinear filter. The second reads the same pixel as the first, or the next.
void sum_tap_pair(const float* from, Tap left, Tap right, std::int32_t count, float* sum);
/// Of a warped region. Its filter is bilinear, and the source has packed bytes.
void warp_packed_row(const Surface& source, const Region& given, std::int32_t row, std::int32_t count, const Row& to);

void add_row(const float* from, float weight, Term term, std::int32_t count, float* sum);
/// The result is `room`, or the mixture's only row.
Row mixed(const Mixture& mixture, std::int32_t count, const Row& room);
/// Whether `write_mixture` can do the work of `mixed`, `convert_row` and `write_row` in one pass.
bool takes_mixtures(const Surface& target, const cuda::image::Conversion& conversion) noexcept;
void write_mixture(const Surface& target, std::int32_t y, const cuda::image::Conversion& conversion,
                   const Mixture& from);
/// `to` may have more channels than `from`, or one for its three.
void convert_row(const cuda::image::Conversion& conversion, const Row& from, std::int32_t count, const Row& to);

void find_shares(const cuda::image::Share& given, const float* matte, std::int32_t count, float* shares);
void blend_row(const float* other, const float* shares, std::int32_t count, float* frame);

}  // namespace iw::image::cpu
