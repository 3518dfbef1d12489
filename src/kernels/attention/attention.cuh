#pragma once

// Attention in one pass. Each warp owns 16 queries, and keeps their running maxima, totals and outputs in fragments
// while tiles of keys and values stream through its team's two stages of shared memory. The teams of a block have the
// same queries, and other keys.

#include "kernels/attention/operands.cuh"
#include "kernels/common/bounds.cuh"
#include "kernels/common/fine.cuh"

namespace iw::kernels {

template <typename T>
struct alignas(2 * sizeof(T)) Pair {
  T elements[2];
};

/// Without `kBiased` there is no scale, bias or mask. With `kFine` there are at most `kFineQueries`, in `FineSums`.
template <typename T, Math kMath, int kHead, bool kBiased, bool kFine>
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
        synchronise();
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
  using Copier = TileCopier<T, kRowBytes>;
  static constexpr int kPitch = Copier::kPitch;
  static constexpr int kKeys = tile_keys(kRowBytes);
  static constexpr int kSteps = kRowBytes / 32;
  static constexpr u32 kStageBytes = 2 * kKeys * kPitch;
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

  IW_DEVICE void synchronise() const { team_.size == 32 ? __syncwarp() : team_.synchronise(); }

  IW_DEVICE void find_rows(const Heads& heads, i64 (&rows)[2]) const {
    IW_EACH(half, 2) rows[half] = origin(heads, min(query(half), a_.queries.rows - 1));
  }

  IW_DEVICE void attend(bool works) {
    const Shared shared = shared_start() + team_.index * a_.team_bytes;
    const u32 begin = min((blockIdx.y * a_.teams + team_.index) * a_.split_keys, a_.keys.rows);
    const u32 end = min(begin + a_.split_keys, a_.keys.rows);
    const Copier own_queries(a_.queries, origin(a_.queries, 0), team_);
    const Copier keys(a_.keys, origin(a_.keys, 0), team_);
    const Copier values(a_.values, origin(a_.values, 0), team_);
    const auto load_stage = [&](u32 first, Shared stage) {
      keys.load(first, kKeys, stage);
      values.load(first, kKeys, stage + kKeys * kPitch);
      commit_copies();
    };
    const bool has_bias = kBiased && works && a_.biases[0].data != nullptr;
    Beside<kKeys> bias;
    i64 bias_rows[2];
    find_rows(a_.biases[0], bias_rows);

    await_inputs();
    own_queries.load(first_query_, team_.size / 2, shared + kStageBytes);  // that stage is still idle
    load_stage(begin, shared);
    if (has_bias && begin < end) bias.load_bias(a_.biases[0], bias_rows, begin);
    await_copies(0);
    synchronise();
    u32 queries[kSteps][4];
    IW_EACH(k, kSteps) {
      load_matrices(queries[k], shared_at(shared + kStageBytes + (team_.thread / 32 * 16 + lane() % 16) * kPitch +
                                          (2 * k + lane() / 16) * kChunkBytes));
    }
    if constexpr (kFine) {
      IW_EACH(k, kSteps) split_row(queries[k], queries[k][0], queries[k][2]);
    } else {
      round_operands<kMath>(queries);
    }

#pragma unroll 1
    for (u32 first = begin, stage = 0; first < end; first += kKeys, stage ^= kStageBytes) {
      await_copies(0);
      synchronise();
      const bool goes_on = first + kKeys < end;
      if (goes_on) load_stage(first + kKeys, shared + (stage ^ kStageBytes));
      if (!works) continue;
      Scores scores = {};
      score(scores, queries, shared_at(shared + stage));
      if constexpr (kBiased) {
        bias.add_to(scores, a_.scale, a_.biases[0], first);  // zeros, if there is none
        if (a_.biases[1].data != nullptr || a_.mask.data != nullptr) adjust_further(scores, bias, first);
        if (has_bias && goes_on) bias.load_bias(a_.biases[0], bias_rows, first + kKeys);
      }
      hide_absent_keys(scores, first);
      weigh(scores);
      accumulate(scores, shared_at(shared + stage + kKeys * kPitch));
    }
  }

  IW_DEVICE void score(Scores& scores, const u32 (&queries)[kSteps][4], const char* keys) const {
    const char* const own = keys + (lane() / 16 * 8 + lane() % 8) * kPitch + lane() / 8 % 2 * kChunkBytes;
    FineSums fine_scores[kKeys / 8];
    IW_EACH(k, kSteps) {
      if (!uses(a_.keys, k)) break;
      u32 b[kKeys / 16][4];
      IW_EACH(i, kKeys / 16) load_matrices(b[i], own + i * 16 * kPitch + k * 2 * kChunkBytes);
      if constexpr (!kFine) round_operands<kMath>(b);
      IW_EACH(i, kKeys / 8) {
        const u32* const pair = b[i / 2] + i % 2 * 2;
        if constexpr (kFine) {
          fine_scores[i].add(queries[k], split_for_tf32(pair[0]), split_for_tf32(pair[1]));
        } else {
          warp_multiply<kMath>(scores[i], queries[k], pair[0], pair[1]);
        }
      }
    }
    if constexpr (kFine) IW_EACH(i, kKeys / 4) scores[i / 2][i % 2] = fine_scores[i / 2].total(i % 2);
  }

  /// The mask and the second bias. They borrow the first bias's registers, and leave zeros.
  IW_DEVICE void adjust_further(Scores& scores, Beside<kKeys>& beside, u32 first) const {
    i64 rows[2];
    if (a_.mask.data != nullptr) {
      find_rows(a_.mask, rows);
      beside.template load<u8>(a_.mask, rows, first);
      beside.hide(scores, a_.keeps_where_set, a_.fill);
    }
    if (a_.biases[1].data != nullptr) {
      find_rows(a_.biases[1], rows);
      beside.load_bias(a_.biases[1], rows, first);
      beside.add_to(scores, 1, a_.biases[1], first);
    }
    beside = {};
  }

  IW_DEVICE void hide_absent_keys(Scores& scores, u32 first) const {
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
    if constexpr (kFine) {
      accumulate_finely(weights, values);
    } else if constexpr (kMath == Math::kHalf) {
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

  IW_DEVICE void accumulate_finely(const Scores& weights, const char* values) {
    const char* const own = values + lane() % 4 * 2 * kPitch + lane() / 4 * sizeof(float);
    const auto value = [own](int offset) { return split_for_tf32(*reinterpret_cast<const u32*>(own + offset)); };
    u32 rows[kKeys / 8][4];
    IW_EACH(k, kKeys / 8) split_row(rows[k], same_bits<u32>(weights[k][0]), same_bits<u32>(weights[k][1]));
    IW_EACH(i, kSteps) {
      if (i % 2 == 0 && !uses(a_.values, i)) break;
      FineSums sums;
      IW_EACH(k, kKeys / 8) sums.add(rows[k], value(k * 8 * kPitch + i * 32), value((k * 8 + 1) * kPitch + i * 32));
      IW_EACH(column, 2) sums_[i][column] += sums.total(column);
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
    Bounds bounds;
    IW_EACH(half, 2) {
      float total = totals_[half];
      total += __shfl_xor_sync(~0U, total, 1);
      total += __shfl_xor_sync(~0U, total, 2);
      if (query(half) >= out.rows) continue;
      const bool zeros = (a_.zeroes_nan || a_.keys.rows == 0) && !(total > 0);
      const float inverse = zeros ? 0 : quick_inverse(total);
      T* const own = static_cast<T*>(out.data) + origin(out, query(half)) + lane() % 4 * 2 * out.step;
      const int left = static_cast<int>(out.length - lane() % 4 * 2);
      Pair<T> pairs[kHead / 8];
      IW_EACH(i, kHead / 4) store1(pairs[i / 2].elements + i % 2, sums_[i / 2][2 * half + i % 2] * inverse);
      if (sizeof(T) == 4 && a_.bounds != nullptr) {
        keep_branch();
        IW_EACH(i, kHead / 4) {
          if (const float x = load1(pairs[i / 2].elements + i % 2); i / 2 * 8 + i % 2 < left) bounds.add({x, x});
        }
      }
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
    if (sizeof(T) != 4 || a_.bounds == nullptr) return;
    const u32 bands = (out.rows + 15) / 16;
    bounds.join_lanes();
    bounds.leave(a_.bounds, quotient(blockIdx.x, a_.tiles) * bands + query(0) / 16,
                 quotient(gridDim.x, a_.tiles) * bands);
  }

  const AttentionArguments& a_;
  Team team_;
  u32 first_query_;
  u32 head_[kHeadAxes];
  float most_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};
  float sums_[kHead / 8][4] = {};
};

template <typename T, Math kMath, int kHead, bool kBiased, bool kFine = false>
IW_DEVICE void attend(const AttentionArguments& a) {
  if constexpr (kIsChosenHere<kMath>) Attention<T, kMath, kHead, kBiased, kFine>(a).run();
}

}  // namespace iw::kernels
