#pragma once

// Runs a `Machine` on several vectors at once, which keeps their loads in flight together and spreads the cost of
// reading the program.

#include "kernels/common/operands.cuh"

namespace iw::kernels {

template <int kCount, typename Function>
IW_DEVICE void transform(float4 (&v)[kCount], Function f) {
  IW_EACH(i, kCount) v[i] = make_float4(f(v[i].x), f(v[i].y), f(v[i].z), f(v[i].w));
}

/// The result replaces `a`.
template <int kCount, typename Function>
IW_DEVICE void combine(float4 (&a)[kCount], const float4 (&b)[kCount], Function f) {
  IW_EACH(i, kCount) a[i] = make_float4(f(a[i].x, b[i].x), f(a[i].y, b[i].y), f(a[i].z, b[i].z), f(a[i].w, b[i].w));
}

IW_DEVICE float quick_sigmoid(float x) {
  return quick_inverse(1 + quick_exp2(-kLog2OfE * x));
}

/// Within 2e-6 of tanh, relative to its value, with no branch.
IW_DEVICE float quick_tanh(float x) {
  const float square = x * x;
  const float near_zero = fmaf(fmaf(fmaf(square, -0.0528F, 0.13331F), square, -0.33333325F), square * x, x);
  const float far = fmaf(-2, quick_inverse(1 + quick_exp2(2 * kLog2OfE * x)), 1);
  return square < 0.06F ? near_zero : far;
}

/// Within 2e-7 of erf. The polynomial is a minimax fit to log2(erfc t) / t, and only falls.
IW_DEVICE float erf_away_from_zero(float x) {
  constexpr float kTerms[] = {4.96257038e-4F, -1.65348966e-3F, -5.07379707e-4F, 2.80212667e-2F,
                              -0.148376837F,  -0.918437958F,   -1.62790716F};
  const float t = fabsf(x);
  float power = -5.1547464e-5F;
  IW_EACH(i, 7) power = fmaf(power, t, kTerms[i]);
  return copysignf(1 - quick_exp2(power * t), x);
}

/// Within 3e-6 of erf, relative to its value.
IW_DEVICE float quick_erf(float x) {
  const float far = erf_away_from_zero(x);
  const float near_zero = x * fmaf(x * x, -0.375778F, 1.12837917F);
  return fabsf(x) >= 0.0625F ? far : near_zero;
}

/// A product with the inverse alone would miss ties, so its remainder corrects it. NaN gives `low`.
IW_DEVICE float quantised(float x, float step, float inverse, float low, float high) {
  const float guess = fminf(fmaxf(x * inverse, low), high);
  return rintf(fminf(fmaxf(fmaf(fmaf(-guess, step, x), inverse, guess), low), high));
}

template <int kCount>
IW_DEVICE void quantise_all(float4 (&v)[kCount], float step, float low, float high) {
  if (step == 1) return transform(v, [=](float x) { return rintf(fminf(fmaxf(x, low), high)); });
  transform(v, [=, inverse = __fdividef(1.0F, step)](float x) { return quantised(x, step, inverse, low, high); });
}

template <bool kAll, int kCount>
IW_DEVICE void apply_unary(const Action& action, u32* overflow, float4 (&v)[kCount]) {
  const Verb verb = action.verb;
  const float low = action.low;
  const float high = action.high;
  if (verb == Verb::kSigmoid) return transform(v, quick_sigmoid);
  if (verb == Verb::kErf) return transform(v, quick_erf);
  if (verb == Verb::kClamp) return transform(v, [=](float x) { return smaller(larger(x, low), high); });
  if (verb == Verb::kLeaky) return transform(v, [=](float x) { return x < 0 ? x * low : x; });
  if (verb == Verb::kNone) return;
  if (verb == Verb::kCubicTanh) transform(v, [=](float x) { return fmaf(low * x, x * x, x); });
  if (verb == Verb::kTanh || verb == Verb::kCubicTanh) return transform(v, quick_tanh);
  if (verb == Verb::kExp) return transform(v, [](float x) { return expf(x); });
  if (verb == Verb::kSquare) return transform(v, [](float x) { return x * x; });
  if (verb == Verb::kQuantise) return quantise_all(v, action.step, low, high);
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
  if (overflow != nullptr) IW_EACH(i, kCount) watch_overflow(overflow, v[i]);
  transform(v, [](float x) { return __half2float(__float2half_rn(x)); });
}

template <bool kAll, int kCount>
IW_DEVICE void apply_binary(Verb verb, float4 (&a)[kCount], const float4 (&b)[kCount]) {
  if (verb == Verb::kLoad) return combine(a, b, [](float, float y) { return y; });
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
IW_DEVICE void run_unary(const Action& action, u32* overflow, float4 (&values)[kCount]) {
  if (action.verb == Verb::kClamp && action.bare) {
    return transform(values, [low = action.low, high = action.high](float x) { return smaller(larger(x, low), high); });
  }
  float4 v[kCount];
  IW_EACH(i, kCount) v[i] = multiply_add(values[i], splat(action.before.scale), splat(action.before.shift));
  apply_unary<kAll>(action, overflow, v);
  const float4 scale = splat(action.after.scale);
  const float4 shift = splat(action.after.shift);
  if (action.gated) {
    keep_branch();
    IW_EACH(i, kCount) values[i] = values[i] * multiply_add(v[i], scale, shift);
  } else {
    IW_EACH(i, kCount) values[i] = multiply_add(v[i], scale, shift);
  }
}

/// Runs the program on `values`, and stores them. `kAll` adds what an epilogue lacks.
template <bool kAll, int kAxes, int kCount, typename Points>
IW_DEVICE void run_and_store(const Machine<kAxes>& m, float4 (&values)[kCount], const Points& points) {
  float4 temporaries[kTemporaries][kCount];  // in local memory, so that programs without them pay nothing
#pragma unroll 1
  for (u32 step = 0; step < m.actions; ++step) {
    const Action& action = m.program[step];
    if (action.save != 0) IW_EACH(i, kCount) temporaries[action.save - 1][i] = values[i];
    if (action.verb < Verb::kLoad) {
      run_unary<kAll>(action, m.overflow, values);
      continue;
    }
    float4 v[kCount];
    if (action.operand < kFirstTemporary) {
      load_operand<kAll>(m.sources[action.operand], m.length, points, v);
    } else if (action.operand == kImmediate) {
      IW_EACH(i, kCount) v[i] = splat(action.low);
    } else {
      IW_EACH(i, kCount) v[i] = temporaries[action.operand - kFirstTemporary][i];
    }
    apply_binary<kAll>(action.verb, values, v);
    if (action.bare) continue;
    keep_branch();
    IW_EACH(i, kCount) values[i] = multiply_add(values[i], splat(action.after.scale), splat(action.after.shift));
  }
  store_output<kAll>(m, points, values);
}

}  // namespace iw::kernels
