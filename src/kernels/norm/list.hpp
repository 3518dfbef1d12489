#pragma once

#define IW_NORM_KERNELS(X)                                                        \
  X(rows_1, RowArguments, kBlockThreads, 4, normalise_rows<1>)                    \
  X(rows_4, RowArguments, kBlockThreads, 3, normalise_rows<4>)                    \
  X(standardise_1_f32, RowArguments, kBlockThreads, 4, (standardise<float, 1>))   \
  X(standardise_1_f16, RowArguments, kBlockThreads, 4, (standardise<__half, 1>))  \
  X(standardise_4_f32, RowArguments, kBlockThreads, 3, (standardise<float, 4>))   \
  X(standardise_4_f16, RowArguments, kBlockThreads, 3, (standardise<__half, 4>))  \
  X(measure_groups_f32, GroupArguments, kBlockThreads, 4, measure_groups<float>)  \
  X(measure_groups_f16, GroupArguments, kBlockThreads, 4, measure_groups<__half>) \
  X(groups_f32, GroupArguments, kBlockThreads, 3, normalise_groups<float>)        \
  X(groups_f16, GroupArguments, kBlockThreads, 3, normalise_groups<__half>)
