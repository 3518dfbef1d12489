#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates and names
#define IW_GEMM(X, name, Rows, columns, threads, blocks)                                                \
  X(name##_##columns##_f32, GemmArguments, threads, blocks, (gemm<float, Math::kFloat, columns, Rows>)) \
  X(name##_##columns##_f16, GemmArguments, threads, blocks, (gemm<__half, Math::kHalf, columns, Rows>)) \
  X(name##_##columns##_tf32, GemmArguments, threads, blocks, (gemm<float, Math::kTf32, columns, Rows>))

#define IW_GEMMS(X, name, Rows, OddRows) \
  IW_GEMM(X, name, Rows, 32, 768, 1)     \
  IW_GEMM(X, name, OddRows, 48, 768, 1)  \
  IW_GEMM(X, name, Rows, 64, 512, 1)     \
  IW_GEMM(X, name, Rows, 96, 512, 1)     \
  IW_GEMM(X, name, Rows, 128, 512, 1)

#define IW_NARROW(X, columns, blocks)                                      \
  X(gemm_narrow_##columns##_f32, GemmArguments, 32 * kNarrowWarps, blocks, \
    (narrow_gemm<float, Math::kFloat, columns>))                           \
  X(gemm_narrow_##columns##_f16, GemmArguments, 32 * kNarrowWarps, blocks, \
    (narrow_gemm<__half, Math::kHalf, columns>))                           \
  X(gemm_narrow_##columns##_tf32, GemmArguments, 32 * kNarrowWarps, blocks, (narrow_gemm<float, Math::kTf32, columns>))

#define IW_GEMM_KERNELS(X)                                                 \
  IW_GEMMS(X, gemm, GatheredRows, GatheredRows)                            \
  IW_GEMMS(X, gemm_patch, PatchRows, HalfPatchRows)                        \
  IW_NARROW(X, 8, 6)                                                       \
  IW_NARROW(X, 16, 5)                                                      \
  IW_NARROW(X, 32, 5)                                                      \
  X(join_splits_f32, GemmArguments, kBlockThreads, 1, join_splits<float>)  \
  X(join_splits_f16, GemmArguments, kBlockThreads, 1, join_splits<__half>) \
  X(product_f32, ProductArguments, 128, 3, (product<float, Math::kFloat>)) \
  X(product_f16, ProductArguments, 128, 3, (product<__half, Math::kHalf>)) \
  X(product_tf32, ProductArguments, 128, 3, (product<float, Math::kTf32>)) \
  X(pack_weights, PackArguments, kBlockThreads, 1, pack)
// NOLINTEND(bugprone-macro-parentheses)
