#pragma once

#include <cfloat>

#include "kernels/common/bounds.cuh"
#include "kernels/common/epilogue.cuh"
#include "kernels/norm/arguments.hpp"

namespace iw::kernels {

/// Joins `value` over each `team` neighbouring threads. Every thread of the block calls it.
template <typename Join>
IW_DEVICE float join_team(float value, u32 team, Join join) {
  for (u32 mask = min(team, 32U) / 2; mask > 0; mask /= 2) value = join(value, __shfl_xor_sync(~0U, value, mask));
  if (team <= 32) return value;
  auto* const warps = reinterpret_cast<float*>(shared_bytes());
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  const u32 first = (threadIdx.x & ~(team - 1)) / 32;
  value = warps[first];
  for (u32 warp = 1; warp < team / 32; ++warp) value = join(value, warps[first + warp]);
  return value;
}

IW_DEVICE float sum_team(float value, u32 team) {
  return join_team(value, team, [](float a, float b) { return a + b; });
}

/// Every thread of the block calls it.
IW_DEVICE void store_bounds(const RowArguments& a, Bounds bounds, u32 row, u32 lane) {
  bounds.join_lanes(min(a.team, 32U));
  if (a.team > 32) {
    auto* const warps = reinterpret_cast<Bounds*>(shared_bytes()) + threadIdx.x / 32;
    __syncthreads();
    if (lane % 32 == 0) *warps = bounds;
    __syncthreads();
    for (u32 i = 1; lane == 0 && i < a.team / 32; ++i) bounds.add(warps[i]);
  }
  if (lane == 0 && row < a.rows) reinterpret_cast<Bounds*>(a.bounds)[row] = bounds;
}

/// A row that fits in its team's registers is read once.
template <int kCount>
IW_DEVICE void normalise_rows(const RowArguments& a) {
  const Epilogue& e = a.epilogue;
  const u32 lane = threadIdx.x & (a.team - 1);
  const int team_bits = 31 - __clz(static_cast<int>(a.team));
  u32 image = blockIdx.x * (blockDim.x >> team_bits) + (threadIdx.x >> team_bits);
  const u32 row = image;
  const bool exists = image < a.rows;
  const u32 x = peel(image, a.width);
  const u32 y = peel(image, a.height);
  const u32 span = a.team * kCount * 4;
  const bool cached = e.padded <= span;
  float4 values[kCount];
  Comb sites{{{image, y, x, 0}, 0, exists}, a.team * 4, e.padded};
  const auto load = [&](u32 first) {
    sites.first.along = sites.first.at[3] = first + lane * 4;
    load_operand<false>(a.input, e.length, sites, values);
  };
  const auto for_each_element = [&](auto visit) {
#pragma unroll 1
    for (u32 first = 0; first < e.length; first += span) {
      if (!cached) load(first);
      IW_EACH(i, kCount) {
        const int left = left_of(sites, i, e.length);
        if (left >= 4) {
          visit(values[i].x), visit(values[i].y), visit(values[i].z), visit(values[i].w);
          continue;
        }
        if (left > 0) visit(values[i].x);
        if (left > 1) visit(values[i].y);
        if (left > 2) visit(values[i].z);
      }
    }
  };

  await_inputs();
  if (cached) {
    load(0);
    prefetch_sources<kCount>(e, sites);
  }
  const auto length = static_cast<float>(e.length);
  const bool softmax = a.norm == RowNorm::kSoftmax || a.norm == RowNorm::kLogSoftmax;
  float centre = softmax ? -INFINITY : 0;
  float spread = 0;
  if (softmax) {
    for_each_element([&](float v) { centre = fmaxf(centre, v); });
    centre = join_team(centre, a.team, [](float p, float q) { return fmaxf(p, q); });
    for_each_element([&](float v) { spread += __expf(v - centre); });
  } else {
    if (a.norm == RowNorm::kStandardise) {
      for_each_element([&](float v) { centre += v; });
      centre = sum_team(centre, a.team) / length;
    }
    for_each_element([&](float v) { spread = fmaf(v - centre, v - centre, spread); });
  }
  spread = sum_team(spread, a.team);
  const float factor = a.norm == RowNorm::kLogSoftmax   ? logf(spread)
                       : softmax                        ? 1 / spread
                       : a.norm == RowNorm::kUnitLength ? 1 / smaller(larger(sqrtf(spread), a.epsilon), FLT_MAX)
                                                        : rsqrtf(__fdividef(spread, length) + a.epsilon);

  Bounds bounds;
#pragma unroll 1
  for (u32 first = 0; first < e.padded; first += span) {
    if (!cached) load(first);
    if (a.norm == RowNorm::kSoftmax) {
      transform(values, [&](float v) { return __expf(v - centre) * factor; });
    } else if (softmax) {
      transform(values, [&](float v) { return v - centre - factor; });
    } else {
      transform(values, [&](float v) { return (v - centre) * factor; });
    }
    finish(e, values, sites);
    if (a.bounds != nullptr) IW_EACH(i, kCount) bounds.add(values[i], left_of(sites, i, e.length));
  }
  if (a.bounds != nullptr) store_bounds(a, bounds, row, lane);
}

/// As `sum_team`, where a team is within a warp or is the whole block. Each call has its own `slot`.
IW_DEVICE float sum_row(float value, u32 team, u32 slot) {
  IW_EACH(i, 5) {
    if (1U << i < team) value += __shfl_xor_sync(~0U, value, 1U << i);
  }
  if (team <= 32) return value;
  constexpr u32 kWarps = kBlockThreads / 32;
  float* const warps = reinterpret_cast<float*>(shared_bytes()) + slot * kWarps;
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = threadIdx.x % kWarps < team / 32 ? warps[threadIdx.x % kWarps] : 0;
  IW_EACH(i, 3) value += __shfl_xor_sync(~0U, value, 1U << i);
  return value;
}

/// The usual layer norm, with no interpreter: rows of whole vectors that fit in registers, times the first source
/// and plus the second, if they are there. Those are weights.
template <typename T, int kCount>
IW_DEVICE void standardise(const RowArguments& a) {
  const Epilogue& e = a.epilogue;
  const bool shares_block = a.team <= 32;
  const u32 lane = shares_block ? threadIdx.x & (a.team - 1) : threadIdx.x;
  const int team_bits = 31 - __clz(static_cast<int>(a.team));
  u32 image = shares_block ? blockIdx.x * (blockDim.x >> team_bits) + (threadIdx.x >> team_bits) : blockIdx.x;
  const u32 row = image;
  const bool exists = image < a.rows;
  const u32 x = peel(image, a.width);
  const u32 y = peel(image, a.height);
  const Site site{{image, y, x, lane * 4}, 0, true};
  const T* const from = static_cast<const T*>(a.input.data) + offset_of(a.input, site);
  T* const to = static_cast<T*>(e.output.data) + offset_of(e.output, site);
  const u32 gap = a.team * 4;
  const auto has = [&](int i) { return exists && lane * 4 + i * gap < e.length; };
  const auto load_factors = [&](u32 index, float absent, float4(&into)[kCount]) {
    const Operand<4>& source = e.sources[index];
    const auto load = [&](const auto* data) {
      IW_EACH(i, kCount) into[i] = load4_if(has(i), data + lane * 4 + i * gap);
    };
    if (index >= e.actions) {
      IW_EACH(i, kCount) into[i] = splat(absent);
    } else if (source.type == Type::kHalf) {
      load(static_cast<const __half*>(source.data));
    } else {
      load(static_cast<const float*>(source.data));
    }
  };
  float4 gains[kCount];
  float4 biases[kCount];
  load_factors(0, 1, gains);
  load_factors(1, -0.0F, biases);
  const auto length = static_cast<float>(e.length);
  const float share = 1 / length;

  await_inputs();
  Vector<T> loaded[kCount] = {};
  IW_EACH(i, kCount) {
    if (has(i)) loaded[i] = *reinterpret_cast<const Vector<T>*>(from + i * gap);
  }
  float4 values[kCount];
  float sum = 0;
  IW_EACH(i, kCount) {
    values[i] = widened(loaded[i]);
    sum += (values[i].x + values[i].y) + (values[i].z + values[i].w);
  }
  float centre = 0;
  if (a.norm == RowNorm::kStandardise) {
    sum = sum_row(sum, a.team, 0);
    centre = sum * share;
    if (fabsf(centre) < INFINITY)
      centre = fmaf(fmaf(-centre, length, sum), share, centre);  // so that a level row is zeros
  }
  float spread = 0;
  IW_EACH(i, kCount) {
    values[i] = values[i] + splat(-centre);
    if (has(i)) spread = dot_add(values[i], values[i], spread);
  }
  const float4 factor = splat(rsqrtf(fmaf(sum_row(spread, a.team, 1), share, a.epsilon)));
  IW_EACH(i, kCount) values[i] = multiply_add(values[i] * factor, gains[i], biases[i]);
  if (sizeof(T) == 2 && e.overflow != nullptr) IW_EACH(i, kCount) watch_overflow(e.overflow, values[i]);
  IW_EACH(i, kCount) {
    if (has(i)) store4(to + i * gap, values[i]);
  }
  if (a.bounds == nullptr) return;
  Bounds bounds;
  IW_EACH(i, kCount) bounds.add(values[i], has(i) ? 4 : 0);
  store_bounds(a, bounds, row, lane);
}

}  // namespace iw::kernels
