#pragma once

// Dense, grouped and transposed convolutions as an implicit matrix product. A block makes a tile of blockDim.x / 2
// rows and kColumns columns, with its operands streamed through a ring of stages in shared memory.

#include "kernels/common/epilogue.cuh"
#include "kernels/gemm/multiply.cuh"
#include "kernels/gemm/rows.cuh"

namespace iw::kernels {

IW_DEVICE Site site_of(const GemmArguments& a, const Position& at, u32 group, u32 column) {
  u32 phase = column;
  const u32 channel = group * a.group_outputs.value + peel(phase, a.group_outputs);
  const bool exists = at.valid && phase < a.phases;
  const u32 phase_x = peel(phase, a.phases_x);
  Site site = locate(a.epilogue, at.image, at.y * a.phases_y + phase - a.crop_y,
                     at.x * a.phases_x.value + phase_x - a.crop_x, channel);
  site.valid &= exists;
  return site;
}

IW_DEVICE float4 bias_of(const GemmArguments& a, u32 group, u32 column) {
  return a.bias ? load_weights(a.bias + group * a.group_outputs.value + peel(column, a.group_outputs)) : splat(0);
}

/// Four columns' sums at one position, leaving out the gaps in the packed weights.
template <typename T>
IW_DEVICE float4 sum_around_gaps(const GemmArguments& a, const Position& at, u32 group, u32 column) {
  constexpr u32 kElements = kChunkBytes / sizeof(T);
  const int y = static_cast<int>(at.y) * a.y.stride - a.y.pad;
  const int x = static_cast<int>(at.x) * a.x.stride - a.x.pad;
  const std::uintptr_t origin = origin_of<T>(a, (std::ptrdiff_t{at.image} * a.y.size + y) * a.x.size + x, group);
  float4 sum = bias_of(a, group, column);
#pragma unroll 1
  for (u32 term = 0; term < a.chunks * kElements; ++term) {
    const u32 chunk = term / kElements;
    const Reach reach = reach_of<T>(a, chunk);
    if (!reach.exists || !inside(y + reach.dy, a.y.size) || !inside(x + reach.dx, a.x.size)) continue;
    const float input = load1(reinterpret_cast<const T*>(origin + reach.bytes) + term % kElements);
    const char* const step = static_cast<const char*>(a.weights) +
                             std::size_t{group * a.steps + chunk / kStepChunks} * a.columns.value * kStepBytes;
    const auto add = [&](float total, u32 i) {
      const char* const weights = step + swizzled(packed_row(column + i), chunk % kStepChunks);
      const float weight = load1(reinterpret_cast<const T*>(weights) + term % kElements);
      return same_bits<u32>(weight) == 0x80000000U ? total : fmaf(input, weight, total);
    };
    sum = make_float4(add(sum.x, 0), add(sum.y, 1), add(sum.z, 2), add(sum.w, 3));
  }
  return sum;
}

/// Inf or NaN times a gap is NaN, in a sum that the input has no part in. So those sums are made again.
/// `redo(i)` gives the i-th value's.
template <int kCount, typename Redo>
IW_DEVICE void mend(const GemmArguments& a, float4 (&values)[kCount], const Site (&sites)[kCount], Redo redo) {
  if (!a.has_gaps) return;
  u32 spoiled = 0;
  IW_EACH(i, kCount) {
    const float total = values[i].x + values[i].y + values[i].z + values[i].w;
    if (sites[i].valid && total != total) spoiled |= 1U << i;
  }
#pragma unroll 1
  for (u32 which = 0; spoiled >> which != 0; ++which) {
    if ((spoiled >> which & 1U) == 0) continue;
    const float4 sum = redo(which);
    IW_EACH(i, kCount) values[i] = i == static_cast<int>(which) ? sum : values[i];
  }
}

/// Weights are packed so that a thread's sums in each 16 columns are four neighbouring channels of two rows.
IW_DEVICE float4 vector_of(const float* sums, int sixteen, int row) {
  const float* s = sums + 8 * sixteen + 2 * row;
  return make_float4(s[0], s[1], s[4], s[5]);
}

/// Calls `visit(exists, address, sixteen, row)` for each of a thread's vectors of `x`, which has no phases.
template <typename T, int kColumns, typename Visit>
IW_DEVICE void for_each_vector(const GemmArguments& a, const Operand<4>& x, const Position (&at)[2], u32 group,
                               u32 column, Visit visit) {
  const u32 first = group * a.group_outputs.value;
  const int columns = static_cast<int>(min(a.group_outputs.value, a.epilogue.length - first) - column);
  IW_EACH(r, 2) {
    const Site site{{at[r].image, at[r].y, at[r].x, first + column}, 0, true};
    T* const address = static_cast<T*>(x.data) + offset_of(x, &site, 0);
    IW_EACH(i, kColumns / 16) visit(at[r].valid && 16 * i < columns, address + 16 * i, i, r);
  }
}

template <typename T, int kColumns>
IW_DEVICE void add_addend(const GemmArguments& a, float (&sums)[kColumns / 2], const Position (&at)[2], u32 group,
                          u32 column) {
  for_each_vector<T, kColumns>(a, a.addend, at, group, column, [&](bool exists, const T* address, int i, int r) {
    const float4 v = load4_if(exists, address);
    float* const s = sums + 8 * i + 2 * r;
    s[0] += v.x, s[1] += v.y, s[4] += v.z, s[5] += v.w;
  });
}

template <typename T, int kColumns>
IW_DEVICE void store_plainly(const GemmArguments& a, float (&sums)[kColumns / 2], const Position (&at)[2], u32 group,
                             u32 column) {
  const Action& action = a.epilogue.program[0];
  if (a.ending == Ending::kClamp) {
    IW_EACH(i, kColumns / 2) sums[i] = smaller(larger(sums[i], action.low), action.high);
  } else if (a.ending == Ending::kActivation) {
    // Rotating the sums lets this loop stay rolled.
#pragma unroll 1
    for (int done = 0; done < kColumns; done += kColumnUnit) {
      float4 values[4];
      float4 v[4];
      IW_EACH(i, 4) values[i] = make_float4(sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]);
      begin_unary<false>(action, values, v);
      end_action(action, values, v);
      IW_EACH(i, kColumns / 2 - 16) sums[i] = sums[i + 16];
      IW_EACH(i, 4) {
        float* const s = sums + kColumns / 2 - 16 + 4 * i;
        s[0] = values[i].x, s[1] = values[i].y, s[2] = values[i].z, s[3] = values[i].w;
      }
    }
  }
  for_each_vector<T, kColumns>(a, a.epilogue.output, at, group, column, [&](bool exists, T* address, int i, int r) {
    if (exists) store4(address, vector_of(sums, i, r));
  });
}

template <typename T, int kColumns>
IW_DEVICE void store_tile(const GemmArguments& a, float (&sums)[kColumns / 2], const Position (&at)[2], u32 group,
                          u32 column) {
  if (a.splits > 1) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const u32 row = (at[r].image * a.positions_y.value + at[r].y) * a.positions_x.value + at[r].x;
      const std::size_t line = (static_cast<std::size_t>(blockIdx.y) * a.rows + row) * a.groups + group;
#pragma unroll
      for (int i = 0; i < kColumns / 16; ++i) {
        if (at[r].valid && column + 16 * i < a.columns.value) {
          store4(a.partials + line * a.columns.value + column + 16 * i, vector_of(sums, i, r));
        }
      }
    }
    return;
  }
  if (a.ending != Ending::kProgram) return store_plainly<T, kColumns>(a, sums, at, group, column);
  const Site pixels[2] = {site_of(a, at[0], group, 0), site_of(a, at[1], group, 0)};
  // Shifting the sums down lets this loop stay rolled, so the epilogue's code is fetched once.
#pragma unroll 1
  for (int done = 0; done < kColumns && column + done < a.columns.value; done += kColumnUnit) {
    float4 values[4];
    Site sites[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = vector_of(sums, i / 2, i % 2);
      sites[i] = pixels[i % 2];
      sites[i].at[3] = sites[i].along += column + done + i / 2 * 16;
      sites[i].valid &= column + done + i / 2 * 16 < a.group_outputs.value;
    }
    if (a.phases > 1) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sites[i] = site_of(a, at[i % 2], group, column + done + i / 2 * 16);
    }
    mend(a, values, sites,
         [&](u32 i) { return sum_around_gaps<T>(a, i % 2 == 0 ? at[0] : at[1], group, column + done + i / 2 * 16); });
    finish(a.epilogue, values, sites);
#pragma unroll
    for (int i = 0; i + 16 < kColumns / 2; ++i) sums[i] = sums[i + 16];
  }
}

template <typename T, Math kMath, int kColumns, template <typename> class Rows>
IW_DEVICE void gemm(const GemmArguments& a) {
  u32 row_tile = blockIdx.x;
  u32 group = peel(row_tile, a.tiles);
  const u32 first_column = peel(group, a.group_tiles) * kColumns;
  const u32 first_step = blockIdx.y * a.split_steps;
  const u32 steps = min(a.split_steps, a.steps - first_step);
  const u32 own_column = first_column + threadIdx.x % 4 * 4;

  constexpr u32 kStageBytes = kColumns * kStepBytes;
  char* const ring = shared_bytes();
  const u32 own_byte = threadIdx.x * kChunkBytes;
  const u32 weight_bytes = min(static_cast<u32>(kColumns), a.columns.value - first_column) * kStepBytes;
  std::uintptr_t weights =
      reinterpret_cast<std::uintptr_t>(a.weights) + own_byte +
      (static_cast<std::size_t>(group * a.steps + first_step) * a.columns.value + first_column) * kStepBytes;
  const auto load_weight_tile = [&](u32 stage) {
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) {
      const u32 byte = i * blockDim.x * kChunkBytes;
      if (i % 2 == 0 && byte >= kStageBytes) break;
      if (own_byte + byte < weight_bytes)
        copy_chunk<false>(ring + stage * kStageBytes + own_byte + byte, weights + byte, true);
    }
    weights += a.columns.value * kStepBytes;
  };

  const u32 ahead = a.stages - 1;
#pragma unroll 1
  for (u32 step = 0; step < min(ahead, steps); ++step) load_weight_tile(step);
  float sums[kColumns / 2];
#pragma unroll
  for (int i = 0; i < kColumns / 16; ++i) {
    const u32 column = own_column + 16 * i;
    const float4 bias = blockIdx.y == 0 && column < a.columns.value ? bias_of(a, group, column) : splat(0);
    float* s = sums + 8 * i;
    s[0] = s[2] = bias.x;
    s[1] = s[3] = bias.y;
    s[4] = s[6] = bias.z;
    s[5] = s[7] = bias.w;
  }
  Rows<T> rows(a, ring + min(a.stages, a.split_steps) * kStageBytes, row_tile, group, first_step);

  await_inputs();
#pragma unroll 1
  for (u32 step = 0; step < ahead; ++step) {
    if (step < steps) rows.load(step);
    commit_copies();
  }
  const u32 row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  if (a.addend.data != nullptr && blockIdx.y == 0) {
    const Position at[2] = {rows.position(row), rows.position(row + 8)};
    add_addend<T, kColumns>(a, sums, at, group, own_column);
  }
  if (a.epilogue.prefetched != 0 && a.splits == 1 && threadIdx.x % 4 * kColumnUnit < kColumns) {
    const u32 column = first_column + threadIdx.x % 4 * kColumnUnit;
    const Site sites[2] = {site_of(a, rows.position(row), group, column),
                           site_of(a, rows.position(row + 8), group, column)};
    prefetch_sources<2>(a.epilogue, sites);
  }
  u32 current = 0;
  u32 vacant = ahead;
#pragma unroll 1
  for (u32 step = 0; step < steps; ++step) {
    await_copies(ahead - 1);
    publish_copies();
    __syncthreads();
    multiply<T, kMath, kColumns>(sums, rows.next(current), ring + current * kStageBytes, [&] {
      if (step + ahead < steps) {
        load_weight_tile(vacant);
        rows.load(vacant);
      }
      commit_copies();
    });
    vacant = current;
    current = current == ahead ? 0 : current + 1;
  }
  const Position at[2] = {rows.position(row), rows.position(row + 8)};
  store_tile<T, kColumns>(a, sums, at, group, own_column);
}

/// Adds up a split product in a fixed order, so that results repeat exactly.
template <typename T>
IW_DEVICE void join_splits(const GemmArguments& a) {
  const u32 item = blockIdx.x * blockDim.x + threadIdx.x;
  u32 row = item;
  u32 group = peel(row, a.row_vectors) * 4;
  const u32 column = peel(group, a.columns);
  const Position at = position_of(a, row);
  const Site sites[1] = {site_of(a, at, group, column)};
  await_inputs();
  if (row >= a.rows) return;
  prefetch_sources<1>(a.epilogue, sites);
  float4 sum = splat(0);
#pragma unroll 8
  for (u32 split = 0; split < a.splits; ++split) {
    sum = sum + load4(a.partials + (static_cast<std::size_t>(split) * a.rows * a.row_vectors.value + item) * 4);
  }
  float4 values[1] = {sum};
  mend(a, values, sites, [&](u32) { return sum_around_gaps<T>(a, at, group, column); });
  finish(a.epilogue, values, sites);
}

}  // namespace iw::kernels
