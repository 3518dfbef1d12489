#pragma once

// Products of up to 8 rows on TF32 tensor cores, with nearly all of fp32's precision. Each operand is split into its
// TF32 value and a rest, and the 8 rows that a product would leave idle carry the rests of the others.

#include "kernels/common/fragments.cuh"

namespace iw::kernels {

struct Split {
  u32 leading;
  u32 rest;
};

IW_DEVICE Split split_for_tf32(u32 bits) {
  const u32 leading = to_tf32(bits);
  return {leading, same_bits<u32>(same_bits<float>(bits) - same_bits<float>(leading))};
}

/// A weight rounded to TF32, which keeps its own last 13 bits. Tensor cores do not read those.
IW_DEVICE u32 packed_for_tf32(u32 bits) {
  const bool stays_finite = (bits & 0x7FFFFFFFU) < 0x7F7FF000U;
  return stays_finite ? bits + 2 * (bits & 0x1000U) : to_tf32(bits);
}

IW_DEVICE float unpacked_weight(u32 packed) {
  return same_bits<float>(packed - 2 * (packed & 0x1000U));
}

IW_DEVICE Split split_packed(u32 packed) {
  return {packed, same_bits<u32>(unpacked_weight(packed) - same_bits<float>(truncated_to_tf32(packed)))};
}

/// The fragment of a lane's two elements of one row.
IW_DEVICE void split_row(u32 (&fragment)[4], u32 first, u32 second) {
  const Split parts[2] = {split_for_tf32(first), split_for_tf32(second)};
  IW_EACH(i, 4) fragment[i] = i % 2 == 0 ? parts[i / 2].leading : parts[i / 2].rest;
}

/// A lane's two sums, of one row with two of eight columns.
class FineSums {
 public:
  IW_DEVICE void add(const u32 (&rows)[4], Split b0, Split b1) {
    warp_multiply<Math::kTf32>(by_leading_, rows, b0.leading, b1.leading);
    warp_multiply<Math::kTf32>(by_rest_, rows, b0.rest, b1.rest);
  }

  /// An infinity has no rest, so the leading parts alone then say what the sum is.
  IW_DEVICE float total(int column) const {
    const float correction = by_leading_[2 + column] + by_rest_[column];
    return by_leading_[column] + (fabsf(correction) < INFINITY ? correction : 0);
  }

 private:
  float by_leading_[4] = {};
  float by_rest_[4] = {};
};

}  // namespace iw::kernels
