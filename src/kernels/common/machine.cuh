#pragma once

// Runs a `Machine` on several vectors at once, which keeps their loads in flight together and spreads the cost of
// reading the program.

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

/// A thread's vectors are an array of points, or a `Run`: points an operand's `leap` apart, which is cheaper.
template <int kAxes>
struct Run {
  Point<kAxes> first;
  int count;
};

template <int kAxes>
IW_DEVICE i64 offset_of(const Operand<kAxes>& operand, const Point<kAxes>* points, int i) {
  i64 offset = 0;
  IW_EACH(axis, kAxes) offset += i64{static_cast<int>(points[i].at[axis])} * operand.strides[axis];
  return offset;
}
template <int kAxes>
IW_DEVICE i64 offset_of(const Operand<kAxes>& operand, const Run<kAxes>& run, int i) {
  return offset_of(operand, &run.first, 0) + i64{i} * operand.leap;
}

/// How many elements lie between the i-th vector and `length`. None, if it is outside the work.
template <int kAxes>
IW_DEVICE int left_of(const Point<kAxes>* points, int i, u32 length) {
  return points[i].valid ? static_cast<int>(length - points[i].along) : 0;
}
template <int kAxes>
IW_DEVICE int left_of(const Run<kAxes>& run, int i, u32 length) {
  return i < run.count ? static_cast<int>(length - run.first.along) : 0;
}

template <typename T, int kAxes, typename Points, int kCount>
IW_DEVICE void load_as(const Operand<kAxes>& source, u32 length, const Points& points, float4 (&to)[kCount]) {
  const T* const data = static_cast<const T*>(source.data);
  if (source.spacing == Spacing::kVector) {
    // All are asked for before any is converted, so that they travel together.
    Vector<T> loaded[kCount] = {};
    IW_EACH(i, kCount) {
      if (left_of(points, i, length) > 0)
        loaded[i] = *reinterpret_cast<const Vector<T>*>(data + offset_of(source, points, i));
    }
    IW_EACH(i, kCount) to[i] = widened(loaded[i]);
    return;
  }
  IW_EACH(i, kCount) {
    const T* const at = data + offset_of(source, points, i);
    const int left = left_of(points, i, length);
    to[i] = splat(left > 0 ? load1(at) : 0);
    if (source.spacing == Spacing::kSame) continue;
    const i64 step = source.step;
    if (left > 1) to[i].y = load1(at + step);
    if (left > 2) to[i].z = load1(at + 2 * step);
    if (left > 3) to[i].w = load1(at + 3 * step);
  }
}

template <bool kBytes, int kAxes, typename Points, int kCount>
IW_DEVICE void load_operand(const Operand<kAxes>& source, u32 length, const Points& points, float4 (&to)[kCount]) {
  if (source.type == Type::kHalf) return load_as<__half>(source, length, points, to);
  if constexpr (kBytes) {
    if (source.type != Type::kFloat) return load_as<u8>(source, length, points, to);
  }
  load_as<float>(source, length, points, to);
}

/// The program loads its sources one after another. This lets their first trips to memory overlap.
template <int kCount, int kAxes, typename Points>
IW_DEVICE void prefetch_sources(const Machine<kAxes>& m, const Points& points) {
#pragma unroll 1
  for (u32 index = 0; m.prefetched >> index != 0; ++index) {
    if ((m.prefetched >> index & 1U) == 0) continue;
    const Operand<kAxes>& source = m.sources[index];
    const int bytes = source.type == Type::kFloat ? 4 : source.type == Type::kHalf ? 2 : 1;
    IW_EACH(i, kCount) {
      if (left_of(points, i, m.length) > 0)
        prefetch(static_cast<char*>(source.data) + offset_of(source, points, i) * bytes);
    }
  }
}

template <typename T, int kAxes, typename Points, int kCount>
IW_DEVICE void store_as(const Machine<kAxes>& m, const Points& points, float4 (&values)[kCount]) {
  T* const data = static_cast<T*>(m.output.data);
  if (m.output.spacing != Spacing::kVector) {
    IW_EACH(i, kCount) {
      T* const at = data + offset_of(m.output, points, i);
      const int left = left_of(points, i, m.length);
      const i64 step = m.output.step;
      if (left > 0) store1(at, values[i].x);
      if (left > 1) store1(at + step, values[i].y);
      if (left > 2) store1(at + 2 * step, values[i].z);
      if (left > 3) store1(at + 3 * step, values[i].w);
    }
    return;
  }
  if (m.length != m.padded) {
    IW_EACH(i, kCount) {
      const int left = left_of(points, i, m.length);
      const float4 v = values[i];
      values[i] = make_float4(left > 0 ? v.x : 0, left > 1 ? v.y : 0, left > 2 ? v.z : 0, left > 3 ? v.w : 0);
    }
  }
  IW_EACH(i, kCount) {
    if (left_of(points, i, m.padded) > 0) store4(data + offset_of(m.output, points, i), values[i]);
  }
}

template <int kCount, typename Function>
IW_DEVICE void transform(float4 (&v)[kCount], Function f) {
  IW_EACH(i, kCount) v[i] = make_float4(f(v[i].x), f(v[i].y), f(v[i].z), f(v[i].w));
}

/// The result replaces `b`.
template <int kCount, typename Function>
IW_DEVICE void combine(const float4 (&a)[kCount], float4 (&b)[kCount], Function f) {
  IW_EACH(i, kCount) b[i] = make_float4(f(a[i].x, b[i].x), f(a[i].y, b[i].y), f(a[i].z, b[i].z), f(a[i].w, b[i].w));
}

/// Within 2e-6 of tanh, relative to its value, with no branch.
IW_DEVICE float quick_tanh(float x) {
  const float square = x * x;
  const float near_zero = fmaf(fmaf(fmaf(square, -0.0528F, 0.13331F), square, -0.33333325F), square * x, x);
  return square < 0.06F ? near_zero : 1.0F - __fdividef(2.0F, 1.0F + __expf(2.0F * x));
}

/// A product with the inverse alone would miss ties, so its remainder corrects it. NaN gives `low`.
IW_DEVICE float quantised(float x, float step, float inverse, float low, float high) {
  const float guess = fminf(fmaxf(x * inverse, low), high);
  return rintf(fminf(fmaxf(fmaf(fmaf(-guess, step, x), inverse, guess), low), high));
}

template <bool kAll, int kCount>
IW_DEVICE void apply_unary(const Action& action, float4 (&v)[kCount]) {
  const Verb verb = action.verb;
  const float low = action.low;
  const float high = action.high;
  if (verb == Verb::kClamp) return transform(v, [=](float x) { return smaller(larger(x, low), high); });
  if (verb == Verb::kNone) return;
  if (verb == Verb::kSigmoid) return transform(v, [](float x) { return __fdividef(1.0F, 1.0F + __expf(-x)); });
  if (verb == Verb::kLeaky) return transform(v, [=](float x) { return x < 0 ? x * low : x; });
  if (verb == Verb::kErf) return transform(v, [](float x) { return erff(x); });
  if (verb == Verb::kTanh) return transform(v, quick_tanh);
  if (verb == Verb::kExp) return transform(v, [](float x) { return expf(x); });
  if (verb == Verb::kSquare) return transform(v, [](float x) { return x * x; });
  if (verb == Verb::kQuantise) {
    const float step = action.step;
    return transform(v,
                     [=, inverse = __fdividef(1.0F, step)](float x) { return quantised(x, step, inverse, low, high); });
  }
  if constexpr (kAll) {
    if (verb == Verb::kAbs) return transform(v, [](float x) { return fabsf(x); });
    if (verb == Verb::kSqrt) return transform(v, [](float x) { return sqrtf(x); });
    if (verb == Verb::kFloor) return transform(v, [](float x) { return floorf(x); });
    if (verb == Verb::kCeil) return transform(v, [](float x) { return ceilf(x); });
    if (verb == Verb::kRound) return transform(v, [](float x) { return rintf(x); });
    if (verb != Verb::kToHalf) {
      const Opcode op = verb == Verb::kLog   ? Opcode::kLog
                        : verb == Verb::kSin ? Opcode::kSin
                        : verb == Verb::kCos ? Opcode::kCos
                                             : Opcode::kSoftplus;
      return transform(v, [op](float x) { return apply_long(op, x, 0); });
    }
  }
  transform(v, [](float x) { return __half2float(__float2half_rn(x)); });
}

template <bool kAll, int kCount>
IW_DEVICE void apply_binary(Verb verb, const float4 (&a)[kCount], float4 (&b)[kCount]) {
  if (verb == Verb::kLoad) return;
  if (verb == Verb::kAdd) return combine(a, b, [](float x, float y) { return x + y; });
  if (verb == Verb::kMul) return combine(a, b, [](float x, float y) { return x * y; });
  if (verb == Verb::kSub) return combine(a, b, [](float x, float y) { return x - y; });
  if (verb == Verb::kSubFrom) return combine(a, b, [](float x, float y) { return y - x; });
  if constexpr (kAll) {
    if (verb == Verb::kDiv) return combine(a, b, [](float x, float y) { return x / y; });
    if (verb == Verb::kDivInto) return combine(a, b, [](float x, float y) { return y / x; });
    if (verb == Verb::kMax) return combine(a, b, larger);
    if (verb == Verb::kMin) return combine(a, b, smaller);
    if (verb == Verb::kPow) return combine(a, b, [](float x, float y) { return apply_long(Opcode::kPow, x, y); });
    if (verb == Verb::kKeepIf || verb == Verb::kKeepUnless) {
      return combine(a, b,
                     [wanted = verb == Verb::kKeepIf](float x, float y) { return (y != 0) == wanted ? x : 0.0F; });
    }
    if (verb == Verb::kMerge) {
      return combine(a, b, [](float x, float y) { return same_bits<float>(same_bits<u32>(x) | same_bits<u32>(y)); });
    }
    if (verb != Verb::kPRelu) {
      const bool below = verb == Verb::kLess || verb == Verb::kLessOrEqual;
      const bool above = verb == Verb::kGreater || verb == Verb::kGreaterOrEqual;
      const bool level = verb != Verb::kLess && verb != Verb::kGreater;
      return combine(a, b, [=](float x, float y) {
        return (below && x < y) || (above && x > y) || (level && x == y) ? 1.0F : 0.0F;
      });
    }
  }
  combine(a, b, [](float x, float y) { return x < 0 ? x * y : x; });
}

template <bool kAll, int kCount>
IW_DEVICE void begin_unary(const Action& action, const float4 (&values)[kCount], float4 (&v)[kCount]) {
  IW_EACH(i, kCount) v[i] = multiply_add(values[i], splat(action.before.scale), splat(action.before.shift));
  apply_unary<kAll>(action, v);
}

template <int kCount>
IW_DEVICE void end_action(const Action& action, float4 (&values)[kCount], const float4 (&v)[kCount]) {
  const float4 scale = splat(action.after.scale);
  const float4 shift = splat(action.after.shift);
  if (action.gated) {
    IW_EACH(i, kCount) values[i] = values[i] * multiply_add(v[i], scale, shift);
  } else {
    IW_EACH(i, kCount) values[i] = multiply_add(v[i], scale, shift);
  }
}

/// Runs the program on `values`, and stores them. `kAll` adds what an epilogue lacks.
template <bool kAll, int kAxes, int kCount, typename Points>
IW_DEVICE void run_and_store(const Machine<kAxes>& m, float4 (&values)[kCount], const Points& points) {
  float4 first[kCount] = {};
  float4 second[kCount] = {};
#pragma unroll 1
  for (u32 step = 0; step < m.actions; ++step) {
    const Action& action = m.program[step];
    if (action.save == 1) IW_EACH(i, kCount) first[i] = values[i];
    if (kAll && action.save == 2) IW_EACH(i, kCount) second[i] = values[i];
    float4 v[kCount];
    if (action.verb < Verb::kLoad) {
      begin_unary<kAll>(action, values, v);
    } else {
      if (action.operand < kFirstTemporary) {
        load_operand<kAll>(m.sources[action.operand], m.length, points, v);
      } else if (action.operand == kImmediate) {
        IW_EACH(i, kCount) v[i] = splat(action.low);
      } else {
        IW_EACH(i, kCount) v[i] = kAll && action.operand != kFirstTemporary ? second[i] : first[i];
      }
      apply_binary<kAll>(action.verb, values, v);
    }
    end_action(action, values, v);
  }
  if (m.output.type == Type::kHalf) return store_as<__half>(m, points, values);
  if constexpr (kAll) {
    if (m.output.type != Type::kFloat) return store_as<u8>(m, points, values);
  }
  store_as<float>(m, points, values);
}

}  // namespace iw::kernels
