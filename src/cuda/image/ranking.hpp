#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "cuda/image/portable.hpp"
#include "indwell/c/tensor.h"

// The greatest values along one axis, and masks.
namespace iw::cuda::image {

struct Numbers {
  const std::byte* data;
  indwell_type type;
};

IW_PORTABLE float number_at(const Numbers& numbers, std::uint64_t index) {
  const auto* halves = reinterpret_cast<const std::uint16_t*>(numbers.data);
  if (numbers.type == INDWELL_TYPE_FLOAT32) return reinterpret_cast<const float*>(numbers.data)[index];
  if (numbers.type == INDWELL_TYPE_FLOAT16) return from_half(halves[index]);
  if (numbers.type == INDWELL_TYPE_BFLOAT16) return from_bits(static_cast<std::uint32_t>(halves[index]) << 16U);
  return static_cast<float>(static_cast<std::uint8_t>(numbers.data[index]));
}

IW_PORTABLE std::uint8_t mask_at(const Numbers& numbers, std::uint64_t index, float level) {
  return number_at(numbers, index) > level ? 255 : 0;
}

/// The input as [lines / inner, length, inner], and the results as [lines / inner, k, inner].
struct Ranking {
  Numbers input;
  std::byte* indices;  // either may be null
  float* values;
  std::uint64_t lines;
  std::uint64_t inner;
  std::uint32_t length;
  std::uint32_t k;
  indwell_type index_type;
  bool softmax;
};

/// Orders elements by value, then the earlier above the later. No two of a line are equal, so the order in which they
/// are compared does not matter, and the next greatest is the greatest below the last.
IW_PORTABLE std::uint64_t rank_key(float value, std::uint32_t index) {
  const std::uint32_t bits = bits_of(value + 0.0F);  // -0 becomes 0
  std::uint32_t order = bits >> 31U != 0 ? ~bits : bits | 0x80000000U;
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) order = 0xFFFFFFFEU;
  return static_cast<std::uint64_t>(order) << 32U | ~index;
}

IW_PORTABLE void store_rank(const Ranking& job, std::uint64_t at, std::uint32_t index, float value) {
  if (job.values != nullptr) job.values[at] = value;
  if (job.indices == nullptr) return;
  if (job.index_type == INDWELL_TYPE_INT64) {
    reinterpret_cast<std::int64_t*>(job.indices)[at] = index;
  } else if (job.index_type == INDWELL_TYPE_INT32) {
    reinterpret_cast<std::uint32_t*>(job.indices)[at] = index;
  } else {
    job.indices[at] = static_cast<std::byte>(index);
  }
}

/// A team of one thread.
struct Alone {
  [[nodiscard]] IW_PORTABLE std::uint32_t member() const { return 0; }
  [[nodiscard]] IW_PORTABLE std::uint32_t size() const { return 1; }
  [[nodiscard]] IW_PORTABLE std::uint64_t greatest(std::uint64_t key) const { return key; }
  [[nodiscard]] IW_PORTABLE double sum(double part) const { return part; }
};

/// Every member of the team calls it, and takes a share of the line.
template <typename Team>
IW_PORTABLE void rank_line(const Ranking& job, std::uint64_t line, const Team& team) {
  const std::uint64_t outer = line / job.inner;
  const std::uint64_t within = line - outer * job.inner;
  const std::uint64_t first = outer * job.length * job.inner + within;
  std::uint64_t ceiling = ~std::uint64_t{0};
  float peak = 0.0F;
  float total = 0.0F;
  for (std::uint32_t place = 0; place < job.k; ++place) {
    std::uint64_t best = 0;
    for (std::uint32_t i = team.member(); i < job.length; i += team.size()) {
      const std::uint64_t key = rank_key(number_at(job.input, first + i * job.inner), i);
      if (key > best && key < ceiling) best = key;
    }
    ceiling = team.greatest(best);
    const std::uint32_t index = ~static_cast<std::uint32_t>(ceiling);
    float value = number_at(job.input, first + index * job.inner);
    if (job.softmax && place == 0) {
      peak = value;
      double part = 0.0;
      for (std::uint32_t i = team.member(); i < job.length; i += team.size()) {
        part += std::exp(number_at(job.input, first + i * job.inner) - peak);
      }
      total = static_cast<float>(team.sum(part));
    }
    if (job.softmax) value = std::exp(value - peak) / total;
    if (team.member() == 0) store_rank(job, (outer * job.k + place) * job.inner + within, index, value);
  }
}

}  // namespace iw::cuda::image
