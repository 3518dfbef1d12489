#pragma once

// The layers that are bound by memory. A thread works on vectors of four channels.

#include "cuda/conv/epilogue.cuh"

namespace iw::cuda::conv {

struct Place {
  u32 image;
  u32 y;
  u32 x;
  u32 channel;
  bool valid;
};

IW_DEVICE Place place_of(const Walk& walk) {
  u32 item = blockIdx.x * blockDim.x + threadIdx.x;
  const bool exists = item < walk.items;
  const u32 lane = peel(item, walk.lanes);
  const u32 row = peel(item, walk.band);
  const u32 x = peel(item, walk.columns);
  const u32 y = peel(item, walk.bands) * walk.band.value + row;
  const u32 image = peel(item, walk.images);
  const u32 vector = item * walk.lanes.value + lane;
  return {image, y, x, vector * 4, exists && vector < walk.vectors};
}

/// A square, undilated depthwise window. Each thread makes kRows strips of outputs from inputs that it loads once.
/// More than one row needs a vertical stride of 1.
template <typename T, int kSize, int kStride, int kRows>
IW_DEVICE void depthwise(const WindowArguments& a) {
  constexpr int kSpan = (kDepthwiseStrip - 1) * kStride + kSize;
  const Epilogue& e = a.epilogue;
  const Place at = place_of(a.walk);
  const u32 y = at.y * kRows;
  const u32 x = at.x * kDepthwiseStrip;
  const bool works = at.valid && y < e.height;
  float4 sums[kRows * kDepthwiseStrip];
  if (works) {
    for (float4& sum : sums) sum = load_weights(a.bias + at.channel);
    // Prefetches of one line queue at L2, even if it is in L1. In a large grid that costs more than they save.
    for (u32 tap = threadIdx.x / a.walk.lanes.value % 8; tap < kSize * kSize && gridDim.x < 256; tap += 8) {
      prefetch(a.weights + tap * e.pitch + at.channel);
    }
  }
  await_inputs();
  if (!works) return;

  const int top = static_cast<int>(y) * a.y.stride - a.y.pad;
  const int left = static_cast<int>(x) * kStride - a.x.pad;
  const T* const input = static_cast<const T*>(a.input) + at.channel;
#pragma unroll
  for (int r = 0; r < kSize + kRows - 1; ++r) {
    const u32 first_pixel = (at.image * a.y.size + top + r) * a.x.size + left;
    float4 line[kSpan];
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      const bool present = inside(top + r, a.y.size) && inside(left + i, a.x.size);
      line[i] = present ? load_pixel<T>(input, a.pitch, first_pixel + i, 0) : splat(0);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (r < row || r - row >= kSize) continue;
#pragma unroll
      for (int k = 0; k < kSize; ++k) {
        const float4 weight = load_weights(a.weights + at.channel + ((r - row) * kSize + k) * e.pitch);
#pragma unroll
        for (int i = 0; i < kDepthwiseStrip; ++i) {
          float4& sum = sums[row * kDepthwiseStrip + i];
          sum = multiply_add(line[i * kStride + k], weight, sum);
        }
      }
    }
  }
#pragma unroll 1
  for (int row = 0; row < kRows; ++row) {
    float4 values[kDepthwiseStrip];
    Site sites[kDepthwiseStrip];
#pragma unroll
    for (int i = 0; i < kDepthwiseStrip; ++i) {
      values[i] = sums[i];
      sums[i] = sums[(kRows - 1) * kDepthwiseStrip + i];
      sites[i] = locate(e, at.image, y + row, x + i, at.channel);
    }
    static_assert(kRows <= 2);
    finish<T>(e, values, sites);
  }
}

/// Pooling, and any depthwise window.
template <typename T>
IW_DEVICE void window(const WindowArguments& a) {
  const Epilogue& e = a.epilogue;
  const Place at = place_of(a.walk);
  await_inputs();
  if (!at.valid || at.y >= e.height) return;
  const bool weighted = a.reduction == Reduction::kWeighted;
  const bool largest = a.reduction == Reduction::kMax;
  const float nothing = largest ? -INFINITY : 0.0F;
  float4 result = weighted ? load_weights(a.bias + at.channel) : splat(nothing);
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
        line[i] = present ? load_pixel<T>(a.input, a.pitch, first_pixel + x, at.channel) : splat(nothing);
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
              multiply_add(v, load_weights(a.weights + (r * a.x.kernel + first + i) * e.pitch + at.channel), result);
        }
      }
    }
  }
  if (a.reduction == Reduction::kPaddedMean) count = a.y.kernel * a.x.kernel;
  if (!weighted && !largest) result = result * splat(1.0F / static_cast<float>(count));
  finish_one<T>(e, result, locate(e, at.image, at.y, at.x, at.channel));
}

struct Neighbours {
  u32 first;
  u32 second;
  float share;  // of the second
};

IW_DEVICE Neighbours neighbours(const Ruler& ruler, u32 coordinate) {
  const float exact = fmaf(static_cast<float>(coordinate), ruler.step, ruler.start);
  const float at = fminf(fmaxf(exact, 0), static_cast<float>(ruler.size - 1));
  const u32 last = ruler.size - 1;
  const u32 first = min(static_cast<u32>(at), last);
  return {first, min(first + 1, last), at - static_cast<float>(first)};
}

template <typename T>
IW_DEVICE void bilinear(const BilinearArguments& a) {
  const Place at = place_of(a.walk);
  await_inputs();
  if (!at.valid) return;
  const Neighbours y = neighbours(a.y, at.y);
  const Neighbours x = neighbours(a.x, at.x);
  const auto blend = [](float4 first, float4 second, float share) {
    return multiply_add(first, splat(1 - share), second * splat(share));
  };
  const auto along = [&](u32 row) {
    const u32 pixel = (at.image * a.y.size + row) * a.x.size;
    return blend(load_pixel<T>(a.input, a.pitch, pixel + x.first, at.channel),
                 load_pixel<T>(a.input, a.pitch, pixel + x.second, at.channel), x.share);
  };
  finish_one<T>(a.epilogue, blend(along(y.first), along(y.second), y.share),
                locate(a.epilogue, at.image, at.y, at.x, at.channel));
}

/// Element by element: gates, upsampling, concatenation, scales, and changes of layout.
template <typename T>
IW_DEVICE void map(const MapArguments& a) {
  const MapTerm& term = a.terms[blockIdx.y];
  const Place at = place_of(term.walk);
  await_inputs();
  if (!at.valid) return;
  float4 value;
  if (term.planes != 0) {
    const std::size_t plane = a.epilogue.height * a.epilogue.width;
    const T* first = static_cast<const T*>(term.value.data) + static_cast<std::size_t>(at.image) * term.planes * plane +
                     at.y * a.epilogue.width + at.x;
    const auto load = [&](u32 channel) { return channel < term.planes ? load1(first + channel * plane) : 0.0F; };
    value = make_float4(load(at.channel), load(at.channel + 1), load(at.channel + 2), load(at.channel + 3));
  } else {
    const auto load = [&](const Source& source) {
      return load_pixel<T>(source.data, source.pitch, source_pixel(source, at.image, at.y, at.x), at.channel);
    };
    value = load(term.value);
    if (term.gate.data) value = value * load(term.gate);
  }
  const u32 channel = term.first_channel + at.channel;
  if (a.scale) value = multiply_add(value, load_weights(a.scale + channel), load_weights(a.bias + channel));
  finish_one<T>(a.epilogue, value, locate(a.epilogue, at.image, at.y, at.x, channel));
}

template <typename T>
IW_DEVICE float4 sum_pixels(const void* input, u32 pitch, u32 channel, u32 first, u32 end, u32 step) {
  constexpr int kTogether = 8;
  float4 sum = splat(0);
  for (; first < end; first += kTogether * step) {
    float4 values[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      values[i] = first + i * step < end ? load_pixel<T>(input, pitch, first + i * step, channel) : splat(0);
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) sum = sum + values[i];
  }
  return sum;
}

/// Sums over the lanes of a warp that are a multiple of `apart` apart.
IW_DEVICE float4 sum_lanes(float4 v, int apart) {
#pragma unroll
  for (int mask = 16; mask >= apart; mask /= 2) {
    v = v + make_float4(__shfl_xor_sync(~0U, v.x, mask), __shfl_xor_sync(~0U, v.y, mask),
                        __shfl_xor_sync(~0U, v.z, mask), __shfl_xor_sync(~0U, v.w, mask));
  }
  return v;
}

template <typename T>
IW_DEVICE void mean(const MeanArguments& a) {
  auto* const warp_sums = reinterpret_cast<float4*>(shared_bytes());
  u32 image = blockIdx.x;
  const u32 part = peel(image, a.parts);
  const u32 lane = threadIdx.x % kMeanLanes;
  const u32 channel = (blockIdx.y * kMeanLanes + lane) * 4;
  const bool works = channel < a.epilogue.pitch;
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
  finish_one<T>(a.epilogue, sum * splat(scale), locate(a.epilogue, image, 0, part, channel));
}

/// A 1x1 convolution of pooled images, as in squeeze-and-excite. Each warp makes four channels.
template <typename T>
IW_DEVICE void dense(const DenseArguments& a) {
  auto* const sums = reinterpret_cast<float4*>(shared_bytes());
  const u32 vectors = a.vectors.value;
  const u32 lane = threadIdx.x % 32;
  u32 image = blockIdx.x;
  const u32 channel = (peel(image, a.image_blocks) * (kBlockThreads / 32) + threadIdx.x / 32) * 4;
  const bool works = channel < a.epilogue.pitch;
  const float* const weights = a.weights + (works ? static_cast<std::size_t>(channel) * vectors * 4 : 0);
  for (u32 i = lane * 8; i < vectors * 16; i += 32 * 8) prefetch(weights + i);
  const float4 bias = works ? load_weights(a.bias + channel) : splat(0);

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
    const auto row = [&](u32 i) { return load_weights(weights + (i * vectors + vector) * 4); };
    result = make_float4(dot_add(x, row(0), result.x), dot_add(x, row(1), result.y), dot_add(x, row(2), result.z),
                         dot_add(x, row(3), result.w));
  }
  result = multiply_add(sum_lanes(result, 1), splat(1.0F / static_cast<float>(a.pixels)), bias);
  if (lane == 0 && works) finish_one<T>(a.epilogue, result, locate(a.epilogue, image, 0, 0, channel));
}

}  // namespace iw::cuda::conv
