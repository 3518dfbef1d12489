#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates and names
#define IW_RESIDENT(X, columns, threads)                                                                \
  X(resident_##columns##_f16, GemmArguments, threads, 1, (resident_gemm<__half, Math::kHalf, columns>)) \
  X(resident_##columns##_tf32, GemmArguments, threads, 1, (resident_gemm<float, Math::kTf32, columns>))

#define IW_RESIDENT_KERNELS(X) \
  IW_RESIDENT(X, 16, 768)      \
  IW_RESIDENT(X, 32, 768)      \
  IW_RESIDENT(X, 48, 512)      \
  IW_RESIDENT(X, 64, 512)      \
  IW_RESIDENT(X, 96, 384)      \
  IW_RESIDENT(X, 128, 384)
// NOLINTEND(bugprone-macro-parentheses)
