#pragma once

#define IW_ATTENTION_KERNELS(X)                                                        \
  X(attention_32_f16, AttentionArguments, 256, 2, (attend<__half, Math::kHalf, 32>))   \
  X(attention_64_f16, AttentionArguments, 384, 1, (attend<__half, Math::kHalf, 64>))   \
  X(attention_128_f16, AttentionArguments, 256, 1, (attend<__half, Math::kHalf, 128>)) \
  X(attention_256_f16, AttentionArguments, 256, 1, (attend<__half, Math::kHalf, 256>)) \
  X(attention_32_tf32, AttentionArguments, 256, 2, (attend<float, Math::kTf32, 32>))   \
  X(attention_64_tf32, AttentionArguments, 256, 2, (attend<float, Math::kTf32, 64>))   \
  X(attention_128_tf32, AttentionArguments, 256, 1, (attend<float, Math::kTf32, 128>))
