#pragma once

#include "kernels/common/general.cuh"
#include "kernels/common/walk.cuh"
#include "kernels/resample/arguments.hpp"

namespace iw::kernels {

/// In the specification's own order of operations, since nearest pixels depend on how ties are rounded.
IW_DEVICE float source_coordinate(Coordinates coordinates, const Ruler& r, u32 position) {
  const auto x = static_cast<float>(position);
  const auto last = static_cast<float>(r.from - 1);
  const auto last_output = static_cast<float>(r.to - 1);
  if (coordinates == Coordinates::kAlignCorners) return r.to > 1 ? x * last / last_output : 0;
  if (coordinates == Coordinates::kCrop) {
    return r.to > 1 ? __fmul_rn(r.start, last) + x * (r.end - r.start) * last / last_output
                    : 0.5F * (r.start + r.end) * last;
  }
  const float scaled = (coordinates == Coordinates::kAsymmetric ? x : x + 0.5F) / r.scale;
  if (coordinates == Coordinates::kAsymmetric || coordinates == Coordinates::kTfHalfPixel) return scaled;
  if (coordinates == Coordinates::kSymmetric) {
    const auto from = static_cast<float>(r.from);
    return from / 2 * (1 - static_cast<float>(r.to) / (r.scale * from)) + scaled - 0.5F;
  }
  return coordinates == Coordinates::kPytorchHalfPixel && r.to == 1 ? 0 : scaled - 0.5F;
}

IW_DEVICE float clamped(float at, int size) {
  return fminf(fmaxf(at, 0), static_cast<float>(size - 1));
}

IW_DEVICE int nearest(Rounding rounding, float at, int size) {
  const float below = floorf(at);
  const float past = at - below;
  const bool up = rounding == Rounding::kCeil     ? past > 0
                  : rounding == Rounding::kHalfUp ? past >= 0.5F
                                                  : rounding == Rounding::kHalfDown && past > 0.5F;
  return min(static_cast<int>(clamped(up ? below + 1 : below, size)), size - 1);
}

/// Keys's cubic kernel.
IW_DEVICE float cubic_weight(float distance, float a) {
  const float d = fabsf(distance);
  if (d >= 2) return 0;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

/// The two rows or columns that a position lies between.
struct Between {
  IW_DEVICE Between(const Filter& filter, const Ruler& ruler, u32 position) {
    const float at = clamped(source_coordinate(filter.coordinates, ruler, position), ruler.from);
    const bool blends = filter.interpolation != Interpolation::kNearest;
    const int first = blends ? static_cast<int>(at) : nearest(filter.rounding, at, ruler.from);
    IW_EACH(i, 2) taps[i] = min(first + i, ruler.from - 1);
    share = at - static_cast<float>(first);
  }

  IW_DEVICE float4 blend(float4 first, float4 second) const {
    return multiply_add(first, splat(1 - share), second * splat(share));
  }

  int taps[2];
  float share;
};

/// The input's pixels around one of the output's.
template <typename T>
class Corners {
 public:
  IW_DEVICE Corners(const ResizeImageArguments& a, u32 image, const Between& y, const Between& x) : y_(y), x_(x) {
    IW_EACH(i, 4) {
      const u32 pixel = (image * a.y.from + y.taps[i / 2]) * a.x.from + x.taps[i % 2];
      pixels_[i] = static_cast<const T*>(a.input) + std::size_t{pixel} * a.pitch;
    }
  }

  template <bool kBlends>
  IW_DEVICE float4 sample(u32 channel, bool present) const {
    const auto corner = [&](int which) { return load4_if(present, pixels_[which] + channel); };
    return kBlends ? y_.blend(x_.blend(corner(0), corner(1)), x_.blend(corner(2), corner(3))) : corner(0);
  }

 private:
  Between y_;
  Between x_;
  const T* pixels_[4];
};

template <typename T>
IW_DEVICE void resize_image(const ResizeImageArguments& a) {
  const Place at = place_of(a.walk);
  const Corners<T> corners(a, at.image, {a.filter, a.y, at.y}, {a.filter, a.x, at.x});
  await_inputs();
  if (!at.valid) return;
  const u32 gap = a.walk.vectors * 4;
#pragma unroll 1
  for (u32 first = at.channel; first < a.channels; first += 2 * gap) {
    float4 values[2];
    if (a.filter.interpolation == Interpolation::kNearest) {
      IW_EACH(i, 2) values[i] = corners.template sample<false>(first + i * gap, first + i * gap < a.channels);
    } else {
      IW_EACH(i, 2) values[i] = corners.template sample<true>(first + i * gap, first + i * gap < a.channels);
    }
    finish(a.epilogue, values, Comb{locate(a.epilogue, at.image, at.y, at.x, first), gap, a.channels});
  }
}

/// For masks, flows and pictures, whose few channels cannot share the cost of a pixel: its rows share that of a column.
template <typename T>
IW_DEVICE void resize_strips(const ResizeImageArguments& a) {
  const Place at = place_of(a.walk);
  const Between x(a.filter, a.x, at.x);
  const u32 top = at.y * kResizeStrip;
  const auto corners = [&](u32 i) { return Corners<T>(a, at.image, {a.filter, a.y, top + i}, x); };
  await_inputs();
  if (!at.valid) return;
  float4 values[kResizeStrip];
  if (a.filter.interpolation == Interpolation::kNearest) {
    IW_EACH(i, kResizeStrip) values[i] = corners(i).template sample<false>(at.channel, true);
  } else {
    IW_EACH(i, kResizeStrip) values[i] = corners(i).template sample<true>(at.channel, true);
  }
  finish(a.epilogue, values,
         strip_of<1, kResizeStrip>(a.epilogue, locate(a.epilogue, at.image, top, at.x, at.channel), 1));
}

/// Any filter along one axis. All but the nearest need floats.
IW_DEVICE void resize_axis(const ResizeAxisArguments& a) {
  const Filter& filter = a.filter;
  const int size = a.ruler.from;
  const bool cubic = filter.interpolation == Interpolation::kCubic;
  const float sharpness = filter.antialias ? fminf(a.ruler.scale, 1) : 1;
  const float reach = fminf((cubic ? 2.0F : 1.0F) / sharpness, 4.0F * static_cast<float>(size));
  await_inputs();
  for_each_index(a.space.count, [&](i64 index) {
    const auto offsets = offsets_at(a.space, index);
    float at = source_coordinate(filter.coordinates, a.ruler, static_cast<u32>(offsets.of[2]));
    if (filter.coordinates == Coordinates::kCrop && !(at >= 0 && at <= static_cast<float>(size - 1))) {
      return store_scalar(a.output, offsets.of[0], a.type, cast_real(a.outside, a.type));
    }
    if (filter.interpolation == Interpolation::kNearest) {
      return move_element(a.output, offsets.of[0], a.input, offsets.of[1] + nearest(filter.rounding, at, size) * a.step,
                          bytes_of(a.type));
    }
    at = cubic || filter.antialias ? fminf(fmaxf(at, -1), static_cast<float>(size)) : clamped(at, size);
    float sum = 0;
    float total = 0;
    for (auto tap = static_cast<i64>(floorf(at - reach)) + 1; tap <= static_cast<i64>(at + reach); ++tap) {
      if (filter.excludes_outside && (tap < 0 || tap >= size)) continue;
      const float distance = (static_cast<float>(tap) - at) * sharpness;
      const float weight = cubic ? cubic_weight(distance, filter.cubic) : fmaxf(1 - fabsf(distance), 0);
      const i64 source = tap < 0 ? 0 : tap < size ? tap : size - 1;
      sum = fmaf(weight, load_real(a.input, offsets.of[1] + source * a.step, a.type), sum);
      total += weight;
    }
    store_real(a.output, offsets.of[0], a.type, filter.antialias || filter.excludes_outside ? sum / total : sum);
  });
}

}  // namespace iw::kernels
