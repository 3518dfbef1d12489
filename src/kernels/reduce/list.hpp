#pragma once

#define IW_REDUCE_KERNELS(X)                                           \
  X(sum_line_f32, ReduceArguments, kBlockThreads, 4, sum_line<float>)  \
  X(sum_line_f16, ReduceArguments, kBlockThreads, 4, sum_line<__half>) \
  X(reduce_float, ReduceArguments, kBlockThreads, 1, reduce<float>)    \
  X(reduce_double, ReduceArguments, kBlockThreads, 1, reduce<double>)  \
  X(reduce_integer, ReduceArguments, kBlockThreads, 1, reduce<i64>)    \
  X(scan_float, ScanArguments, kBlockThreads, 1, scan<float>)          \
  X(scan_double, ScanArguments, kBlockThreads, 1, scan<double>)        \
  X(scan_integer, ScanArguments, kBlockThreads, 1, scan<i64>)          \
  X(sort_any, SortArguments, kSortRun, 1, sort_runs)                   \
  X(merge_any, SortArguments, kBlockThreads, 1, merge_runs)
