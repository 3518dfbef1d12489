#pragma once

#include "kernels/common/scalar.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr int kHeadAxes = 3;
constexpr int kMostBiases = 2;
constexpr int kLongestHeadBytes = 512;
constexpr int kFineQueries = 8;

/// The keys in a tile, for rows of that length. Two stages of keys and values then fit in 48 KiB.
constexpr int tile_keys(int row_bytes) {
  return row_bytes <= 128 ? 64 : row_bytes <= 256 ? 32 : 16;
}

/// A matrix for each head, at any strides.
struct Heads {
  void* data = nullptr;
  i64 strides[kHeadAxes] = {};
  i64 row_stride = 0;
  i64 step = 0;
  u32 rows = 0;
  u32 length = 0;
  Type type = Type::kNone;
  bool in_pairs = false;   // each two elements of a row are contiguous and aligned
  bool in_chunks = false;  // rows are whole chunks, contiguous and aligned
};

/// softmax(mask(scale q k + biases[0]) + biases[1]) v. The mask and each bias may be absent.
struct AttentionArguments {
  Heads queries;
  Heads keys;
  Heads values;
  Heads output;
  Heads biases[kMostBiases];
  Heads mask;
  float* bounds = nullptr;  // of floats, with a part for each head's 16 queries: see `kBoundSlots`
  Divisor tiles;
  Divisor heads[kHeadAxes];
  u32 teams = 1;
  u32 team_threads = 128;
  u32 team_bytes = 0;
  // Each team takes `split_keys` of the keys. If there are several blockIdx.y, a second launch joins what they leave.
  float* partials = nullptr;
  u32 splits = 1;
  u32 split_keys = 0;
  bool joins = false;
  bool keeps_where_set = true;
  bool zeroes_nan = false;  // a row whose softmax is NaN gives zeros
  float scale = 1;
  float exponent = kLog2OfE;  // the power of two for each unit of a score, which can stand in for a scale
  float fill = 0;             // the score of what the mask hides
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
