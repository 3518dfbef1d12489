#pragma once

// Group norms of channels-last images. A block takes a slab of whole groups, and a part of one image's pixels.

#include "kernels/common/walk.cuh"
#include "kernels/norm/arguments.hpp"

namespace iw::kernels {

template <typename T>
class Slab {
 public:
  IW_DEVICE explicit Slab(const GroupArguments& a) : a_(a), image_(blockIdx.x), row_(threadIdx.x) {
    part_ = peel(image_, a.parts);
    lane_ = peel(row_, a.lanes);
    channel_ = blockIdx.y * width() + lane_ * 4;
    works_ = row_ < a.rows && channel_ < a.channels;
    pixels_ = static_cast<const T*>(a.input) + std::size_t{image_} * a.pixels * a.pitch;
  }

  /// Leaves its part's sums for `normalise`.
  IW_DEVICE void measure() {
    await_inputs();
    add_pixels(part_ * a_.part_pixels, min((part_ + 1) * a_.part_pixels, a_.pixels));
    add_rows([&](u32 channel, float sum, float squares) {
      float* const to = a_.partials + std::size_t{blockIdx.x} * 2 * a_.channels + blockIdx.y * width() + channel;
      to[0] = sum;
      to[a_.channels] = squares;
    });
  }

  IW_DEVICE void normalise() {
    await_inputs();
    a_.measured > 0 ? add_partials() : add_pixels(0, a_.pixels);
    float* const means = table(2 * a_.rows);
    float* const variances = means + width();
    const float share = 1 / static_cast<float>(a_.pixels);
    add_rows([&](u32 channel, float sum, float squares) {
      means[channel] = fmaf(sum, share, load1(pixel(a_.pivot) + blockIdx.y * width() + channel));
      variances[channel] = fmaf(-sum * share, sum, squares) * share;
    });
    __syncthreads();
    if (has_wide_groups()) {
      pool_wide_groups(means, variances);
      __syncthreads();
    }
    for (u32 channel = threadIdx.x; channel < width(); channel += blockDim.x) join_group(channel, means, variances);
    __syncthreads();
    if (works_) apply(load4(table(0) + lane_ * 4), load4(table(1) + lane_ * 4));
  }

 private:
  static constexpr int kTogether = 4;

  IW_DEVICE u32 width() const { return a_.lanes.value * 4; }
  IW_DEVICE bool has_wide_groups() const { return a_.group_channels.value >= 32; }
  /// Shared memory has a float for each of the slab's channels in each row.
  IW_DEVICE float* table(u32 row) const { return reinterpret_cast<float*>(shared_bytes()) + row * width(); }
  IW_DEVICE const T* pixel(u32 index) const { return pixels_ + std::size_t{index} * a_.pitch; }

  IW_DEVICE void add_pixels(u32 begin, u32 end) {
    if (!works_) return;
    const float4 pivot = load4(pixel(a_.pivot) + channel_);
#pragma unroll 1
    for (u32 first = begin + row_; first < end; first += 2 * kTogether * a_.rows) {
      Vector<T> loaded[2 * kTogether];
      IW_EACH(i, 2 * kTogether) {
        const u32 index = first + i * a_.rows;
        loaded[i] = *reinterpret_cast<const Vector<T>*>(pixel(index < end ? index : a_.pivot) + channel_);
      }
      IW_EACH(i, 2 * kTogether) {
        const float4 apart = multiply_add(pivot, splat(-1), widened(loaded[i]));
        sums_ = sums_ + apart;
        squares_ = multiply_add(apart, apart, squares_);
      }
    }
  }

  IW_DEVICE void add_partials() {
    if (!works_) return;
#pragma unroll 4
    for (u32 part = row_; part < a_.measured; part += a_.rows) {
      const float* const from = a_.partials + (std::size_t{image_} * a_.measured + part) * 2 * a_.channels + channel_;
      sums_ = sums_ + load4(from);
      squares_ = squares_ + load4(from + a_.channels);
    }
  }

  /// Gives `take` the block's totals for each channel of the slab.
  template <typename Take>
  IW_DEVICE void add_rows(Take take) const {
    if (row_ < a_.rows) {
      store4(table(2 * row_) + lane_ * 4, sums_);
      store4(table(2 * row_ + 1) + lane_ * 4, squares_);
    }
    __syncthreads();
    for (u32 channel = threadIdx.x; channel < min(width(), a_.channels - blockIdx.y * width()); channel += blockDim.x) {
      float sum = 0;
      float squares = 0;
#pragma unroll 8
      for (u32 row = 0; row < a_.rows; ++row) sum += table(2 * row)[channel], squares += table(2 * row + 1)[channel];
      take(channel, sum, squares);
    }
  }

  /// Gives each channel its group's mean and variance. A warp shares the sums that each thread would make alone.
  IW_DEVICE void pool_wide_groups(float* means, float* variances) const {
    const u32 count = a_.group_channels.value;
    const u32 end = min(width(), a_.epilogue.length - min(a_.epilogue.length, blockIdx.y * width()));
    for (u32 first = threadIdx.x / 32 * count; first < end; first += blockDim.x / 32 * count) {
      const auto average = [&](auto term) {
        float sum = 0;
        for (u32 i = first + threadIdx.x % 32; i < first + count; i += 32) sum += term(i);
        IW_EACH(bit, 5) sum += __shfl_xor_sync(~0U, sum, 1 << bit);
        return sum / static_cast<float>(count);
      };
      const float origin = means[first];
      const float mean = origin + average([&](u32 i) { return means[i] - origin; });
      const float variance = average([&](u32 i) { return fmaf(means[i] - mean, means[i] - mean, variances[i]); });
      __syncwarp();
      for (u32 i = first + threadIdx.x % 32; i < first + count; i += 32) means[i] = mean, variances[i] = variance;
    }
  }

  /// Writes the channel's scale and shift over the first two rows.
  IW_DEVICE void join_group(u32 channel, const float* means, const float* variances) const {
    const u32 own = blockIdx.y * width() + channel;
    if (own >= a_.epilogue.length) {
      table(0)[channel] = table(1)[channel] = 0;
      return;
    }
    const float gain = a_.gains[own];
    const float bias = a_.biases[own];
    const u32 count = has_wide_groups() ? 1 : a_.group_channels.value;
    const u32 first = has_wide_groups() ? channel : quotient(channel, a_.group_channels) * count;
    const float share = 1 / static_cast<float>(count);
    float offset = 0;  // from the first channel's mean, so that a level group has exactly its own
    for (u32 i = first; i < first + count; ++i) offset += means[i] - means[first];
    const float mean = fmaf(offset, share, means[first]);
    float variance = 0;
    for (u32 i = first; i < first + count; ++i) variance += fmaf(means[i] - mean, means[i] - mean, variances[i]);
    const float scale = gain * rsqrtf(larger(variance * share, 0) + a_.epsilon);
    table(0)[channel] = scale;
    table(1)[channel] = fmaf(-mean, scale, bias);
  }

  IW_DEVICE void apply(float4 scale, float4 shift) const {
    const u32 end = min((part_ + 1) * a_.part_pixels, a_.pixels);
#pragma unroll 1
    for (u32 first = part_ * a_.part_pixels + row_; first < end; first += kTogether * a_.rows) {
      float4 values[kTogether];
      Site sites[kTogether];
      IW_EACH(i, kTogether) {
        u32 y = first + i * a_.rows;
        const bool present = y < end;
        values[i] = load4_if(present, pixel(y) + channel_);
        const u32 x = peel(y, a_.width);
        sites[i] = {{image_, y, x, channel_}, channel_, present};
      }
      prefetch_sources<kTogether>(a_.epilogue, sites);
      IW_EACH(i, kTogether) values[i] = multiply_add(values[i], scale, shift);
      finish(a_.epilogue, values, sites);
    }
  }

  const GroupArguments& a_;
  u32 image_;
  u32 row_;
  u32 part_;
  u32 lane_;
  u32 channel_;
  bool works_;
  const T* pixels_;
  float4 sums_ = splat(0);
  float4 squares_ = splat(0);
};

template <typename T>
IW_DEVICE void measure_groups(const GroupArguments& a) {
  Slab<T>(a).measure();
}

template <typename T>
IW_DEVICE void normalise_groups(const GroupArguments& a) {
  Slab<T>(a).normalise();
}

}  // namespace iw::kernels
