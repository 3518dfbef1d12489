#pragma once

// Moving rectangles of pixels between tensors. The kernels and the CPU device both run this code.

#include "kernels/common/scalar.hpp"

namespace iw::kernels {

/// Pixels of any layout, by strides in elements.
struct Pixels {
  void* data = nullptr;
  i64 pixel_stride = 0;
  i64 row_stride = 0;
  i64 channel_stride = 0;
};

enum class Fade : u8 { kNone, kAcross, kDown };

/// Writes `width` by `height` pixels. Past the source's last column and row, they repeat.
struct PatchArguments {
  Pixels target;
  Pixels source;
  u32 width = 0;
  u32 height = 0;
  u32 channels = 0;
  u32 last_column = 0;
  u32 last_row = 0;
  Type type = Type::kFloat;
  /// The result fades along this axis from what the target held, and its last pixel is all the source's.
  Fade fade = Fade::kNone;
};

template <typename Bits>
IW_SHARED Bits mixed(Bits from, Bits to, float share, Type type) {
  if (share == 1 || from == to) return to;  // infinities too
  if constexpr (sizeof(Bits) == 1) {
    return static_cast<Bits>(rintf(static_cast<float>(from) * (1 - share) + static_cast<float>(to) * share));
  } else {
    const float value = as_float(unpacked(from, type)) * (1 - share) + as_float(unpacked(to, type)) * share;
    return static_cast<Bits>(packed(scalar_of(value), type));
  }
}

template <typename Bits>
IW_SHARED void patch_pixel_as(const PatchArguments& a, u32 x, u32 y) {
  const Bits* const from = static_cast<const Bits*>(a.source.data) +
                           (x < a.last_column ? x : a.last_column) * a.source.pixel_stride +
                           (y < a.last_row ? y : a.last_row) * a.source.row_stride;
  Bits* const to = static_cast<Bits*>(a.target.data) + x * a.target.pixel_stride + y * a.target.row_stride;
  if (a.fade == Fade::kNone) {
    for (u32 c = 0; c < a.channels; ++c) to[c * a.target.channel_stride] = from[c * a.source.channel_stride];
    return;
  }
  const bool across = a.fade == Fade::kAcross;
  const float share = static_cast<float>((across ? x : y) + 1) / static_cast<float>(across ? a.width : a.height);
  for (u32 c = 0; c < a.channels; ++c) {
    Bits& held = to[c * a.target.channel_stride];
    held = mixed(held, from[c * a.source.channel_stride], share, a.type);
  }
}

IW_SHARED void patch_pixel(const PatchArguments& a, u32 x, u32 y) {
  if (a.type == Type::kFloat) return patch_pixel_as<u32>(a, x, y);
  if (a.type == Type::kUint8) return patch_pixel_as<u8>(a, x, y);
  patch_pixel_as<std::uint16_t>(a, x, y);
}

}  // namespace iw::kernels
