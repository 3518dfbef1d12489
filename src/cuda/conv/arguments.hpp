#pragma once

// What the kernels are given. Host and device both compile this file.
//
// Tensors between fused layers are NHWC, with each pixel padded by zeros to a multiple of 16 bytes. Those that ONNX
// Runtime's own operators read or write are planar (NCHW), and need no alignment beyond their element's.

#include <cstdint>

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::cuda::conv {

constexpr int kChunkBytes = 16;
constexpr int kStepChunks = 8;  // one step of a matrix product takes this many chunks from each row
constexpr int kStepBytes = kChunkBytes * kStepChunks;
constexpr int kColumnUnit = 32;  // tiles and packed weights are a multiple of this wide
constexpr int kMostStages = 4;
constexpr int kNarrowWidth = 8;  // positions side by side in one warp's tile of a narrow product
constexpr int kNarrowWarps = 4;
constexpr int kBlockThreads = 256;
constexpr int kDepthwiseThreads = 128;
constexpr int kDepthwiseStrip = 4;  // outputs side by side that one thread makes
constexpr int kMeanLanes = 8;
constexpr int kMapTerms = 6;

constexpr int narrow_height(int columns) {
  return columns == 32 ? 4 : 8;
}

/// Where a column's weights lie in a tile, so that each thread has four neighbouring channels: see `vector_of`.
template <typename Index>
constexpr Index packed_row(Index column) {
  return column / 16 * 16 + column % 4 / 2 * 8 + column % 16 / 4 * 2 + column % 2;
}

/// Divides numbers below 2^31 with a multiplication and a shift.
struct Divisor {
  std::uint32_t value = 1;
  std::uint32_t multiplier = 0;
  std::uint32_t shift = 0;
};

enum class Curve : std::uint8_t { kNone, kClamp, kLeaky, kSigmoid, kTanh, kErf };

/// y = g, or (factor[0] + factor[1] x) g + offset when factor[1] is not zero; where g = gain curve(inner(x)) + lift.
/// A clamp has no gain or lift, and only tanh's `inner` goes past the first power.
struct Activation {
  Curve curve = Curve::kNone;
  float inner[4] = {0, 1, 0, 0};
  float low = 0;  // a clamp's bound, or the slope below zero
  float high = 0;
  float gain = 1;
  float lift = 0;
  float factor[2] = {1, 0};
  float offset = 0;
};

/// A tensor read at the output's coordinates, upsampled or broadcast to them.
struct Source {
  const void* data = nullptr;
  std::uint32_t pitch = 0;         // elements from pixel to pixel
  std::uint32_t image_stride = 0;  // strides are in pixels, and zero where broadcast
  std::uint32_t row_stride = 0;
  std::uint32_t column_stride = 0;
  Divisor up_y;
  Divisor up_x;
};

/// What happens to a layer's sums on their way to memory.
struct Epilogue {
  void* output = nullptr;
  std::uint32_t height = 0;
  std::uint32_t width = 0;
  std::uint32_t channels = 0;
  std::uint32_t pitch = 0;
  bool planar = false;
  bool residual_first = false;  // added before the activation
  const float* slopes = nullptr;
  Source residual;
  Activation activation;
};

/// One axis of a sliding window.
struct Slide {
  int size = 0;  // of the input
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  int pad = 0;
};

/// Tiles that are rectangles of an image, and the patch of input under each.
struct Patch {
  Divisor tile_width;  // a multiple of 8
  std::uint32_t tile_height = 0;
  Divisor across;
  Divisor down;
  Divisor width;
  std::uint32_t pixels = 0;
};

/// A convolution as a matrix product: a row for each window position, a column for each output channel.
/// A transposed one has `phases` columns for each channel, which land on neighbouring pixels.
struct GemmArguments {
  const void* input = nullptr;
  const void* weights = nullptr;
  const float* bias = nullptr;
  float* partials = nullptr;  // [split][row][group][column], when the sum is split between blocks
  std::uint32_t pitch = 0;
  Slide y;
  Slide x;
  bool pointwise = false;  // row i is pixel i
  std::uint32_t rows = 0;
  Divisor positions_y;
  Divisor positions_x;

  Divisor run;  // chunks of one tap that lie together in a row
  Divisor taps;
  Divisor taps_x;
  std::uint32_t chunks = 0;
  std::uint32_t steps = 0;

  std::uint32_t groups = 1;
  std::uint32_t group_inputs = 0;
  Divisor group_outputs;
  Divisor columns;  // of one group

  std::uint32_t phases = 1;
  std::uint32_t phases_y = 1;
  Divisor phases_x;
  int crop_y = 0;
  int crop_x = 0;

  Divisor tiles;  // across all groups
  Divisor group_tiles;
  Divisor row_vectors;
  std::uint32_t stages = 2;
  std::uint32_t splits = 1;
  std::uint32_t split_steps = 0;
  Patch patch;
  Epilogue epilogue;
};

/// Turns a thread's index into its place: `lanes` vectors of four channels vary fastest, then `band` rows.
struct Walk {
  std::uint32_t items = 0;
  std::uint32_t vectors = 0;
  Divisor lanes;
  Divisor band;
  Divisor columns;
  Divisor bands;
  Divisor images;
};

enum class Reduction : std::uint8_t { kWeighted, kMax, kMean, kPaddedMean };

struct WindowArguments {
  const void* input = nullptr;
  const float* weights = nullptr;  // [tap][channel]
  const float* bias = nullptr;
  std::uint32_t pitch = 0;
  Slide y;
  Slide x;
  Reduction reduction = Reduction::kWeighted;
  Walk walk;
  Epilogue epilogue;
};

/// Output coordinate i reads the input at i * step + start.
struct Ruler {
  int size = 0;
  float step = 0;
  float start = 0;
};

struct BilinearArguments {
  const void* input = nullptr;
  std::uint32_t pitch = 0;
  Ruler y;
  Ruler x;
  Walk walk;
  Epilogue epilogue;
};

struct MapTerm {
  Source value;
  Source gate;
  std::uint32_t planes = 0;  // the channels of a planar `value`, else zero
  std::uint32_t first_channel = 0;
  Walk walk;
};

struct MapArguments {
  const float* scale = nullptr;
  const float* bias = nullptr;
  MapTerm terms[kMapTerms];
  Epilogue epilogue;
};

/// Writes `parts` rows for each image, whose mean is the mean of its pixels.
struct MeanArguments {
  const void* input = nullptr;
  std::uint32_t pitch = 0;
  std::uint32_t pixels = 0;
  std::uint32_t part_pixels = 0;
  Divisor parts;
  Epilogue epilogue;
};

/// A matrix times the mean of each image's `pixels`.
struct DenseArguments {
  const void* input = nullptr;
  const float* weights = nullptr;  // [output][input]
  const float* bias = nullptr;
  std::uint32_t pitch = 0;
  std::uint32_t pixels = 0;
  Divisor vectors;
  std::uint32_t slices = 1;
  Divisor image_blocks;
  Epilogue epilogue;
};

}  // namespace iw::cuda::conv
// NOLINTEND(*-avoid-c-arrays)
