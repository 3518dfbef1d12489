#pragma once

#include "kernels/common/general.cuh"
#include "kernels/reduce/arguments.hpp"

namespace iw::kernels {

/// Ordered as the numbers are, with NaN above all.
IW_DEVICE u64 sort_key(Scalar scalar, Type type) {
  constexpr u64 kSign = u64{1} << 63U;
  if (!is_real(type)) return static_cast<u64>(scalar) ^ (is_signed_integer(type) ? kSign : 0);
  const double value = type == Type::kDouble ? as_double(scalar) : as_float(scalar);
  if (value != value) return ~u64{0};
  return value < 0 ? ~same_bits<u64>(value) : same_bits<u64>(value) | kSign;
}

IW_DEVICE bool precedes(const SortEntry& a, const SortEntry& b) {
  return a.key < b.key || (a.key == b.key && a.index < b.index);
}

/// How the sorted runs of one pass lie.
struct Runs {
  i64 count;
  i64 kept;

  IW_DEVICE Runs(const SortArguments& a, i64 run)
      : count((a.length + run - 1) / run), kept(run < a.wanted ? run : a.wanted) {}
  IW_DEVICE i64 start(i64 row, i64 run) const { return (row * count + run) * kept; }
};

IW_DEVICE void place_entry(const SortArguments& a, i64 row, i64 run, i64 rank, const SortEntry& entry) {
  const Runs made(a, a.run);
  if (rank >= made.kept) return;
  if (made.count == 1) {
    static_cast<i64*>(a.output)[made.start(row, 0) + rank] = entry.index;
  } else {
    static_cast<SortEntry*>(a.output)[made.start(row, run) + rank] = entry;
  }
}

/// The first pass: each element counts those of its run that precede it.
IW_DEVICE void sort_runs(const SortArguments& a) {
  auto* const entries = reinterpret_cast<SortEntry*>(shared_bytes());
  const i64 runs = Runs(a, kSortRun).count;
  await_inputs();
  for (i64 block = blockIdx.x; block < a.rows * runs; block += gridDim.x) {
    const i64 row = block / runs;
    const i64 first = block % runs * kSortRun;
    const i64 count = a.length - first < kSortRun ? a.length - first : kSortRun;
    if (threadIdx.x < count) {
      const u64 key = sort_key(load_scalar(a.input, row * a.length + first + threadIdx.x, a.type), a.type);
      entries[threadIdx.x] = {a.descending ? ~key : key, first + threadIdx.x};
    }
    __syncthreads();
    if (threadIdx.x < count) {
      const SortEntry own = entries[threadIdx.x];
      int rank = 0;
      for (int i = 0; i < count; ++i) rank += precedes(entries[i], own) ? 1 : 0;
      place_entry(a, row, block % runs, rank, own);
    }
    __syncthreads();
  }
}

/// Each entry finds its rank in the neighbouring run by bisection.
IW_DEVICE void merge_runs(const SortArguments& a) {
  const auto* const entries = static_cast<const SortEntry*>(a.input);
  const Runs given(a, a.run / 2);
  const auto length_of = [&](i64 run) {
    const i64 left = a.length - run * (a.run / 2);
    return left < given.kept ? left : given.kept;
  };
  await_inputs();
  for_each_index(a.rows * given.count * given.kept, [&](i64 index) {
    const i64 rank = index % given.kept;
    const i64 run = index / given.kept % given.count;
    const i64 row = index / given.kept / given.count;
    if (rank >= length_of(run)) return;
    const SortEntry own = entries[index];
    i64 low = 0;
    for (i64 high = length_of(run ^ 1); low < high;) {
      const i64 middle = (low + high) / 2;
      if (precedes(entries[given.start(row, run ^ 1) + middle], own)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place_entry(a, row, run / 2, rank + low, own);
  });
}

}  // namespace iw::kernels
