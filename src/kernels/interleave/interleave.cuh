#pragma once

// Joins a few channels of several images into whole pixels. A thread makes one, so that a warp reads runs of each
// plane.

#include "kernels/common/device.cuh"
#include "kernels/interleave/arguments.hpp"

namespace iw::kernels {

template <typename T>
IW_DEVICE void interleave(const InterleaveArguments& a) {
  constexpr int kElements = kChunkBytes / sizeof(T);
  u32 image = blockIdx.x * kBlockThreads + threadIdx.x;
  const bool works = image < a.pixels;
  const auto x = static_cast<int>(peel(image, a.width));
  const u32 y = peel(image, a.height);
  const auto element_of = [&](const Plane& plane) {
    return plane.data + (image * plane.image_stride + y * plane.y_stride + i64{x} * plane.x_stride);
  };
  await_inputs();
  if (!works) return;
  auto* const pixel = reinterpret_cast<uint4*>(element_of(a.output));
  IW_EACH(chunk, kMostPlanes / kElements) {
    if (chunk >= static_cast<int>(a.chunks)) break;
    const Plane* const planes = a.planes + chunk * kElements;
    u32 bits[kElements] = {};
    IW_EACH(i, kElements) {
      if (planes[i].data == nullptr) continue;
      const char* const from = element_of(planes[i]);
      bits[i] = planes[i].is_half ? *reinterpret_cast<const std::uint16_t*>(from) : *reinterpret_cast<const u32*>(from);
    }
    const auto value = [&](int i) {
      return planes[i].is_half ? __half22float2(same_bits<__half2>(bits[i])).x : same_bits<float>(bits[i]);
    };
    uint4 made;
    IW_EACH(i, kElements / 4) {
      const float4 four = make_float4(value(4 * i), value(4 * i + 1), value(4 * i + 2), value(4 * i + 3));
      if (sizeof(T) == 2 && a.overflow != nullptr) watch_overflow(a.overflow, four);
      Vector<T> stored;
      store4(reinterpret_cast<T*>(&stored), four);
      memcpy(reinterpret_cast<char*>(&made) + i * sizeof stored, &stored, sizeof stored);
    }
    pixel[chunk] = made;
  }
}

}  // namespace iw::kernels
