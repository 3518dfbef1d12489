#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cuda/conv/arguments.hpp"

namespace iw::cuda::conv {

enum class Kind : std::uint8_t {
  kConvolution,
  kDepthwise,
  kPooledConvolution,  // 1x1, of the mean of each image
  kMaxPool,
  kAveragePool,
  kMean,
  kBilinear,
  kMap,
};

/// An input of a layer, from one channel on. That channel begins a chunk.
struct Operand {
  int input = -1;
  int first_channel = 0;

  [[nodiscard]] bool present() const noexcept { return input >= 0; }
  bool operator==(const Operand&) const = default;
};

/// `value` times `gate`, broadcast against each other, then upsampled by repeating pixels.
struct Term {
  Operand value;
  Operand gate;
  int channels = 0;
  int up_y = 1;
  int up_x = 1;

  [[nodiscard]] bool upsampled() const noexcept { return up_y != 1 || up_x != 1; }
};

struct Axis {
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  int pad_begin = 0;
  int pad_end = 0;  // of a transposed convolution: less its output padding
  int scale = 1;    // of a bilinear enlargement

  [[nodiscard]] int reach() const noexcept { return (kernel - 1) * dilation + 1; }
};

enum class Padding : std::uint8_t { kGiven, kSameUpper, kSameLower };
enum class Coordinates : std::uint8_t { kHalfPixel, kAlignCorners, kAsymmetric };

struct Format {
  int channels = 0;
  bool planar = false;
};

/// One fused operator: everything about it that does not depend on the batch, height or width.
struct Layer {
  Kind kind = Kind::kMap;
  bool half = false;
  bool tf32 = false;
  std::vector<Format> inputs;  // only a map of one plain term may read a planar one
  Format output;

  /// A map joins these along the channels. Other kinds have one, neither gated nor upsampled.
  std::vector<Term> terms;
  Axis y;
  Axis x;
  Padding padding = Padding::kGiven;
  int groups = 1;
  bool transposed = false;
  bool round_up = false;
  bool count_padding = false;
  Coordinates coordinates = Coordinates::kHalfPixel;

  Term residual;  // never gated
  bool residual_first = false;
  Activation activation;

  /// Where each lies in the layer's packed constants, or -1.
  std::ptrdiff_t weights_at = -1;
  std::ptrdiff_t bias_at = -1;
  std::ptrdiff_t slopes_at = -1;

  [[nodiscard]] int element_bytes() const noexcept { return half ? 2 : 4; }
  [[nodiscard]] int chunk_elements() const noexcept { return kChunkBytes / element_bytes(); }
  [[nodiscard]] int padded(int channels) const noexcept {
    return (channels + chunk_elements() - 1) / chunk_elements() * chunk_elements();
  }
};

struct Size {
  std::int64_t images = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;

  [[nodiscard]] std::int64_t pixels() const noexcept { return images * height * width; }
  bool operator==(const Size&) const = default;
};

using Dimensions = std::array<std::int64_t, 4>;

Dimensions dimensions_of(const Layer& layer, const Format& format, const Size& size);

// These fail with RUN_FAILED for sizes that the original operators would refuse.
Size size_of(const Layer& layer, const Format& format, std::span<const std::int64_t> dimensions);
/// Before the residual, which may broadcast it.
Size own_size(const Layer& layer, std::span<const Size> inputs);
Size output_size(const Layer& layer, std::span<const Size> inputs);

Slide slide_along(const Layer& layer, const Axis& axis, std::int64_t size);

template <typename T>
constexpr T divide_up(T n, T d) {
  return (n + d - 1) / d;
}

}  // namespace iw::cuda::conv
