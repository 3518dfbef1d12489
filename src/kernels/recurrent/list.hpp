#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are templates and names
#define IW_SEQUENCE(X, units)                                                                     \
  X(sequence_##units##_f32, CellArguments, (kUnitLanes * units), 1, (run_sequence<float, units>)) \
  X(sequence_##units##_f16, CellArguments, (kUnitLanes * units), 1, (run_sequence<__half, units>))

#define IW_RECURRENT_KERNELS(X)                                                       \
  IW_SEQUENCE(X, 64)                                                                  \
  IW_SEQUENCE(X, 96)                                                                  \
  IW_SEQUENCE(X, 128)                                                                 \
  X(cell_step_1_f32, CellArguments, kCellThreads, 4, (step_cells<float, 1>))          \
  X(cell_step_1_f16, CellArguments, kCellThreads, 4, (step_cells<__half, 1>))         \
  X(cell_step_4_f32, CellArguments, kCellThreads, 4, (step_cells<float, kCellBatch>)) \
  X(cell_step_4_f16, CellArguments, kCellThreads, 4, (step_cells<__half, kCellBatch>))
// NOLINTEND(bugprone-macro-parentheses)
