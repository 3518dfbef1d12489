#pragma once

// The two ways in which a tile's rows reach shared memory. Both are asked to `load` each step in order, ahead of its
// use, and then for each step in order where the warp's rows lie.

#include "kernels/gemm/multiply.cuh"

namespace iw::kernels {

struct Position {
  u32 image;
  u32 y;
  u32 x;
  bool valid;
};

IW_DEVICE Position position_of(const GemmArguments& a, u32 row) {
  const bool valid = row < a.rows;
  const u32 x = peel(row, a.positions_x);
  const u32 y = peel(row, a.positions_y);
  return {row, y, x, valid};
}

/// The address of a group's channels of an input pixel, which may lie outside the tensor, in its padding.
template <typename T>
IW_DEVICE std::uintptr_t origin_of(const GemmArguments& a, std::ptrdiff_t pixel, u32 group) {
  return reinterpret_cast<std::uintptr_t>(a.input) + (pixel * a.pitch + group * a.group_inputs) * sizeof(T);
}

/// Where a chunk of a row lies, from its window's origin.
struct Reach {
  int dy;
  int dx;
  std::size_t bytes;
  bool exists;
};

template <typename T>
IW_DEVICE Reach reach_of(const GemmArguments& a, u32 chunk) {
  const bool in_row = chunk < a.chunks;
  const u32 within = peel(chunk, a.run);
  u32 tap = peel(chunk, a.taps);
  const int dx = static_cast<int>(peel(tap, a.taps_x)) * a.x.dilation;
  const int dy = static_cast<int>(tap) * a.y.dilation;
  const std::size_t pixels = static_cast<u32>(dy) * static_cast<u32>(a.x.size) + dx;
  const u32 byte = (chunk * a.run.value + within) * kChunkBytes;
  return {dy, dx, pixels * static_cast<u32>(a.pitch * sizeof(T)) + byte, in_row && byte < a.group_inputs * sizeof(T)};
}

/// A tile is a run of positions, and each step gathers its own rows. This suits any convolution.
template <typename T>
class GatheredRows {
 public:
  IW_DEVICE GatheredRows(const GemmArguments& a, char* shared, u32 tile, u32 group, u32 first_step)
      : a_(a), shared_(shared), first_row_(tile * (blockDim.x / 2)) {
    chunk_ = first_step * kStepChunks + threadIdx.x % kStepChunks;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      // Rows past the end repeat the last, and are never stored.
      const u32 row = min(first_row_ + threadIdx.x / kStepChunks + i * (blockDim.x / kStepChunks), a.rows - 1);
      std::ptrdiff_t pixel = row;
      y_[i] = x_[i] = 0;
      if (!a.pointwise) {
        const Position at = position_of(a, row);
        y_[i] = static_cast<int>(at.y) * a.y.stride - a.y.pad;
        x_[i] = static_cast<int>(at.x) * a.x.stride - a.x.pad;
        pixel = (static_cast<std::ptrdiff_t>(at.image) * a.y.size + y_[i]) * a.x.size + x_[i];
      }
      origin_[i] = origin_of<T>(a, pixel, group);
    }
  }

  IW_DEVICE void load(u32 stage) {
    char* const to = shared_ + stage * stage_bytes() + swizzled(threadIdx.x / kStepChunks, threadIdx.x % kStepChunks);
    if (a_.pointwise) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        copy_chunk<false>(to + i * blockDim.x * kChunkBytes, origin_[i] + chunk_ * kChunkBytes, chunk_ < a_.chunks);
      }
    } else {
      const Reach reach = reach_of<T>(a_, chunk_);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const bool present = reach.exists && inside(y_[i] + reach.dy, a_.y.size) && inside(x_[i] + reach.dx, a_.x.size);
        copy_chunk<true>(to + i * blockDim.x * kChunkBytes, origin_[i] + reach.bytes, present);
      }
    }
    chunk_ += kStepChunks;
  }

  IW_DEVICE WarpRows next(u32 stage) const {
    const u32 first = threadIdx.x / 32 * 16;
    return {shared_ + stage * stage_bytes(), first, first + 8};
  }

  IW_DEVICE Position position(u32 row) const { return position_of(a_, first_row_ + row); }

 private:
  static constexpr int kRows = 4;  // that one thread copies a chunk of

  static IW_DEVICE u32 stage_bytes() { return blockDim.x / 2 * kStepBytes; }

  const GemmArguments& a_;
  char* shared_;
  u32 first_row_;
  u32 chunk_;
  std::uintptr_t origin_[kRows];
  int y_[kRows];
  int x_[kRows];
};

/// A tile is a rectangle of one image. The patch of input under it is loaded once for each step's worth of channels,
/// and every tap reads that, shifted. This needs a stride of 1, whole steps of channels, and fewer stages than taps.
template <typename T>
class PatchRows {
 public:
  IW_DEVICE PatchRows(const GemmArguments& a, char* shared, u32 tile, u32 group, u32 first_step)
      : a_(a), shared_(shared) {
    left_ = peel(tile, a.patch.across) * a.patch.tile_width.value;
    top_ = peel(tile, a.patch.down) * a.patch.tile_height;
    image_ = tile;
    origin_ = origin_of<T>(a, 0, group);
    byte_ = quotient(first_step, a.taps) * kStepBytes + threadIdx.x % kStepChunks * kChunkBytes;
    upper_ = pixel_of(threadIdx.x / 32 * 16);
    lower_ = pixel_of(threadIdx.x / 32 * 16 + 8);
  }

  IW_DEVICE void load(u32 /*stage*/) {
    if (until_load_-- != 0) return;
    until_load_ = a_.taps.value - 1;
#pragma unroll 2
    for (u32 pixel = threadIdx.x / kStepChunks; pixel < a_.patch.pixels; pixel += blockDim.x / kStepChunks) {
      u32 row = pixel;
      const int x = static_cast<int>(left_ + peel(row, a_.patch.width)) - a_.x.pad;
      const int y = static_cast<int>(top_ + row) - a_.y.pad;
      const std::size_t source = (image_ * a_.y.size + y) * a_.x.size + x;
      copy_chunk<false>(shared_ + filling_ + swizzled(pixel, threadIdx.x % kStepChunks),
                        origin_ + byte_ + source * static_cast<u32>(a_.pitch * sizeof(T)),
                        byte_ < a_.group_inputs * sizeof(T) && inside(y, a_.y.size) && inside(x, a_.x.size));
    }
    byte_ += kStepBytes;
    filling_ ^= a_.patch.pixels * kStepBytes;
  }

  IW_DEVICE WarpRows next(u32 /*stage*/) {
    u32 row = tap_;
    const u32 column = peel(row, a_.taps_x);
    const u32 shift = row * a_.y.dilation * a_.patch.width.value + column * a_.x.dilation;
    const WarpRows rows{shared_ + reading_, upper_ + shift, lower_ + shift};
    if (++tap_ == a_.taps.value) {
      tap_ = 0;
      reading_ ^= a_.patch.pixels * kStepBytes;
    }
    return rows;
  }

  IW_DEVICE Position position(u32 row) const {
    const u32 x = left_ + peel(row, a_.patch.tile_width);
    return {image_, top_ + row, x, top_ + row < a_.positions_y.value && x < a_.positions_x.value};
  }

 private:
  IW_DEVICE u32 pixel_of(u32 row) const {
    const u32 x = peel(row, a_.patch.tile_width);
    return row * a_.patch.width.value + x;
  }

  const GemmArguments& a_;
  char* shared_;
  u32 image_;
  u32 top_;
  u32 left_;
  std::uintptr_t origin_;
  u32 byte_;  // within a pixel
  u32 upper_;
  u32 lower_;
  u32 until_load_ = 0;
  u32 tap_ = 0;
  u32 filling_ = 0;  // offsets of the two buffers
  u32 reading_ = 0;
};

}  // namespace iw::kernels
