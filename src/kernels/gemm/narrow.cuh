#pragma once

// The product of gemm.cuh for layers with few channels, where staging tiles costs more than multiplying them. Each warp
// works alone on a rectangle of positions, and reads both operands through L1 straight into registers.

#include "kernels/gemm/results.cuh"

namespace iw::kernels {

/// Four lanes share each column of a warp's positions. Each ends with the sums of four channels at four rows, which is
/// a part, or with two parts.
template <int kColumns>
struct NarrowShare {
  static constexpr int kHeight = narrow_height(kColumns);
  static constexpr int kParts = kColumns == 8 ? 1 : 2;
  static constexpr int kRowStep = kColumns == 8 ? 2 : 1;

  static IW_DEVICE u32 first_row(u32 part) { return kColumns == 8 ? threadIdx.x % 2 : kColumns == 16 ? part * 4 : 0; }
  static IW_DEVICE u32 first_column(u32 part) {
    return kColumns == 8 ? threadIdx.x % 4 / 2 * 4 : threadIdx.x % 4 * 4 + (kColumns == 32 ? part * 16 : 0);
  }
};

/// The windows of kCount positions, each `step` rows below the last.
template <typename T, int kCount>
class Windows {
 public:
  IW_DEVICE Windows(const GemmArguments& a, const Position& top, u32 group, int step)
      : a_(a),
        y_(static_cast<int>(top.y) * a.y.stride - a.y.pad),
        x_(static_cast<int>(top.x) * a.x.stride - a.x.pad),
        step_(step * a.y.stride),
        origin_(origin_of<T>(a, (static_cast<std::ptrdiff_t>(top.image) * a.y.size + y_) * a.x.size + x_, group)) {}

  /// Gives `read` the address of one chunk of each window. Padding is zero.
  template <typename Value, typename Read>
  IW_DEVICE void load(Value (&to)[kCount], u32 chunk, Read read) const {
    const Reach reach = reach_of<T>(a_, chunk);
    const bool exists = reach.exists && inside(x_ + reach.dx, a_.x.size);
    const std::size_t step_bytes = static_cast<std::size_t>(step_) * a_.x.size * a_.pitch * sizeof(T);
    std::uintptr_t from = origin_ + reach.bytes;
#pragma unroll
    for (int i = 0; i < kCount; ++i, from += step_bytes) {
      to[i] = exists && inside(y_ + reach.dy + i * step_, a_.y.size) ? read(from) : Value{};
    }
  }

 private:
  const GemmArguments& a_;
  int y_;
  int x_;
  int step_;
  std::uintptr_t origin_;
};

/// What one lane works on.
struct NarrowTile {
  Position top;
  u32 group;
  const char* weights;  // from the tile's first column on
};

IW_DEVICE const char* weight_chunk(const GemmArguments& a, const NarrowTile& tile, u32 row, u32 chunk) {
  return tile.weights + chunk / kStepChunks * a.columns.value * kStepBytes + swizzled(row, chunk % kStepChunks);
}

template <typename T, Math kMath, int kColumns>
IW_DEVICE void sum_plainly(const GemmArguments& a, const NarrowTile& tile, float4 (&sums)[4], u32 part) {
  using Share = NarrowShare<kColumns>;
  Position top = tile.top;
  top.y += Share::first_row(part);
  const Windows<T, 4> windows(a, top, tile.group, Share::kRowStep);
  for (float4& sum : sums) sum = splat(0);
#pragma unroll 1
  for (u32 chunk = 0; chunk < a.chunks; ++chunk) {
#pragma unroll
    for (u32 byte = 0; byte < kChunkBytes; byte += 4 * sizeof(T)) {
      float4 x[4];
      windows.load(x, chunk, [byte](std::uintptr_t at) { return load4(reinterpret_cast<const T*>(at + byte)); });
      float4 w[4];
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        const u32 row = packed_row(Share::first_column(part) + i);
        w[i] = as_multiplied<kMath>(load4(reinterpret_cast<const T*>(weight_chunk(a, tile, row, chunk) + byte)));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] = make_float4(dot_add(x[i], w[0], sums[i].x), dot_add(x[i], w[1], sums[i].y),
                              dot_add(x[i], w[2], sums[i].z), dot_add(x[i], w[3], sums[i].w));
      }
    }
  }
}

#ifdef __CUDA_ARCH__

/// Of eight columns, a lane has two channels at two rows. It trades with its neighbour for four channels at one row.
IW_DEVICE float4 traded(const float* s) {
  const bool lower = threadIdx.x % 2 != 0;
  const float first = __shfl_xor_sync(~0U, lower ? s[0] : s[2], 1);
  const float second = __shfl_xor_sync(~0U, lower ? s[1] : s[3], 1);
  return lower ? make_float4(first, second, s[2], s[3]) : make_float4(s[0], s[1], first, second);
}

/// A sum does not care for the order of its terms, so each of four lanes takes a whole chunk of both operands.
template <typename T, Math kMath, int kColumns, int kParts>
IW_DEVICE void sum_on_tensor_cores(const GemmArguments& a, const NarrowTile& tile, float4 (&parts)[kParts][4]) {
  constexpr int kHeight = NarrowShare<kColumns>::kHeight;
  const Windows<T, kHeight> windows(a, tile.top, tile.group, 1);
  const u32 own_row = kColumns == 8 ? packed_row(threadIdx.x % 32 / 4) : threadIdx.x % 32 / 4;
  float sums[kHeight / 2][kColumns / 2] = {};
#pragma unroll 1
  for (u32 first = 0; first < a.chunks; first += 4) {
    const u32 chunk = first + threadIdx.x % 4;
    uint4 inputs[kHeight];
    windows.load(inputs, chunk, [](std::uintptr_t at) { return __ldca(reinterpret_cast<const uint4*>(at)); });
    uint4 columns[kColumns / 8];
#pragma unroll
    for (int i = 0; i < kColumns / 8; ++i) {
      columns[i] = __ldg(reinterpret_cast<const uint4*>(weight_chunk(a, tile, own_row, chunk) + 8 * i * kStepBytes));
    }
#pragma unroll
    for (int y = 0; y < kHeight; y += 2) {
      const uint4 upper = inputs[y];
      const uint4 lower = inputs[y + 1];
      u32 rows[2][4] = {{upper.x, lower.x, upper.y, lower.y}, {upper.z, lower.z, upper.w, lower.w}};
      round_operands<kMath>(rows);
#pragma unroll
      for (int i = 0; i < kColumns / 8; ++i) {
        warp_multiply<kMath>(sums[y / 2] + 4 * i, rows[0], columns[i].x, columns[i].y);
        warp_multiply<kMath>(sums[y / 2] + 4 * i, rows[1], columns[i].z, columns[i].w);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * kParts; ++i) {
    if constexpr (kColumns == 8) {
      parts[0][i] = traded(sums[i]);
    } else {
      parts[i / 4][i % 4] = vector_of(sums[i % kHeight / 2], i / kHeight, i % 2);
    }
  }
}

#endif

template <typename T, Math kMath, int kColumns>
IW_DEVICE void narrow_gemm(const GemmArguments& a) {
  if constexpr (!kIsChosenHere<kMath>) return;
  using Share = NarrowShare<kColumns>;
  u32 index = blockIdx.x;
  u32 group = peel(index, a.tiles);
  const u32 first_column = peel(group, a.group_tiles) * kColumns;
  index = index * kNarrowWarps + threadIdx.x / 32;
  const u32 x = peel(index, a.patch.across) * kNarrowWidth + threadIdx.x % 32 / 4;
  const u32 y = peel(index, a.patch.down) * Share::kHeight;
  const std::size_t first_row = static_cast<std::size_t>(group) * a.steps * a.columns.value + first_column;
  const NarrowTile tile{
      {index, y, x, x < a.positions_x.value}, group, static_cast<const char*>(a.weights) + first_row * kStepBytes};
  await_inputs();
  if (tile.top.image * a.positions_y.value * a.positions_x.value >= a.rows) return;

  float4 parts[Share::kParts][4];
#ifdef __CUDA_ARCH__
  if constexpr (kOnTensorCores<kMath>) {
    sum_on_tensor_cores<T, kMath, kColumns>(a, tile, parts);
  } else
#endif
  {
#pragma unroll
    for (u32 part = 0; part < Share::kParts; ++part) sum_plainly<T, kMath, kColumns>(a, tile, parts[part], part);
  }

  // Moving the last part to the front lets this loop stay rolled.
#pragma unroll 1
  for (u32 part = 0; part < Share::kParts; ++part) {
    const u32 column = first_column + Share::first_column(part);
    const float4 shift = bias_of(a, group, column);
    const auto position = [&](u32 i) {
      const u32 row = y + Share::first_row(part) + i * Share::kRowStep;
      return Position{tile.top.image, row, x, tile.top.valid && row < a.positions_y.value};
    };
    float4 values[4];
    const auto sites =
        strip_of<1, 4>(a.epilogue, uncropped_site_of(a, position(0), group, column), Share::kRowStep * a.phases_y);
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      values[i] = parts[0][i] + shift;
      parts[0][i] = parts[Share::kParts - 1][i];
    }
    mend(a, values, sites, [&](u32 i) { return sum_around_gaps<T>(a, position(i), group, column); });
    finish(a.epilogue, values, sites);
  }
}

}  // namespace iw::kernels
