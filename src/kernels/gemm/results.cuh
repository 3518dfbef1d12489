#pragma once

// From a thread's sums to the output.

#include "kernels/common/epilogue.cuh"
#include "kernels/gemm/ending.cuh"

namespace iw::kernels {

/// Its validity leaves out the image's bounds, which a transposed convolution crops to.
IW_DEVICE Site uncropped_site_of(const GemmArguments& a, const Position& at, u32 group, u32 column) {
  u32 phase = column;
  const u32 channel = group * a.group_outputs.value + peel(phase, a.group_outputs);
  const bool exists = at.valid && phase < a.phases;
  const u32 x = at.x * a.phases_x.value + peel(phase, a.phases_x) - a.crop_x;
  return {{at.image, at.y * a.phases_y + phase - a.crop_y, x, channel}, channel, exists};
}

IW_DEVICE Site site_of(const GemmArguments& a, const Position& at, u32 group, u32 column) {
  Site site = uncropped_site_of(a, at, group, column);
  site.valid &= site.at[1] < a.epilogue.height && site.at[2] < a.epilogue.width;
  return site;
}

/// A thread's vectors of one row from `column` on, as far as they are of one phase.
IW_DEVICE Comb comb_of(const GemmArguments& a, const Position& at, u32 group, u32 column) {
  return {site_of(a, at, group, column), 16, (group + 1) * a.group_outputs.value};
}

IW_DEVICE float4 bias_of(const GemmArguments& a, u32 group, u32 column) {
  return a.bias ? load_weights(a.bias + group * a.group_outputs.value + peel(column, a.group_outputs)) : splat(0);
}

/// Four columns' sums at one position, leaving out the gaps in the packed weights.
template <typename T>
IW_DEVICE float4 sum_around_gaps(const GemmArguments& a, const Position& at, u32 group, u32 column) {
  constexpr u32 kElements = kChunkBytes / sizeof(T);
  const int y = static_cast<int>(at.y) * a.y.stride - a.y.pad;
  const int x = static_cast<int>(at.x) * a.x.stride - a.x.pad;
  const std::uintptr_t origin = origin_of<T>(a, (std::ptrdiff_t{at.image} * a.y.size + y) * a.x.size + x, group);
  float4 sum = bias_of(a, group, column);
#pragma unroll 1
  for (u32 term = 0; term < a.chunks * kElements; ++term) {
    const u32 chunk = term / kElements;
    const Reach reach = reach_of<T>(a, chunk);
    if (!reach.exists || !inside(y + reach.dy, a.y.size) || !inside(x + reach.dx, a.x.size)) continue;
    const float input = load1(reinterpret_cast<const T*>(origin + reach.bytes) + term % kElements);
    const char* const step = static_cast<const char*>(a.weights) +
                             std::size_t{group * a.steps + chunk / kStepChunks} * a.columns.value * kStepBytes;
    const auto add = [&](float total, u32 i) {
      const char* const weights = step + swizzled(packed_row(column + i), chunk % kStepChunks);
      const float weight = load1(reinterpret_cast<const T*>(weights) + term % kElements);
      return same_bits<u32>(weight) == 0x80000000U ? total : fmaf(input, weight, total);
    };
    sum = make_float4(add(sum.x, 0), add(sum.y, 1), add(sum.z, 2), add(sum.w, 3));
  }
  return sum;
}

IW_DEVICE bool has_nan(float4 v) {
  const float total = v.x + v.y + v.z + v.w;
  return total != total;
}

/// Inf or NaN times a gap is NaN, in a sum that the input has no part in. So those sums are made again.
/// `redo(i)` gives the i-th value's.
template <int kCount, typename Sites, typename Redo>
IW_DEVICE void mend(const GemmArguments& a, float4 (&values)[kCount], const Sites& sites, Redo redo) {
  if (!a.has_gaps) return;
  u32 spoiled = 0;
  IW_EACH(i, kCount) {
    if (left_of(sites, i, a.epilogue.padded) > 0 && has_nan(values[i])) spoiled |= 1U << i;
  }
#pragma unroll 1
  for (u32 which = 0; spoiled >> which != 0; ++which) {
    if ((spoiled >> which & 1U) == 0) continue;
    const float4 sum = redo(which);
    IW_EACH(i, kCount) values[i] = i == static_cast<int>(which) ? sum : values[i];
  }
}

/// Weights are packed so that a thread's sums in each 16 columns are four neighbouring channels of two rows.
IW_DEVICE float4 vector_of(const float* sums, int sixteen, int row) {
  const float* s = sums + 8 * sixteen + 2 * row;
  return make_float4(s[0], s[1], s[4], s[5]);
}

template <int kBands, int kCount>
IW_DEVICE void start_sums(float (&sums)[kBands][kCount], int sixteen, float4 bias) {
  IW_EACH(band, kBands) {
    float* const s = sums[band] + 8 * sixteen;
    s[0] = s[2] = bias.x;
    s[1] = s[3] = bias.y;
    s[4] = s[6] = bias.z;
    s[5] = s[7] = bias.w;
  }
}

template <typename Part>
IW_DEVICE void load_biases(const GemmArguments& a, typename Part::Sums& sums, u32 group, u32 column) {
  if (a.bias == nullptr) return;
  if (a.phases > 1) {
    IW_EACH(i, Part::kWidth / 16) start_sums(sums, i, bias_of(a, group, column + 16 * i));
    return;
  }
  const float* const from = a.bias + group * a.group_outputs.value + column;
  IW_EACH(i, Part::kWidth / 16) start_sums(sums, i, load4_if(column + 16 * i < a.group_outputs.value, from + 16 * i));
}

template <typename T, typename Part, typename Tile>
IW_DEVICE void add_early(const GemmArguments& a, typename Part::Sums& sums, const Tile& tile, u32 row, u32 group,
                         u32 column) {
  IW_EACH(r, 2 * Part::kBands) {
    float4 v[Part::kWidth / 16];
    RowEnding<T, Part::kWidth / 16>(a, tile.line(row + 8 * r), group, column).load(a.ending.addend, v);
    IW_EACH(i, Part::kWidth / 16) {
      float* const s = sums[r / 2] + 8 * i + 2 * (r % 2);
      s[0] += v[i].x, s[1] += v[i].y, s[4] += v[i].z, s[5] += v[i].w;
    }
  }
}

template <typename T, int kCount, typename Tile>
IW_DEVICE void prefetch_row(const GemmArguments& a, const Tile& tile, u32 row, u32 group, u32 column) {
  if (a.ending.prefetched.data != nullptr) RowEnding<T, kCount>(a, tile.line(row), group, column).prefetch_sources();
  if (a.epilogue.prefetched != 0) prefetch_sources<kCount>(a.epilogue, comb_of(a, tile.position(row), group, column));
}

template <typename T, typename Part, typename Tile>
IW_DEVICE void prefetch_rows(const GemmArguments& a, const Tile& tile, u32 row, u32 group, u32 column) {
  if (a.ending.prefetched.data == nullptr && a.epilogue.prefetched == 0) return;
#pragma unroll 1
  for (u32 r = 0; r < 2 * Part::kBands; ++r) prefetch_row<T, Part::kWidth / 16>(a, tile, row + 8 * r, group, column);
}

/// The interpreter takes a row in turns, by way of local memory: a few vectors at a time, and of one phase.
template <typename T, int kCount>
IW_DEVICE void interpret_row(const GemmArguments& a, const float4 (&values)[kCount], const Position& at, u32 group,
                             u32 column) {
  constexpr int kTogether = kCount <= 4 ? kCount : kCount / 2;
  // As a bare array it would share its place with the `Ending`'s, and pull those into local memory too.
  struct {
    float4 vectors[kCount];
  } local;
  auto& kept = local.vectors;
  float4 total = splat(0);
  IW_EACH(i, kCount) kept[i] = values[i];
  if (a.has_gaps) {
    IW_EACH(i, kCount) total = total + values[i];
#pragma unroll 1
    for (u32 i = has_nan(total) ? 0 : kCount; i < kCount; ++i) {
      if (has_nan(kept[i]) && site_of(a, at, group, column + 16 * i).valid)
        kept[i] = sum_around_gaps<T>(a, at, group, column + 16 * i);
    }
  }
#pragma unroll 1
  for (u32 done = 0; done < kCount;) {
    Comb comb = comb_of(a, at, group, column + 16 * done);
    comb.end = min(comb.end, comb.first.along + 16 * min(kCount - done, u32{kTogether}));
    float4 some[kTogether];
    IW_EACH(i, kTogether) some[i] = kept[min(done + i, kCount - 1U)];
    finish(a.epilogue, some, comb);
    done += a.phases > 1 ? (comb.end - comb.first.along + 15) / 16 : kTogether;
  }
}

template <typename T, int kCount, typename Tile>
IW_DEVICE void finish_row(const GemmArguments& a, float4 (&values)[kCount], const Tile& tile, u32 row, u32 group,
                          u32 column) {
  if (a.ending.output.data == nullptr) return interpret_row<T>(a, values, tile.position(row), group, column);
  RowEnding<T, kCount>(a, tile.line(row), group, column).finish(values, a.epilogue.overflow);
}

/// A thread's sums, as the vectors of rows that are eight apart.
template <typename Part>
struct TileRows {
  static constexpr int kRows = 2 * Part::kBands;
  static constexpr int kCount = Part::kWidth / 16;

  float4 values[kRows][kCount];

  IW_DEVICE explicit TileRows(const typename Part::Sums& sums) {
    IW_EACH(r, kRows) IW_EACH(i, kCount) values[r][i] = vector_of(sums[r / 2], i, r % 2);
  }

  /// Gives `store` the vectors of the first `rows`, and how far below the first each is. The loop stays rolled, so that
  /// the epilogue's code is fetched once.
  template <typename Store>
  IW_DEVICE void for_each_row(u32 rows, Store store) {
#pragma unroll 1
    for (u32 r = 0; r < rows; ++r) {
      store(values[0], 8 * r);
      IW_EACH(later, kRows - 1) IW_EACH(i, kCount) values[later][i] = values[later + 1][i];
    }
  }
};

}  // namespace iw::kernels
