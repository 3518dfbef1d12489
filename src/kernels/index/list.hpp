#pragma once

#define IW_INDEX_KERNELS(X)                                         \
  X(gather_any, IndexArguments, kBlockThreads, 1, gather)           \
  X(gather_packed, TiedArguments, kBlockThreads, 1, gather_columns) \
  X(scatter_any, IndexArguments, kBlockThreads, 1, scatter)         \
  X(pad_any, PadArguments, kBlockThreads, 1, pad)                   \
  X(suppress_boxes, SuppressArguments, kBlockThreads, 1, suppress)
