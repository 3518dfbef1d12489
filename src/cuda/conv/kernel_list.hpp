#pragma once

#include <cstdint>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates and names
// X(name, arguments, most threads, fewest blocks on a multiprocessor, body). A float kernel's half twin follows it.
#define INDWELL_CONV_BOTH_TYPES(X, name, arguments, threads, blocks, body) \
  X(name##_f32, arguments, threads, blocks, body<float>)                   \
  X(name##_f16, arguments, threads, blocks, body<__half>)

#define INDWELL_CONV_DEPTHWISE(X, size, stride, rows)                                  \
  X(depthwise_##size##_##stride##_##rows##_f32, WindowArguments, kDepthwiseThreads, 4, \
    (depthwise<float, size, stride, rows>))                                            \
  X(depthwise_##size##_##stride##_##rows##_f16, WindowArguments, kDepthwiseThreads, 4, \
    (depthwise<__half, size, stride, rows>))

#define INDWELL_CONV_GEMM(X, name, Rows, columns, threads, blocks)                                      \
  X(name##_##columns##_f32, GemmArguments, threads, blocks, (gemm<float, Math::kFloat, columns, Rows>)) \
  X(name##_##columns##_f16, GemmArguments, threads, blocks, (gemm<__half, Math::kHalf, columns, Rows>)) \
  X(name##_##columns##_tf32, GemmArguments, threads, blocks, (gemm<float, Math::kTf32, columns, Rows>))

#define INDWELL_CONV_GEMMS(X, name, Rows)      \
  INDWELL_CONV_GEMM(X, name, Rows, 32, 256, 3) \
  INDWELL_CONV_GEMM(X, name, Rows, 64, 512, 1) \
  INDWELL_CONV_GEMM(X, name, Rows, 96, 512, 1) \
  INDWELL_CONV_GEMM(X, name, Rows, 128, 512, 1)

#define INDWELL_CONV_NARROW(X, columns, blocks)                            \
  X(gemm_narrow_##columns##_f32, GemmArguments, 32 * kNarrowWarps, blocks, \
    (narrow_gemm<float, Math::kFloat, columns>))                           \
  X(gemm_narrow_##columns##_f16, GemmArguments, 32 * kNarrowWarps, blocks, \
    (narrow_gemm<__half, Math::kHalf, columns>))                           \
  X(gemm_narrow_##columns##_tf32, GemmArguments, 32 * kNarrowWarps, blocks, (narrow_gemm<float, Math::kTf32, columns>))

#define INDWELL_CONV_KERNELS(X)                                                         \
  INDWELL_CONV_GEMMS(X, gemm, GatheredRows)                                             \
  INDWELL_CONV_GEMMS(X, gemm_patch, PatchRows)                                          \
  INDWELL_CONV_NARROW(X, 8, 6)                                                          \
  INDWELL_CONV_NARROW(X, 16, 5)                                                         \
  INDWELL_CONV_NARROW(X, 32, 5)                                                         \
  INDWELL_CONV_DEPTHWISE(X, 3, 1, 1)                                                    \
  INDWELL_CONV_DEPTHWISE(X, 3, 1, 2)                                                    \
  INDWELL_CONV_DEPTHWISE(X, 3, 2, 1)                                                    \
  INDWELL_CONV_DEPTHWISE(X, 5, 1, 1)                                                    \
  INDWELL_CONV_DEPTHWISE(X, 5, 1, 2)                                                    \
  INDWELL_CONV_DEPTHWISE(X, 5, 2, 1)                                                    \
  INDWELL_CONV_DEPTHWISE(X, 7, 1, 1)                                                    \
  INDWELL_CONV_BOTH_TYPES(X, join_splits, GemmArguments, kBlockThreads, 1, join_splits) \
  INDWELL_CONV_BOTH_TYPES(X, window, WindowArguments, kBlockThreads, 1, window)         \
  INDWELL_CONV_BOTH_TYPES(X, bilinear, BilinearArguments, kBlockThreads, 1, bilinear)   \
  INDWELL_CONV_BOTH_TYPES(X, map, MapArguments, kBlockThreads, 1, map)                  \
  INDWELL_CONV_BOTH_TYPES(X, mean, MeanArguments, kBlockThreads, 1, mean)               \
  INDWELL_CONV_BOTH_TYPES(X, dense, DenseArguments, kBlockThreads, 1, dense)

// NOLINTEND(bugprone-macro-parentheses)

namespace iw::cuda::conv {

enum class Kernel : std::uint8_t {
#define INDWELL_NAME(name, ...) name,
  INDWELL_CONV_KERNELS(INDWELL_NAME)
#undef INDWELL_NAME
};

constexpr bool is_gemm(Kernel kernel) {
  return kernel <= Kernel::gemm_narrow_32_tf32;
}

}  // namespace iw::cuda::conv
