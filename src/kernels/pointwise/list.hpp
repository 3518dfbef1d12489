#pragma once

#define IW_POINTWISE_KERNELS(X)                                         \
  X(map_3_axes_1, MapArguments<3>, kMapThreads, 8, (map<3, 1>))         \
  X(map_3_axes_4, MapArguments<3>, kMapThreads, 4, (map<3, 4>))         \
  X(map_6_axes_1, MapArguments<6>, kMapThreads, 8, (map<6, 1>))         \
  X(map_6_axes_4, MapArguments<6>, kMapThreads, 4, (map<6, 4>))         \
  X(evaluate_any, EvaluateArguments, kBlockThreads, 1, evaluate)        \
  X(copy_any, CopyArguments, kBlockThreads, 1, copy)                    \
  X(generate_any, GenerateArguments, kBlockThreads, 1, generate)        \
  X(literal_any, LiteralArguments, kMostLiterals, 1, literal)
