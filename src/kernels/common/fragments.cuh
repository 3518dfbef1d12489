#pragma once

// A warp's products on tensor cores. The emulator has its own `read_lanes`, `load_matrices` and `warp_multiply`.

#include "kernels/common/device.cuh"

namespace iw::kernels {

/// TF32 is never chosen before sm_80, so its kernels are empty there.
template <Math kMath>
constexpr bool kIsChosenHere =
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
    kMath != Math::kTf32;
#else
    true;
#endif

/// Tensor cores would truncate to TF32, and that bias adds up over a deep network.
IW_DEVICE u32 to_tf32(u32 bits) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
#elif __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
#else
  return (bits & 0x7F800000U) == 0x7F800000U ? bits : (bits + 0x1000U) & ~0x1FFFU;
#endif
}

/// What tensor cores read of a value.
IW_DEVICE u32 truncated_to_tf32(u32 bits) {
  return bits & ~0x1FFFU;
}

/// The same for plain arithmetic that stands in for them, on four packed weights.
template <Math kMath>
IW_DEVICE float4 as_multiplied(float4 v) {
  const auto read = [](float x) { return same_bits<float>(truncated_to_tf32(same_bits<u32>(x))); };
  return kMath == Math::kTf32 ? make_float4(read(v.x), read(v.y), read(v.z), read(v.w)) : v;
}

template <Math kMath, int kCount>
IW_DEVICE void round_operands(u32 (&operands)[kCount][4]) {
  if constexpr (kMath == Math::kTf32) IW_EACH(i, 4 * kCount) operands[i / 4][i % 4] = to_tf32(operands[i / 4][i % 4]);
}

#ifdef __CUDACC__

/// to[k][i] is words[k] of the lane `first + i * apart`.
IW_DEVICE void read_lanes(u32 (&to)[4][4], const u32 (&words)[4], u32 first, u32 apart) {
  IW_EACH(i, 16) to[i / 4][i % 4] = __shfl_sync(~0U, words[i / 4], first + i % 4 * apart);
}

/// Four matrices of 8 rows of 16 bytes. Each lane names one row.
template <bool kTransposed = false>
IW_DEVICE void load_matrices(u32 (&to)[4], const char* from) {
#define IW_LDMATRIX(form)                                                                 \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                       \
               : "r"(static_cast<u32>(__cvta_generic_to_shared(from)))                    \
               : "memory")
  if constexpr (kTransposed) {
    IW_LDMATRIX(".trans");
  } else {
    IW_LDMATRIX("");
  }
}

#define IW_SUMS4(s, i) "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3])
#define IW_SUMS16(s, i) IW_SUMS4(s, i), IW_SUMS4(s, i + 4), IW_SUMS4(s, i + 8), IW_SUMS4(s, i + 12)

/// Adds the product of 16 rows and 8 columns, each 32 bytes long. TF32 needs sm_80.
template <Math kMath>
IW_DEVICE void warp_multiply(float* s, const u32 (&a)[4], u32 b0, u32 b1) {
#define IW_MMA(shape)                                                                              \
  asm("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : IW_SUMS4(s, 0)                                                                             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#if __CUDA_ARCH__ >= 800
  if constexpr (kMath == Math::kTf32) {
    IW_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  } else {
    IW_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  }
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : IW_SUMS4(s, 0)
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
  }
#endif
}

#endif

}  // namespace iw::kernels
