#pragma once

#include "kernels/common/fine.cuh"
#include "kernels/common/general.cuh"
#include "kernels/gemm/arguments.hpp"
#include "kernels/index/arguments.hpp"

namespace iw::kernels {

/// Adds what the indices choose to `offset`. False, and reported, if one is out of range.
IW_DEVICE bool follow_indices(const IndexArguments& a, i64 first, i64& offset) {
#pragma unroll 1
  for (int i = 0; i < a.depth; ++i) {
    i64 index = load_scalar(a.indices, first + i * a.index_step, a.index_type);
    if (index < 0) index += a.sizes[i];
    if (index < 0 || index >= a.sizes[i]) {
      report(a.fault);
      return false;
    }
    offset += index * a.strides[i];
  }
  return true;
}

/// Writes an element of `bytes` that repeats the low `pattern_bytes` of `bits`.
IW_DEVICE void fill_element(void* data, i64 offset, int bytes, u64 bits, int pattern_bytes) {
  for (int filled = pattern_bytes; filled < 8; filled *= 2) bits |= bits << (8 * filled);
  if (bytes == kChunkBytes) {
    static_cast<u64*>(data)[2 * offset] = static_cast<u64*>(data)[2 * offset + 1] = bits;
  } else {
    store_bits(data, offset, bytes, bits);
  }
}

IW_DEVICE void gather(const IndexArguments& a) {
  await_inputs();
  for_each_index(a.space.count, [&](i64 index) {
    auto at = offsets_at(a.space, index);
    if (follow_indices(a, at.of[2], at.of[1])) {
      move_element(a.listed, at.of[0], a.table, at.of[1], a.bytes);
    } else {
      fill_element(a.listed, at.of[0], a.bytes, 0, 8);
    }
  });
}

/// Reads the layout of `PackArguments`.
IW_DEVICE void gather_columns(const TiedArguments& tied) {
  const IndexArguments& a = tied.index;
  const u32 elements = kChunkBytes / bytes_of(a.type);
  const i64 columns = (a.sizes[0] + kColumnUnit - 1) / kColumnUnit * kColumnUnit;
  await_inputs();
  for_each_index(a.space.count, [&](i64 index) {
    const auto at = offsets_at(a.space, index);
    i64 column = 0;
    if (!follow_indices(a, at.of[2], column)) return store_real(a.listed, at.of[0], a.type, 0);
    const u32 row = packed_row(static_cast<u32>(column));
    const auto depth = static_cast<u32>(at.of[1]);
    const u32 chunk = depth / elements;
    const i64 place = (chunk / kStepChunks * columns + row) * kStepChunks + (chunk ^ row) % kStepChunks;
    const float weight = load_real(a.table, place * elements + depth % elements, a.type);
    store_real(a.listed, at.of[0], a.type, tied.tf32 ? unpacked_weight(same_bits<u32>(weight)) : weight);
  });
}

template <typename Real>
IW_DEVICE Real merged(Opcode op, Real a, Real b) {
  if (op == Opcode::kAdd || op == Opcode::kMul) return op == Opcode::kAdd ? a + b : a * b;
  return op == Opcode::kMax ? apply_real(Opcode::kMax, a, b) : apply_real(Opcode::kMin, a, b);
}

/// Changes one element of the word that holds it.
template <typename Word>
IW_DEVICE void merge_atomically(const IndexArguments& a, i64 offset, Scalar update) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(a.table) + offset * a.bytes;
  auto* const word = reinterpret_cast<Word*>(address / sizeof(Word) * sizeof(Word));
  const u32 shift = address % sizeof(Word) * 8;
  const auto mask = static_cast<Word>(~u64{0} >> (64 - 8 * a.bytes) << shift);
  for (Word seen = *word;;) {
    const Scalar old = unpacked((seen & mask) >> shift, a.type);
    const Scalar made = is_real(a.type)
                            ? (a.type == Type::kDouble ? scalar_of(merged(a.merge, as_double(old), as_double(update)))
                                                       : scalar_of(merged(a.merge, as_float(old), as_float(update))))
                            : unpacked(apply_integer(a.merge, is_signed_integer(a.type), old, update), a.type);
    const Word found =
        atomicCAS(word, seen, (seen & ~mask) | (static_cast<Word>(packed(made, a.type)) << shift & mask));
    if (found == seen) return;
    seen = found;
  }
}

IW_DEVICE void scatter(const IndexArguments& a) {
  await_inputs();
  for_each_index(a.space.count, [&](i64 index) {
    auto at = offsets_at(a.space, index);
    if (!follow_indices(a, at.of[2], at.of[1])) return;
    if (a.merge == Opcode::kConstant) return move_element(a.table, at.of[1], a.listed, at.of[0], a.bytes);
    const Scalar update = load_scalar(a.listed, at.of[0], a.type);
    if (a.bytes == 8) return merge_atomically<unsigned long long>(a, at.of[1], update);
    merge_atomically<unsigned>(a, at.of[1], update);
  });
}

/// Where a coordinate outside the input reads, for all but constant padding.
IW_DEVICE i64 folded(i64 at, i64 size, Padding padding) {
  if (padding == Padding::kEdge || size == 1) return at < 0 ? 0 : size - 1;
  const i64 period = padding == Padding::kWrap ? size : 2 * size - 2;
  at %= period;
  if (at < 0) at += period;
  return at < size ? at : period - at;
}

IW_DEVICE void pad(const PadArguments& a) {
  const int bordered = a.borders > 0 ? a.border_axes[blockIdx.y] : -1;
  await_inputs();
  for_each_index(a.borders > 0 ? a.border_counts[blockIdx.y] : a.space.count, [&](i64 index) {
    i64 target = 0;
    i64 source = 0;
    bool filled = false;
#pragma unroll 1
    for (int axis = 0; axis < a.space.rank; ++axis) {
      i64 at = peel_axis(a.space, axis == bordered ? a.space.rank + static_cast<int>(blockIdx.y) : axis, index);
      if (axis == bordered && at >= a.begins[axis]) at += a.sizes[axis];
      target += at * a.space.axes[axis].strides[0];
      at -= a.begins[axis];
      if (at < 0 || at >= a.sizes[axis]) {
        filled = a.padding == Padding::kConstant;
        if (!filled) at = folded(at, a.sizes[axis], a.padding);
      }
      source += at * a.space.axes[axis].strides[1];
    }
    if (!filled) return move_element(a.output, target, a.input, source, a.bytes);
    fill_element(a.output, target, a.bytes, load_bits(a.fill, 0, a.fill_bytes), a.fill_bytes);
  });
}

/// Top, left, bottom and right.
IW_DEVICE float4 corners(const float* box, bool centred) {
  if (centred) return make_float4(box[1] - box[3] / 2, box[0] - box[2] / 2, box[1] + box[3] / 2, box[0] + box[2] / 2);
  return make_float4(fminf(box[0], box[2]), fminf(box[1], box[3]), fmaxf(box[0], box[2]), fmaxf(box[1], box[3]));
}

IW_DEVICE bool overlaps(float4 a, float4 b, float most) {
  const float height = fminf(a.z, b.z) - fmaxf(a.x, b.x);
  const float width = fminf(a.w, b.w) - fmaxf(a.y, b.y);
  if (height <= 0 || width <= 0) return false;
  // Products that are rounded on their own decide a ratio that is just at the limit as the CPU does.
  const float shared = __fmul_rn(height, width);
  return shared / (__fmul_rn(a.z - a.x, a.w - a.y) + __fmul_rn(b.z - b.x, b.w - b.y) - shared) > most;
}

/// Takes the boxes in order, and has the block compare each with those already chosen.
IW_DEVICE void suppress(const SuppressArguments& a) {
  const std::size_t first = std::size_t{blockIdx.x} * a.count;
  const float* const boxes = a.boxes + std::size_t{blockIdx.x / a.classes} * a.count * 4;
  u32* const chosen = a.chosen + first;
  await_inputs();
  u32 taken = 0;
  u32 next = 0;
  for (; next < a.count && taken < a.most; ++next) {
    const auto box = static_cast<u32>(a.order[first + next]);
    const float score = a.scores[first + box];
    if (a.filters && score <= a.least_score) break;
    const float4 candidate = corners(boxes + std::size_t{box} * 4, a.centred);
    bool hidden = a.filters && score != score;
    for (u32 i = threadIdx.x; i < taken; i += blockDim.x) {
      hidden |= overlaps(candidate, corners(boxes + std::size_t{chosen[i]} * 4, a.centred), a.most_overlap);
    }
    const bool keeps = __syncthreads_or(hidden ? 1 : 0) == 0;
    if (threadIdx.x == 0) a.kept[first + next] = keeps ? 1 : 0;
    if (keeps && threadIdx.x == taken % blockDim.x) chosen[taken] = box;  // only this thread reads it
    taken += keeps ? 1 : 0;
  }
  for (u32 i = next + threadIdx.x; i < a.count; i += blockDim.x) a.kept[first + i] = 0;
}

}  // namespace iw::kernels
