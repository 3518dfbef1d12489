#pragma once

// As much of CUDA as the kernels use. The build compiles each family's .cu file as C++, with this included first.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "emulator/emulator.hpp"
#include "emulator/surfaces.hpp"
#include "kernels/common/scalar.hpp"

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __expf std::exp
#define IW_DEFINE_KERNEL(name, Arguments, threads, blocks, body)          \
  [[maybe_unused]] static const bool name##_added = emulator::add_kernel( \
      #name,                                                              \
      {sizeof(Arguments), threads, [](const void* arguments) { body(*static_cast<const Arguments*>(arguments)); }});

// NOLINTBEGIN(*-avoid-c-arrays)
namespace iw::kernels {

using emulator::blockDim;
using emulator::blockIdx;
using emulator::gridDim;
using emulator::shared_bytes;
using emulator::threadIdx;
using std::max;
using std::min;

struct alignas(16) float4 {
  float x, y, z, w;
};
struct float2 {
  float x, y;
};
struct alignas(8) uint2 {
  u32 x, y;
};
struct alignas(16) uint4 {
  u32 x, y, z, w;
};
struct __half {
  std::uint16_t bits;
};
struct __half2 {
  __half x, y;
};

inline float4 make_float4(float x, float y, float z, float w) {
  return {x, y, z, w};
}
inline float4 __ldg(const float4* at) {
  return *at;
}
inline u32 __umulhi(u32 a, u32 b) {
  return static_cast<u32>(u64{a} * b >> 32U);
}
inline int __clz(int bits) {
  return std::countl_zero(static_cast<u32>(bits));
}
inline float rsqrtf(float value) {
  return 1 / std::sqrt(value);
}
inline float __fdividef(float a, float b) {
  return a / b;
}
inline float __fmul_rn(float a, float b) {
  return a * b;
}
inline int __float2int_rz(float value) {
  return value != value ? 0 : static_cast<int>(std::clamp<double>(value, INT32_MIN, INT32_MAX));
}
inline float cospif(float turns) {
  return static_cast<float>(std::cos(turns * std::numbers::pi));
}
inline float sinpif(float turns) {
  return static_cast<float>(std::sin(turns * std::numbers::pi));
}
inline float __half2float(__half value) {
  return from_half(value.bits);
}
inline __half __float2half_rn(float value) {
  return {to_half(value)};
}
inline float2 __half22float2(__half2 pair) {
  return {__half2float(pair.x), __half2float(pair.y)};
}
inline __half2 __floats2half2_rn(float x, float y) {
  return {__float2half_rn(x), __float2half_rn(y)};
}
inline __half2 __hsub2(__half2 a, __half2 b) {
  return __floats2half2_rn(__half2float(a.x) - __half2float(b.x), __half2float(a.y) - __half2float(b.y));
}
inline __half2 __hmul2(__half2 a, __half2 b) {
  return __floats2half2_rn(__half2float(a.x) * __half2float(b.x), __half2float(a.y) * __half2float(b.y));
}
inline u32 __byte_perm(u32 low, u32 high, u32 selector) {
  u32 chosen = 0;
  for (u32 i = 0; i < 4; ++i) chosen |= ((u64{high} << 32U | low) >> 8 * (selector >> 4 * i & 7U) & 0xFFU) << 8 * i;
  return chosen;
}
inline void __syncthreads() {
  emulator::synchronise_block(false);
}
inline void __syncwarp() {
  emulator::exchange_in_warp({});
}
inline int __syncthreads_or(int vote) {
  return emulator::synchronise_block(vote != 0) ? 1 : 0;
}

template <typename Word>
Word atomicCAS(Word* word, Word expected, Word wanted) {
  const Word found = *word;
  if (found == expected) *word = wanted;
  return found;
}

inline u32 atomicMax(u32* word, u32 value) {
  return std::exchange(*word, std::max(*word, value));
}
inline void __threadfence_system() {}
/// The recording driver's handles are addresses.
inline void cudaGraphSetConditional(u64 handle, u32 value) {
  *reinterpret_cast<u32*>(handle) = value;
}

inline float __shfl_xor_sync(unsigned /*lanes*/, float value, u32 mask) {
  return same_bits<float>(emulator::exchange_in_warp({{same_bits<u32>(value)}})[(threadIdx.x % 32) ^ mask].words[0]);
}

inline void read_lanes(u32 (&to)[4][4], const u32 (&words)[4], u32 first, u32 apart) {
  const emulator::Offer* const lanes = emulator::exchange_in_warp({{words[0], words[1], words[2], words[3]}});
  for (u32 i = 0; i < 16; ++i) to[i / 4][i % 4] = lanes[first + i % 4 * apart].words[i / 4];
}

// These three follow the layouts of fragments in NVIDIA's PTX manual.
template <bool kTransposed = false>
void load_matrices(u32 (&to)[4], const char* from) {
  const emulator::Offer* const lanes = emulator::exchange_in_warp({.address = from});
  const u32 group = threadIdx.x % 32 / 4;
  for (u32 matrix = 0; matrix < 4; ++matrix) {
    std::uint16_t pair[2];
    for (u32 i = 0; i < 2; ++i) {
      const u32 own = threadIdx.x % 4 * 2 + i;
      memcpy(&pair[i], lanes[8 * matrix + (kTransposed ? own : group)].address + 2 * (kTransposed ? group : own), 2);
    }
    memcpy(&to[matrix], pair, 4);
  }
}

template <Math kMath>
void warp_multiply(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  const emulator::Offer* const lanes = emulator::exchange_in_warp({{a[0], a[1], a[2], a[3], b0, b1}});
  for (u32 i = 0; i < 4; ++i) {
    const emulator::Offer* const row = lanes + threadIdx.x % 32 / 4 * 4;
    const emulator::Offer* const column = lanes + (threadIdx.x % 4 * 2 + i % 2) * 4;
    for (u32 k = 0; k < 8; ++k) {
      const u32 left = row[k % 4].words[k / 4 * 2 + i / 2];
      const u32 right = column[k % 4].words[4 + k / 4];
      if constexpr (kMath == Math::kHalf) {
        const float2 x = __half22float2(same_bits<__half2>(left));
        const float2 y = __half22float2(same_bits<__half2>(right));
        sums[i] += x.x * y.x + x.y * y.y;
      } else {
        constexpr u32 kRead = ~0x1FFFU;
        sums[i] += same_bits<float>(left & kRead) * same_bits<float>(right & kRead);
      }
    }
  }
}

inline void warp_multiply_bytes(u32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  const emulator::Offer* const lanes = emulator::exchange_in_warp({{a[0], a[1], a[2], a[3], b0, b1}});
  for (u32 i = 0; i < 4; ++i) {
    const emulator::Offer* const row = lanes + threadIdx.x % 32 / 4 * 4;
    const emulator::Offer* const column = lanes + (threadIdx.x % 4 * 2 + i % 2) * 4;
    for (u32 k = 0; k < 32; ++k) {
      const auto left = static_cast<u8>(row[k / 4 % 4].words[k / 16 * 2 + i / 2] >> k % 4 * 8);
      const auto right = static_cast<std::int8_t>(column[k / 4 % 4].words[4 + k / 16] >> k % 4 * 8);
      sums[i] += left * right;
    }
  }
}

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
