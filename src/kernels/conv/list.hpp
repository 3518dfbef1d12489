#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates and names
#define IW_DEPTHWISE(X, size, stride, rows)                                            \
  X(depthwise_##size##_##stride##_##rows##_f32, WindowArguments, kDepthwiseThreads, 4, \
    (depthwise<float, size, stride, rows>))                                            \
  X(depthwise_##size##_##stride##_##rows##_f16, WindowArguments, kDepthwiseThreads, 4, \
    (depthwise<__half, size, stride, rows>))

#define IW_CONV_KERNELS(X)                                                               \
  IW_DEPTHWISE(X, 3, 1, 1)                                                               \
  IW_DEPTHWISE(X, 3, 1, 2)                                                               \
  IW_DEPTHWISE(X, 3, 2, 1)                                                               \
  IW_DEPTHWISE(X, 5, 1, 1)                                                               \
  IW_DEPTHWISE(X, 5, 1, 2)                                                               \
  IW_DEPTHWISE(X, 5, 2, 1)                                                               \
  IW_DEPTHWISE(X, 7, 1, 1)                                                               \
  X(depthwise_f32, WindowArguments, kDepthwiseThreads, 4, depthwise_of_any_size<float>)  \
  X(depthwise_f16, WindowArguments, kDepthwiseThreads, 4, depthwise_of_any_size<__half>) \
  X(window_f32, WindowArguments, kBlockThreads, 4, window<float>)                        \
  X(window_f16, WindowArguments, kBlockThreads, 4, window<__half>)                       \
  X(mean_f32, MeanArguments, kBlockThreads, 1, mean<float>)                              \
  X(mean_f16, MeanArguments, kBlockThreads, 1, mean<__half>)                             \
  X(dense_f32, DenseArguments, kBlockThreads, 1, (dense<float, float>))                  \
  X(dense_f16, DenseArguments, kBlockThreads, 1, (dense<__half, __half>))                \
  X(dense_of_parts_f16, DenseArguments, kBlockThreads, 1, (dense<float, __half>))        \
  X(pool_any, PoolArguments, kBlockThreads, 1, pool)
// NOLINTEND(bugprone-macro-parentheses)
