#pragma once

// An `Ending`: the usual epilogues with no interpreter, and with one multiplication for a row's address.

#include "kernels/common/machine.cuh"
#include "kernels/gemm/rows.cuh"

namespace iw::kernels {

/// A thread's vectors of one row, 16 channels apart.
template <typename T, int kCount>
class RowEnding {
 public:
  IW_DEVICE RowEnding(const GemmArguments& a, const Line& line, u32 group, u32 column)
      : e_(a.ending), line_(line.index), channel_(group * a.group_outputs.value + column) {
    const u32 end = min((group + 1) * a.group_outputs.value, a.epilogue.length);
    left_ = line.valid ? static_cast<int>(end - channel_) : 0;
  }

  template <typename Element = T>
  IW_DEVICE void load(const Plain& source, float4 (&to)[kCount]) const {
    const Element* const from = address<Element>(source);
    Vector<Element> loaded[kCount] = {};
    IW_EACH(i, kCount) {
      if (16 * i < left_) loaded[i] = *reinterpret_cast<const Vector<Element>*>(from + 16 * i);
    }
    IW_EACH(i, kCount) to[i] = widened(loaded[i]);
  }

  IW_DEVICE void prefetch_sources() const {
    const auto fetch = [&](const auto* from) {
      IW_EACH(i, kCount) {
        if (16 * i < left_) prefetch(from + 16 * i);
      }
    };
    if (sizeof(T) == 4 || e_.levels.factors == nullptr) return fetch(address(e_.prefetched));
    fetch(e_.levels.factors + channel_);
    if (e_.addend.data != nullptr) e_.levels.wide_addend ? fetch(address<float>(e_.addend)) : fetch(address(e_.addend));
  }

  IW_DEVICE void finish(float4 (&values)[kCount], u32* overflow) const {
    if constexpr (sizeof(T) == 2 && kCount % 4 == 0) {
      if (e_.levels.factors != nullptr) return finish_levels_in_halves(values);
    } else if constexpr (sizeof(T) == 2) {
      if (e_.levels.factors != nullptr) return finish_levels(values);
    }
    const auto plus = [](float x, float y) { return x + y; };
    if (e_.scales.data != nullptr) with(e_.scales, values, [](float x, float y) { return x * y; });
    if (e_.shifts.data != nullptr) with(e_.shifts, values, plus);
    if (e_.addend.data != nullptr && !e_.early) with(e_.addend, values, plus);
    activate(values);
    if (e_.last.data != nullptr) with(e_.last, values, plus);
    if (sizeof(T) == 2 && overflow != nullptr) IW_EACH(i, kCount) watch_overflow(overflow, values[i], 16 * i < left_);
    store<T>(values);
  }

 private:
  friend class RowEnding<T, 2 * kCount>;

  IW_DEVICE RowEnding(const Ending& ending, u32 line, u32 channel, int left)
      : e_(ending), line_(line), channel_(channel), left_(left) {}

  template <typename Element = T>
  IW_DEVICE Element* address(const Plain& x) const {
    return static_cast<Element*>(x.data) + (std::size_t{line_} * x.pitch + channel_);
  }

  template <typename Element>
  IW_DEVICE void store(const float4 (&values)[kCount]) const {
    Element* const to = address<Element>(e_.output);
    IW_EACH(i, kCount) {
      if (16 * i < left_) store4(to + 16 * i, values[i]);
    }
  }

  /// A wide tile has registers for only half of a row's factors.
  IW_DEVICE void finish_levels_in_halves(float4 (&values)[kCount]) const {
    constexpr int kHalf = kCount / 2;
#pragma unroll 1
    for (int first = 0; first < kCount; first += kHalf) {
      float4 some[kHalf];
      IW_EACH(i, kHalf) some[i] = values[i], values[i] = values[kHalf + i];
      RowEnding<T, kHalf>(e_, line_, channel_ + 16 * first, left_ - 16 * first).finish_levels(some);
    }
  }

  IW_DEVICE void finish_levels(float4 (&values)[kCount]) const {
    const LevelsEnding& levels = e_.levels;
    const auto requantise = [&](const Requantising& by) {
      quantise_all(values, by.step, by.low, by.high);
      transform(values, [&](float x) { return __fmul_rn(x, by.scale); });
    };
    float4 other[kCount];
    IW_EACH(i, kCount) other[i] = load4_if(16 * i < left_, levels.factors + channel_ + 16 * i);
    IW_EACH(i, kCount) values[i] = values[i] * other[i];
    if (e_.addend.data != nullptr) levels.wide_addend ? load<float>(e_.addend, other) : load(e_.addend, other);
    requantise(levels.first);
    if (e_.addend.data != nullptr) {
      combine(values, other, [&](float x, float y) { return x + __fmul_rn(y, levels.addend_scale); });
      requantise(levels.second);
    }
    levels.wide_output ? store<float>(values) : store<T>(values);
  }

  template <typename Function>
  IW_DEVICE void with(const Plain& source, float4 (&values)[kCount], Function f) const {
    float4 v[kCount];
    load(source, v);
    combine(values, v, f);
  }

  IW_DEVICE void activate(float4 (&values)[kCount]) const {
    const Action& action = e_.activation;
    const auto clamp = [&](float x) { return smaller(larger(x, action.low), action.high); };
    const auto gated = [&](auto f) {
      transform(values, [&](float x) {
        return x * fmaf(f(fmaf(x, action.before.scale, action.before.shift)), action.after.scale, action.after.shift);
      });
    };
    if (action.verb == Verb::kNone) return;
    if (action.verb == Verb::kClamp) return action.gated ? gated(clamp) : transform(values, clamp);
    if (action.verb == Verb::kSigmoid) return gated(quick_sigmoid);
    if (action.verb == Verb::kErf) return gated(erf_away_from_zero);
    if (action.verb == Verb::kCubicTanh)  // 1 is added, so that errors near 0 do not show
      return gated([&](float x) { return fmaf(2, quick_sigmoid(2 * fmaf(action.low * x, x * x, x)), -1); });
    if (action.verb == Verb::kLeaky) return transform(values, [&](float x) { return x < 0 ? x * action.low : x; });
    float4 slopes[kCount];
    sizeof(T) == 2 && e_.wide_slopes ? load<float>(e_.slopes, slopes) : load(e_.slopes, slopes);
    combine(values, slopes, [](float x, float y) { return x < 0 ? x * y : x; });
  }

  const Ending& e_;
  u32 line_;
  u32 channel_;
  int left_;
};

}  // namespace iw::kernels
