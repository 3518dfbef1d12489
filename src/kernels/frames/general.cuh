#pragma once

#include "cuda/image/blend.hpp"
#include "cuda/image/placement.hpp"
#include "cuda/image/yuv.hpp"
#include "kernels/frames/texels.cuh"
#include "kernels/frames/tile.cuh"

// Kernels for any format, size and stride. A thread writes one pixel, or all that share a chroma sample.
namespace iw::cuda::image {

template <Sample kSample>
IW_DEVICE void store_as(const Surface& surface, std::byte* at, const Color& p) {
  store_number<kSample>(at, p.r);
  if (surface.channels == 1) return;
  store_number<kSample>(at + surface.channel_stride, p.g);
  store_number<kSample>(at + 2 * surface.channel_stride, p.b);
  if (surface.channels == 4) store_number<kSample>(at + 3 * surface.channel_stride, p.a);
}

IW_DEVICE void store(const Surface& surface, std::int64_t offset, std::int32_t x, std::int32_t y, const Color& color) {
  const Color p = reordered(surface, color);
  if (surface.texels != 0) return store_texel(surface, x, y, p);
  std::byte* const at = surface.data + offset + y * surface.row_stride + x * surface.pixel_stride;
  switch (surface.sample) {
    case Sample::kFloat:
      return store_as<Sample::kFloat>(surface, at, p);
    case Sample::kHalf:
      return store_as<Sample::kHalf>(surface, at, p);
    case Sample::kByte:
      return store_as<Sample::kByte>(surface, at, p);
    case Sample::kWord:
      return store_as<Sample::kWord>(surface, at, p);
    case Sample::kTenBits:
      *reinterpret_cast<std::uint32_t*>(at) = to_ten_bits(p);
  }
}

IW_DEVICE void store_code(const Surface& surface, std::byte* at, std::uint32_t code) {
  if (surface.sample == Sample::kByte) {
    *at = static_cast<std::byte>(code);
  } else {
    *reinterpret_cast<std::uint16_t*>(at) = static_cast<std::uint16_t>(code);
  }
}

/// Writes this thread's cell of a target of any format. All that it reads of the cell is read before it is written, so
/// `color_at` may read the target.
template <typename ColorAt>
IW_DEVICE void write_cell(const Surface& target, const ColorAt& color_at) {
  const Chroma& chroma = target.chroma;
  const YuvEncoding& m = chroma.encoding;
  const Cell cell = own_cell();
  const std::int32_t left = cell.x << chroma.x.shift;
  const std::int32_t top = cell.y << chroma.y.shift;
  if (left >= target.width || top >= target.height) return;
  std::uint64_t lumas = 0;  // 16 bits for each pixel of the cell
  Color sum{};
  IW_ROLLED
  for (std::int32_t dx = chroma.x.cosited ? -1 : 0; dx <= chroma.x.shift; ++dx) {
    Color column{};
    IW_ROLLED
    for (std::int32_t dy = chroma.y.cosited ? -1 : 0; dy <= chroma.y.shift; ++dy) {
      const Color p = color_at(bounded(left + dx, 0, target.width - 1), bounded(top + dy, 0, target.height - 1));
      if (!target.is_yuv()) return store(target, 0, left, top, p);
      if (dx >= 0 && dy >= 0) lumas |= std::uint64_t{encode_yuv(m, m.y, p)} << (32 * dy + 16 * dx);
      column = column + p * chroma_weight(chroma.y, dy);
    }
    sum = sum + column * chroma_weight(chroma.x, dx);
  }
  IW_EACH(i, 4) {
    const std::int32_t x = left + i % 2;
    const std::int32_t y = top + i / 2;
    if (i % 2 > chroma.x.shift || i / 2 > chroma.y.shift || x >= target.width || y >= target.height) continue;
    store_code(target, target.data + y * target.row_stride + x * target.pixel_stride, lumas >> (16 * i) & 0xFFFFU);
  }
  store_code(target, chroma.u + cell.y * chroma.u_row_stride + cell.x * chroma.pixel_stride, encode_yuv(m, m.u, sum));
  store_code(target, chroma.v + cell.y * chroma.v_row_stride + cell.x * chroma.pixel_stride, encode_yuv(m, m.v, sum));
}

/// A tensor, with its type chosen at each read.
struct InTensor {
  const Surface& surface;

  [[nodiscard]] IW_DEVICE Color at(std::int32_t x, std::int32_t y) const {
    if (surface.sample == Sample::kFloat) return InRows<Sample::kFloat>{surface}.at(x, y);
    if (surface.sample == Sample::kHalf) return InRows<Sample::kHalf>{surface}.at(x, y);
    return InRows<Sample::kByte>{surface}.at(x, y);
  }
};

/// The same for the formats that have no code of their own in `resample`.
struct InRareFormat {
  const Surface& surface;

  [[nodiscard]] IW_DEVICE Color at(std::int32_t x, std::int32_t y) const {
    if (surface.texels != 0) return Texels{surface}.at(x, y);
    if (surface.sample == Sample::kHalf) return InRows<Sample::kHalf>{surface}.at(x, y);
    if (surface.sample == Sample::kWord) return InRows<Sample::kWord>{surface}.at(x, y);
    return InRows<Sample::kTenBits>{surface}.at(x, y);
  }
};

/// `sample_at` gives the source's numbers for a pixel of the region.
template <typename SampleAt>
IW_DEVICE Color target_pixel(const Resampling& job, std::int32_t x, std::int32_t y, const SampleAt& sample_at) {
  const Region region = job.placed != nullptr ? job.placed[blockIdx.z] : job.regions[blockIdx.z];
  if (x < region.x.begin || x >= region.x.end || y < region.y.begin || y >= region.y.end) return job.pad;
  return convert(job.conversion, sample_at(region, x - region.x.begin, y - region.y.begin));
}

template <typename SampleAt>
IW_DEVICE void write_pixel(const Resampling& job, const SampleAt& sample_at) {
  const auto [x, y] = own_cell();
  if (x >= job.target.width || y >= job.target.height) return;
  store(job.target, blockIdx.z * job.item_stride, x, y, target_pixel(job, x, y, sample_at));
}

IW_DEVICE void resample_rgb(const Resampling& job) {
  const Surface& source = job.source;
  write_pixel(job, [&](const Region& region, std::int32_t x, std::int32_t y) {
    if (source.texels == 0 && source.sample == Sample::kByte)
      return sample(InRows<Sample::kByte>{source}, region, x, y);
    if (source.texels == 0 && source.sample == Sample::kFloat) {
      return sample(InRows<Sample::kFloat>{source}, region, x, y);
    }
    return sample(InRareFormat{source}, region, x, y);
  });
}

IW_DEVICE void resample_yuv_source(const Resampling& job) {
  write_pixel(job, [&](const Region& region, std::int32_t x, std::int32_t y) {
    return job.source.sample == Sample::kByte ? sample(InPlanes<Sample::kByte>{job.source}, region, x, y)
                                              : sample(InPlanes<Sample::kWord>{job.source}, region, x, y);
  });
}

IW_DEVICE void resample_yuv_target(const Resampling& job) {
  write_cell(job.target, [&](std::int32_t x, std::int32_t y) {
    return target_pixel(job, x, y, [&](const Region& region, std::int32_t column, std::int32_t row) {
      return sample(InTensor{job.source}, region, column, row);
    });
  });
}

IW_DEVICE Color layer_at(const Layer& layer, std::int32_t x, std::int32_t y) {
  const Surface& surface = layer.surface;
  return convert(layer.conversion, surface.texels != 0 ? Texels{surface}.at(x, y) : InMemory{surface}.at(x, y));
}

IW_DEVICE void blend_cell(const Blending& job) {
  write_cell(job.target, [&](std::int32_t x, std::int32_t y) {
    const float share = share_of(job.share, sample(InTensor{job.matte}, job.region, x, y).r);
    const Color p = layer_at(job.frame, x, y);
    if (job.cut_out) return Color{p.r, p.g, p.b, mix(p.a, 0.0F, share)};
    const Color q = job.other.surface.width != 0 ? layer_at(job.other, x, y) : job.color;
    return Color{mix(p.r, q.r, share), mix(p.g, q.g, share), mix(p.b, q.b, share), mix(p.a, q.a, share)};
  });
}

IW_DEVICE void place_own_box(const Placing& job) {
  const std::uint32_t item = blockIdx.x * blockDim.x + threadIdx.x;
  if (item < static_cast<std::uint32_t>(job.items)) place_box(job, static_cast<std::int32_t>(item));
}

}  // namespace iw::cuda::image
