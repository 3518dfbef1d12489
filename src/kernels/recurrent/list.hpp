#pragma once

#define IW_RECURRENT_KERNELS(X) \
  X(cell_step_1_f32, CellArguments, kCellThreads, 4, (step_cells<float, 1>)) \
  X(cell_step_1_f16, CellArguments, kCellThreads, 4, (step_cells<__half, 1>)) \
  X(cell_step_4_f32, CellArguments, kCellThreads, 4, (step_cells<float, kCellBatch>)) \
  X(cell_step_4_f16, CellArguments, kCellThreads, 4, (step_cells<__half, kCellBatch>))
