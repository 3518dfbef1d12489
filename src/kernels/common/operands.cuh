#pragma once

// Loads and stores a thread's vectors of an `Operand`. They are an array of points, or one of the evenly spaced kinds,
// which cost one address for all.

#include "kernels/common/device.cuh"
#include "kernels/common/machine.hpp"

namespace iw::kernels {

/// Four elements of the work. `along` is the first one's place on the axis that vectors lie along.
template <int kAxes>
struct Point {
  u32 at[kAxes];
  u32 along;
  bool valid;
};

/// Four channels of one pixel.
using Site = Point<4>;

/// Points an operand's `leap` apart.
template <int kAxes>
struct Run {
  Point<kAxes> first;
  int count;
};

/// Sites `gap` apart on one axis of the image. `present` has a bit for each.
template <int kAxis>
struct Strip {
  Site first;
  u32 gap;
  u32 present;
};

/// Sites of one pixel, `gap` channels apart and below `end`.
struct Comb {
  Site first;
  u32 gap;
  u32 end;
};

/// How many elements lie between the i-th vector and `length`. None, if it is outside the work.
template <int kAxes>
IW_DEVICE int left_of(const Point<kAxes>* points, int i, u32 length) {
  return points[i].valid ? static_cast<int>(length - points[i].along) : 0;
}
template <int kAxes>
IW_DEVICE int left_of(const Run<kAxes>& run, int i, u32 length) {
  return i < run.count ? static_cast<int>(length - run.first.along) : 0;
}
template <int kAxis>
IW_DEVICE int left_of(const Strip<kAxis>& strip, int i, u32 length) {
  return (strip.present >> i & 1U) != 0 ? static_cast<int>(length - strip.first.along) : 0;
}
IW_DEVICE int left_of(const Comb& comb, int i, u32 length) {
  const int first = comb.first.valid ? static_cast<int>(min(length, comb.end) - comb.first.along) : 0;
  return first - i * static_cast<int>(comb.gap);
}

template <int kAxes>
IW_DEVICE i64 offset_of(const Operand<kAxes>& operand, const Point<kAxes>& point) {
  i64 offset = 0;
  IW_EACH(axis, kAxes) offset += i64{static_cast<int>(point.at[axis])} * operand.strides[axis];
  return offset;
}

// Offsets are made before any branch, or the compiler would make them again for each vector.
struct EvenOffsets {
  i64 first;
  i64 across;
  int gap;  // in the operand's steps

  template <typename T>
  IW_DEVICE auto in(T* data, int step) const {
    return [origin = data + first, hop = across + i64{gap} * step](int i) { return origin + i * hop; };
  }
};

template <int kCount>
struct ListedOffsets {
  i64 each[kCount];

  template <typename T>
  IW_DEVICE auto in(T* data, int /*step*/) const {
    return [this, data](int i) { return data + each[i]; };
  }
};

template <int kAxes, int kCount>
IW_DEVICE ListedOffsets<kCount> offsets_of(const Operand<kAxes>& operand, const Point<kAxes> (&points)[kCount]) {
  ListedOffsets<kCount> offsets;
  IW_EACH(i, kCount) offsets.each[i] = offset_of(operand, points[i]);
  return offsets;
}
template <int kAxes>
IW_DEVICE EvenOffsets offsets_of(const Operand<kAxes>& operand, const Run<kAxes>& run) {
  return {offset_of(operand, run.first), operand.leap, 0};
}
template <int kAxis>
IW_DEVICE EvenOffsets offsets_of(const Operand<4>& operand, const Strip<kAxis>& strip) {
  return {offset_of(operand, strip.first), i64{static_cast<int>(strip.gap)} * operand.strides[kAxis], 0};
}
IW_DEVICE EvenOffsets offsets_of(const Operand<4>& operand, const Comb& comb) {
  return {offset_of(operand, comb.first), 0, static_cast<int>(comb.gap)};
}

/// All are asked for before any is converted, so that they travel together.
template <typename T, typename Offsets, typename Points, int kCount>
IW_DEVICE void load_vectors(const void* data, const Offsets& offsets, u32 length, const Points& points,
                            float4 (&to)[kCount]) {
  const auto at = offsets.in(static_cast<const T*>(data), 1);
  Vector<T> loaded[kCount] = {};
  IW_EACH(i, kCount) {
    const auto* const from = reinterpret_cast<const Vector<T>*>(at(i));
    if (left_of(points, i, length) > 0) loaded[i] = *from;
  }
  IW_EACH(i, kCount) to[i] = widened(loaded[i]);
}

template <typename T, int kAxes, typename Offsets, typename Points, int kCount>
IW_DEVICE void load_as(const Operand<kAxes>& source, const Offsets& offsets, u32 length, const Points& points,
                       float4 (&to)[kCount]) {
  if (source.spacing == Spacing::kVector) return load_vectors<T>(source.data, offsets, length, points, to);
  const auto at = offsets.in(static_cast<const T*>(source.data), source.step);
  length = opaque(length);
  T loaded[kCount][4] = {};
  IW_EACH(i, kCount) {
    const T* from = at(i);
    IW_EACH(k, 4) {
      if (left_of(points, i, length) > k) loaded[i][k] = *from;
      from += source.step;
    }
  }
  IW_EACH(i, kCount) {
    to[i] = make_float4(load1(loaded[i]), load1(loaded[i] + 1), load1(loaded[i] + 2), load1(loaded[i] + 3));
  }
}

template <bool kBytes, int kAxes, typename Points, int kCount>
IW_DEVICE void load_operand(const Operand<kAxes>& source, u32 length, const Points& points, float4 (&to)[kCount]) {
  const auto offsets = offsets_of(source, points);
  if (source.type == Type::kHalf) return load_as<__half>(source, offsets, length, points, to);
  if constexpr (kBytes) {
    if (source.type != Type::kFloat) return load_as<u8>(source, offsets, length, points, to);
  }
  load_as<float>(source, offsets, length, points, to);
}

/// The program loads its sources one after another. This lets their first trips to memory overlap.
template <int kCount, int kAxes, typename Points>
IW_DEVICE void prefetch_sources(const Machine<kAxes>& m, const Points& points) {
#pragma unroll 1
  for (u32 index = 0; m.prefetched >> index != 0; ++index) {
    if ((m.prefetched >> index & 1U) == 0) continue;
    const Operand<kAxes>& source = m.sources[index];
    const auto offsets = offsets_of(source, points);
    const auto fetch = [&](const auto* data) {
      const auto at = offsets.in(data, source.step);
      IW_EACH(i, kCount) {
        const void* const from = at(i);
        if (left_of(points, i, m.length) > 0) prefetch(from);
      }
    };
    if (source.type == Type::kHalf) fetch(static_cast<const __half*>(source.data));
    if (source.type == Type::kFloat) fetch(static_cast<const float*>(source.data));
  }
}

template <typename T, int kAxes, typename Offsets, typename Points, int kCount>
IW_DEVICE void store_as(const Machine<kAxes>& m, const Offsets& offsets, const Points& points,
                        const float4 (&values)[kCount]) {
  T* const data = static_cast<T*>(m.output.data);
  if (m.output.spacing == Spacing::kVector) {
    const auto at = offsets.in(data, 1);
    IW_EACH(i, kCount) {
      T* const to = at(i);
      if (left_of(points, i, m.padded) > 0) store4(to, values[i]);
    }
    return;
  }
  const auto at = offsets.in(data, m.output.step);
  IW_EACH(i, kCount) {
    const float elements[4] = {values[i].x, values[i].y, values[i].z, values[i].w};
    T* to = at(i);
    IW_EACH(k, 4) {
      if (left_of(points, i, m.length) > k) store1(to, elements[k]);
      to += m.output.step;
    }
  }
}

template <bool kBytes, int kAxes, typename Points, int kCount>
IW_DEVICE void store_output(const Machine<kAxes>& m, const Points& points, float4 (&values)[kCount]) {
  if (m.length != m.padded) {
    keep_branch();
    IW_EACH(i, kCount) {
      const int left = left_of(points, i, m.length);
      const float4 v = values[i];
      values[i] = make_float4(left > 0 ? v.x : 0, left > 1 ? v.y : 0, left > 2 ? v.z : 0, left > 3 ? v.w : 0);
    }
  }
  const auto offsets = offsets_of(m.output, points);
  if (m.output.type == Type::kHalf) {
    if (m.overflow != nullptr) {
      IW_EACH(i, kCount) watch_overflow(m.overflow, values[i], left_of(points, i, m.length) > 0);
    }
    return store_as<__half>(m, offsets, points, values);
  }
  if constexpr (kBytes) {
    if (m.output.type != Type::kFloat) return store_as<u8>(m, offsets, points, values);
  }
  store_as<float>(m, offsets, points, values);
}

}  // namespace iw::kernels
