#pragma once

// One step of a tile's product, by wgmma, mma.sync or plain arithmetic. All three read the same layout: rows of 128
// bytes whose chunk c lies at c ^ (row % 8). Sums are laid out as mma.sync's.

#include "kernels/common/fragments.cuh"
#include "kernels/gemm/arguments.hpp"

namespace iw::kernels {

IW_DEVICE u32 swizzled(u32 row, u32 chunk) {
  return row * kStepBytes + (chunk ^ (row % 8)) * kChunkBytes;
}

/// A warp's part of a tile of kColumns columns, which has 16 rows for each warp: kBands of those, by kWidth columns.
template <int kColumns, int kBandsOfRows>
struct WarpPart {
  static constexpr int kBands = kBandsOfRows;
  static constexpr int kWidth = kColumns / kBands;
  using Sums = float[kBands][kWidth / 2];

  /// `thread` counts within its team.
  static IW_DEVICE u32 first_row(u32 thread) { return thread / (32 * kBands) * (16 * kBands); }
  static IW_DEVICE u32 first_column() { return threadIdx.x / 32 % kBands * kWidth; }
};

/// Shared memory limits mma.sync, and a squarer part reads less of it. wgmma takes the columns once for four warps.
template <Math kMath, int kColumns>
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
using PartOf = WarpPart<kColumns, 1>;
#else
using PartOf = WarpPart<kColumns, kMath != Math::kFloat && kColumns >= 64 ? 2 : 1>;
#endif

/// Of a band's 16 rows, the one whose address this lane gives to `load_matrices`.
IW_DEVICE u32 fragment_row() {
  return threadIdx.x % 16;
}

/// Where a lane's `fragment_row` has chunks 0, 2, 4 and 6 of a step; in the upper 16 lanes, chunks 1, 3, 5 and 7.
struct Fragments {
  Shared at[4];

  /// `first` is from `first_fragment`, in a tile that is aligned to a row.
  static IW_DEVICE Fragments from(Shared first) { return {{first, first ^ 32U, first ^ 64U, first ^ 96U}}; }
};

IW_DEVICE u32 first_fragment(u32 row) {
  return swizzled(row, threadIdx.x % 32 / 16);
}

/// Lanes take the addresses of their two rows from those that have them.
template <typename T, Math kMath, int kColumns>
IW_DEVICE void multiply_plainly(float (&sums)[kColumns / 2], const Fragments& rows, Shared columns) {
  const u32 lane = threadIdx.x % 32;
  const auto load = [](Shared at) { return load4(shared_at<const T>(at)); };
  Shared all[4][4];
  read_lanes(all, rows.at, lane / 4, 8);
  IW_EACH(k, 4) {
    const Shared(&own)[4] = all[k];
#pragma unroll 1
    for (u32 byte = 0; byte < 2 * kChunkBytes; byte += 4 * sizeof(T)) {
      const u32 within = byte % kChunkBytes;
      const float4 upper = load((byte < kChunkBytes ? own[0] : own[2]) + within);
      const float4 lower = load((byte < kChunkBytes ? own[1] : own[3]) + within);
      IW_EACH(i, kColumns / 4) {
        const float4 weights = as_multiplied<kMath>(load(
            columns + i / 2 * 8 * kStepBytes + swizzled(lane % 4 * 2 + i % 2, 2 * k + byte / kChunkBytes) + within));
        const int at = i / 2 * 4 + i % 2;
        sums[at] = dot_add(upper, weights, sums[at]);
        sums[at + 2] = dot_add(lower, weights, sums[at + 2]);
      }
    }
  }
}

#ifdef __CUDA_ARCH__

template <Math kMath>
constexpr bool kOnTensorCores = kMath == Math::kHalf || (kMath == Math::kTf32 && __CUDA_ARCH__ >= 800);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define IW_LIST8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define IW_LIST16 IW_LIST8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define IW_LIST24 IW_LIST16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define IW_LIST32 IW_LIST24 ", %24, %25, %26, %27, %28, %29, %30, %31"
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
  IW_WGMMA(16, IW_LIST8, "{%8, %9, %10, %11}, %12", IW_SUMS4(s, 0), IW_SUMS4(s, 4))
  IW_WGMMA(32, IW_LIST16, "{%16, %17, %18, %19}, %20", IW_SUMS16(s, 0))
  IW_WGMMA(48, IW_LIST24, "{%24, %25, %26, %27}, %28", IW_SUMS16(s, 0), IW_SUMS4(s, 16), IW_SUMS4(s, 20))
  IW_WGMMA(64, IW_LIST32, "{%32, %33, %34, %35}, %36", IW_SUMS16(s, 0), IW_SUMS16(s, 16))
  IW_WGMMA(96, IW_LIST48, "{%48, %49, %50, %51}, %52", IW_SUMS16(s, 0), IW_SUMS16(s, 16), IW_SUMS16(s, 32))
  IW_WGMMA(128, IW_LIST64, "{%64, %65, %66, %67}, %68", IW_SUMS16(s, 0), IW_SUMS16(s, 16), IW_SUMS16(s, 32),
           IW_SUMS16(s, 48))
}

/// Each half of the step is fetched while the half before it is multiplied. So the last is in flight on return.
template <Math kMath, int kColumns, typename Meanwhile>
IW_DEVICE void multiply_on_tensor_cores(float (&sums)[1][kColumns / 2], const Fragments (&rows)[1], Shared columns,
                                        Meanwhile meanwhile) {
  constexpr std::uint64_t kSwizzle128 = 1ULL << 62;
  constexpr std::uint64_t kStrides = (8ULL * kStepBytes / 16) << 32 | 1ULL << 16;
  const std::uint64_t descriptor = kSwizzle128 | kStrides | (columns & 0x3FFFFU) / 16;
  IW_EACH(half, 2) {
    u32 a[2][4];
    IW_EACH(k, 2) load_matrices(a[k], shared_at(rows[0].at[2 * half + k]));
    round_operands<kMath>(a);
    // The empty statements keep the compiler from moving work on registers in among the asynchronous products.
    IW_EACH(i, 8) asm volatile("" : "+r"(a[i / 4][i % 4]));
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    IW_EACH(k, 2) warpgroup_multiply<kMath, kColumns>(sums[0], a[k], descriptor + 2 * (2 * half + k));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    if (half == 1) meanwhile();
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }
}

#else

template <Math kMath, int kWidth, int kBands, typename Meanwhile>
IW_DEVICE void multiply_on_tensor_cores(float (&sums)[kBands][kWidth / 2], const Fragments (&rows)[kBands],
                                        Shared columns, Meanwhile meanwhile) {
  const u32 lane = threadIdx.x % 32;
  const u32 own = columns + swizzled(lane / 16 * 8 + lane % 8, lane / 8 % 2);
  IW_EACH(k, 4) {
    u32 a[kBands][4];
    IW_EACH(band, kBands) load_matrices(a[band], shared_at(rows[band].at[k]));
    round_operands<kMath>(a);
    IW_EACH(i, kWidth / 16) {
      u32 b[4];
      load_matrices(b, shared_at((own ^ (32 * k)) + i * 16 * kStepBytes));
      IW_EACH(band, kBands) {
        warp_multiply<kMath>(sums[band] + 8 * i, a[band], b[0], b[1]);
        warp_multiply<kMath>(sums[band] + 8 * i + 4, a[band], b[2], b[3]);
      }
    }
    if (k == 0) meanwhile();  // the tensor cores have work by now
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

/// Adds the product of this warp's `rows` and its part of the `columns` to `sums`, and calls `meanwhile` once. Until
/// `settle`, or until the next call returns, `sums` and `columns` may still be in use.
template <typename T, Math kMath, typename Part, typename Meanwhile>
IW_DEVICE void multiply(typename Part::Sums& sums, const Fragments (&rows)[Part::kBands], Shared columns,
                        Meanwhile meanwhile) {
  columns += Part::first_column() * kStepBytes;
#ifdef __CUDA_ARCH__
  if constexpr (kOnTensorCores<kMath>) {
    multiply_on_tensor_cores<kMath, Part::kWidth>(sums, rows, columns, meanwhile);
  } else
#endif
  {
    meanwhile();
    IW_EACH(band, Part::kBands) multiply_plainly<T, kMath, Part::kWidth>(sums[band], rows[band], columns);
  }
}

template <Math kMath, int kBands, int kCount>
IW_DEVICE void settle([[maybe_unused]] float (&sums)[kBands][kCount]) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if constexpr (kOnTensorCores<kMath>) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    IW_EACH(i, kCount) asm volatile("" : "+f"(sums[0][i]));
  }
#endif
}

}  // namespace iw::kernels
