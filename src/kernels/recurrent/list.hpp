#pragma once

#define IW_RECURRENT_KERNELS(X) X(cell_step, CellArguments, kCellThreads, 1, step_cells)
