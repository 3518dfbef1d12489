#pragma once

#include "cuda/image/resample.hpp"
#include "kernels/common/device.cuh"

namespace iw::cuda::image {

#ifndef __CUDACC__
using emulator::blockDim;
using emulator::blockIdx;
using emulator::threadIdx;
#endif

/// A thread's place among those of one item.
struct Cell {
  std::int32_t x;
  std::int32_t y;
};

IW_DEVICE Cell own_cell() {
  return {static_cast<std::int32_t>(blockIdx.x * kTileWidth + threadIdx.x % kTileWidth),
          static_cast<std::int32_t>(blockIdx.y * kTileHeight + threadIdx.x / kTileWidth)};
}

}  // namespace iw::cuda::image
