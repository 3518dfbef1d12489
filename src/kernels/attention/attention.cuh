#pragma once

// Attention in one pass. Each warp owns 16 queries, and keeps their running maxima, totals and outputs in fragments
// while tiles of keys and values stream through its team's two stages of shared memory. The teams of a block have the
// same queries, and other keys.

#include "kernels/attention/arguments.hpp"
#include "kernels/common/fragments.cuh"
#include "kernels/common/team.cuh"

namespace iw::kernels {

template <typename T>
struct alignas(2 * sizeof(T)) Pair {
  T elements[2];
};

template <typename T, Math kMath, int kHead>
class Attention {
 public:
  IW_DEVICE explicit Attention(const AttentionArguments& a) : a_(a), team_(Team::of(a.team_threads)) {
    u32 index = blockIdx.x;
    first_query_ = peel(index, a.tiles) * (team_.size / 2);
    IW_EACH(i, kHeadAxes) head_[kHeadAxes - 1 - i] = peel(index, a.heads[kHeadAxes - 1 - i]);
  }

  IW_DEVICE void run() {
    const bool works = first_query_ + same_in_warp(team_.thread / 32) * 16 < a_.queries.rows;
    const std::size_t first_split = std::size_t{blockIdx.x} * a_.splits;
    const u32 share = kPartialVectors * team_.size * 4;
    if (a_.joins) {
      await_inputs();
    } else {
      attend(works);
      if (a_.teams > 1) {
        team_.synchronise();
        leave(reinterpret_cast<float*>(shared_bytes() + team_.index * a_.team_bytes));
        __syncthreads();
      }
    }
    if (!works || team_.index > 0) return;
    if (a_.joins || a_.teams > 1) {
      join(a_.joins ? a_.partials + first_split * share : reinterpret_cast<float*>(shared_bytes()),
           a_.joins ? a_.splits : a_.teams, a_.joins ? share : a_.team_bytes / 4);
    }
    a_.splits > 1 && !a_.joins ? leave(a_.partials + (first_split + blockIdx.y) * share) : store();
  }

 private:
  static constexpr int kRowBytes = kHead * sizeof(T);
  static constexpr int kPitch = kRowBytes + kChunkBytes;  // so that eight rows fall on different banks
  static constexpr int kKeys = tile_keys(kRowBytes);
  static constexpr int kSteps = kRowBytes / 32;
  static constexpr u32 kStageBytes = 2 * kKeys * kPitch;
  static constexpr u32 kElements = kChunkBytes / sizeof(T);
  static constexpr u32 kPartialVectors = 1 + kHead / 8;
  using Scores = float[kKeys / 8][4];

  static IW_DEVICE u32 lane() { return threadIdx.x % 32; }
  IW_DEVICE u32 query(u32 half) const { return first_query_ + team_.thread / 32 * 16 + lane() / 4 + 8 * half; }

  IW_DEVICE i64 origin(const Heads& heads, u32 row) const {
    return head_[0] * heads.strides[0] + head_[1] * heads.strides[1] + head_[2] * heads.strides[2] +
           row * heads.row_stride;
  }

  /// Whether the 32 bytes of a row from `32 * step` on are worked on. The first half always is.
  static IW_DEVICE bool uses(const Heads& heads, u32 step) {
    return step < kSteps / 2 || step * (32 / sizeof(T)) < heads.length;
  }

  IW_DEVICE void attend(bool works) {
    char* const shared = shared_bytes() + team_.index * a_.team_bytes;
    const u32 begin = min((blockIdx.y * a_.teams + team_.index) * a_.split_keys, a_.keys.rows);
    const u32 end = min(begin + a_.split_keys, a_.keys.rows);
    const T* const keys = static_cast<const T*>(a_.keys.data) + origin(a_.keys, 0);
    const T* const values = static_cast<const T*>(a_.values.data) + origin(a_.values, 0);
    const auto load_stage = [&](u32 first, char* stage) {
      load_tile(a_.keys, keys, first, kKeys, stage);
      load_tile(a_.values, values, first, kKeys, stage + kKeys * kPitch);
      commit_copies();
      prefetch_biases(first);
    };
    const T* const all_queries = static_cast<const T*>(a_.queries.data) + origin(a_.queries, 0);
    await_inputs();
    load_tile(a_.queries, all_queries, first_query_, team_.size / 2, shared + kStageBytes);  // that stage is still idle
    load_stage(begin, shared);
    await_copies(0);
    team_.synchronise();
    u32 queries[kSteps][4];
    IW_EACH(k, kSteps) {
      load_matrices(queries[k], shared + kStageBytes + (team_.thread / 32 * 16 + lane() % 16) * kPitch +
                                    (2 * k + lane() / 16) * kChunkBytes);
    }
    round_operands<kMath>(queries);

#pragma unroll 1
    for (u32 first = begin, stage = 0; first < end; first += kKeys, stage ^= kStageBytes) {
      await_copies(0);
      team_.synchronise();
      if (first + kKeys < end) load_stage(first + kKeys, shared + (stage ^ kStageBytes));
      if (!works) continue;
      float scores[kKeys / 8][4] = {};
      score(scores, queries, shared + stage);
      adjust(scores, first);
      weigh(scores);
      accumulate(scores, shared + stage + kKeys * kPitch);
    }
  }

  /// A thread keeps to a column of `kBytes` in each turn, and gives `copy` each row's target and source.
  template <u32 kBytes, typename Copy>
  IW_DEVICE void copy_columns(const Heads& heads, const T* matrix, u32 first, u32 rows, char* tile, Copy copy) const {
    constexpr u32 kLanes = kRowBytes / kBytes;
    constexpr u32 kDown = kLanes < 128 ? 128 / kLanes : 1;
    constexpr int kTogether = kBytes == kChunkBytes ? kKeys / kDown : 4;
    const i64 hop = kDown * heads.row_stride;
#pragma unroll 1
    for (u32 turn = 0; turn < kLanes * kDown; turn += team_.size) {
      const u32 index = turn + opaque(team_.thread);
      const u32 top = index / kLanes;
      const u32 along = index % kLanes * (kBytes / sizeof(T));
      const bool used = kBytes == kChunkBytes || uses(heads, along * sizeof(T) / 32);
      int left = along < heads.length ? static_cast<int>(heads.rows - first - top) : 0;
      const T* from = matrix + (first + top) * heads.row_stride + (kBytes == kChunkBytes ? along : along * heads.step);
      char* to = tile + top * kPitch + along * sizeof(T);
#pragma unroll 1
      for (u32 row = 0; row < rows; row += kTogether * kDown) {
        IW_EACH(i, kTogether) {
          if (used && row + i * kDown < rows) copy(to + i * kDown * kPitch, from, static_cast<int>(i * kDown) < left);
          from += hop;
        }
        to += kTogether * kDown * kPitch;
        left -= kTogether * kDown;
      }
    }
  }

  /// What lies past the matrix is zero.
  IW_DEVICE void load_tile(const Heads& heads, const T* matrix, u32 first, u32 rows, char* tile) const {
    const auto address = [](const T* from) { return reinterpret_cast<std::uintptr_t>(from); };
    if (heads.in_chunks) {
      copy_columns<kChunkBytes>(heads, matrix, first, rows, tile, [&](char* to, const T* from, bool present) {
        copy_chunk<false>(to, address(from), present);
      });
    } else if (sizeof(T) == 4 || heads.in_pairs) {
      copy_columns<4>(heads, matrix, first, rows, tile,
                      [&](char* to, const T* from, bool present) { copy_word(to, address(from), present); });
    } else {
      copy_columns<sizeof(T)>(heads, matrix, first, rows, tile, [](char* to, const T* from, bool present) {
        *reinterpret_cast<T*>(to) = present ? *from : T{};
      });
    }
  }

  IW_DEVICE void score(Scores& scores, const u32 (&queries)[kSteps][4], const char* keys) const {
    const char* const own = keys + (lane() / 16 * 8 + lane() % 8) * kPitch + lane() / 8 % 2 * kChunkBytes;
    IW_EACH(k, kSteps) {
      if (!uses(a_.keys, k)) break;
      u32 b[kKeys / 16][4];
      IW_EACH(i, kKeys / 16) load_matrices(b[i], own + i * 16 * kPitch + k * 2 * kChunkBytes);
      round_operands<kMath>(b);
      IW_EACH(i, kKeys / 8) warp_multiply<kMath>(scores[i], queries[k], b[i / 2][i % 2 * 2], b[i / 2][i % 2 * 2 + 1]);
    }
  }

  IW_DEVICE void prefetch_biases(u32 first) const {
#pragma unroll 1
    for (u32 i = 0; i < a_.bias_count; ++i) {
      const Heads& bias = a_.biases[i];
      const u32 row = first_query_ + team_.thread / 32 * 16 + lane() % 16;
      const u32 key = first + lane() / 16 * (kKeys / 2);
      if (row < a_.queries.rows && key < a_.keys.rows)
        prefetch(static_cast<char*>(bias.data) + (origin(bias, row) + key * bias.step) * bytes_of(bias.type));
    }
  }

  /// Calls `visit` with each of this thread's scores, and the element of `heads` that goes with it.
  template <typename Element, typename Visit>
  IW_DEVICE void beside(const Heads& heads, Scores& scores, u32 first, Visit visit) const {
    const bool in_pairs = heads.in_pairs && first + kKeys <= a_.keys.rows;
    const u32 own = opaque(first + lane() % 4 * 2);
    IW_EACH(half, 2) {
      const Element* const row =
          static_cast<const Element*>(heads.data) + origin(heads, min(opaque(query(half)), a_.queries.rows - 1));
      Pair<Element> pairs[kKeys / 8];
      if (in_pairs) {
        IW_EACH(i, kKeys / 8) pairs[i] = *reinterpret_cast<const Pair<Element>*>(row + own + i * 8);
      } else {
        const Element* from = row + own * heads.step;
        IW_EACH(i, kKeys / 4) {
          pairs[i / 2].elements[i % 2] = i / 2 * 8 + i % 2 < static_cast<int>(a_.keys.rows - own) ? *from : Element{};
          from += (i % 2 == 0 ? 1 : 7) * heads.step;
        }
      }
      IW_EACH(i, kKeys / 4) visit(scores[i / 2][2 * half + i % 2], pairs[i / 2].elements[i % 2]);
    }
  }

  IW_DEVICE void adjust(Scores& scores, u32 first) const {
    if (a_.scale != 1) {
      keep_branch();
      IW_EACH(i, kKeys / 2) scores[i / 4][i % 4] *= a_.scale;
    }
#pragma unroll 1
    for (u32 i = 0; i < a_.bias_count; ++i) {
      const auto add = [](float& score, const auto& bias) { score += load1(&bias); };
      const Heads& bias = a_.biases[i];
      bias.type == Type::kHalf ? beside<__half>(bias, scores, first, add) : beside<float>(bias, scores, first, add);
    }
    if (a_.mask.data) {
      beside<u8>(a_.mask, scores, first,
                 [&](float& score, u8 set) { score = (set != 0) == a_.keeps_where_set ? score : a_.fill; });
    }
    if (first + kKeys <= a_.keys.rows) return;
    keep_branch();
    const int left = static_cast<int>(opaque(a_.keys.rows - first - lane() % 4 * 2));
    IW_EACH(i, kKeys / 2) {
      if (i / 4 * 8 + i % 2 >= left) scores[i / 4][i % 4] = -INFINITY;
    }
  }

  IW_DEVICE float weight_of(float below_most) const { return quick_exp2(below_most * a_.exponent); }

  /// Turns scores into weights relative to the running maximum, and rescales what came before.
  IW_DEVICE void weigh(Scores& scores) {
    float shrinks[2];
    IW_EACH(half, 2) {
      float pair[2] = {most_[half], -INFINITY};
      IW_EACH(i, kKeys / 4) pair[i % 2] = fmaxf(pair[i % 2], scores[i / 2][2 * half + i % 2]);
      float most = fmaxf(pair[0], pair[1]);
      most = fmaxf(most, __shfl_xor_sync(~0U, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0U, most, 2));
      const float base = most == -INFINITY ? 0 : most;
      shrinks[half] = weight_of(most_[half] - base);
      most_[half] = most;
      totals_[half] *= shrinks[half];
      IW_EACH(i, kKeys / 4) {
        float& score = scores[i / 2][2 * half + i % 2];
        score = weight_of(score - base);
        totals_[half] += score;
      }
    }
    // A total keeps a NaN, and the sums then show only whether the values are finite.
    if (const float both = totals_[0] + totals_[1]; both != both) {
      keep_branch();
      IW_EACH(i, kKeys / 2) {
        if (totals_[i / 2 % 2] != totals_[i / 2 % 2]) scores[i / 4][i % 4] = shrinks[i / 2 % 2] = 0;
      }
    }
    IW_EACH(i, kHead / 2) sums_[i / 4][i % 4] *= shrinks[i / 2 % 2];
  }

  IW_DEVICE void accumulate(const Scores& weights, const char* values) {
    if constexpr (kMath == Math::kHalf) {
      const auto pair = [](const float* two) { return same_bits<u32>(__floats2half2_rn(two[0], two[1])); };
      const char* const own = values + lane() % 16 * kPitch + lane() / 16 * kChunkBytes;
      u32 rows[kKeys / 16][4];
      IW_EACH(i, kKeys / 4) rows[i / 4][i % 4] = pair(weights[i / 2] + i % 2 * 2);
      IW_EACH(i, kSteps) {
        if (!uses(a_.values, i)) break;
        u32 b[kKeys / 16][4];
        IW_EACH(k, kKeys / 16) load_matrices<true>(b[k], own + k * 16 * kPitch + i * 2 * kChunkBytes);
        IW_EACH(k, kKeys / 16) {
          warp_multiply<kMath>(sums_[2 * i], rows[k], b[k][0], b[k][1]);
          warp_multiply<kMath>(sums_[2 * i + 1], rows[k], b[k][2], b[k][3]);
        }
      }
    } else {
      // A sum does not care for the order of its terms, so the weights stay in the lanes that have them.
      const char* const own = values + lane() % 4 * 2 * kPitch + lane() / 4 * sizeof(float);
      const auto value = [own](int offset) { return to_tf32(*reinterpret_cast<const u32*>(own + offset)); };
      u32 rows[kKeys / 8][4];
      IW_EACH(i, kKeys / 2) rows[i / 4][i % 4] = to_tf32(same_bits<u32>(weights[i / 4][i % 2 * 2 + i % 4 / 2]));
      IW_EACH(i, kSteps) {
        if (i % 2 == 0 && !uses(a_.values, i)) break;
        IW_EACH(k, kKeys / 8) {
          warp_multiply<kMath>(sums_[i], rows[k], value(k * 8 * kPitch + i * 32), value((k * 8 + 1) * kPitch + i * 32));
        }
      }
    }
  }

  /// A thread's own vectors among a team's partial results: its maxima and totals, then its sums.
  template <typename Float>
  IW_DEVICE Float* partial(Float* all, u32 vector) const {
    return all + (vector * team_.size + team_.thread) * 4;
  }

  IW_DEVICE void leave(float* to) const {
    store4(partial(to, 0), make_float4(most_[0], most_[1], totals_[0], totals_[1]));
    IW_EACH(i, kHead / 8) store4(partial(to, 1 + i), make_float4(sums_[i][0], sums_[i][1], sums_[i][2], sums_[i][3]));
  }

  /// Replaces its own results with the join of `count` that lie `apart`.
  IW_DEVICE void join(const float* from, u32 count, u32 apart) {
    IW_EACH(half, 2) totals_[half] = 0;
    IW_EACH(i, kHead / 2) sums_[i / 4][i % 4] = 0;
#pragma unroll 4
    for (u32 split = 0; split < count; ++split) {
      const float4 state = load4(partial(from + split * apart, 0));
      most_[0] = fmaxf(most_[0], state.x);
      most_[1] = fmaxf(most_[1], state.y);
    }
#pragma unroll 1
    for (u32 split = 0; split < count; ++split, from += apart) {
      const float4 state = load4(partial(from, 0));
      const auto share = [&](int half, float most) { return most == most_[half] ? 1 : weight_of(most - most_[half]); };
      const float shares[2] = {share(0, state.x), share(1, state.y)};
      totals_[0] += state.z * shares[0];
      totals_[1] += state.w * shares[1];
      IW_EACH(i, kHead / 8) {
        const float4 loaded = load4(partial(from, 1 + i));
        const float sums[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
        IW_EACH(k, 4) sums_[i][k] = fmaf(sums[k], shares[k / 2], sums_[i][k]);
      }
    }
  }

  IW_DEVICE void store() {
    const Heads& out = a_.output;
    IW_EACH(half, 2) {
      float total = totals_[half];
      total += __shfl_xor_sync(~0U, total, 1);
      total += __shfl_xor_sync(~0U, total, 2);
      if (query(half) >= out.rows) continue;
      const bool zeros = (a_.zeroes_nan || a_.keys.rows == 0) && !(total > 0);
      const float inverse = zeros ? 0 : 1 / total;
      T* const own = static_cast<T*>(out.data) + origin(out, query(half)) + lane() % 4 * 2 * out.step;
      const int left = static_cast<int>(out.length - lane() % 4 * 2);
      Pair<T> pairs[kHead / 8];
      IW_EACH(i, kHead / 4) store1(pairs[i / 2].elements + i % 2, sums_[i / 2][2 * half + i % 2] * inverse);
      if (out.in_pairs) {
        IW_EACH(i, kHead / 8) {
          if (i * 8 < left) *reinterpret_cast<Pair<T>*>(own + i * 8) = pairs[i];
        }
        continue;
      }
      IW_EACH(i, kHead / 4) {
        if (i / 2 * 8 + i % 2 < left) own[(i / 2 * 8 + i % 2) * out.step] = pairs[i / 2].elements[i % 2];
      }
    }
  }

  const AttentionArguments& a_;
  Team team_;
  u32 first_query_;
  u32 head_[kHeadAxes];
  float most_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};
  float sums_[kHead / 8][4] = {};
};

template <typename T, Math kMath, int kHead>
IW_DEVICE void attend(const AttentionArguments& a) {
  if constexpr (kIsChosenHere<kMath>) Attention<T, kMath, kHead>(a).run();
}

}  // namespace iw::kernels
