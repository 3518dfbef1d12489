#include "image/cpu/rows.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cuda/image/yuv.hpp"

// A second copy of the function for AVX2, which the loader picks where it can. It has no fused multiply-add.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && defined(__OPTIMIZE__) && \
    !defined(__SANITIZE_THREAD__)
#define IW_VECTORISED __attribute__((target_clones("avx2", "default"), flatten))
#define IW_INDEPENDENT _Pragma("GCC ivdep")
#define IW_UNROLLED _Pragma("GCC unroll 4")
#else
#define IW_VECTORISED
#define IW_INDEPENDENT
#define IW_UNROLLED
#endif

/// No turn of the loop reads what another writes.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `i`
#define IW_ACROSS(i, count) IW_INDEPENDENT for (std::ptrdiff_t i = 0; i < (count); ++i)

namespace iw::image::cpu {
namespace {

using namespace cuda::image;

/// Work in several passes takes this many pixels at a time, which then stay in the nearest cache. It is even.
constexpr std::int32_t kChunk = 256;
template <typename T>
using Chunk = std::array<T, kChunk + 4>;

constexpr std::array kChannels{&Color::r, &Color::g, &Color::b, &Color::a};

template <typename Body>
void in_chunks(std::int32_t count, const Body& body) {
  for (std::int32_t first = 0; first < count; first += kChunk) body(first, std::min(kChunk, count - first));
}

/// Calls `body` with the sample as a constant.
template <typename Body>
void with_sample(Sample sample, const Body& body) {
  if (sample == Sample::kByte) return body(std::integral_constant<Sample, Sample::kByte>{});
  if (sample == Sample::kWord) return body(std::integral_constant<Sample, Sample::kWord>{});
  if (sample == Sample::kHalf) return body(std::integral_constant<Sample, Sample::kHalf>{});
  body(std::integral_constant<Sample, Sample::kFloat>{});
}

/// Calls `body` with the stride as a constant if it is `kUsual`, so that its loop has no need to gather.
template <std::ptrdiff_t kUsual, typename Body>
void with_stride(std::ptrdiff_t stride, const Body& body) {
  if (stride == kUsual) return body(std::integral_constant<std::ptrdiff_t, kUsual>{});
  body(stride);
}

/// Calls `body` with a function that gives the mixture's numbers.
template <typename Body>
void with_channel(const Mixture& mixture, std::int32_t channel, const Body& body) {
  const float* const upper = mixture.upper.channels[channel];
  if (mixture.lower.channel_count == 0) return body([=](auto i) { return upper[i]; });
  body([upper, lower = mixture.lower.channels[channel], a = mixture.upper_weight, b = mixture.lower_weight](auto i) {
    return upper[i] * a + lower[i] * b;
  });
}

/// In the order in which the surface keeps them.
std::array<float*, 4> stored_order(const Surface& surface, const Row& row) {
  auto channels = row.channels;
  if (surface.blue_first) std::swap(channels[0], channels[2]);
  return channels;
}

IW_VECTORISED void load_codes(Sample sample, const std::byte* from, std::ptrdiff_t stride, std::int32_t count,
                              std::int32_t* to) {
  if (sample == Sample::kByte && stride == 2) {
    IW_ACROSS(i, count) to[i] = load_code<Sample::kByte>(from + 2 * i);
  } else if (sample == Sample::kByte) {
    with_stride<1>(stride, [&](auto step) { IW_ACROSS(i, count) to[i] = load_code<Sample::kByte>(from + i * step); });
  } else if (stride == 2) {
    IW_ACROSS(i, count) to[i] = load_code<Sample::kWord>(from + 2 * i);
  } else {
    IW_ACROSS(i, count) to[i] = load_code<Sample::kWord>(from + 4 * i);
  }
}

/// U or V, in sixteenths. The pixel at `x` lands in `to` at the place that is returned.
IW_VECTORISED std::int32_t load_chroma_row(const Surface& source, const std::byte* plane, std::int64_t row_stride,
                                           std::int32_t x, std::int32_t y, std::int32_t count, std::int32_t* to) {
  const ChromaAxis axis = source.chroma.x;
  const std::int32_t stride = source.chroma.pixel_stride;
  const ChromaTaps rows = chroma_taps(source.chroma.y, y, source.height);
  if (axis.shift == 0) {
    load_codes(source.sample, plane + rows.own * row_stride + x * stride, stride, count, to);
    IW_ACROSS(i, count) to[i] *= 16;
    return 0;
  }
  // The pixels' own samples, with one more on each side. At the picture's edge that is a repeat.
  const std::int32_t samples = (x + count - 1) / 2 - x / 2 + 1;
  const std::int32_t first = std::max(x / 2 - 1, 0);
  const std::int32_t loaded = std::min(x / 2 + samples + 1, chroma_size(axis, source.width)) - first;
  Chunk<std::int32_t> run;
  Chunk<std::int32_t> other;
  std::int32_t* const own = run.data() + (x < 2 ? 1 : 0);
  load_codes(source.sample, plane + rows.own * row_stride + first * stride, stride, loaded, own);
  if (rows.quarters == 0) {
    IW_ACROSS(i, loaded) own[i] *= 4;
  } else {
    load_codes(source.sample, plane + rows.other * row_stride + first * stride, stride, loaded, other.data());
    IW_ACROSS(i, loaded) own[i] = mix_quarters(own[i], other[i], rows.quarters);
  }
  run[0] = own[0];
  own[loaded] = own[loaded - 1];
  IW_ACROSS(i, samples) {
    to[2 * i] = mix_quarters(run[i + 1], run[i], axis.before);
    to[2 * i + 1] = mix_quarters(run[i + 1], run[i + 2], axis.after);
  }
  return x % 2;
}

IW_VECTORISED void decode_row(const YuvDecoding m, const std::int32_t* y, const std::int32_t* u, const std::int32_t* v,
                              std::int32_t count, const Row to) {
  const auto decode = [&](const auto& bound) {
    IW_ACROSS(i, count) {
      const Color p = bound(decode_yuv(m, y[i], u[i], v[i]));
      to.channels[0][i] = p.r;
      to.channels[1][i] = p.g;
      to.channels[2][i] = p.b;
    }
  };
  if (m.unbounded) return decode([](const Color& p) { return p; });
  decode([](const Color& p) { return saturated(p); });
}

void read_yuv_row(const Surface& source, std::int32_t x, std::int32_t y, std::int32_t count, const Row& to) {
  const Chroma& chroma = source.chroma;
  Chunk<std::int32_t> lumas;
  Chunk<std::int32_t> u;
  Chunk<std::int32_t> v;
  in_chunks(count, [&](std::int32_t first, std::int32_t some) {
    load_codes(source.sample, source.data + y * source.row_stride + (x + first) * source.pixel_stride,
               source.pixel_stride, some, lumas.data());
    load_chroma_row(source, chroma.u, chroma.u_row_stride, x + first, y, some, u.data());
    const std::int32_t at = load_chroma_row(source, chroma.v, chroma.v_row_stride, x + first, y, some, v.data());
    decode_row(chroma.decoding, lumas.data(), &u[at], &v[at], some, to.from(first));
  });
}

IW_VECTORISED void encode_row(const Surface& target, const Color weights, const Row from, std::int32_t count,
                              std::byte* to, std::ptrdiff_t stride) {
  const YuvEncoding m = target.chroma.encoding;
  Chunk<std::uint32_t> codes;
  in_chunks(count, [&](std::int32_t first, std::int32_t some) {
    const auto [red, green, blue, alpha] = from.from(first).channels;
    IW_ACROSS(i, some) codes[i] = encode_yuv(m, weights, {red[i], green[i], blue[i], 0});
    std::byte* const at = to + first * stride;
    if (target.sample == Sample::kByte) {
      with_stride<1>(stride, [&](auto step) { IW_ACROSS(i, some) at[i * step] = static_cast<std::byte>(codes[i]); });
    } else {
      with_stride<2>(stride, [&](auto step) {
        IW_ACROSS(i, some) * reinterpret_cast<std::uint16_t*>(at + i * step) = static_cast<std::uint16_t>(codes[i]);
      });
    }
  });
}

/// A pixel of packed bytes in one word, whose other bytes mean nothing.
struct PackedPixels {
  explicit PackedPixels(const Surface& source)
      : size(source.channels),
        last(source.data + std::max<std::int64_t>((source.height - 1) * source.row_stride, 0) +
             (source.width - 1) * source.pixel_stride) {}

  [[nodiscard]] std::uint32_t at(const std::byte* pixel) const {
    const auto byte = [&](int i) { return static_cast<std::uint32_t>(pixel[i]) << (8 * i); };
    if (size == 1) return byte(0);
    if (pixel == last && size == 3) [[unlikely]]  // nothing need follow it
      return byte(0) | byte(1) | byte(2);
    std::uint32_t word = 0;
    std::memcpy(&word, pixel, sizeof word);
    return word;
  }

  std::int32_t size;
  const std::byte* last;
};

template <int kCount>
std::uint32_t packed(const std::array<float*, 4>& channels, std::ptrdiff_t pixel) {
  std::uint32_t word = 0;
  for (int c = 0; c < kCount; ++c) word |= to_whole(channels[c][pixel], 255.0F) << (8 * c);
  return word;
}

template <typename ValueAt, typename WeightAt>
void add_terms(Term term, std::int32_t count, float* sum, const ValueAt& value_at, const WeightAt& weight_at) {
  if (term == Term::kFirst) {
    IW_ACROSS(i, count) sum[i] = value_at(i) * weight_at(i);
  } else if (term == Term::kNext) {
    IW_ACROSS(i, count) sum[i] += value_at(i) * weight_at(i);
  } else {
    IW_ACROSS(i, count) {
      const float product = value_at(i) * weight_at(i);
      sum[i] += weight_at(i) != 0 ? product : kNothing;
    }
  }
}

IW_VECTORISED void add_bytes(const std::uint32_t* words, std::uint32_t shift, const float* weights, Term term,
                             std::int32_t count, float* sum) {
  add_terms(
      term, count, sum, [&](auto i) { return field_of(words[i], shift, 255); }, [&](auto i) { return weights[i]; });
}

IW_VECTORISED void convert_channel(const float* from, float gain, float bias, const float* bounds, std::int32_t count,
                                   float* to) {
  if (bounds == nullptr) {
    IW_ACROSS(i, count) to[i] = from[i] * gain + bias;
    return;
  }
  const float low = bounds[0];
  const float high = bounds[1];
  if (low == 0 && high == 1) {
    IW_ACROSS(i, count) to[i] = saturated(from[i] * gain + bias);
  } else {
    IW_ACROSS(i, count) to[i] = bounded(from[i] * gain + bias, low, high);
  }
}

}  // namespace

bool has_packed_bytes(const Surface& source) noexcept {
  return source.sample == Sample::kByte && !source.is_yuv() && source.pixel_stride >= source.channels &&
         (source.channels == 1 || source.channel_stride == 1);
}

IW_VECTORISED void read_row(const Surface& source, std::int32_t x, std::int32_t y, std::int32_t count, const Row& to) {
  if (source.is_yuv()) return read_yuv_row(source, x, y, count, to);
  const std::byte* const from = source.data + y * source.row_stride + x * source.pixel_stride;
  const std::ptrdiff_t stride = source.pixel_stride;
  const auto channels = stored_order(source, to);
  if (source.sample == Sample::kTenBits) {
    for (std::int32_t c = 0; c < to.channel_count; ++c) {
      IW_ACROSS(i, count) {
        const std::uint32_t word = *reinterpret_cast<const std::uint32_t*>(from + i * stride);
        channels[c][i] = field_of(word, 10 * c, 1023) * (c == 3 ? kAlphaStep : 1.0F);
      }
    }
  } else if (has_packed_bytes(source) && stride == 3 && to.channel_count == 3) {
    IW_ACROSS(i, count) {
      for (int c = 0; c < 3; ++c) channels[c][i] = load_number<Sample::kByte>(from + 3 * i + c);
    }
  } else if (has_packed_bytes(source) && stride == 4 && source.channels == 4) {
    for (std::int32_t c = 0; c < to.channel_count; ++c) {
      IW_ACROSS(i, count) {
        std::uint32_t word = 0;
        std::memcpy(&word, from + 4 * i, sizeof word);
        channels[c][i] = field_of(word, 8 * c, 255);
      }
    }
  } else {
    for (std::int32_t c = 0; c < to.channel_count; ++c) {
      const std::byte* const first = from + c * source.channel_stride;
      with_sample(source.sample, [&](auto sample) {
        with_stride<size_of(sample)>(stride, [&](auto step) {
          IW_ACROSS(i, count) channels[c][i] = load_number<sample>(first + i * step);
        });
      });
    }
  }
}

IW_VECTORISED void write_row(const Surface& target, std::int32_t y, const Row& from) {
  std::byte* const to = target.data + y * target.row_stride;
  const std::ptrdiff_t stride = target.pixel_stride;
  const std::int32_t count = target.width;
  if (target.is_yuv()) return encode_row(target, target.chroma.encoding.y, from, count, to, stride);
  const auto channels = stored_order(target, from);
  if (target.sample == Sample::kTenBits) {
    IW_ACROSS(i, count) {
      *reinterpret_cast<std::uint32_t*>(to + i * stride) =
          to_ten_bits({channels[0][i], channels[1][i], channels[2][i], channels[3][i]});
    }
  } else if (has_packed_bytes(target) && stride == 3 && target.channels == 3) {
    Chunk<std::uint32_t> words;
    in_chunks(count, [&](std::int32_t first, std::int32_t some) {
      IW_ACROSS(i, some) words[i] = packed<3>(channels, first + i);
      // Each word's last byte is overwritten by the next pixel.
      std::byte* const at = to + 3 * first;
      IW_UNROLLED for (std::ptrdiff_t i = 0; i < some - 1; ++i) std::memcpy(at + 3 * i, &words[i], 4);
      std::memcpy(at + 3 * (some - 1), &words[some - 1], 3);
    });
  } else if (has_packed_bytes(target) && stride == 4 && target.channels == 4) {
    IW_ACROSS(i, count) {
      const std::uint32_t word = packed<4>(channels, i);
      std::memcpy(to + 4 * i, &word, sizeof word);
    }
  } else {
    for (std::int32_t c = 0; c < target.channels; ++c) {
      std::byte* const first = to + c * target.channel_stride;
      const float* const numbers = channels[c];
      with_sample(target.sample, [&](auto sample) {
        with_stride<size_of(sample)>(stride, [&](auto step) {
          IW_ACROSS(i, count) store_number<sample>(first + i * step, numbers[i]);
        });
      });
    }
  }
}

IW_VECTORISED void write_chroma(const Surface& target, std::int32_t y, const std::array<Row, 3>& from, float* sums) {
  const Chroma& chroma = target.chroma;
  const std::int32_t width = target.width;
  const std::int32_t count = chroma_size(chroma.x, width);
  const auto weights_of = [](const ChromaAxis& axis) {
    return std::array{chroma_weight(axis, -1), chroma_weight(axis, 0), chroma_weight(axis, 1)};
  };
  const auto down = weights_of(chroma.y);
  const auto across = weights_of(chroma.x);
  Row filtered{{}, 3};
  for (std::int32_t c = 0; c < 3; ++c) {
    float* const row = filtered.channels[c] = sums + c * (width + 2);
    const std::array rows{from[0].channels[c], from[1].channels[c], from[2].channels[c]};
    IW_ACROSS(i, width) row[i + 1] = rows[0][i] * down[0] + rows[1][i] * down[1] + rows[2][i] * down[2];
    if (chroma.x.shift == 0) {
      ++filtered.channels[c];
      continue;
    }
    row[0] = row[1];
    row[width + 1] = row[width];
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      row[i] = row[2 * i] * across[0] + row[2 * i + 1] * across[1] + row[2 * i + 2] * across[2];
    }
  }
  encode_row(target, chroma.encoding.u, filtered, count, chroma.u + y * chroma.u_row_stride, chroma.pixel_stride);
  encode_row(target, chroma.encoding.v, filtered, count, chroma.v + y * chroma.v_row_stride, chroma.pixel_stride);
}

void add_packed_tap(const Surface& source, std::int32_t y, Tap tap, Term term, std::int32_t count, const Row& sum) {
  const PackedPixels pixels(source);
  const std::byte* const row = source.data + y * source.row_stride;
  const std::ptrdiff_t stride = source.pixel_stride;
  const auto channels = stored_order(source, sum);
  Chunk<std::uint32_t> words;
  in_chunks(count, [&](std::int32_t first, std::int32_t some) {
    const std::int32_t* const indices = tap.indices + first;
    IW_UNROLLED for (std::int32_t i = 0; i < some; ++i) words[i] = pixels.at(row + indices[i] * stride);
    for (std::int32_t c = 0; c < sum.channel_count; ++c) {
      add_bytes(words.data(), 8 * c, tap.weights + first, term, some, channels[c] + first);
    }
  });
}

IW_VECTORISED void add_tap(const float* from, Tap tap, Term term, std::int32_t count, float* sum) {
  std::int32_t done = 0;
#if defined(__GNUC__) && !defined(__clang__)
  // One load and a shuffle take the place of a load for each pixel.
  using Floats [[gnu::vector_size(4 * kTapGroup), gnu::aligned(4), gnu::may_alias]] = float;
  using Indices [[gnu::vector_size(4 * kTapGroup), gnu::aligned(4), gnu::may_alias]] = std::int32_t;
  for (; tap.narrow && done + kTapGroup <= count; done += kTapGroup) {
    const std::int32_t first = tap.indices[done];
    const Floats terms = __builtin_shuffle(*reinterpret_cast<const Floats*>(from + first - tap.first),
                                           *reinterpret_cast<const Indices*>(tap.indices + done) - first) *
                         *reinterpret_cast<const Floats*>(tap.weights + done);
    Floats& into = *reinterpret_cast<Floats*>(sum + done);
    into = term == Term::kFirst ? terms : into + terms;
  }
#endif
  add_terms(
      term, count - done, sum + done, [&](auto i) { return from[tap.indices[done + i] - tap.first]; },
      [&](auto i) { return tap.weights[done + i]; });
}

IW_VECTORISED void sum_tap_pair(const float* from, Tap left, Tap right, std::int32_t count, float* sum) {
  std::array<float, 2 * kChunk> pairs;
  in_chunks(count, [&](std::int32_t first, std::int32_t some) {
    const std::int32_t* const indices = left.indices + first;
    IW_UNROLLED for (std::ptrdiff_t i = 0; i < some; ++i) {
      std::memcpy(&pairs[2 * i], from + indices[i] - left.first, 2 * sizeof(float));
    }
    IW_ACROSS(i, some) {
      const float own = pairs[2 * i];
      const float next = pairs[2 * i + 1];
      sum[first + i] = own * left.weights[first + i] +
                       (right.indices[first + i] == indices[i] ? own : next) * right.weights[first + i];
    }
  });
}

IW_VECTORISED void warp_packed_row(const Surface& source, const Region& given, std::int32_t row, std::int32_t count,
                                   const Row& to) {
  const Region region = given;
  const PackedPixels pixels(source);
  const auto channels = stored_order(source, to);
  std::array<Chunk<std::int32_t>, 4> sides;
  std::array<Chunk<float>, 2> fractions;
  std::array<Chunk<std::uint32_t>, 4> words;
  in_chunks(count, [&](std::int32_t first, std::int32_t some) {
    for (std::int32_t i = 0; i < some; ++i) {
      const auto [x, y] = locate_warped(region, first + i, row);
      sides[0][i] = readable(region.x, x.index);
      sides[1][i] = readable(region.x, x.index + 1);
      sides[2][i] = readable(region.y, y.index);
      sides[3][i] = readable(region.y, y.index + 1);
      fractions[0][i] = x.fraction;
      fractions[1][i] = y.fraction;
    }
    for (std::int32_t i = 0; i < some; ++i) {
      for (int corner = 0; corner < 4; ++corner) {
        words[corner][i] = pixels.at(source.data + sides[2 + corner / 2][i] * source.row_stride +
                                     sides[corner % 2][i] * source.pixel_stride);
      }
    }
    for (std::int32_t c = 0; c < to.channel_count; ++c) {
      IW_ACROSS(i, some) {
        const auto at = [&](int corner) { return field_of(words[corner][i], 8 * c, 255); };
        channels[c][first + i] =
            mix(mix(at(0), at(1), fractions[0][i]), mix(at(2), at(3), fractions[0][i]), fractions[1][i]);
      }
    }
  });
}

IW_VECTORISED void add_row(const float* from, float weight, Term term, std::int32_t count, float* sum) {
  add_terms(term, count, sum, [&](auto i) { return from[i]; }, [&](auto) { return weight; });
}

IW_VECTORISED Row mixed(const Mixture& mixture, std::int32_t count, const Row& room) {
  if (mixture.lower.channel_count == 0) return mixture.upper;
  for (std::int32_t c = 0; c < room.channel_count; ++c) {
    float* const to = room.channels[c];
    with_channel(mixture, c, [&](const auto& number_at) { IW_ACROSS(i, count) to[i] = number_at(i); });
  }
  return room;
}

bool takes_mixtures(const Surface& target, const Conversion& conversion) noexcept {
  return (target.sample == Sample::kFloat || target.sample == Sample::kByte) && target.channels < 4 &&
         target.pixel_stride == size_of(target.sample) && !target.is_yuv() && !conversion.clamp && !conversion.to_gray;
}

IW_VECTORISED void write_mixture(const Surface& target, std::int32_t y, const Conversion& conversion,
                                 const Mixture& from) {
  const std::int32_t count = target.width;
  for (std::int32_t c = 0; c < target.channels; ++c) {
    std::byte* const to = target.data + y * target.row_stride + (target.blue_first ? 2 - c : c) * target.channel_stride;
    const float gain = conversion.gain.*kChannels[c];
    const float bias = conversion.bias.*kChannels[c];
    with_channel(from, from.upper.channel_count == 1 ? 0 : c, [&](const auto& number_at) {
      if (target.sample == Sample::kFloat) {
        IW_ACROSS(i, count) store_number<Sample::kFloat>(to + 4 * i, number_at(i) * gain + bias);
      } else {
        IW_ACROSS(i, count) store_number<Sample::kByte>(to + i, number_at(i) * gain + bias);
      }
    });
  }
}

IW_VECTORISED void convert_row(const Conversion& conversion, const Row& from, std::int32_t count, const Row& to) {
  const auto channel = [&](std::int32_t c, std::int32_t first, std::int32_t some, float* into) {
    const float Color::* const of = kChannels[c];
    const std::array bounds{conversion.low.*of, conversion.high.*of};
    if (c == 3 && from.channel_count < 4) {
      std::fill_n(into, some, conversion.bias.a);
    } else {
      convert_channel(from.channels[from.channel_count == 1 ? 0 : c] + first, conversion.gain.*of, conversion.bias.*of,
                      conversion.clamp ? bounds.data() : nullptr, some, into);
    }
  };
  if (!conversion.to_gray) {
    for (std::int32_t c = 0; c < to.channel_count; ++c) channel(c, 0, count, to.channels[c]);
    return;
  }
  std::array<Chunk<float>, 3> colors;
  in_chunks(count, [&](std::int32_t first, std::int32_t some) {
    for (std::int32_t c = 0; c < 3; ++c) channel(c, first, some, colors[c].data());
    IW_ACROSS(i, some) to.channels[0][first + i] = gray_of(colors[0][i], colors[1][i], colors[2][i]);
  });
}

IW_VECTORISED void find_shares(const Share& given, const float* matte, std::int32_t count, float* shares) {
  const Share share = given;
  IW_ACROSS(i, count) shares[i] = share_of(share, matte[i]);
}

IW_VECTORISED void blend_row(const float* other, const float* shares, std::int32_t count, float* frame) {
  IW_ACROSS(i, count) frame[i] = mix(frame[i], other[i], shares[i]);
}

}  // namespace iw::image::cpu
