#pragma once

// Scoring a detector's candidates, and greedy suppression. The kernels and the CPU device both run this code.

#include "kernels/common/scalar.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

constexpr u32 kChoosingThreads = 512;
constexpr u32 kMappingsPerLaunch = 64;
constexpr u32 kChoosableClasses = 4096;

/// Numbers as [image][candidate][field], by strides in elements.
struct Fields {
  const void* data = nullptr;
  i64 first = 0;
  i64 image_stride = 0;
  i64 candidate_stride = 0;
  i64 field_stride = 0;
  Type type = Type::kFloat;
};

enum class Scoring : u8 { kAsGiven, kObjectness, kSoftmax, kSigmoid };

/// Each image has `entries` keys: one for each candidate, or for each class of each.
struct ScoreArguments {
  Fields scores;  // an objectness is the field before the first
  u64* keys = nullptr;
  u32 candidates = 0;
  u32 classes = 0;
  u32 entries = 0;
  float threshold = 0;
  Scoring scoring = Scoring::kAsGiven;
  bool every_class = false;
  u32 dropped_classes[kChoosableClasses / 32] = {};
  bool drops_later_classes = false;
};

struct Box {
  float left;
  float top;
  float right;
  float bottom;
};

/// From the model's pixels to the source's, along one axis.
struct WayBack {
  float scale;
  float offset;
  float lowest;
  float highest;
};

struct ChooseArguments {
  Fields boxes;
  u64* keys = nullptr;
  u32 classes = 0;
  u32 entries = 0;
  u32 room = 0;
  float scale_x = 1;
  float scale_y = 1;
  float most_overlap = 0;
  bool suppresses = false;
  bool across_classes = false;
  bool centred = false;
  bool maps = false;
  Box* found_boxes = nullptr;
  int* found_counts = nullptr;
  float* found_scores = nullptr;  // this and the next two may be null
  int* found_classes = nullptr;
  int* found_candidates = nullptr;
  WayBack ways[kMappingsPerLaunch][2] = {};
};

/// Never merged with an addition, which would round once where the CPU rounds twice.
IW_SHARED float rounded_product(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

template <Type kType>
IW_SHARED float field_as(const Fields& fields, u32 image, u32 candidate, i64 field) {
  const i64 at =
      fields.first + image * fields.image_stride + candidate * fields.candidate_stride + field * fields.field_stride;
  if constexpr (kType == Type::kFloat) {
    return static_cast<const float*>(fields.data)[at];
  } else {
    return as_float(unpacked(static_cast<const std::uint16_t*>(fields.data)[at], kType));
  }
}

IW_SHARED float field_of(const Fields& fields, u32 image, u32 candidate, i64 field) {
  if (fields.type == Type::kFloat) return field_as<Type::kFloat>(fields, image, candidate, field);
  return fields.type == Type::kHalf ? field_as<Type::kHalf>(fields, image, candidate, field)
                                    : field_as<Type::kBfloat16>(fields, image, candidate, field);
}

/// A key orders entries by score, and then the earlier above the later. 0 is no entry, and no two others are equal.
IW_SHARED u64 key_of(float score, u32 index) {
  const u32 bits = same_bits<u32>(score + 0.0F);  // -0 becomes 0
  return u64{bits >> 31U != 0 ? ~bits : bits | 0x80000000U} << 32U | ~index;
}
IW_SHARED float score_in(u64 key) {
  const auto order = static_cast<u32>(key >> 32U);
  return same_bits<float>(order >> 31U != 0 ? order & 0x7FFFFFFFU : ~order);
}
/// The candidate times the number of classes, plus the class.
IW_SHARED u32 index_in(u64 key) {
  return ~static_cast<u32>(key);
}

template <Type kType>
IW_SHARED void score_candidate_as(const ScoreArguments& a, u32 image, u32 candidate) {
  const auto given = [&](i64 field) { return field_as<kType>(a.scores, image, candidate, field); };
  const float weight = a.scoring == Scoring::kObjectness ? given(-1) : 1.0F;
  const bool hopeless = a.scoring == Scoring::kObjectness && !(weight > a.threshold);
  u32 best = 0;
  float peak = -INFINITY;
  for (u32 kind = 0, end = hopeless ? 0 : a.classes; kind < end; ++kind) {
    const float value = rounded_product(given(kind), weight);
    best = value > peak ? kind : best;
    peak = value > peak ? value : peak;
  }
  float total = 0;
  if (a.scoring == Scoring::kSoftmax) {
    peak = fmaxf(peak, given(a.classes));
    for (u32 kind = 0; kind <= a.classes; ++kind) total += expf(given(kind) - peak);
  }

  const auto key_for = [&](u32 kind) -> u64 {
    const bool dropped =
        kind < kChoosableClasses ? (a.dropped_classes[kind / 32] >> kind % 32 & 1U) != 0 : a.drops_later_classes;
    if (hopeless || dropped) return 0;
    float score = rounded_product(given(kind), weight);
    if (a.scoring == Scoring::kSoftmax) score = expf(score - peak) / total;
    if (a.scoring == Scoring::kSigmoid) score = 1 / (1 + expf(-score));
    return score > a.threshold ? key_of(score, candidate * a.classes + kind) : 0;
  };
  u64* const keys = a.keys + u64{image} * a.entries + candidate;
  if (a.every_class) {
    for (u32 kind = 0; kind < a.classes; ++kind) keys[u64{kind} * a.candidates] = key_for(kind);
  } else {
    *keys = key_for(best);
  }
}

IW_SHARED void score_candidate(const ScoreArguments& a, u32 image, u32 candidate) {
  if (a.scores.type == Type::kFloat) return score_candidate_as<Type::kFloat>(a, image, candidate);
  if (a.scores.type == Type::kHalf) return score_candidate_as<Type::kHalf>(a, image, candidate);
  score_candidate_as<Type::kBfloat16>(a, image, candidate);
}

IW_SHARED Box box_of(const ChooseArguments& a, u32 image, u32 candidate) {
  const auto given = [&](i64 field) { return field_of(a.boxes, image, candidate, field); };
  Box box{given(0), given(1), given(2), given(3)};
  if (a.centred) {
    const float across = rounded_product(box.right, 0.5F);
    const float down = rounded_product(box.bottom, 0.5F);
    box = {box.left - across, box.top - down, box.left + across, box.top + down};
  }
  return {rounded_product(box.left, a.scale_x), rounded_product(box.top, a.scale_y),
          rounded_product(box.right, a.scale_x), rounded_product(box.bottom, a.scale_y)};
}

/// Intersection over union. It rounds as torchvision's does, since a last bit can decide which boxes are kept.
IW_SHARED float overlap_of(const Box& p, const Box& q) {
  const auto shared = [](float from, float other_from, float to, float other_to) {
    const float length = (other_to < to ? other_to : to) - (from < other_from ? other_from : from);
    return length > 0 ? length : 0.0F;
  };
  const auto area = [](const Box& box) { return rounded_product(box.right - box.left, box.bottom - box.top); };
  const float both =
      rounded_product(shared(p.left, q.left, p.right, q.right), shared(p.top, q.top, p.bottom, q.bottom));
  return both / (area(p) + area(q) - both);
}

IW_SHARED float in_source(const WayBack& way, float position) {
  const float mapped = rounded_product(position, way.scale) + way.offset;
  return mapped < way.lowest ? way.lowest : mapped > way.highest ? way.highest : mapped;
}

IW_SHARED void store_found(const ChooseArguments& a, u64 at, const Box& box, float score, int kind, int candidate) {
  a.found_boxes[at] = box;
  if (a.found_scores != nullptr) a.found_scores[at] = score;
  if (a.found_classes != nullptr) a.found_classes[at] = kind;
  if (a.found_candidates != nullptr) a.found_candidates[at] = candidate;
}

/// One thread's share of the entries that are still in the running, packed at the start of its own keys.
struct Contenders {
  u64* keys;
  u64 stride;
  u32 count;

  /// Returns the best of those that stay.
  template <typename Stays>
  IW_SHARED u64 keep_if(const Stays& stays) {
    u64 best = 0;
    u32 kept = 0;
    for (u32 i = 0; i < count; ++i) {
      const u64 key = keys[i * stride];
      if (!stays(key)) continue;
      keys[kept++ * stride] = key;
      best = key > best ? key : best;
    }
    count = kept;
    return best;
  }
};

/// Takes the best entry left, and drops those that it suppresses, until there is no entry or no room. That needs no
/// sort, and so no cap on the entries. Every member of the team calls it.
template <typename Team>
IW_SHARED void choose_boxes(const ChooseArguments& a, u32 image, const Team& team) {
  const u32 member = team.member();
  Contenders own{a.keys + u64{image} * a.entries + member, team.size(),
                 member < a.entries ? (a.entries - member - 1) / team.size() + 1 : 0};
  u64 best = own.keep_if([](u64 key) { return key != 0; });
  u32 count = 0;
  for (; count < a.room; ++count) {
    const u64 winner = team.greatest(best);
    if (winner == 0) break;
    const u32 candidate = index_in(winner) / a.classes;
    const u32 kind = index_in(winner) % a.classes;
    const Box box = box_of(a, image, candidate);
    if (best == winner) {
      const WayBack* const way = a.ways[image];
      const Box mapped{in_source(way[0], box.left), in_source(way[1], box.top), in_source(way[0], box.right),
                       in_source(way[1], box.bottom)};
      store_found(a, u64{image} * a.room + count, a.maps ? mapped : box, score_in(winner), static_cast<int>(kind),
                  static_cast<int>(candidate));
    } else if (!a.suppresses) {
      continue;
    }
    best = own.keep_if([&](u64 key) {
      if (key == winner) return false;
      if (!a.suppresses || (!a.across_classes && index_in(key) % a.classes != kind)) return true;
      return !(overlap_of(box, box_of(a, image, index_in(key) / a.classes)) > a.most_overlap);
    });
  }
  if (member == 0) a.found_counts[image] = static_cast<int>(count);
  for (u64 place = count + member; place < a.room; place += team.size()) {
    store_found(a, u64{image} * a.room + place, {}, 0, -1, -1);
  }
}

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
