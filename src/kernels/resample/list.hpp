#pragma once

#define IW_RESAMPLE_KERNELS(X)                                                        \
  X(resize_image_f32, ResizeImageArguments, kBlockThreads, 1, resize_image<float>)    \
  X(resize_image_f16, ResizeImageArguments, kBlockThreads, 1, resize_image<__half>)   \
  X(resize_strips_f32, ResizeImageArguments, kBlockThreads, 3, resize_strips<float>)  \
  X(resize_strips_f16, ResizeImageArguments, kBlockThreads, 3, resize_strips<__half>) \
  X(resize_any, ResizeAxisArguments, kBlockThreads, 1, resize_axis)                   \
  X(grid_2_nearest, GridArguments, kBlockThreads, 1, (sample_grid<2, 1>))             \
  X(grid_2_linear, GridArguments, kBlockThreads, 1, (sample_grid<2, 2>))              \
  X(grid_2_cubic, GridArguments, kBlockThreads, 1, (sample_grid<2, 4>))               \
  X(grid_3_nearest, GridArguments, kBlockThreads, 1, (sample_grid<3, 1>))             \
  X(grid_3_linear, GridArguments, kBlockThreads, 1, (sample_grid<3, 2>))              \
  X(grid_3_cubic, GridArguments, kBlockThreads, 1, (sample_grid<3, 4>))               \
  X(roi_align, RoiArguments, kBlockThreads, 1, align_regions)                         \
  X(fourier, FourierArguments, kBlockThreads, 1, fourier_pass)
