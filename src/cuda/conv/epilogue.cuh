#pragma once

#include "cuda/conv/device.cuh"

namespace iw::cuda::conv {

/// Four channels of one output pixel.
struct Site {
  u32 image;
  u32 pixel;
  u32 residual_pixel;
  u32 channel;
  bool valid;
};

IW_DEVICE u32 source_pixel(const Source& source, u32 image, u32 y, u32 x) {
  return image * source.image_stride + quotient(y, source.up_y) * source.row_stride +
         quotient(x, source.up_x) * source.column_stride;
}

template <typename T>
IW_DEVICE float4 load_pixel(const void* data, u32 pitch, u32 pixel, u32 channel) {
  return load4(static_cast<const T*>(data) + static_cast<std::size_t>(pixel) * pitch + channel);
}

IW_DEVICE Site locate(const Epilogue& e, u32 image, u32 y, u32 x, u32 channel) {
  return {image, (image * e.height + y) * e.width + x, e.residual.data ? source_pixel(e.residual, image, y, x) : 0,
          channel, y < e.height && x < e.width};
}

template <int kCount, typename Function>
IW_DEVICE void transform(const float4 (&from)[kCount], float4 (&to)[kCount], Function f) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) to[i] = make_float4(f(from[i].x), f(from[i].y), f(from[i].z), f(from[i].w));
}

template <int kCount>
IW_DEVICE void activate(const Epilogue& e, float4 (&values)[kCount], const Site (&sites)[kCount]) {
  const Activation& a = e.activation;
  if (a.curve == Curve::kNone) return;
  float4 g[kCount];
  transform(values, g, [&](float x) { return fmaf(x, a.inner[1], a.inner[0]); });
  if (a.curve == Curve::kClamp) {
    transform(g, g, [&](float u) { return smaller(larger(u, a.low), a.high); });
  } else {
    if (a.curve == Curve::kSigmoid) {
      transform(g, g, [](float u) { return __fdividef(1.0F, 1.0F + __expf(-u)); });
    } else if (a.curve == Curve::kLeaky) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const float4 u = g[i];
        const float4 low = u * (e.slopes && sites[i].valid ? load_weights(e.slopes + sites[i].channel) : splat(a.low));
        g[i] = make_float4(u.x < 0 ? low.x : u.x, u.y < 0 ? low.y : u.y, u.z < 0 ? low.z : u.z, u.w < 0 ? low.w : u.w);
      }
    } else if (a.curve == Curve::kErf) {
      transform(g, g, [](float u) { return erff(u); });
    } else {
      if (a.inner[3] != 0 || a.inner[2] != 0) {
        transform(values, g,
                  [&](float x) { return fmaf(fmaf(fmaf(x, a.inner[3], a.inner[2]), x, a.inner[1]), x, a.inner[0]); });
      }
      transform(g, g, [](float u) { return tanhf(u); });
    }
    transform(g, g, [&](float f) { return fmaf(f, a.gain, a.lift); });
  }
  const bool product = a.factor[1] != 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float4 factor = multiply_add(values[i], splat(a.factor[1]), splat(a.factor[0]));
    values[i] = product ? multiply_add(factor, g[i], splat(a.offset)) : g[i];
  }
}

/// Adds the residual, applies the activation and stores. Several sites at once keep their loads in flight together.
template <typename T, int kCount>
IW_DEVICE void finish(const Epilogue& e, float4 (&values)[kCount], const Site (&sites)[kCount]) {
  float4 residuals[kCount];
  const auto add_residuals = [&] {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = values[i] + residuals[i];
  };
  if (e.residual.data) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Site& site = sites[i];
      residuals[i] =
          site.valid ? load_pixel<T>(e.residual.data, e.residual.pitch, site.residual_pixel, site.channel) : splat(0);
    }
    if (e.residual_first) add_residuals();
  }
  activate(e, values, sites);
  if (e.residual.data && !e.residual_first) add_residuals();

  T* const output = static_cast<T*>(e.output);
  if (e.planar) {
    const std::size_t plane = e.height * e.width;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Site& site = sites[i];
      if (!site.valid) continue;
      T* at = output + (static_cast<std::size_t>(site.image) * (e.channels - 1) + site.channel) * plane + site.pixel;
      if (site.channel < e.channels) store1(at, values[i].x);
      if (site.channel + 1 < e.channels) store1(at + plane, values[i].y);
      if (site.channel + 2 < e.channels) store1(at + 2 * plane, values[i].z);
      if (site.channel + 3 < e.channels) store1(at + 3 * plane, values[i].w);
    }
    return;
  }
  if (e.channels != e.pitch) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int real = static_cast<int>(e.channels) - static_cast<int>(sites[i].channel);
      const float4 v = values[i];
      values[i] = make_float4(real > 0 ? v.x : 0, real > 1 ? v.y : 0, real > 2 ? v.z : 0, real > 3 ? v.w : 0);
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const Site& site = sites[i];
    if (site.valid) store4(output + static_cast<std::size_t>(site.pixel) * e.pitch + site.channel, values[i]);
  }
}

template <typename T>
IW_DEVICE void finish_one(const Epilogue& e, float4 value, const Site& site) {
  float4 values[1] = {value};
  const Site sites[1] = {site};
  finish<T>(e, values, sites);
}

}  // namespace iw::cuda::conv
