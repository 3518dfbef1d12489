#pragma once

#include "kernels/common/machine.cuh"

namespace iw::kernels {

IW_DEVICE Site locate(const Epilogue& e, u32 image, u32 y, u32 x, u32 channel) {
  return {{image, y, x, channel}, channel, y < e.height && x < e.width};
}

/// kCount sites from `first` on, less those outside the image.
template <int kAxis, int kCount>
IW_DEVICE Strip<kAxis> strip_of(const Epilogue& e, const Site& first, u32 gap) {
  const bool across = first.valid && first.at[3 - kAxis] < (kAxis == 1 ? e.width : e.height);
  Strip<kAxis> strip{first, gap, 0};
  IW_EACH(i, kCount)
  strip.present |= across && first.at[kAxis] + i * gap < (kAxis == 1 ? e.height : e.width) ? 1U << i : 0;
  return strip;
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
