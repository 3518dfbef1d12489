#pragma once

// The layers that are bound by memory. A thread works on vectors of four channels.

#include "kernels/common/walk.cuh"
#include "kernels/conv/arguments.hpp"

namespace iw::kernels {

/// The first of kCount outputs that are `gap` apart. Threads in turn fill the gaps.
template <int kCount>
IW_DEVICE u32 first_of_strip(u32 strip, const Divisor& gap) {
  const u32 phase = peel(strip, gap);
  return strip * gap.value * kCount + phase;
}

/// Prefetches of one line queue at L2, even if it is in L1. In a large grid that costs more than they save.
IW_DEVICE void prefetch_taps(const WindowArguments& a, u32 channel, u32 taps) {
  for (u32 tap = threadIdx.x / a.walk.lanes.value % 8; tap < taps && gridDim.x < 256; tap += 8)
    prefetch(a.weights + channel + tap * a.channels);
}

/// A square depthwise window. Each thread makes kRows strips of outputs from inputs that it loads once, so its outputs
/// are as far apart as the taps. That needs a stride of 1 along an axis that is dilated, or down with more than one
/// row.
template <typename T, int kSize, int kStride, int kRows>
IW_DEVICE void depthwise(const WindowArguments& a) {
  constexpr int kSpan = (kDepthwiseStrip - 1) * kStride + kSize;
  const Epilogue& e = a.epilogue;
  const Place at = place_of(a.walk);
  const u32 y = first_of_strip<kRows>(at.y, a.gap_y);
  const u32 x = first_of_strip<kDepthwiseStrip>(at.x, a.gap_x);
  const bool works = at.valid && y < e.height && x < e.width;
  const float* weights = a.weights + at.channel;
  float4 sums[kRows * kDepthwiseStrip];
  if (works) {
    for (float4& sum : sums) sum = a.bias ? load_weights(a.bias + at.channel) : splat(0);
    prefetch_taps(a, at.channel, kSize * kSize);
  }
  const int top = static_cast<int>(y) * a.y.stride - a.y.pad;
  const int left = static_cast<int>(x) * kStride - a.x.pad;
  const int across = a.x.dilation * static_cast<int>(a.pitch * sizeof(T));
  const i64 down = i64{a.y.dilation} * a.x.size * static_cast<int>(a.pitch * sizeof(T));
  std::uintptr_t line_start = reinterpret_cast<std::uintptr_t>(static_cast<const T*>(a.input) + at.channel) +
                              ((i64{at.image} * a.y.size + top) * a.x.size + left) * (a.pitch * sizeof(T));
  u32 columns = 0;
  IW_EACH(i, kSpan) columns |= inside(left + i * a.x.dilation, a.x.size) ? 1U << i : 0;
  await_inputs();
  if (!works) return;

  float4 taps[kRows][kSize] = {};
  IW_EACH(r, kSize + kRows - 1) {
    const u32 present = inside(top + r * a.y.dilation, a.y.size) ? columns : 0;
    float4 line[kSpan];
    IW_EACH(i, kSpan) {
      line[i] = load4_if((present >> i & 1U) != 0, reinterpret_cast<const T*>(line_start + i64{across} * i));
    }
    line_start += down;
    IW_EACH(k, kSize) {
      taps[kRows - 1][k] = taps[0][k];
      if (r < kSize) taps[0][k] = load_weights(weights + k * a.channels);
    }
    weights += kSize * a.channels;
    IW_EACH(row, kRows) {
      if (r < row || r - row >= kSize) continue;
      IW_EACH(k, kSize) {
        IW_EACH(i, kDepthwiseStrip) {
          float4& sum = sums[row * kDepthwiseStrip + i];
          sum = multiply_add(line[i * kStride + k], taps[row][k], sum);
        }
      }
    }
  }
#pragma unroll 1
  for (int row = 0; row < kRows; ++row) {
    float4 values[kDepthwiseStrip];
    IW_EACH(i, kDepthwiseStrip) {
      values[i] = sums[i];
      sums[i] = sums[(kRows - 1) * kDepthwiseStrip + i];
    }
    static_assert(kRows <= 2);
    const Site first = locate(e, at.image, y + row * a.gap_y.value, x, at.channel);
    finish(e, values, strip_of<2, kDepthwiseStrip>(e, first, a.gap_x.value));
  }
}

/// A depthwise window of any size, with a stride of 1 across. A thread makes one strip, from several taps at a time.
template <typename T>
IW_DEVICE void depthwise_of_any_size(const WindowArguments& a) {
  constexpr int kTaps = 8;
  constexpr int kSpan = kTaps + kDepthwiseStrip - 1;
  const Epilogue& e = a.epilogue;
  const Place at = place_of(a.walk);
  const u32 x = first_of_strip<kDepthwiseStrip>(at.x, a.gap_x);
  const bool works = at.valid && at.y < e.height && x < e.width;
  if (works) prefetch_taps(a, at.channel, a.y.kernel * a.x.kernel);
  await_inputs();
  if (!works) return;

  float4 sums[kDepthwiseStrip];
  for (float4& sum : sums) sum = a.bias ? load_weights(a.bias + at.channel) : splat(0);
#pragma unroll 1
  for (int r = 0; r < a.y.kernel; ++r) {
    const int y = static_cast<int>(at.y) * a.y.stride - a.y.pad + r * a.y.dilation;
    if (!inside(y, a.y.size)) continue;
    const u32 first_pixel = (at.image * a.y.size + y) * a.x.size;
#pragma unroll 1
    for (int first = 0; first < a.x.kernel; first += kTaps) {
      const int left = a.x.kernel - first;
      const float* const weights =
          a.weights + static_cast<std::size_t>(r * a.x.kernel + first) * a.channels + at.channel;
      float4 line[kSpan];
      float4 taps[kTaps];
      IW_EACH(i, kSpan) {
        const int column = static_cast<int>(x) - a.x.pad + (first + i) * a.x.dilation;
        const bool present = i < left + kDepthwiseStrip - 1 && inside(column, a.x.size);
        line[i] = load_pixel<T>(a.input, a.pitch, first_pixel + column, at.channel, present);
      }
      IW_EACH(k, kTaps) taps[k] = load4_if(k < left, weights + k * a.channels);
      IW_EACH(k, kTaps) {
        if (k < left) IW_EACH(i, kDepthwiseStrip) sums[i] = multiply_add(line[i + k], taps[k], sums[i]);
      }
    }
  }
  finish(e, sums, strip_of<2, kDepthwiseStrip>(e, locate(e, at.image, at.y, x, at.channel), a.gap_x.value));
}

/// The taps of a window that lie on the input or its padding.
IW_DEVICE int padded_taps(const Slide& slide, u32 position) {
  const int room = slide.size + slide.pad + slide.pad_end - static_cast<int>(position) * slide.stride;
  return min(slide.kernel, (room + slide.dilation - 1) / slide.dilation);
}

/// Pooling, and any depthwise window.
template <typename T>
IW_DEVICE void window(const WindowArguments& a) {
  const Epilogue& e = a.epilogue;
  const Place at = place_of(a.walk);
  const bool weighted = a.pooling == Pooling::kWeighted;
  if (weighted && at.valid) prefetch_taps(a, at.channel, a.y.kernel * a.x.kernel);
  await_inputs();
  if (!at.valid || at.y >= e.height) return;
  const bool largest = a.pooling == Pooling::kMax;
  const float nothing = largest ? -INFINITY : 0.0F;
  float4 result = a.bias ? load_weights(a.bias + at.channel) : splat(nothing);
  int count = 0;
  for (int r = 0; r < a.y.kernel; ++r) {
    const int y = static_cast<int>(at.y) * a.y.stride - a.y.pad + r * a.y.dilation;
    if (!inside(y, a.y.size)) continue;
    const u32 first_pixel = (at.image * a.y.size + y) * a.x.size;
    constexpr int kTogether = 5;
    for (int first = 0; first < a.x.kernel; first += kTogether) {
      float4 line[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const int x = static_cast<int>(at.x) * a.x.stride - a.x.pad + (first + i) * a.x.dilation;
        const bool present = first + i < a.x.kernel && inside(x, a.x.size);
        line[i] =
            load_pixel<T>(a.input, a.pitch, first_pixel + x, at.channel, present) + splat(present ? -0.0F : nothing);
        count += present ? 1 : 0;
      }
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const float4 v = line[i];
        if (largest) {
          result =
              make_float4(larger(result.x, v.x), larger(result.y, v.y), larger(result.z, v.z), larger(result.w, v.w));
        } else if (!weighted) {
          result = result + v;
        } else if (first + i < a.x.kernel) {
          result =
              multiply_add(v, load_weights(a.weights + (r * a.x.kernel + first + i) * a.channels + at.channel), result);
        }
      }
    }
  }
  if (a.pooling == Pooling::kPaddedMean) count = padded_taps(a.y, at.y) * padded_taps(a.x, at.x);
  if (!weighted && !largest) result = result * splat(1.0F / static_cast<float>(count));
  finish_one(e, result, locate(e, at.image, at.y, at.x, at.channel));
}

template <typename T>
IW_DEVICE float4 sum_pixels(const void* input, u32 pitch, u32 channel, u32 first, u32 end, u32 step) {
  constexpr int kTogether = 8;
  float4 sum = splat(0);
  for (; first < end; first += kTogether * step) {
    float4 values[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      values[i] = load_pixel<T>(input, pitch, first + i * step, channel, first + i * step < end);
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) sum = sum + values[i];
  }
  return sum;
}

template <typename T>
IW_DEVICE void mean(const MeanArguments& a) {
  auto* const warp_sums = reinterpret_cast<float4*>(shared_bytes());
  u32 image = blockIdx.x;
  const u32 part = peel(image, a.parts);
  const u32 lane = threadIdx.x % kMeanLanes;
  const u32 channel = (blockIdx.y * kMeanLanes + lane) * 4;
  const bool works = channel < a.channels;
  const u32 first = image * a.pixels + part * a.part_pixels;
  const u32 end = works ? min(first + a.part_pixels, (image + 1) * a.pixels) : 0;
  await_inputs();
  float4 sum =
      sum_pixels<T>(a.input, a.pitch, channel, first + threadIdx.x / kMeanLanes, end, kBlockThreads / kMeanLanes);
  sum = sum_lanes(sum, kMeanLanes);
  if (threadIdx.x % 32 < kMeanLanes) warp_sums[threadIdx.x / 32 * kMeanLanes + lane] = sum;
  __syncthreads();
  if (threadIdx.x >= kMeanLanes || !works) return;
#pragma unroll
  for (int warp = 1; warp < kBlockThreads / 32; ++warp) sum = sum + warp_sums[warp * kMeanLanes + lane];
  const float scale = static_cast<float>(a.parts.value) / static_cast<float>(a.pixels);
  finish_one(a.epilogue, sum * splat(scale), locate(a.epilogue, image, 0, part, channel));
}

/// A 1x1 convolution of pooled images, as in squeeze-and-excite. Each warp makes four channels.
template <typename T, typename Weight>
IW_DEVICE void dense(const DenseArguments& a) {
  auto* const sums = reinterpret_cast<float4*>(shared_bytes());
  const u32 vectors = a.vectors.value;
  const u32 lane = threadIdx.x % 32;
  u32 image = blockIdx.x;
  const u32 channel = (peel(image, a.image_blocks) * (kBlockThreads / 32) + threadIdx.x / 32) * 4;
  const bool works = channel < a.channels;
  const u32 rows = channel < a.epilogue.length ? min(a.epilogue.length - channel, 4U) : 0;
  const Weight* const weights =
      static_cast<const Weight*>(a.weights) + std::size_t{rows > 0 ? channel : 0} * a.weights_pitch;
  constexpr u32 kSector = 32 / sizeof(Weight);
  const u32 span = rows > 0 ? (rows - 1) * a.weights_pitch + vectors * 4 : 0;
  for (u32 i = lane * kSector; i < span; i += 32 * kSector) prefetch(weights + i);
  const float4 bias = works && a.bias ? load_weights(a.bias + channel) : splat(0);

  await_inputs();
  for (u32 i = threadIdx.x; i < a.slices * vectors; i += kBlockThreads) {
    u32 slice = i;
    const u32 vector = peel(slice, a.vectors);
    sums[i] = sum_pixels<T>(a.input, a.pitch, vector * 4, image * a.pixels + slice, (image + 1) * a.pixels, a.slices);
  }
  __syncthreads();
  float4 result = splat(0);
#pragma unroll 4
  for (u32 vector = lane; vector < vectors; vector += 32) {
    float4 x = sums[vector];
    for (u32 slice = 1; slice < a.slices; ++slice) x = x + sums[slice * vectors + vector];
    const auto row = [&](u32 i) { return load4_if(i < rows, weights + i * a.weights_pitch + vector * 4); };
    result = make_float4(dot_add(x, row(0), result.x), dot_add(x, row(1), result.y), dot_add(x, row(2), result.z),
                         dot_add(x, row(3), result.w));
  }
  result = multiply_add(sum_lanes(result, 1), splat(1.0F / static_cast<float>(a.pixels)), bias);
  if (lane == 0 && works) finish_one(a.epilogue, result, locate(a.epilogue, image, 0, 0, channel));
}

}  // namespace iw::kernels
