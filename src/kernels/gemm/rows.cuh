#pragma once

// The two ways in which a tile's rows reach shared memory. Both are asked to `load` each step in order, ahead of its
// use, and then for each step in order where the warp's rows lie.

#include "kernels/common/team.cuh"
#include "kernels/gemm/multiply.cuh"

namespace iw::kernels {

struct Position {
  u32 image;
  u32 y;
  u32 x;
  bool valid;
};

/// A position's place among all the product's rows.
struct Line {
  u32 index;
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
  u32 byte;  // within its pixel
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
  return {dy, dx, byte, pixels * static_cast<u32>(a.pitch * sizeof(T)) + byte,
          in_row && byte < a.group_inputs * sizeof(T)};
}

/// A tile whose rows follow each other in the product.
struct RunOfRows {
  const GemmArguments& a;
  u32 first;

  IW_DEVICE Position position(u32 row) const { return position_of(a, first + row); }
  IW_DEVICE Line line(u32 row) const { return {first + row, first + row < a.rows}; }
};

/// A place in a ring of stages.
struct RingPlace {
  u32 offset = 0;

  /// Returns whether it has come round.
  IW_DEVICE bool advance(u32 stage_bytes, u32 ring_bytes) {
    const bool wraps = offset + stage_bytes == ring_bytes;
    offset = wraps ? 0 : offset + stage_bytes;
    return wraps;
  }
};

/// A tile is a run of positions, and each step gathers its own rows. This suits any convolution.
template <typename T, typename Part>
class GatheredRows : public RunOfRows {
 public:
  IW_DEVICE GatheredRows(const GemmArguments& product, const Team& team, Shared ring, u32 tile, u32 group,
                         u32 first_step)
      : RunOfRows{product, tile * (team.size / 2)}, chunk_(first_step * kStepChunks + team.thread % kStepChunks) {
    const u32 own_row = team.thread / 64 * 32 + team.thread % 64 / kStepChunks;
    target_ = pinned(ring + swizzled(own_row, team.thread % kStepChunks));
    fragment_ = pinned(ring + first_fragment(Part::first_row(team.thread) + fragment_row()));
    IW_EACH(i, kRows) {
      const u32 row = first + own_row + 8 * i;
      std::ptrdiff_t pixel = row;
      y_[i] = static_cast<int>(a.chunks);
      x_[i] = 0;
      if (!a.pointwise) {
        const Position at = position_of(a, row);
        y_[i] = static_cast<int>(at.y) * a.y.stride - a.y.pad;
        x_[i] = static_cast<int>(at.x) * a.x.stride - a.x.pad;
        pixel = (static_cast<std::ptrdiff_t>(at.image) * a.y.size + y_[i]) * a.x.size + x_[i];
      }
      // Rows past the end are zeros. Repeating the last would queue every block at one line of the cache.
      if (row >= a.rows) y_[i] = INT32_MIN;
      origin_[i] = origin_of<T>(a, pixel, group);
    }
  }

  IW_DEVICE void load() {
    char* const to = shared_at(target_ + filling_.offset);
    if (a.pointwise) {
      IW_EACH(i, kRows) {
        copy_chunk<false>(to + i * 8 * kStepBytes, origin_[i] + std::size_t{chunk_} * kChunkBytes,
                          static_cast<int>(chunk_) < y_[i]);
      }
    } else {
      const Reach reach = reach_of<T>(a, chunk_);
      const u32 height = reach.exists ? a.y.size : 0;
      IW_EACH(i, kRows) {
        const bool present = static_cast<u32>(y_[i] + reach.dy) < height && inside(x_[i] + reach.dx, a.x.size);
        copy_chunk<true>(to + i * 8 * kStepBytes, origin_[i] + reach.bytes, present);
      }
    }
    chunk_ += kStepChunks;
    filling_.advance(a.row_stage_bytes, a.row_ring_bytes);
  }

  IW_DEVICE void next(Fragments (&bands)[Part::kBands]) {
    const Fragments top = Fragments::from(fragment_ + reading_.offset);
    IW_EACH(i, 4 * Part::kBands) bands[i / 4].at[i % 4] = top.at[i % 4] + i / 4 * 16 * kStepBytes;
    reading_.advance(a.row_stage_bytes, a.row_ring_bytes);
  }

 private:
  static constexpr int kRows = 4;  // that one thread copies a chunk of

  u32 chunk_;
  Shared target_;
  Shared fragment_;
  RingPlace filling_;
  RingPlace reading_;
  std::uintptr_t origin_[kRows];
  int y_[kRows];  // in a pointwise product, the row's chunks
  int x_[kRows];
};

/// A rectangle of one image.
class Rectangle {
 public:
  IW_DEVICE Rectangle(const GemmArguments& a, u32 tile) : a_(a) {
    left = peel(tile, a.patch.across) * a.patch.tile_width.value;
    top = peel(tile, a.patch.down) * a.patch.tile_height;
    image = tile;
  }

  /// A pointwise product is one long row of pixels.
  IW_DEVICE Position position(u32 row) const { return a_.pointwise ? position_of(a_, left + row) : within(row); }

  IW_DEVICE Line line(u32 row) const {
    if (a_.pointwise) return {left + row, left + row < a_.rows};
    const Position at = within(row);
    return {(at.image * a_.positions_y.value + at.y) * a_.positions_x.value + at.x, at.valid};
  }

  /// The pixel of the patch where a row's window begins.
  static IW_DEVICE u32 pixel_of(const GemmArguments& a, u32 row) {
    const u32 x = peel(row, a.patch.tile_width);
    return row * a.y.stride * a.patch.width.value + x * a.x.stride;
  }

  u32 image;
  u32 top;
  u32 left;

 protected:
  const GemmArguments& a_;

 private:
  IW_DEVICE Position within(u32 row) const {
    const u32 x = left + peel(row, a_.patch.tile_width);
    return {image, top + row, x, top + row < a_.positions_y.value && x < a_.positions_x.value};
  }
};

/// The patch of input under a rectangle is loaded once for each run of channels, and every tap reads that, shifted.
/// This needs a stride of 1, and a ring that is shorter than a run's taps. Runs of a whole step take turns in two
/// buffers. Runs of half a step take turns in the halves of one, and a step then has two taps.
template <typename T, typename Part, u32 kRun>
class PatchInRuns : public Rectangle {
 public:
  IW_DEVICE PatchInRuns(const GemmArguments& a, const Team& team, Shared ring, u32 tile, u32 group, u32 first_step)
      : Rectangle(a, tile),
        team_(team),
        ring_(ring),
        origin_(origin_of<T>(a, 0, group)),
        byte_(quotient(first_step, a.taps) * kStepBytes + team.thread % kRun * kChunkBytes),
        half_(pinned(threadIdx.x % 32 / 16)) {
    IW_EACH(i, Part::kBands) pixels_[i] = pinned(pixel_of(a, Part::first_row(team.thread) + 16 * i + fragment_row()));
  }

  IW_DEVICE void load() {
    if constexpr (kInHalves) {
      if ((until_load_ -= 2) >= 0) return;
      until_load_ += static_cast<int>(a_.taps.value);
    } else {
      if (until_load_-- != 0) return;
      until_load_ = static_cast<int>(a_.taps.value) - 1;
    }
    const u32 first = team_.thread / kRun;
    const u32 height = byte_ < a_.group_inputs * sizeof(T) ? a_.y.size : 0;
    const u32 corner = (image * a_.y.size + top - a_.y.pad) * a_.x.size + left - a_.x.pad;
    Shared to = ring_ + filling_ + swizzled(first, (kInHalves ? byte_ / kChunkBytes : team_.thread) % kStepChunks);
#pragma unroll 2
    for (u32 done = 0; done < a_.patch.pixels; done += team_.size / kRun, to += team_.size * (kStepBytes / kRun)) {
      u32 row = done + first;
      const u32 column = peel(row, a_.patch.width);
      const bool present =
          top - a_.y.pad + row < height && inside(static_cast<int>(left + column) - a_.x.pad, a_.x.size);
      const std::size_t source = corner + row * a_.x.size + column;
      if (done + first < a_.patch.pixels)
        copy_chunk<false>(shared_at(to), origin_ + byte_ + source * static_cast<u32>(a_.pitch * sizeof(T)), present);
    }
    byte_ += kRun * kChunkBytes;
    if constexpr (!kInHalves) filling_ ^= a_.patch.pixels * kStepBytes;
  }

  IW_DEVICE void next(Fragments (&bands)[Part::kBands]) {
    IW_EACH(i, Part::kBands) bands[i] = fragments_of(i);
    advance();
    if constexpr (kInHalves) {
      IW_EACH(i, 2 * Part::kBands) bands[i / 2].at[2 + i % 2] = fragments_of(i / 2).at[i % 2];
      advance();
    }
  }

 private:
  static constexpr bool kInHalves = kRun < kStepChunks;

  IW_DEVICE Fragments fragments_of(int band) const {
    return Fragments::from(ring_ + reading_ + swizzled(pixels_[band] + shift_, half_));
  }

  IW_DEVICE void advance() {
    shift_ += a_.x.dilation;
    if (++column_ == a_.taps_x.value) {
      column_ = 0;
      shift_ += a_.patch.line_shift;
    }
    if (++tap_ == a_.taps.value) {
      tap_ = shift_ = 0;
      if constexpr (kInHalves) {
        half_ ^= kRun;
      } else {
        reading_ ^= a_.patch.pixels * kStepBytes;
      }
    }
  }

  const Team& team_;
  Shared ring_;
  std::uintptr_t origin_;
  u32 byte_;  // within a pixel
  u32 pixels_[Part::kBands];
  u32 half_;  // the chunk that this lane reads first
  int until_load_ = 0;
  u32 tap_ = 0;
  u32 column_ = 0;
  u32 shift_ = 0;
  u32 filling_ = 0;  // offsets of the buffers
  u32 reading_ = 0;
};

template <typename T, typename Part>
using PatchRows = PatchInRuns<T, Part, kStepChunks>;
template <typename T, typename Part>
using HalfPatchRows = PatchInRuns<T, Part, kStepChunks / 2>;

}  // namespace iw::kernels
