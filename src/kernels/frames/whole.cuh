#pragma once

#include "cuda/image/yuv.hpp"
#include "kernels/frames/tile.cuh"

// Whole frames to and from planes of floats, at the speed of memory. A thread takes four pixels of a row, or of two
// for 4:2:0, so each access of a warp to the tensor is one unbroken run. The bits are those of the general kernels.
// NOLINTBEGIN(*-avoid-c-arrays)
namespace iw::cuda::image {

/// Moved by one instruction.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};

template <typename T, int kCount>
IW_DEVICE Pack<T, kCount> load_pack(const std::byte* from) {
  return *reinterpret_cast<const Pack<T, kCount>*>(from);
}

template <typename T, typename... Values>
IW_DEVICE void store_pack(std::byte* to, Values... values) {
  *reinterpret_cast<Pack<T, sizeof...(Values)>*>(to) = {{static_cast<T>(values)...}};
}

/// A pixel's place in each of a tensor's planes.
struct Planes {
  std::byte* red;
  std::byte* green;
  std::byte* blue;
};

IW_DEVICE Planes planes_at(const Surface& tensor, std::int32_t x, std::int32_t y) {
  std::byte* red = tensor.data + y * tensor.row_stride + x * static_cast<std::int32_t>(tensor.pixel_stride);
  return {red, red + tensor.channel_stride, red + 2 * tensor.channel_stride};
}

IW_DEVICE void store_four(const Repacking& job, std::int32_t x, std::int32_t y, Color (&p)[4]) {
  IW_EACH(i, 4) p[i] = p[i] * job.conversion.gain + job.conversion.bias;
  if (job.conversion.clamp) IW_EACH(i, 4) p[i] = clamped(job.conversion, p[i]);
  const Planes to = planes_at(job.tensor, x, y);
  if (job.tensor.sample == Sample::kFloat) {
    store_pack<float>(to.red, p[0].r, p[1].r, p[2].r, p[3].r);
    store_pack<float>(to.green, p[0].g, p[1].g, p[2].g, p[3].g);
    store_pack<float>(to.blue, p[0].b, p[1].b, p[2].b, p[3].b);
  } else {
    store_pack<std::uint16_t>(to.red, to_half(p[0].r), to_half(p[1].r), to_half(p[2].r), to_half(p[3].r));
    store_pack<std::uint16_t>(to.green, to_half(p[0].g), to_half(p[1].g), to_half(p[2].g), to_half(p[3].g));
    store_pack<std::uint16_t>(to.blue, to_half(p[0].b), to_half(p[1].b), to_half(p[2].b), to_half(p[3].b));
  }
}

IW_DEVICE void unpack_four_bytes(const Repacking& job) {
  const auto [column, y] = own_cell();
  const std::int32_t x = column * kPixelsAtOnce;
  if (x >= job.tensor.width || y >= job.tensor.height) return;
  const auto words = load_pack<std::uint32_t, 4>(job.image.data + y * job.image.row_stride + x * 4);
  Color p[4];
  IW_EACH(i, 4) {
    const std::uint32_t word = words.at[i];
    p[i] = reordered(job.image, {field_of(word, 0, 255), field_of(word, 8, 255), field_of(word, 16, 255), 0.0F});
  }
  store_four(job, x, y, p);
}

/// U and V of a thread's two samples, with the one before and the one after them.
struct ChromaRun {
  std::int32_t u[4];
  std::int32_t v[4];
};

template <typename T>
IW_DEVICE ChromaRun load_chroma(const Chroma& chroma, std::int32_t row, std::int32_t before, std::int32_t first,
                                std::int32_t after) {
  constexpr std::int32_t kSize = sizeof(T);
  const std::byte* u = chroma.u + row * chroma.u_row_stride;
  if (chroma.pixel_stride != kSize) {
    const auto left = load_pack<T, 2>(u + before * 2 * kSize);
    const auto own = load_pack<T, 4>(u + first * 2 * kSize);
    const auto right = load_pack<T, 2>(u + after * 2 * kSize);
    return {{left.at[0], own.at[0], own.at[2], right.at[0]}, {left.at[1], own.at[1], own.at[3], right.at[1]}};
  }
  const std::byte* v = chroma.v + row * chroma.v_row_stride;
  const auto one = [](const std::byte* plane, std::int32_t i) { return reinterpret_cast<const T*>(plane)[i]; };
  const auto own_u = load_pack<T, 2>(u + first * kSize);
  const auto own_v = load_pack<T, 2>(v + first * kSize);
  return {{one(u, before), own_u.at[0], own_u.at[1], one(u, after)},
          {one(v, before), own_v.at[0], own_v.at[1], one(v, after)}};
}

template <typename T>
IW_DEVICE void unpack_420(const Repacking& job) {
  const Surface& image = job.image;
  const Chroma& chroma = image.chroma;
  const Cell cell = own_cell();
  const std::int32_t x = cell.x * kPixelsAtOnce;
  const std::int32_t top = cell.y * 2;
  if (x >= job.tensor.width || top >= job.tensor.height) return;
  const std::int32_t before = chroma_taps(chroma.x, x, image.width).other;
  const std::int32_t after = chroma_taps(chroma.x, x + 3, image.width).other;

  // Every load comes before the first store, which the compiler could not move one past.
  const ChromaRun own = load_chroma<T>(chroma, cell.y, before, x / 2, after);
  ChromaRun other[2];
  Pack<T, 4> lumas[2];
  IW_EACH(row, 2) {
    const std::int32_t y = bounded(top + row, 0, image.height - 1);
    lumas[row] = load_pack<T, 4>(image.data + y * image.row_stride + x * sizeof(T));
    other[row] = load_chroma<T>(chroma, chroma_taps(chroma.y, top + row, image.height).other, before, x / 2, after);
  }
  IW_EACH(row, 2) {
    if (top + row >= job.tensor.height) return;
    const std::int32_t quarters = row == 0 ? chroma.y.before : chroma.y.after;
    ChromaRun run;
    IW_EACH(i, 4) {
      run.u[i] = mix_quarters(own.u[i], other[row].u[i], quarters);
      run.v[i] = mix_quarters(own.v[i], other[row].v[i], quarters);
    }
    Color p[4];
    IW_EACH(i, 4) {
      const int sample = 1 + i / 2;
      const int beside = i % 2 == 0 ? sample - 1 : sample + 1;
      const std::int32_t share = i % 2 == 0 ? chroma.x.before : chroma.x.after;
      p[i] = saturated(decode_yuv(chroma.decoding, lumas[row].at[i], mix_quarters(run.u[sample], run.u[beside], share),
                                  mix_quarters(run.v[sample], run.v[beside], share)));
    }
    store_four(job, x, top + row, p);
  }
}

/// The pixel before a thread's four, and those four.
template <Sample kSample>
IW_DEVICE void load_five(const Repacking& job, std::int32_t x, std::int32_t y, Color (&p)[5]) {
  using T = std::conditional_t<kSample == Sample::kFloat, float, std::uint16_t>;
  const auto number = [](T bits) {
    if constexpr (kSample == Sample::kFloat) {
      return bits;
    } else {
      return from_half(bits);
    }
  };
  const Planes from = planes_at(job.tensor, x, y);
  const auto red = load_pack<T, 4>(from.red);
  const auto green = load_pack<T, 4>(from.green);
  const auto blue = load_pack<T, 4>(from.blue);
  IW_EACH(i, 4) p[i + 1] = {number(red.at[i]), number(green.at[i]), number(blue.at[i]), 0.0F};
  p[0] = {};
  if (job.image.chroma.x.cosited) {
    const std::int32_t back = x > 0 ? sizeof(T) : 0;
    p[0] = {load_number<kSample>(from.red - back), load_number<kSample>(from.green - back),
            load_number<kSample>(from.blue - back), 0.0F};
  }
}

/// `weight` is 0 or a power of two, so the compiler may merge the two steps and round no differently.
IW_DEVICE Color add_share(const Color& sum, const Color& p, float weight) {
  return {sum.r + p.r * weight, sum.g + p.g * weight, sum.b + p.b * weight, 0.0F};
}

template <typename T, Sample kSample>
IW_DEVICE void pack_420_from(const Repacking& job) {
  const Surface& image = job.image;
  const Chroma& chroma = image.chroma;
  const YuvEncoding& m = chroma.encoding;
  const Cell cell = own_cell();
  const std::int32_t x = cell.x * kPixelsAtOnce;
  const std::int32_t top = cell.y * 2;
  if (x >= image.width || top >= image.height) return;
  const auto converted = [&](const Color& p) { return saturated(p * job.conversion.gain + job.conversion.bias); };

  Color rows[2][5];
  IW_EACH(row, 2) load_five<kSample>(job, x, bounded(top + row, 0, image.height - 1), rows[row]);
  Color columns[5]{};
  if (chroma.y.cosited) {
    load_five<kSample>(job, x, top > 0 ? top - 1 : 0, columns);
    IW_EACH(i, 5) columns[i] = converted(columns[i]) * chroma_weight(chroma.y, -1);
  }
  IW_EACH(row, 2) {
    std::uint32_t y[5];
    IW_EACH(i, 5) {
      const Color p = converted(rows[row][i]);
      y[i] = static_cast<std::uint32_t>(rounded_bits(weighted(m.y, p))) << m.shift;  // within bounds, as `p` is
      columns[i] = add_share(columns[i], p, chroma_weight(chroma.y, row));
    }
    if (top + row >= image.height) continue;
    store_pack<T>(image.data + (top + row) * image.row_stride + x * sizeof(T), y[1], y[2], y[3], y[4]);
  }
  std::uint32_t u[2];
  std::uint32_t v[2];
  IW_EACH(i, 2) {
    Color sum{};
    IW_EACH(k, 3) sum = add_share(sum, columns[2 * i + k], chroma_weight(chroma.x, k - 1));
    u[i] = encode_yuv(m, m.u, sum);
    v[i] = encode_yuv(m, m.v, sum);
  }
  const std::int32_t along = x / 2 * chroma.pixel_stride;
  if (chroma.pixel_stride != sizeof(T)) {
    store_pack<T>(chroma.u + cell.y * chroma.u_row_stride + along, u[0], v[0], u[1], v[1]);
  } else {
    store_pack<T>(chroma.u + cell.y * chroma.u_row_stride + along, u[0], u[1]);
    store_pack<T>(chroma.v + cell.y * chroma.v_row_stride + along, v[0], v[1]);
  }
}

template <typename T>
IW_DEVICE void pack_420(const Repacking& job) {
  if (job.tensor.sample == Sample::kFloat) {
    pack_420_from<T, Sample::kFloat>(job);
  } else {
    pack_420_from<T, Sample::kHalf>(job);
  }
}

}  // namespace iw::cuda::image
// NOLINTEND(*-avoid-c-arrays)
