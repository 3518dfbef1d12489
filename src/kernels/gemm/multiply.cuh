#pragma once

// One step of a tile's product, by wgmma, mma.sync or plain arithmetic. All three read the same layout: rows of 128
// bytes whose chunk c lies at c ^ (row % 8). Each warp owns 16 rows, and its sums are laid out as mma.sync's.

#include "kernels/common/fragments.cuh"
#include "kernels/gemm/arguments.hpp"

namespace iw::kernels {

IW_DEVICE u32 swizzled(u32 row, u32 chunk) {
  return row * kStepBytes + (chunk ^ (row % 8)) * kChunkBytes;
}

/// A warp's 16 rows: eight from each of two rows of a tile on.
struct WarpRows {
  const char* tile;
  u32 upper;
  u32 lower;
};

template <typename T, int kColumns>
IW_DEVICE void multiply_plainly(float (&sums)[kColumns / 2], const WarpRows& rows, const char* columns) {
  const u32 lane = threadIdx.x % 32;
  constexpr u32 kVectorBytes = 4 * sizeof(T);
#pragma unroll 1
  for (u32 byte = 0; byte < kStepBytes; byte += kVectorBytes) {
    const auto load = [byte](const char* tile, u32 row) {
      return load4(reinterpret_cast<const T*>(tile + swizzled(row, byte / kChunkBytes) + byte % kChunkBytes));
    };
    const float4 upper = load(rows.tile, rows.upper + lane / 4);
    const float4 lower = load(rows.tile, rows.lower + lane / 4);
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      const float4 weights = load(columns + i / 2 * 8 * kStepBytes, lane % 4 * 2 + i % 2);
      const int at = i / 2 * 4 + i % 2;
      sums[at] = dot_add(upper, weights, sums[at]);
      sums[at + 2] = dot_add(lower, weights, sums[at + 2]);
    }
  }
}

#ifdef __CUDA_ARCH__

template <Math kMath>
constexpr bool kOnTensorCores = kMath == Math::kHalf || (kMath == Math::kTf32 && __CUDA_ARCH__ >= 800);

template <Math kMath>
IW_DEVICE void load_rows(u32 (&to)[4][4], const WarpRows& rows) {
  const u32 lane = threadIdx.x % 32;
  const u32 row = (lane % 16 < 8 ? rows.upper : rows.lower) + lane % 8;
#pragma unroll
  for (int k = 0; k < 4; ++k) load_matrices(to[k], rows.tile + swizzled(row, 2 * k + lane / 16));
  round_operands<kMath>(to);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define IW_LIST16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define IW_LIST32 IW_LIST16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define IW_LIST48 IW_LIST32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define IW_LIST64 IW_LIST48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define IW_WGMMA(width, list, operands, ...)                                                                        \
  if constexpr (kColumns == width && kMath == Math::kTf32) {                                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k8.f32.tf32.tf32 {" list "}, " operands ", 1, 1, 1;"   \
                 : __VA_ARGS__                                                                                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                                             \
  } else if constexpr (kColumns == width) {                                                                         \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.f16.f16 {" list "}, " operands ", 1, 1, 1, 0;" \
                 : __VA_ARGS__                                                                                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                                             \
  }

template <Math kMath, int kColumns>
IW_DEVICE void warpgroup_multiply(float (&s)[kColumns / 2], const u32 (&a)[4], std::uint64_t b) {
  IW_WGMMA(32, IW_LIST16, "{%16, %17, %18, %19}, %20", IW_SUMS16(s, 0))
  IW_WGMMA(64, IW_LIST32, "{%32, %33, %34, %35}, %36", IW_SUMS16(s, 0), IW_SUMS16(s, 16))
  IW_WGMMA(96, IW_LIST48, "{%48, %49, %50, %51}, %52", IW_SUMS16(s, 0), IW_SUMS16(s, 16), IW_SUMS16(s, 32))
  IW_WGMMA(128, IW_LIST64, "{%64, %65, %66, %67}, %68", IW_SUMS16(s, 0), IW_SUMS16(s, 16), IW_SUMS16(s, 32),
           IW_SUMS16(s, 48))
}

template <Math kMath, int kColumns, typename Meanwhile>
IW_DEVICE void multiply_on_tensor_cores(float (&sums)[kColumns / 2], const WarpRows& rows, const char* columns,
                                        Meanwhile meanwhile) {
  u32 a[4][4];
  load_rows<kMath>(a, rows);
  constexpr std::uint64_t kSwizzle128 = 1ULL << 62;
  constexpr std::uint64_t kStrides = (8ULL * kStepBytes / 16) << 32 | 1ULL << 16;
  const std::uint64_t descriptor = kSwizzle128 | kStrides | (__cvta_generic_to_shared(columns) & 0x3FFFF) / 16;
  // The empty statements keep the compiler from moving work on these registers in among the asynchronous products.
#pragma unroll
  for (int i = 0; i < 16; ++i) asm volatile("" : "+r"(a[i / 4][i % 4]));
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int k = 0; k < 4; ++k) warpgroup_multiply<kMath, kColumns>(sums, a[k], descriptor + 2 * k);
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  meanwhile();
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int i = 0; i < kColumns / 2; ++i) asm volatile("" : "+f"(sums[i]));
}

#else

template <Math kMath, int kColumns, typename Meanwhile>
IW_DEVICE void multiply_on_tensor_cores(float (&sums)[kColumns / 2], const WarpRows& rows, const char* columns,
                                        Meanwhile meanwhile) {
  const u32 lane = threadIdx.x % 32;
  u32 a[4][4];
  load_rows<kMath>(a, rows);
  meanwhile();
#pragma unroll
  for (int k = 0; k < 4; ++k) {
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) {
      u32 b[4];
      load_matrices(b, columns + i * 16 * kStepBytes + swizzled(lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2));
      warp_multiply<kMath>(sums + 8 * i, a[k], b[0], b[1]);
      warp_multiply<kMath>(sums + 8 * i + 4, a[k], b[2], b[3]);
    }
  }
}

#endif
#endif

/// Call between a thread's own copies arriving and the barrier: wgmma reads shared memory by another path.
IW_DEVICE void publish_copies() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

/// Adds the product of this warp's `rows` and all `columns` to `sums`, and calls `meanwhile` once.
template <typename T, Math kMath, int kColumns, typename Meanwhile>
IW_DEVICE void multiply(float (&sums)[kColumns / 2], const WarpRows& rows, const char* columns, Meanwhile meanwhile) {
#ifdef __CUDA_ARCH__
  if constexpr (kOnTensorCores<kMath>) {
    multiply_on_tensor_cores<kMath, kColumns>(sums, rows, columns, meanwhile);
  } else
#endif
  {
    meanwhile();
    multiply_plainly<T, kColumns>(sums, rows, columns);
  }
}

}  // namespace iw::kernels
