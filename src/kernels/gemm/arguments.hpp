#pragma once

// Inputs are channels-last, with each pixel padded by zeros to whole chunks.

#include "kernels/common/machine.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kStepChunks = 8;  // one step of a matrix product takes this many chunks from each row
constexpr int kStepBytes = kChunkBytes * kStepChunks;
constexpr int kColumnUnit = 32;  // packed weights are a multiple of this wide
constexpr int kMostStages = 4;
constexpr int kTeamThreads = 128;  // where a block has several teams
constexpr int kArrivalBytes = 64;  // a team's barriers for bulk copies, which lie after all the teams' stages
constexpr int kNarrowWidth = 8;    // positions side by side in one warp's tile of a narrow product
constexpr int kNarrowWarps = 4;
constexpr int kProductTile = 64;

constexpr int narrow_height(int columns) {
  return columns == 32 ? 4 : 8;
}

/// Where a column's weights lie in a tile, so that each thread has four neighbouring channels: see `vector_of`.
template <typename Index>
constexpr Index packed_row(Index column) {
  return column / 16 * 16 + column % 4 / 2 * 8 + column % 16 / 4 * 2 + column % 2;
}

/// Tiles that are rectangles of an image, and the patch of input under each.
struct Patch {
  Divisor tile_width;  // a multiple of 8
  std::uint32_t tile_height = 0;
  Divisor across;
  Divisor down;
  Divisor width;
  std::uint32_t pixels = 0;
  std::uint32_t line_shift = 0;  // in pixels, from past one line of taps to the next line
  std::uint32_t height = 0;
  Divisor pixel_chunks;     // these three are of a resident product
  std::uint32_t turns = 0;  // that a team takes to load it
  std::uint32_t pitch = 0;  // an odd number of chunks, so that eight pixels fall on different banks
};

/// A tensor of the input's type, in whole vectors, with a row for each of the product's; or one for all.
struct Plain {
  void* data = nullptr;
  u32 pitch = 0;
};

/// scale * clamp(round(x / step))
struct Requantising {
  float step = 1;
  float low = 0;
  float high = 0;
  float scale = 1;
};

/// output = first(sums * factors), or second(that + addend * addend_scale). Either tensor may be of floats.
struct LevelsEnding {
  const float* factors = nullptr;
  Requantising first;
  Requantising second;
  float addend_scale = 1;
  bool wide_addend = false;
  bool wide_output = false;
};

/// output = activation(sums * scales + shifts + addend) + last, where each part may be absent. An epilogue that has no
/// `output` here is interpreted.
struct Ending {
  Plain output;
  Plain scales;
  Plain shifts;
  Plain addend;
  Plain slopes;
  Plain last;
  Plain prefetched;
  Action activation;         // a bare clamp, leaky ReLU or PReLU; or a gated clamp or sigmoid; or either GELU
  bool wide_slopes = false;  // they are floats, as in a narrowed model
  bool early = false;        // sums start from the addend, so that its trip to memory overlaps the first operands'
  LevelsEnding levels;       // in place of the formula above, if it has factors
};

/// A convolution as a matrix product: a row for each window position, a column for each output channel.
/// A transposed one has `phases` columns for each channel, which land on neighbouring pixels.
struct GemmArguments {
  const void* input = nullptr;
  const void* weights = nullptr;
  const float* bias = nullptr;  // for each channel, padded
  float* partials = nullptr;    // [split][row][group][column], when the sum is split between blocks
  std::uint32_t pitch = 0;
  Slide y;
  Slide x;
  bool pointwise = false;  // row i is pixel i
  bool has_gaps = false;   // see `PackArguments`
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
  std::uint32_t weight_stages = 2;
  std::uint32_t splits = 1;       // between blocks
  std::uint32_t split_steps = 0;  // of each team
  std::uint32_t teams = 1;
  std::uint32_t team_threads = kTeamThreads;
  std::uint32_t team_bytes = 0;
  std::uint32_t row_stage_bytes = 0;
  std::uint32_t row_ring_bytes = 0;
  std::uint32_t row_tiles = 0;
  std::uint32_t slots = 1;  // blocks of a resident product that have the same columns
  Patch patch;
  Ending ending;
  Epilogue epilogue;
};

/// Lays weights out as [group][step][row][swizzled chunk], so that a block copies its tile as it lies. Narrow groups
/// are merged into wider ones, and a transposed convolution becomes a plain one with columns for each phase of its
/// stride. That leaves gaps, which hold -0. No real weight does.
struct PackArguments {
  const void* weights = nullptr;
  void* packed = nullptr;
  i64 strides[5] = {};  // group, output, input, y, x
  i64 count = 0;
  Type type = Type::kFloat;
  bool tf32 = false;
  bool transposed = false;
  Slide y;  // `size` is the number of taps in the product
  Slide x;
  u32 groups = 1;  // these three are the model's
  u32 inputs = 0;
  u32 outputs = 0;
  u32 group_inputs = 0;  // the rest are the product's
  u32 group_outputs = 0;
  u32 columns = 0;
  u32 run = 0;
  u32 steps = 0;
};

/// Rows of a batch of matrices, at any strides.
struct Matrices {
  const void* data = nullptr;
  i64 strides[4] = {};  // image, y, row, and along the row
  u32 rows = 0;
  bool in_chunks = false;  // rows are contiguous and aligned
};

/// Multiplies each row of `left` by each row of `right`.
struct ProductArguments {
  Matrices left;
  Matrices right;
  u32 depth = 0;
  /// The grid's second axis shares the depth, this much each. Its results are as many more `images` each.
  u32 split_depth = 0;
  u32 images = 0;
  Divisor column_tiles;
  Divisor row_tiles;
  Divisor height;
  Epilogue epilogue;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
