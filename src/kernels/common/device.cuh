#pragma once

// Small device helpers. The branches for the oldest GPUs are plain C++, which the tests also run on the CPU.

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/common/scalar.hpp"

#define IW_DEVICE __device__ __forceinline__
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `i`
#define IW_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

#ifdef __CUDACC__
/// One entry of a family's list. The emulator has its own definition.
#define IW_DEFINE_KERNEL(name, Arguments, threads, blocks, body)                                                    \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Arguments arguments) { \
    body(arguments);                                                                                                \
  }
#endif

namespace iw::kernels {

#ifdef __CUDACC__
IW_DEVICE char* shared_bytes() {
  extern __shared__ __align__(1024) char bytes[];
  return bytes;
}
#endif

/// An address in shared memory, which takes one register.
using Shared = u32;

IW_DEVICE Shared shared_start() {
#ifdef __CUDACC__
  return static_cast<Shared>(__cvta_generic_to_shared(shared_bytes()));
#else
  return 0;
#endif
}

template <typename T = char>
IW_DEVICE T* shared_at(Shared address) {
#ifdef __CUDACC__
  return static_cast<T*>(__cvta_shared_to_generic(address));
#else
  return reinterpret_cast<T*>(shared_bytes() + address);
#endif
}

/// Keeps `value` in a register, where the assembler would work it out again in each turn of a loop. For whole warps.
IW_DEVICE u32 pinned(u32 value) {
#ifdef __CUDA_ARCH__
  return __shfl_xor_sync(~0U, value, 0);
#else
  return value;
#endif
}

IW_DEVICE u32 quotient(u32 n, const Divisor& d) {
  return (__umulhi(n, d.multiplier) + n) >> d.shift;
}

/// Returns n % d and leaves n / d in n.
IW_DEVICE u32 peel(u32& n, const Divisor& d) {
  const u32 whole = quotient(n, d);
  const u32 rest = n - whole * d.value;
  n = whole;
  return rest;
}

IW_DEVICE bool inside(int coordinate, int size) {
  return static_cast<u32>(coordinate) < static_cast<u32>(size);
}

/// From sm_90 on, a kernel starts while the one before it still runs. Until this returns it may touch only weights.
IW_DEVICE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

IW_DEVICE void prefetch([[maybe_unused]] const void* address) {
#if __CUDA_ARCH__ >= 900
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
#endif
}

/// Stops the compiler from turning a branch that is rarely taken into a selection for each element.
IW_DEVICE void keep_branch() {
#ifdef __CUDA_ARCH__
  asm volatile("");
#endif
}

/// Stops the compiler from working out, ahead of a loop and for every path, what a rare path makes of `value`.
IW_DEVICE u32 opaque(u32 value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(value));
#endif
  return value;
}

/// One instruction each. They take subnormal numbers for zero.
IW_DEVICE float quick_exp2(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}
IW_DEVICE float quick_inverse(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

IW_DEVICE float4 splat(float value) {
  return make_float4(value, value, value, value);
}
IW_DEVICE float4 operator+(float4 a, float4 b) {
  return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}
IW_DEVICE float4 operator*(float4 a, float4 b) {
  return make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
}
IW_DEVICE float4 multiply_add(float4 a, float4 b, float4 c) {
  return make_float4(fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z), fmaf(a.w, b.w, c.w));
}
IW_DEVICE float dot_add(float4 a, float4 b, float sum) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

/// Unlike fmaxf and fminf, these keep a NaN.
IW_DEVICE float larger(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a < b || b != b ? b : a;
#endif
}
IW_DEVICE float smaller(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || b != b ? b : a;
#endif
}

/// The functions whose code is too long to repeat for each element.
static __device__ __noinline__ float apply_long(Opcode op, float a, float b) {
  if (op == Opcode::kPow) return apply_real(Opcode::kPow, a, b);
  if (op == Opcode::kSoftplus) return apply_real(Opcode::kSoftplus, a, b);
  return op == Opcode::kLog ? logf(a) : op == Opcode::kSin ? sinf(a) : cosf(a);
}

struct alignas(8) Half4 {
  __half2 low;
  __half2 high;
};

IW_DEVICE float load1(const float* at) {
  return *at;
}
IW_DEVICE float load1(const __half* at) {
  return __half2float(*at);
}
IW_DEVICE float load1(const u8* at) {
  return *at;
}

/// Four elements as they lie in memory.
template <typename T>
using Vector = std::conditional_t<sizeof(T) == 4, float4, std::conditional_t<sizeof(T) == 2, uint2, u32>>;

IW_DEVICE float4 widened(u32 bits) {
  return make_float4(bits & 0xFFU, bits >> 8U & 0xFFU, bits >> 16U & 0xFFU, bits >> 24U);
}
IW_DEVICE float4 widened(float4 value) {
  return value;
}
IW_DEVICE float4 widened(uint2 bits) {
  Half4 halves;
  memcpy(&halves, &bits, sizeof bits);
  const float2 low = __half22float2(halves.low);
  const float2 high = __half22float2(halves.high);
  return make_float4(low.x, low.y, high.x, high.y);
}
template <typename T>
IW_DEVICE float4 load4(const T* at) {
  const Vector<T> bits = *reinterpret_cast<const Vector<T>*>(at);
  return widened(bits);
}
/// Zeros if it is absent. A conversion under the condition would make it a branch, and loads would wait for each other.
template <typename T>
IW_DEVICE float4 load4_if(bool present, const T* at) {
  Vector<T> bits{};
  if (present) bits = *reinterpret_cast<const Vector<T>*>(at);
  return widened(bits);
}
template <typename T>
IW_DEVICE float load1_if(bool present, const T* at) {
  T element{};
  if (present) element = *at;
  return load1(&element);
}
IW_DEVICE float4 load_weights(const float* at) {
  return __ldg(reinterpret_cast<const float4*>(at));
}

IW_DEVICE void store1(float* at, float value) {
  *at = value;
}
IW_DEVICE void store1(__half* at, float value) {
  *at = __float2half_rn(value);
}
IW_DEVICE u32 low_byte(float value) {
  return static_cast<u32>(__float2int_rz(value)) & 0xFFU;
}
IW_DEVICE void store1(u8* at, float value) {
  *at = static_cast<u8>(low_byte(value));
}
IW_DEVICE void store4(u8* at, float4 v) {
  *reinterpret_cast<u32*>(at) = low_byte(v.x) | low_byte(v.y) << 8U | low_byte(v.z) << 16U | low_byte(v.w) << 24U;
}
IW_DEVICE void store4(float* at, float4 value) {
  *reinterpret_cast<float4*>(at) = value;
}
IW_DEVICE void store4(__half* at, float4 value) {
  const Half4 halves{__floats2half2_rn(value.x, value.y), __floats2half2_rn(value.z, value.w)};
  uint2 bits;
  memcpy(&bits, &halves, sizeof bits);
  *reinterpret_cast<uint2*>(at) = bits;
}

/// Sets `word` if a half would make one of these finite values infinite.
IW_DEVICE void watch_overflow(u32* word, float4 v, bool counts = true) {
  constexpr u32 kLeast = 0x477FF000U * 2;  // 65,520; doubling drops the sign
  const auto beyond = [](float x) { return same_bits<u32>(x) * 2 - kLeast; };
  const u32 nearest = min(min(beyond(v.x), beyond(v.y)), min(beyond(v.z), beyond(v.w)));
  if (counts && nearest < 0x7F800000U * 2 - kLeast) *word = 1;
}

/// Starts to copy a chunk to shared memory, or to zero it. `kReused` keeps it in L1 for the neighbouring taps.
template <bool kReused>
IW_DEVICE void copy_chunk(char* to, std::uintptr_t from, bool present) {
#if __CUDA_ARCH__ >= 800
  const u32 address = static_cast<u32>(__cvta_generic_to_shared(to));
  const int bytes = present ? kChunkBytes : 0;
  if constexpr (kReused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
  }
#else
  *reinterpret_cast<float4*>(to) = present ? *reinterpret_cast<const float4*>(from) : splat(0);
#endif
}

/// As `copy_chunk`, for four bytes.
IW_DEVICE void copy_word(char* to, std::uintptr_t from, bool present) {
#if __CUDA_ARCH__ >= 800
  const u32 address = static_cast<u32>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(present ? 4 : 0)
               : "memory");
#else
  *reinterpret_cast<u32*>(to) = present ? *reinterpret_cast<const u32*>(from) : 0;
#endif
}

IW_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until no more than `pending` committed groups of this thread's copies, or three, are in flight.
IW_DEVICE void await_copies([[maybe_unused]] u32 pending) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{ .reg .pred p; cp.async.wait_group 3;\n"
      "setp.le.u32 p, %0, 2; @p cp.async.wait_group 2;\n"
      "setp.le.u32 p, %0, 1; @p cp.async.wait_group 1;\n"
      "setp.eq.u32 p, %0, 0; @p cp.async.wait_group 0; }" ::"r"(pending)
      : "memory");
#endif
}

}  // namespace iw::kernels
