#pragma once

// How attention's operands reach a thread: tiles of rows through shared memory, and what goes with each score through
// registers.

#include "kernels/attention/arguments.hpp"
#include "kernels/common/team.cuh"

namespace iw::kernels {

/// Rows that are not whole chunks go a word or an element at a time. Only the half of a row that is used is written.
template <typename T, int kRowBytes>
__device__ __noinline__ void copy_in_pieces(const Heads& heads, const T* matrix, u32 first, u32 rows, Shared tile,
                                            u32 thread, u32 threads) {
  const u32 length = heads.length;
  const u32 elements = (2 * length * sizeof(T) <= kRowBytes ? kRowBytes / 2 : kRowBytes) / sizeof(T);
  const int bits = 31 - __clz(static_cast<int>(elements));
  const u32 together = sizeof(T) == 2 && heads.in_pairs ? 2 : 1;
  const u32 left = heads.rows - first;
  const i64 row_stride = heads.row_stride;
  const i64 step = heads.step;
#pragma unroll 4
  for (u32 index = thread * together; index < rows * elements; index += threads * together) {
    const u32 row = index >> bits;
    const u32 along = index & (elements - 1);
    const T* const from = matrix + (first + row) * row_stride + along * step;
    char* const to = shared_at(tile + row * (kRowBytes + kChunkBytes) + along * sizeof(T));
    const bool present = row < left && along < length;
    if (together * sizeof(T) == 4) {
      copy_word(to, reinterpret_cast<std::uintptr_t>(from), present);
    } else {
      *reinterpret_cast<T*>(to) = present ? *from : T{};
    }
  }
}

/// A thread's share of the tiles of one matrix. What lies past the matrix is zero.
template <typename T, int kRowBytes>
class TileCopier {
 public:
  static constexpr int kPitch = kRowBytes + kChunkBytes;  // so that eight rows fall on different banks

  IW_DEVICE TileCopier(const Heads& heads, i64 origin, const Team& team)
      : heads_(heads), team_(team), from_(static_cast<const T*>(heads.data) + origin) {
    const u32 along = team.thread % kLanes * (kChunkBytes / sizeof(T));
    if (heads.in_chunks) from_ += team.thread / kLanes * heads.row_stride + along;
    rows_ = along < heads.length ? static_cast<int>(heads.rows - team.thread / kLanes) : 0;
  }

  IW_DEVICE void load(u32 first, u32 rows, Shared tile) const {
    if (!heads_.in_chunks)
      return copy_in_pieces<T, kRowBytes>(heads_, from_, first, rows, tile, team_.thread, team_.size);
    const u32 down = team_.size / kLanes;
    const i64 hop = down * heads_.row_stride * i64{sizeof(T)};
    auto from = reinterpret_cast<std::uintptr_t>(from_ + first * heads_.row_stride);
    Shared to = tile + team_.thread / kLanes * kPitch + team_.thread % kLanes * kChunkBytes;
#pragma unroll 1
    for (u32 row = first; row < first + rows;) {
      IW_EACH(i, 2) {
        copy_chunk<false>(shared_at(to), from, static_cast<int>(row) < rows_);
        row += down, from += hop, to += down * kPitch;
      }
    }
  }

 private:
  static constexpr u32 kLanes = kRowBytes / kChunkBytes;

  const Heads& heads_;
  const Team& team_;
  const T* from_;
  int rows_;
};

/// The elements of a bias or a mask that go with a thread's scores of one tile. They stay as they lie in memory until
/// they are used, so that nothing waits for them before that.
template <int kKeys>
class Beside {
 public:
  using Scores = float[kKeys / 8][4];

  /// Rows are contiguous. `rows` are where the thread's two begin, and `first` is the tile's first key.
  template <typename Element>
  IW_DEVICE void load(const Heads& heads, const i64 (&rows)[2], u32 first) {
    using Bits =
        std::conditional_t<sizeof(Element) == 2, std::uint16_t, std::conditional_t<sizeof(Element) == 4, u32, u8>>;
    const u32 own = first + threadIdx.x % 4 * 2;
    const Bits* const all = static_cast<const Bits*>(heads.data) + own;
    const Bits* const row[2] = {all + rows[0], all + rows[1]};
    if (sizeof(Element) > 1 && is_paired(heads, first)) {
      IW_EACH(i, kKeys / 4) {
        const Bits* const from = row[i % 2] + i / 2 * 8;
        if constexpr (sizeof(Element) == 4) {
          const uint2 pair = *reinterpret_cast<const uint2*>(from);
          bits_[2 * i] = pair.x, bits_[2 * i + 1] = pair.y;
        } else {
          bits_[2 * i] = *reinterpret_cast<const u32*>(from);
        }
      }
      return;
    }
    const int left = static_cast<int>(heads.length - own);
    IW_EACH(i, kKeys / 2) {
      const int key = i / 4 * 8 + i % 2;
      bits_[i] = key < left ? row[i / 2 % 2][key] : 0;
    }
  }

  IW_DEVICE void load_bias(const Heads& bias, const i64 (&rows)[2], u32 first) {
    bias.type == Type::kHalf ? load<__half>(bias, rows, first) : load<float>(bias, rows, first);
  }

  IW_DEVICE void add_to(Scores& scores, float scale, const Heads& bias, u32 first) const {
    const auto add = [&](auto element) {
      IW_EACH(i, kKeys / 2) scores[i / 4][i % 4] = fmaf(scores[i / 4][i % 4], scale, element(i));
    };
    const auto halves = [&](int i) { return __half22float2(same_bits<__half2>(bits_[i])); };
    if (bias.type != Type::kHalf) return add([&](int i) { return same_bits<float>(bits_[i]); });
    if (!is_paired(bias, first)) return add([&](int i) { return halves(i).x; });
    add([&](int i) { return i % 2 == 0 ? halves(i).x : halves(i - 1).y; });
  }

  IW_DEVICE void hide(Scores& scores, bool keeps_where_set, float fill) const {
    IW_EACH(i, kKeys / 2) scores[i / 4][i % 4] = (bits_[i] != 0) == keeps_where_set ? scores[i / 4][i % 4] : fill;
  }

 private:
  static IW_DEVICE bool is_paired(const Heads& heads, u32 first) {
    return heads.in_pairs && first + kKeys <= heads.length;
  }

  u32 bits_[kKeys / 2] = {};
};

}  // namespace iw::kernels
