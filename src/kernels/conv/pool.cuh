#pragma once

#include "kernels/common/general.cuh"
#include "kernels/conv/direct.cuh"

namespace iw::kernels {

/// Any pool of up to three axes, with a thread for each output.
IW_DEVICE void pool(const PoolArguments& a) {
  await_inputs();
  const Slide &z = a.slides[0], &y = a.slides[1], &x = a.slides[2];
  for_each_index(a.count, [&](i64 index) {
    i64 plane = index;
    int first[kMostPoolAxes];
    int padded = 1;
    IW_EACH(i, kMostPoolAxes) {
      const int axis = kMostPoolAxes - 1 - i;
      const auto position = static_cast<int>(plane % a.positions[axis]);
      plane /= a.positions[axis];
      first[axis] = position * a.slides[axis].stride - a.slides[axis].pad;
      padded *= padded_taps(a.slides[axis], position);
    }
    const i64 origin = plane * z.size * y.size * x.size;
    float result = a.pooling == Pooling::kMax ? -INFINITY : 0;
    i64 best = -1;
    int count = 0;
    for (int tap = 0; tap < z.kernel * y.kernel * x.kernel; ++tap) {
      const int k = first[0] + tap / (y.kernel * x.kernel) * z.dilation;
      const int j = first[1] + tap / x.kernel % y.kernel * y.dilation;
      const int i = first[2] + tap % x.kernel * x.dilation;
      if (!inside(k, z.size) || !inside(j, y.size) || !inside(i, x.size)) continue;
      const i64 at = origin + (i64{k} * y.size + j) * x.size + i;
      const float value = as_float(cast(load_scalar(a.input, at, a.type), a.type, Type::kFloat));
      if (count++ == 0 || value > result) best = a.column_major ? origin + (i64{i} * y.size + j) * z.size + k : at;
      result = a.pooling == Pooling::kMax ? larger(result, value) : result + value;
    }
    if (a.pooling == Pooling::kMean) result /= static_cast<float>(count);
    if (a.pooling == Pooling::kPaddedMean) result /= static_cast<float>(padded);
    store_scalar(a.output, index, a.type, cast_real(result, a.type));
    if (a.indices) a.indices[index] = best;
  });
}

}  // namespace iw::kernels
