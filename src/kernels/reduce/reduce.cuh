#pragma once

#include <type_traits>

#include "kernels/common/general.cuh"
#include "kernels/reduce/arguments.hpp"

namespace iw::kernels {

/// `Number` is float, double or i64: what sums of the elements are kept in.
template <typename Number>
IW_DEVICE Number number_of(Scalar scalar) {
  if constexpr (std::is_same_v<Number, float>) {
    return as_float(scalar);
  } else {
    return same_bits<Number>(scalar);
  }
}

IW_DEVICE Scalar scalar_of(i64 value) {
  return value;
}

/// Integers wrap around.
template <typename Number>
IW_DEVICE Number add_or_multiply(Number a, Number b, bool multiplies) {
  using Safe = std::conditional_t<std::is_same_v<Number, i64>, u64, Number>;
  return static_cast<Number>(multiplies ? static_cast<Safe>(a) * static_cast<Safe>(b)
                                        : static_cast<Safe>(a) + static_cast<Safe>(b));
}

template <typename Number>
class Accumulator {
 public:
  IW_DEVICE explicit Accumulator(const ReduceArguments& a) : a_(a), value_(number_of<Number>(a.start)) {}

  IW_DEVICE void add(Number x, i64 index) {
    if (a_.reduction == Reduction::kSumSquares) x = add_or_multiply(x, x, true);
    if (a_.reduction == Reduction::kSumMagnitudes && below(x, 0)) x = add_or_multiply<Number>(x, -1, true);
    // As in a loop over the elements, a NaN is chosen only if it comes first.
    if (a_.reduction < Reduction::kArgMax || x == x || index == 0) join(x, index);
  }

  IW_DEVICE void join(const Partial& other) { join(number_of<Number>(other.value), other.index); }
  IW_DEVICE Partial partial() const { return {scalar_of(value_), index_}; }

  IW_DEVICE Scalar result() const {
    if (a_.reduction >= Reduction::kArgMax) return index_;
    if (a_.reduction != Reduction::kMean) return scalar_of(value_);
    return a_.reduced.count == 0 ? 0 : scalar_of(value_ / static_cast<Number>(a_.reduced.count));
  }

 private:
  IW_DEVICE bool below(Number a, Number b) const {
    if constexpr (std::is_same_v<Number, i64>) {
      if (a_.from == Type::kUint64) return static_cast<u64>(a) < static_cast<u64>(b);
    }
    return a < b;
  }

  IW_DEVICE void join(Number x, i64 index) {
    if (a_.reduction <= Reduction::kProduct) {
      value_ = add_or_multiply(value_, x, a_.reduction == Reduction::kProduct);
      return;
    }
    const bool largest = a_.reduction == Reduction::kMax || a_.reduction == Reduction::kArgMax;
    const bool better = x != x || (largest ? below(value_, x) : below(x, value_));
    const bool tie = x == value_ && (index > index_) == a_.last_of_equals;
    if (index < 0 || !(index_ < 0 || better || tie)) return;
    value_ = x;
    index_ = index;
  }

  const ReduceArguments& a_;
  Number value_;
  i64 index_ = -1;
};

IW_DEVICE float finished(const ReduceArguments& a, float result) {
  const Action& action = a.finish;
  result = fmaf(result, action.before.scale, action.before.shift);
  result = fmaf(action.verb == Verb::kSqrt ? sqrtf(result) : result, action.after.scale, action.after.shift);
  if (a.to == Type::kHalf && a.overflow != nullptr) watch_overflow(a.overflow, splat(result));
  return result;
}

/// The usual case of `reduce`: a sum, a mean or a sum of squares along one stride, by a single team.
template <typename T>
IW_DEVICE void sum_line(const ReduceArguments& a) {
  constexpr int kTogether = 8;
  auto* const shared = reinterpret_cast<float*>(shared_bytes());
  const u32 teams = blockDim.x / a.team;
  const u32 member = a.team_adjacent ? threadIdx.x % a.team : threadIdx.x / teams;
  const u32 apart = a.team_adjacent ? 1 : teams;
  const i64 output = i64{blockIdx.x} * teams + (a.team_adjacent ? threadIdx.x / a.team : threadIdx.x % teams);
  const bool exists = output < a.kept.count;
  const auto offsets = offsets_at(a.kept, exists ? output : 0);
  const T* const line = static_cast<const T*>(a.input) + offsets.of[1];
  const auto count = static_cast<u32>(exists ? a.reduced.count : 0);
  const i64 stride = a.reduced.axes[0].strides[0];
  await_inputs();
  float sum = 0;
  for (u32 first = member; first < count; first += kTogether * a.team) {
    T loaded[kTogether] = {};
    IW_EACH(i, kTogether) {
      if (first + i * a.team < count) loaded[i] = line[(first + i * a.team) * stride];
    }
    IW_EACH(i, kTogether) {
      const float x = load1(loaded + i);
      sum = fmaf(x, a.reduction == Reduction::kSumSquares ? x : 1, sum);
    }
  }
  u32 members = a.team;
  for (u32 mask = apart; mask < 32 && members > 1; mask *= 2, members /= 2) sum += __shfl_xor_sync(~0U, sum, mask);
  if (members > 1) {
    shared[threadIdx.x] = sum;
    __syncthreads();
    for (u32 i = 1; member == 0 && i < members; ++i) sum += shared[threadIdx.x + i * (apart > 32 ? apart : 32)];
  }
  if (a.reduction == Reduction::kMean) sum /= static_cast<float>(count);
  if (exists && member == 0) store_real(a.output, offsets.of[0], a.to, finished(a, sum));
}

template <typename Number>
IW_DEVICE void reduce(const ReduceArguments& a) {
  constexpr int kTogether = 4;
  auto* const shared = reinterpret_cast<Partial*>(shared_bytes());
  const u32 teams = blockDim.x / a.team;
  const u32 member = a.team_adjacent ? threadIdx.x % a.team : threadIdx.x / teams;
  const u32 apart = a.team_adjacent ? 1 : teams;
  await_inputs();
  for (i64 first = i64{blockIdx.x} * teams; first < a.kept.count; first += i64{gridDim.x} * teams) {
    const i64 output = first + (a.team_adjacent ? threadIdx.x / a.team : threadIdx.x % teams);
    const bool exists = output < a.kept.count;
    const auto offsets = offsets_at(a.kept, exists ? output : 0);
    Accumulator<Number> accumulator(a);
    for (i64 i = member; exists && i < a.joins; i += a.team) accumulator.join(a.partials[output * a.joins + i]);
    const i64 count = exists && a.joins == 0 ? a.reduced.count : 0;
    const i64 step = i64{a.team} * gridDim.y;
    for (i64 at = i64{blockIdx.y} * a.team + member; at < count; at += kTogether * step) {
      u64 bits[kTogether] = {};
      IW_EACH(i, kTogether) {
        if (at + i * step >= count) continue;
        bits[i] = load_bits(a.input, offsets.of[1] + offsets_at(a.reduced, at + i * step).of[0], bytes_of(a.from));
      }
      IW_EACH(i, kTogether) {
        if (at + i * step < count) accumulator.add(number_of<Number>(unpacked(bits[i], a.from)), at + i * step);
      }
    }
    for (u32 half = a.team / 2; half > 0; half /= 2) {
      if (member >= half && member < 2 * half) shared[threadIdx.x] = accumulator.partial();
      __syncthreads();
      if (member < half) accumulator.join(shared[threadIdx.x + half * apart]);
    }
    if (a.team > 1) __syncthreads();
    if (!exists || member != 0) continue;
    if (gridDim.y > 1) {
      a.partials[output * gridDim.y + blockIdx.y] = accumulator.partial();
    } else if (std::is_same_v<Number, float> && a.reduction < Reduction::kArgMax) {
      store_scalar(a.output, offsets.of[0], a.to, scalar_of(finished(a, as_float(accumulator.result()))));
    } else {
      store_scalar(a.output, offsets.of[0], a.to, accumulator.result());
    }
  }
}

/// Each thread of a team takes a stretch of the line.
template <typename Number>
IW_DEVICE void scan(const ScanArguments& a) {
  auto* const totals = reinterpret_cast<Number*>(shared_bytes());
  const i64 stretch = (a.length + a.team - 1) / a.team;
  const u32 member = threadIdx.x % a.team;
  const i64 begin = member * stretch;
  const i64 end = begin + stretch < a.length ? begin + stretch : a.length;
  const Number nothing = a.multiplies ? 1 : 0;
  await_inputs();
  for_each_index(a.lines.count * a.team, [&](i64 index) {
    const auto offsets = offsets_at(a.lines, index / a.team);
    const auto with = [&](Number total, i64 i) {
      return add_or_multiply(total, number_of<Number>(load_scalar(a.input, offsets.of[1] + i * a.input_step, a.type)),
                             a.multiplies);
    };
    Number total = nothing;
    if (a.team > 1) {
      for (i64 i = begin; i < end; ++i) total = with(total, i);
      __syncthreads();
      totals[member] = total;
      __syncthreads();
      total = nothing;
      for (u32 i = 0; i < member; ++i) total = add_or_multiply(total, totals[i], a.multiplies);
    }
    for (i64 i = begin; i < end; ++i) {
      const Number next = with(total, i);
      store_scalar(a.output, offsets.of[0] + i * a.output_step, a.type, scalar_of(a.exclusive ? total : next));
      total = next;
    }
  });
}

}  // namespace iw::kernels
