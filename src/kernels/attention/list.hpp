#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates and names
#define IW_ATTENTION(X, head, name, T, math, threads, blocks, biased_blocks)                              \
  X(attention_##head##_##name, AttentionArguments, threads, blocks, (attend<T, Math::math, head, false>)) \
  X(biased_attention_##head##_##name, AttentionArguments, threads, biased_blocks, (attend<T, Math::math, head, true>))
#define IW_FINE_ATTENTION(X, head) \
  X(fine_attention_##head##_tf32, AttentionArguments, 256, 1, (attend<float, Math::kTf32, head, true, true>))

#define IW_ATTENTION_KERNELS(X)                       \
  IW_ATTENTION(X, 32, f16, __half, kHalf, 256, 2, 2)  \
  IW_ATTENTION(X, 64, f16, __half, kHalf, 256, 2, 1)  \
  IW_ATTENTION(X, 128, f16, __half, kHalf, 256, 1, 1) \
  IW_ATTENTION(X, 256, f16, __half, kHalf, 256, 1, 1) \
  IW_ATTENTION(X, 32, tf32, float, kTf32, 256, 2, 2)  \
  IW_ATTENTION(X, 64, tf32, float, kTf32, 256, 2, 1)  \
  IW_ATTENTION(X, 128, tf32, float, kTf32, 256, 1, 1) \
  IW_FINE_ATTENTION(X, 32)                            \
  IW_FINE_ATTENTION(X, 64)                            \
  IW_FINE_ATTENTION(X, 128)
// NOLINTEND(bugprone-macro-parentheses)
