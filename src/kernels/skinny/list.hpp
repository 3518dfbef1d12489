#pragma once

namespace iw::kernels {

constexpr int kSkinnyRows = 8;
constexpr int kSkinnyColumns = 8;
constexpr int kSkinnySteps = 4;  // that a warp has in flight
constexpr int kMostSkinnyWarps = 16;

}  // namespace iw::kernels

#define IW_SKINNY_KERNELS(X)                                                                 \
  X(skinny_f16, GemmArguments, 32 * kMostSkinnyWarps, 1, (skinny_gemm<__half, Math::kHalf>)) \
  X(skinny_tf32, GemmArguments, 32 * kMostSkinnyWarps, 1, (skinny_gemm<float, Math::kTf32>)) \
  X(skinny_row_tf32, GemmArguments, 32 * kMostSkinnyWarps, 1, (skinny_gemm<float, Math::kTf32, true>))
