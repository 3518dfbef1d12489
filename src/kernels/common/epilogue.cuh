#pragma once

#include "kernels/common/machine.cuh"

namespace iw::kernels {

/// Four channels of one output pixel.
using Site = Point<4>;

IW_DEVICE Site locate(const Epilogue& e, u32 image, u32 y, u32 x, u32 channel) {
  return {{image, y, x, channel}, channel, y < e.height && x < e.width};
}

template <int kCount, typename Sites>
IW_DEVICE void finish(const Epilogue& e, float4 (&values)[kCount], const Sites& sites) {
  run_and_store<false>(e, values, sites);
}

IW_DEVICE void finish_one(const Epilogue& e, float4 value, const Site& site) {
  float4 values[1] = {value};
  const Site sites[1] = {site};
  finish(e, values, sites);
}

}  // namespace iw::kernels
