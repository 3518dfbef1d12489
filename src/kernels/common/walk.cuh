#pragma once

// For kernels on channels-last images whose threads work on vectors of four channels.

#include "kernels/common/epilogue.cuh"
#include "kernels/common/walk.hpp"

namespace iw::kernels {

struct Place {
  u32 image;
  u32 y;
  u32 x;
  u32 channel;
  bool valid;
};

IW_DEVICE Place place_of(const Walk& walk) {
  u32 item = blockIdx.x * blockDim.x + threadIdx.x;
  const bool exists = item < walk.items;
  const u32 lane = peel(item, walk.lanes);
  const u32 row = peel(item, walk.band);
  const u32 x = peel(item, walk.columns);
  const u32 y = peel(item, walk.bands) * walk.band.value + row;
  const u32 image = peel(item, walk.images);
  const u32 vector = item * walk.lanes.value + lane;
  return {image, y, x, vector * 4, exists && vector < walk.vectors};
}

template <typename T>
IW_DEVICE float4 load_pixel(const void* data, u32 pitch, u32 pixel, u32 channel, bool present = true) {
  return load4_if(present, static_cast<const T*>(data) + static_cast<std::size_t>(pixel) * pitch + channel);
}

/// Sums over the lanes of a warp that are a multiple of `apart` apart.
IW_DEVICE float4 sum_lanes(float4 v, int apart) {
#pragma unroll
  for (int mask = 16; mask >= apart; mask /= 2) {
    v = v + make_float4(__shfl_xor_sync(~0U, v.x, mask), __shfl_xor_sync(~0U, v.y, mask),
                        __shfl_xor_sync(~0U, v.z, mask), __shfl_xor_sync(~0U, v.w, mask));
  }
  return v;
}

}  // namespace iw::kernels
