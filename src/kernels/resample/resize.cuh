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

template <typename T>
IW_DEVICE void resize_image(const ResizeImageArguments& a) {
  const Place at = place_of(a.walk);
  const float y = clamped(source_coordinate(a.filter.coordinates, a.y, at.y), a.y.from);
  const float x = clamped(source_coordinate(a.filter.coordinates, a.x, at.x), a.x.from);
  const bool blends = a.filter.interpolation != Interpolation::kNearest;
  const int top = blends ? static_cast<int>(y) : nearest(a.filter.rounding, y, a.y.from);
  const int left = blends ? static_cast<int>(x) : nearest(a.filter.rounding, x, a.x.from);
  const T* corners[4];
  IW_EACH(i, 4) {
    const u32 pixel =
        (at.image * a.y.from + min(top + i / 2, a.y.from - 1)) * a.x.from + min(left + i % 2, a.x.from - 1);
    corners[i] = static_cast<const T*>(a.input) + std::size_t{pixel} * a.pitch;
  }
  const auto blend = [](float4 first, float4 second, float share) {
    return multiply_add(first, splat(1 - share), second * splat(share));
  };
  await_inputs();
  if (!at.valid) return;
  const u32 gap = a.walk.vectors * 4;
#pragma unroll 1
  for (u32 first = at.channel; first < a.channels; first += 2 * gap) {
    float4 values[2];
    const auto corner = [&](int which, int i) {
      return load4_if(first + i * gap < a.channels, corners[which] + first + i * gap);
    };
    IW_EACH(i, 2) values[i] = corner(0, i);
    if (blends) {
      const float across = x - static_cast<float>(left);
      IW_EACH(i, 2) {
        values[i] = blend(blend(values[i], corner(1, i), across), blend(corner(2, i), corner(3, i), across),
                          y - static_cast<float>(top));
      }
    }
    finish(a.epilogue, values, Comb{locate(a.epilogue, at.image, at.y, at.x, first), gap, a.channels});
  }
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
