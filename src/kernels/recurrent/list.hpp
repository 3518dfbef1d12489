#pragma once

#define IW_RECURRENT_KERNELS(X)                                 \
  X(cell_step_1, CellArguments, kCellThreads, 4, step_cells<1>) \
  X(cell_step_4, CellArguments, kCellThreads, 4, step_cells<kCellBatch>)
