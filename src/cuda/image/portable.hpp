#pragma once

#include <cstdint>

// Arithmetic that gives the same bits in a kernel and on the CPU. The headers of this folder are compiled for both.
#ifdef __CUDACC__
#define IW_PORTABLE __device__ __forceinline__
#define IW_ROLLED _Pragma("unroll 1")
#else
#include <algorithm>
#include <bit>

#include "core/half.hpp"
#define IW_PORTABLE inline
#define IW_ROLLED
#endif

namespace iw::cuda::image {

#ifdef __CUDACC__

/// Never merged with an addition, which would round once where the CPU rounds twice.
IW_PORTABLE float times(float a, float b) {
  return __fmul_rn(a, b);
}
IW_PORTABLE double times(double a, double b) {
  return __dmul_rn(a, b);
}
/// As the template below, in two instructions.
IW_PORTABLE float bounded(float value, float low, float high) {
  return fminf(fmaxf(value, low), high);
}
/// From 0 to 1, which costs an addition before it nothing.
IW_PORTABLE float saturated(float value) {
  return __saturatef(value);
}
IW_PORTABLE std::uint32_t bits_of(float value) {
  return __float_as_uint(value);
}
IW_PORTABLE float from_bits(std::uint32_t bits) {
  return __uint_as_float(bits);
}
IW_PORTABLE float from_half(std::uint16_t half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}
IW_PORTABLE std::uint16_t to_half(float value) {
  std::uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

#else

inline float times(float a, float b) {
  return a * b;
}
inline double times(double a, double b) {
  return a * b;
}
inline float saturated(float value) {
  // Positive floats are in the order of their bits, which a CPU compares faster.
  const auto bits = std::bit_cast<std::int32_t>(value > 0.0F ? value : 0.0F);
  return std::bit_cast<float>(std::min(bits, std::bit_cast<std::int32_t>(1.0F)));
}
inline std::uint32_t bits_of(float value) {
  return std::bit_cast<std::uint32_t>(value);
}
inline float from_bits(std::uint32_t bits) {
  return std::bit_cast<float>(bits);
}

#endif

/// NaN gives `low`.
template <typename T>
IW_PORTABLE T bounded(T value, T low, T high) {
  const T raised = value > low ? value : low;
  return raised < high ? raised : high;
}

}  // namespace iw::cuda::image
