#pragma once

#define IW_NORM_KERNELS(X)                                                       \
  X(rows_1, RowArguments, kBlockThreads, 4, normalise_rows<1>)                   \
  X(rows_4, RowArguments, kBlockThreads, 3, normalise_rows<4>)                   \
  X(standardise_1_f32, RowArguments, kBlockThreads, 6, (standardise<float, 1>))  \
  X(standardise_1_f16, RowArguments, kBlockThreads, 6, (standardise<__half, 1>)) \
  X(standardise_4_f32, RowArguments, kBlockThreads, 4, (standardise<float, 4>))  \
  X(standardise_4_f16, RowArguments, kBlockThreads, 4, (standardise<__half, 4>)) \
  X(sum_moments_f32, MomentArguments, kBlockThreads, 3, sum_moments<float>)      \
  X(sum_moments_f16, MomentArguments, kBlockThreads, 3, sum_moments<__half>)     \
  X(join_moments_f32, MomentArguments, kBlockThreads, 1, join_moments<float>)    \
  X(join_moments_f16, MomentArguments, kBlockThreads, 1, join_moments<__half>)
