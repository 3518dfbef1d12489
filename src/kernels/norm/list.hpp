#pragma once

#define IW_NORM_KERNELS(X)                                                    \
  X(rows_1, RowArguments, kBlockThreads, 4, normalise_rows<1>)                \
  X(rows_4, RowArguments, kBlockThreads, 3, normalise_rows<4>)                \
  X(sum_moments_f32, MomentArguments, kBlockThreads, 3, sum_moments<float>)   \
  X(sum_moments_f16, MomentArguments, kBlockThreads, 3, sum_moments<__half>)  \
  X(join_moments_f32, MomentArguments, kBlockThreads, 1, join_moments<float>) \
  X(join_moments_f16, MomentArguments, kBlockThreads, 1, join_moments<__half>)
