#pragma once

// The lean maps have only an epilogue's verbs and types, and so need fewer registers.
#define IW_MAPS(X, axes)                                                                 \
  X(map_##axes##_axes_1, MapArguments<axes>, kMapThreads, 8, (map<axes, 1, true>))       \
  X(map_##axes##_axes_4, MapArguments<axes>, kMapThreads, 7, (map<axes, kMapRun, true>)) \
  X(lean_map_##axes##_axes_1, MapArguments<axes>, kMapThreads, 8, (map<axes, 1, false>)) \
  X(lean_map_##axes##_axes_4, MapArguments<axes>, kMapThreads, 8, (map<axes, kMapRun, false>))

#define IW_POINTWISE_KERNELS(X)                                  \
  IW_MAPS(X, 3)                                                  \
  IW_MAPS(X, 6)                                                  \
  X(evaluate_any, EvaluateArguments, kBlockThreads, 1, evaluate) \
  X(copy_any, CopyArguments, kBlockThreads, 1, copy)             \
  X(generate_any, GenerateArguments, kBlockThreads, 1, generate) \
  X(literal_any, LiteralArguments, kMostLiterals, 1, literal)
