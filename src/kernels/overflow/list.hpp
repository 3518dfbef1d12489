#pragma once

// Only a graph may launch a kernel that can set a condition, so the judge has two forms.
#define IW_OVERFLOW_KERNELS(X)                                      \
  X(judge_for_host, JudgeArguments, kBlockThreads, 1, judge<false>) \
  X(judge_for_graph, JudgeArguments, kBlockThreads, 1, judge<true>) \
  X(find_peak, PeakArguments, kBlockThreads, 1, peak)               \
  X(publish_overflow, PublishArguments, kBlockThreads, 1, publish)
