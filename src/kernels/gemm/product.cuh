#pragma once

// The product of two computed tensors, at any strides. Tiles pass through registers on their way to shared memory,
// where they take the layout that `multiply` reads.

#include "kernels/gemm/results.cuh"

namespace iw::kernels {

/// One thread's four chunks of each step of a tile.
template <typename T>
class TileShare {
 public:
  IW_DEVICE TileShare(const Matrices& matrices, u32 image, u32 y, u32 first_row)
      : m_(matrices),
        rows_(matrices.rows - first_row),
        origin_(static_cast<const T*>(matrices.data) + image * matrices.strides[0] + y * matrices.strides[1] +
                first_row * matrices.strides[2]) {}

  IW_DEVICE void load(u32 first, u32 depth) {
    IW_EACH(i, 4) {
      const u32 along = first + chunk(i) * kElements;
      const T* const from = origin_ + row(i) * m_.strides[2] + along * m_.strides[3];
      if (m_.in_chunks && row(i) < rows_ && along + kElements <= depth) {
        chunks_[i] = *reinterpret_cast<const float4*>(from);
        continue;
      }
      T elements[kElements];
      IW_EACH(k, static_cast<int>(kElements))
      elements[k] = row(i) < rows_ && along + k < depth ? from[k * m_.strides[3]] : T{};
      memcpy(&chunks_[i], elements, kChunkBytes);
    }
  }

  template <bool kColumns, Math kMath>
  IW_DEVICE void store(char* tile) {
    if constexpr (kColumns && kMath == Math::kTf32) {
      transform(chunks_, [](float x) { return same_bits<float>(to_tf32(same_bits<u32>(x))); });
    }
    IW_EACH(i, 4) {
      *reinterpret_cast<float4*>(tile + swizzled(kColumns ? packed_row(row(i)) : row(i), chunk(i))) = chunks_[i];
    }
  }

 private:
  static constexpr u32 kElements = kChunkBytes / sizeof(T);

  // Neighbouring threads read neighbouring addresses, whichever way the matrix lies.
  IW_DEVICE u32 row(u32 i) const { return m_.strides[3] == 1 ? threadIdx.x / 8 + 16 * i : threadIdx.x % kProductTile; }
  IW_DEVICE u32 chunk(u32 i) const { return m_.strides[3] == 1 ? threadIdx.x % 8 : threadIdx.x / kProductTile + 2 * i; }

  const Matrices& m_;
  u32 rows_;
  const T* origin_;
  float4 chunks_[4];
};

template <typename T, Math kMath>
IW_DEVICE void product(const ProductArguments& a) {
  if constexpr (!kIsChosenHere<kMath>) return;
  constexpr u32 kStep = kStepBytes / sizeof(T);
  u32 image = blockIdx.x;
  const u32 first_column = peel(image, a.column_tiles) * kProductTile;
  const u32 first_row = peel(image, a.row_tiles) * kProductTile;
  const u32 y = peel(image, a.height);
  TileShare<T> left(a.left, image, y, first_row);
  TileShare<T> right(a.right, image, y, first_column);
  char* const columns = shared_bytes();
  char* const rows = columns + kProductTile * kStepBytes;
  const u32 warp_row = threadIdx.x / 32 * 16;
  const Shared first = shared_start() + kProductTile * kStepBytes + first_fragment(warp_row + fragment_row());
  using Part = WarpPart<kProductTile, 1>;
  const Fragments fragments[1] = {Fragments::from(first)};
  Part::Sums sums = {};
  const u32 begin = blockIdx.y * a.split_depth;
  const u32 end = min(a.depth, begin + a.split_depth);
  image += blockIdx.y * a.images;

  await_inputs();
  left.load(begin, end);
  right.load(begin, end);
#pragma unroll 1
  for (u32 next = begin + kStep; next - kStep < end; next += kStep) {
    left.template store<false, kMath>(rows);
    right.template store<true, kMath>(columns);
    publish_copies();
    __syncthreads();
    if (next < end) {
      left.load(next, end);
      right.load(next, end);
    }
    multiply<T, kMath, Part>(sums, fragments, shared_start(), [] {});
    settle<kMath>(sums);
    __syncthreads();
  }
  TileRows<Part> results(sums);
  results.for_each_row(2, [&](auto& values, u32 below) {
    const u32 row = first_row + warp_row + threadIdx.x % 32 / 4 + below;
    finish(a.epilogue, values,
           Comb{locate(a.epilogue, image, y, row, first_column + threadIdx.x % 4 * 4), 16, a.epilogue.padded});
  });
}

}  // namespace iw::kernels
