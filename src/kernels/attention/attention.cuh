#pragma once

// Attention in one pass. Each warp owns 16 queries, and keeps their running maxima, totals and outputs in fragments
// while tiles of keys and values stream through two stages of shared memory.

#include "kernels/attention/arguments.hpp"
#include "kernels/common/fragments.cuh"
#include "kernels/common/general.cuh"

namespace iw::kernels {

template <typename T, Math kMath, int kHead>
class Attention {
 public:
  IW_DEVICE explicit Attention(const AttentionArguments& a) : a_(a) {
    u32 index = blockIdx.x;
    first_query_ = peel(index, a.tiles) * (blockDim.x / 2);
    IW_EACH(i, kHeadAxes) head_[kHeadAxes - 1 - i] = peel(index, a.heads[kHeadAxes - 1 - i]);
  }

  IW_DEVICE void run() {
    char* const shared = shared_bytes();
    const bool works = first_query_ + threadIdx.x / 32 * 16 < a_.queries.rows;
    const u32 begin = blockIdx.y * a_.split_keys;
    const u32 end = min(begin + a_.split_keys, a_.keys.rows);
    await_inputs();
    if (a_.joins) return works ? join() : void();
    load_tile(a_.queries, first_query_, blockDim.x / 2, shared + kStageBytes);  // the second stage is still idle
    load_stage(begin, shared);
    await_copies(0);
    __syncthreads();
    u32 queries[kSteps][4];
    IW_EACH(k, kSteps) {
      load_matrices(queries[k], shared + kStageBytes + (threadIdx.x / 32 * 16 + lane() % 16) * kPitch +
                                    (2 * k + lane() / 16) * kChunkBytes);
    }
    round_operands<kMath>(queries);

#pragma unroll 1
    for (u32 first = begin, stage = 0; first < end; first += kKeys, stage ^= kStageBytes) {
      await_copies(0);
      __syncthreads();
      if (first + kKeys < end) load_stage(first + kKeys, shared + (stage ^ kStageBytes));
      if (!works) continue;
      float scores[kKeys / 8][4] = {};
      score(scores, queries, shared + stage);
      adjust(scores, first);
      weigh(scores);
      accumulate(scores, shared + stage + kKeys * kPitch);
    }
    if (works) a_.splits > 1 ? leave() : store();
  }

 private:
  static constexpr int kRowBytes = kHead * sizeof(T);
  static constexpr int kPitch = kRowBytes + kChunkBytes;  // so that eight rows fall on different banks
  static constexpr int kKeys = tile_keys(kRowBytes);
  static constexpr int kSteps = kRowBytes / 32;
  static constexpr u32 kStageBytes = 2 * kKeys * kPitch;
  static constexpr u32 kElements = kChunkBytes / sizeof(T);
  using Scores = float[kKeys / 8][4];

  static IW_DEVICE u32 lane() { return threadIdx.x % 32; }
  IW_DEVICE u32 query(u32 half) const { return first_query_ + threadIdx.x / 32 * 16 + lane() / 4 + 8 * half; }

  IW_DEVICE i64 origin(const Heads& heads, u32 row) const {
    return head_[0] * heads.strides[0] + head_[1] * heads.strides[1] + head_[2] * heads.strides[2] +
           row * heads.row_stride;
  }

  /// What lies past the matrix is zero.
  IW_DEVICE void load_tile(const Heads& heads, u32 first, u32 rows, char* tile) const {
    const T* const from = static_cast<const T*>(heads.data) + origin(heads, first);
    if (heads.in_chunks) {
      constexpr u32 kChunks = kRowBytes / kChunkBytes;
#pragma unroll 2
      for (u32 i = threadIdx.x; i < rows * kChunks; i += blockDim.x) {
        const u32 row = i / kChunks;
        const u32 along = i % kChunks * kElements;
        copy_chunk<false>(tile + row * kPitch + along * sizeof(T),
                          reinterpret_cast<std::uintptr_t>(from + row * heads.row_stride + along),
                          first + row < heads.rows && along < heads.length);
      }
      return;
    }
    if (heads.in_words) {
      constexpr u32 kWords = kRowBytes / 4;
#pragma unroll 4
      for (u32 i = threadIdx.x; i < rows * kWords; i += blockDim.x) {
        const u32 row = i / kWords;
        const u32 along = i % kWords * (4 / sizeof(T));
        copy_word(tile + row * kPitch + along * sizeof(T),
                  reinterpret_cast<std::uintptr_t>(from + row * heads.row_stride + along * heads.step),
                  first + row < heads.rows && along < heads.length);
      }
      return;
    }
#pragma unroll 2
    for (u32 i = threadIdx.x; i < rows * kHead; i += blockDim.x) {
      const u32 row = i / kHead;
      const u32 along = i % kHead;
      const bool present = first + row < heads.rows && along < heads.length;
      reinterpret_cast<T*>(tile + row * kPitch)[along] =
          present ? from[row * heads.row_stride + along * heads.step] : T{};
    }
  }

  IW_DEVICE void load_stage(u32 first, char* stage) const {
    load_tile(a_.keys, first, kKeys, stage);
    load_tile(a_.values, first, kKeys, stage + kKeys * kPitch);
    commit_copies();
  }

  IW_DEVICE void score(Scores& scores, const u32 (&queries)[kSteps][4], const char* keys) const {
    const char* const own = keys + (lane() / 16 * 8 + lane() % 8) * kPitch + lane() / 8 % 2 * kChunkBytes;
    IW_EACH(k, kSteps) {
      IW_EACH(i, kKeys / 16) {
        u32 b[1][4];
        load_matrices(b[0], own + i * 16 * kPitch + k * 2 * kChunkBytes);
        round_operands<kMath>(b);
        warp_multiply<kMath>(scores[2 * i], queries[k], b[0][0], b[0][1]);
        warp_multiply<kMath>(scores[2 * i + 1], queries[k], b[0][2], b[0][3]);
      }
    }
  }

  /// Calls `visit` with each of this thread's scores, and the element of `heads` that goes with it.
  template <typename Element, typename Visit>
  IW_DEVICE void beside(const Heads& heads, Scores& scores, u32 first, Visit visit) const {
    IW_EACH(half, 2) {
      const Element* const row =
          static_cast<const Element*>(heads.data) + origin(heads, min(query(half), a_.queries.rows - 1));
      IW_EACH(i, kKeys / 4) {
        const u32 key = min(first + i / 2 * 8 + lane() % 4 * 2 + i % 2, a_.keys.rows - 1);
        visit(scores[i / 2][2 * half + i % 2], row[i64{static_cast<int>(key)} * static_cast<int>(heads.step)]);
      }
    }
  }

  IW_DEVICE void adjust(Scores& scores, u32 first) const {
    IW_EACH(i, kKeys / 2) scores[i / 4][i % 4] *= a_.scale;
    const auto add = [](float& score, const auto& bias) { score += load1(&bias); };
    if (a_.bias.data && a_.bias_type == Type::kHalf) beside<__half>(a_.bias, scores, first, add);
    if (a_.bias.data && a_.bias_type == Type::kFloat) beside<float>(a_.bias, scores, first, add);
    if (a_.mask.data) {
      beside<u8>(a_.mask, scores, first,
                 [&](float& score, u8 set) { score = (set != 0) == a_.keeps_where_set ? score : a_.fill; });
    }
    if (first + kKeys <= a_.keys.rows) return;
    IW_EACH(i, kKeys / 2) {
      if (first + i / 4 * 8 + lane() % 4 * 2 + i % 2 >= a_.keys.rows) scores[i / 4][i % 4] = -INFINITY;
    }
  }

  /// Turns scores into weights relative to the running maximum, and rescales what came before.
  IW_DEVICE void weigh(Scores& scores) {
    IW_EACH(half, 2) {
      float most = most_[half];
      IW_EACH(i, kKeys / 4) most = fmaxf(most, scores[i / 2][2 * half + i % 2]);
      most = fmaxf(most, __shfl_xor_sync(~0U, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0U, most, 2));
      const float base = most == -INFINITY ? 0 : most;
      float shrink = __expf(most_[half] - base);
      most_[half] = most;
      totals_[half] *= shrink;
      IW_EACH(i, kKeys / 4) {
        float& score = scores[i / 2][2 * half + i % 2];
        score = __expf(score - base);
        totals_[half] += score;
      }
      if (totals_[half] !=
          totals_[half]) {  // the total keeps it, and the sums then show only whether the values are finite
        shrink = 0;
        IW_EACH(i, kKeys / 4) scores[i / 2][2 * half + i % 2] = 0;
      }
      IW_EACH(i, kHead / 4) sums_[i / 2][2 * half + i % 2] *= shrink;
    }
  }

  IW_DEVICE void accumulate(const Scores& weights, const char* values) {
    if constexpr (kMath == Math::kHalf) {
      const auto pair = [](const float* two) { return same_bits<u32>(__floats2half2_rn(two[0], two[1])); };
      const char* const own = values + lane() % 16 * kPitch + lane() / 16 * kChunkBytes;
      IW_EACH(k, kKeys / 16) {
        const u32 rows[4] = {pair(weights[2 * k]), pair(weights[2 * k] + 2), pair(weights[2 * k + 1]),
                             pair(weights[2 * k + 1] + 2)};
        IW_EACH(i, kHead / 16) {
          u32 b[4];
          load_matrices<true>(b, own + k * 16 * kPitch + i * 2 * kChunkBytes);
          warp_multiply<kMath>(sums_[2 * i], rows, b[0], b[1]);
          warp_multiply<kMath>(sums_[2 * i + 1], rows, b[2], b[3]);
        }
      }
    } else {
      // A sum does not care for the order of its terms, so the weights stay in the lanes that have them.
      const char* const own = values + lane() % 4 * 2 * kPitch + lane() / 4 * sizeof(float);
      const auto value = [own](int offset) { return to_tf32(*reinterpret_cast<const u32*>(own + offset)); };
      IW_EACH(k, kKeys / 8) {
        u32 rows[4];
        IW_EACH(i, 4) rows[i] = to_tf32(same_bits<u32>(weights[k][i % 2 * 2 + i / 2]));
        IW_EACH(i, kHead / 8) {
          warp_multiply<kMath>(sums_[i], rows, value(k * 8 * kPitch + i * 32), value((k * 8 + 1) * kPitch + i * 32));
        }
      }
    }
  }

  /// A thread's own vectors in `partials`: its maxima and totals, then its sums.
  IW_DEVICE float* partial(u32 split, u32 vector) const {
    return a_.partials +
           (((std::size_t{blockIdx.x} * a_.splits + split) * (1 + kHead / 8) + vector) * blockDim.x + threadIdx.x) * 4;
  }

  IW_DEVICE void leave() const {
    store4(partial(blockIdx.y, 0), make_float4(most_[0], most_[1], totals_[0], totals_[1]));
    IW_EACH(i, kHead / 8)
    store4(partial(blockIdx.y, 1 + i), make_float4(sums_[i][0], sums_[i][1], sums_[i][2], sums_[i][3]));
  }

  IW_DEVICE void join() {
#pragma unroll 4
    for (u32 split = 0; split < a_.splits; ++split) {
      const float4 state = load4(partial(split, 0));
      most_[0] = fmaxf(most_[0], state.x);
      most_[1] = fmaxf(most_[1], state.y);
    }
#pragma unroll 2
    for (u32 split = 0; split < a_.splits; ++split) {
      const float4 state = load4(partial(split, 0));
      const auto share = [&](int half, float most) { return most == most_[half] ? 1 : __expf(most - most_[half]); };
      const float shares[2] = {share(0, state.x), share(1, state.y)};
      totals_[0] += state.z * shares[0];
      totals_[1] += state.w * shares[1];
      IW_EACH(i, kHead / 8) {
        const float4 loaded = load4(partial(split, 1 + i));
        const float sums[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
        IW_EACH(k, 4) sums_[i][k] = fmaf(sums[k], shares[k / 2], sums_[i][k]);
      }
    }
    store();
  }

  IW_DEVICE void store() {
    struct alignas(2 * sizeof(T)) Pair {
      T elements[2];
    };
    const Heads& out = a_.output;
    IW_EACH(half, 2) {
      float total = totals_[half];
      total += __shfl_xor_sync(~0U, total, 1);
      total += __shfl_xor_sync(~0U, total, 2);
      if (query(half) >= out.rows) continue;
      const bool zeros = (a_.zeroes_nan || a_.keys.rows == 0) && !(total > 0);
      const float inverse = zeros ? 0 : 1 / total;
      T* const row = static_cast<T*>(out.data) + origin(out, query(half));
      IW_EACH(i, kHead / 8) {
        const u32 along = i * 8 + lane() % 4 * 2;
        if (along >= out.length) continue;
        Pair pair;
        IW_EACH(k, 2) store1(pair.elements + k, sums_[i][2 * half + k] * inverse);
        if (out.in_chunks) {
          *reinterpret_cast<Pair*>(row + along) = pair;
        } else {
          row[along * out.step] = pair.elements[0];
          if (along + 1 < out.length) row[(along + 1) * out.step] = pair.elements[1];
        }
      }
    }
  }

  const AttentionArguments& a_;
  u32 first_query_;
  u32 head_[kHeadAxes];
  float most_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};
  float sums_[kHead / 8][4] = {};
};

template <typename T, Math kMath, int kHead>
IW_DEVICE void attend(const AttentionArguments& a) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  if constexpr (kMath == Math::kHalf)  // TF32 is never chosen there
#endif
    Attention<T, kMath, kHead>(a).run();
}

}  // namespace iw::kernels
