#pragma once

#include "kernels/resample/resize.cuh"

namespace iw::kernels {

/// The pixel that a tap reads, or -1 for a zero.
IW_DEVICE int bordered(const GridArguments& a, int at, int size) {
  if (inside(at, size)) return at;
  if (a.border == Border::kZeros) return -1;
  if (a.border == Border::kEdge || size == 1) return at < 0 ? 0 : size - 1;
  const int period = 2 * (a.aligns_corners ? size - 1 : size);
  at %= period;
  if (at < 0) at += period;
  return at < size ? at : period - at - (a.aligns_corners ? 0 : 1);
}

template <int kAxes, int kTaps>
IW_DEVICE void sample_point(const GridArguments& a, i64 output, i64 image, i64 point) {
  int pixels[kAxes][kTaps];
  float weights[kAxes][kTaps];
  IW_EACH(axis, kAxes) {
    const float given = load_real(a.grid, point + axis * a.grid_step, a.grid_type);
    const auto size = static_cast<float>(a.sizes[axis]);
    const float at = a.in_pixels        ? given
                     : a.aligns_corners ? (given + 1) / 2 * (size - 1)
                                        : (__fmul_rn(given + 1, size) - 1) / 2;
    const float first = kTaps == 1 ? rintf(at) : floorf(at) - (kTaps / 2 - 1);
    IW_EACH(tap, kTaps) {
      const float distance = at - first - tap;
      pixels[axis][tap] = bordered(a, static_cast<int>(fminf(fmaxf(first, -1e9F), 1e9F)) + tap, a.sizes[axis]);
      weights[axis][tap] = kTaps == 1   ? 1
                           : kTaps == 2 ? (tap == 0 ? 1 - distance : at - first)
                                        : cubic_weight(distance, -0.75F);
    }
  }
#pragma unroll 1
  for (int channel = 0; channel < a.channels; ++channel, output += a.output_step, image += a.input_step) {
    const auto weighted = [&](const auto* input) {
      float sum = 0;
      IW_EACH(corner, kTaps * kTaps * (kAxes == 3 ? kTaps : 1)) {
        i64 offset = 0;
        float weight = 1;
        bool present = true;
        int rest = corner;
        IW_EACH(axis, kAxes) {
          present &= pixels[axis][rest % kTaps] >= 0;
          offset += pixels[axis][rest % kTaps] * a.strides[axis];
          weight *= weights[axis][rest % kTaps];
          rest /= kTaps;
        }
        std::remove_cvref_t<decltype(*input)> value{};
        if (present) value = input[offset];
        sum = fmaf(weight, load1(&value), sum);
      }
      return sum;
    };
    store_real(a.output, output, a.type,
               a.type == Type::kHalf ? weighted(static_cast<const __half*>(a.input) + image)
                                     : weighted(static_cast<const float*>(a.input) + image));
  }
}

template <int kAxes, int kTaps>
IW_DEVICE void sample_grid(const GridArguments& a) {
  await_inputs();
  for_each_index(a.space.count, [&](i64 index) {
    const auto offsets = offsets_at(a.space, index);
    sample_point<kAxes, kTaps>(a, offsets.of[0], offsets.of[1], offsets.of[2]);
  });
}

IW_DEVICE void align_regions(const RoiArguments& a) {
  await_inputs();
  for_each_index(a.count, [&](i64 index) {
    const auto column = static_cast<float>(index % a.width);
    const auto row = static_cast<float>(index / a.width % a.height);  // NOLINT(bugprone-integer-division)
    const i64 plane = index / a.width / a.height;
    const i64 image = a.images[plane / a.sizes[1]];
    a.output[index] = 0;
    if (image < 0 || image >= a.sizes[0]) return report(a.fault);
    const float* const region = a.regions + plane / a.sizes[1] * 4;
    const auto edge = [&](int i) { return region[i] * a.scale - (a.half_pixel ? 0.5F : 0); };
    const float least = a.half_pixel ? -INFINITY : 1;
    const float bin_width = fmaxf(edge(2) - edge(0), least) / static_cast<float>(a.width);
    const float bin_height = fmaxf(edge(3) - edge(1), least) / static_cast<float>(a.height);
    // A region far larger than any image must not hang the GPU.
    const auto samples = [&](float bin) {
      return a.samples > 0 ? a.samples : static_cast<int>(fminf(fmaxf(ceilf(bin), 0), 4096));
    };
    const int across = samples(bin_width);
    const int down = samples(bin_height);
    const i64 origin = image * a.strides[0] + plane % a.sizes[1] * a.strides[1];

    float result = 0;
    for (int i = 0; i < across * down; ++i) {
      const int sample_row = i / across;
      float y =
          edge(1) + row * bin_height + (static_cast<float>(sample_row) + 0.5F) * bin_height / static_cast<float>(down);
      float x = edge(0) + column * bin_width +
                (static_cast<float>(i % across) + 0.5F) * bin_width / static_cast<float>(across);
      float value = 0;
      if (y >= -1 && y <= static_cast<float>(a.sizes[2]) && x >= -1 && x <= static_cast<float>(a.sizes[3])) {
        y = clamped(y, a.sizes[2]);
        x = clamped(x, a.sizes[3]);
        IW_EACH(corner, 4) {
          const float weight = (corner / 2 != 0 ? y - floorf(y) : 1 - (y - floorf(y))) *
                               (corner % 2 != 0 ? x - floorf(x) : 1 - (x - floorf(x)));
          const i64 at = min(static_cast<int>(y) + corner / 2, a.sizes[2] - 1) * a.strides[2] +
                         min(static_cast<int>(x) + corner % 2, a.sizes[3] - 1) * a.strides[3];
          const float term = weight * load_real(a.input, origin + at, a.type);
          value = !a.takes_max ? value + term : corner == 0 ? term : larger(value, term);
        }
      }
      result = !a.takes_max ? result + value : i == 0 ? value : larger(result, value);
    }
    a.output[index] = a.takes_max || across * down == 0 ? result : result / static_cast<float>(across * down);
  });
}

IW_DEVICE void fourier_pass(const FourierArguments& a) {
  const i64 made = a.done * a.radix;
  await_inputs();
  for_each_index(a.count, [&](i64 index) {
    const i64 frequency = index % a.length % made;
    const i64 first = index - index % a.length + index % a.length / made * a.done + frequency % a.done;
    float real = 0;
    float imaginary = 0;
    for (i64 i = 0, turn = 0; i < a.radix; ++i) {
      const float* const term = a.input + 2 * (first + i * (a.length / a.radix));
      const float angle =
          a.sign * 2 * static_cast<float>(2 * turn > made ? turn - made : turn) / static_cast<float>(made);
      const float cosine = cospif(angle);
      const float sine = sinpif(angle);
      real += term[0] * cosine - term[1] * sine;
      imaginary += term[0] * sine + term[1] * cosine;
      turn += frequency - (turn + frequency >= made ? made : 0);
    }
    a.output[2 * index] = real * a.scale;
    a.output[2 * index + 1] = imaginary * a.scale;
  });
}

}  // namespace iw::kernels
