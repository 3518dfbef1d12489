#include "cuda/image/ranking.hpp"
#include "cuda/image/resample.hpp"
#include "cuda/image/texels.cuh"

using namespace iw::cuda::image;

namespace {

constexpr unsigned kWarp = 32;

__device__ std::uint64_t thread_index() {
  return static_cast<std::uint64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ std::uint64_t thread_count() {
  return static_cast<std::uint64_t>(gridDim.x) * blockDim.x;
}

__device__ __forceinline__ Color pixel_from_any_source(const Resampling& job, std::int32_t item, std::int32_t x,
                                                       std::int32_t y) {
  if (job.source.texels != 0) return target_pixel<Texels>(job, item, x, y);
  switch (job.source.sample) {
    case Sample::kByte:
      return target_pixel<InRows<Sample::kByte>>(job, item, x, y);
    case Sample::kHalf:
      return target_pixel<InRows<Sample::kHalf>>(job, item, x, y);
    case Sample::kFloat:
      return target_pixel<InRows<Sample::kFloat>>(job, item, x, y);
    default:
      return target_pixel<InRows<Sample::kNv12>>(job, item, x, y);
  }
}

__device__ Color unpack(const Unpacking& job, std::uint32_t bytes) {
  const auto first = static_cast<float>(bytes & 0xFFU);
  const auto green = static_cast<float>(bytes >> 8U & 0xFFU);
  const auto third = static_cast<float>(bytes >> 16U & 0xFFU);
  const bool blue_first = job.source.blue_first;
  return convert(job.conversion, {blue_first ? third : first, green, blue_first ? first : third, 0.0F});
}

__device__ void store_four(Sample sample, std::byte* at, float a, float b, float c, float d) {
  if (sample == Sample::kFloat) {
    *reinterpret_cast<float4*>(at) = {a, b, c, d};
  } else {
    *reinterpret_cast<ushort4*>(at) = {to_half(a), to_half(b), to_half(c), to_half(d)};
  }
}

/// A block's threads as a team. Every one of them gets each result.
struct Block {
  __device__ std::uint32_t member() const { return threadIdx.x; }
  __device__ std::uint32_t size() const { return blockDim.x; }
  __device__ std::uint64_t greatest(std::uint64_t key) const {
    return combine(key, [](std::uint64_t a, std::uint64_t b) { return a > b ? a : b; });
  }
  __device__ double sum(double part) const {
    return combine(part, [](double a, double b) { return a + b; });
  }

  template <typename T, typename Join>
  __device__ static T combine(T value, Join join) {
    __shared__ T of_warp[kWarp];
    for (unsigned lanes = kWarp / 2; lanes > 0; lanes /= 2) value = join(value, __shfl_xor_sync(~0U, value, lanes));
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = join(value, of_warp[warp]);
    __syncthreads();
    return value;
  }
};

}  // namespace

extern "C" __global__ void resample(const __grid_constant__ Resampling job) {
  const auto x = static_cast<std::int32_t>(blockIdx.x * blockDim.x + threadIdx.x);
  const auto y = static_cast<std::int32_t>(blockIdx.y * blockDim.y + threadIdx.y);
  const auto item = static_cast<std::int32_t>(blockIdx.z);
  if (x >= job.target.width || y >= job.target.height) return;
  const Color color = pixel_from_any_source(job, item, x, y);
  if (job.target.texels != 0) {
    store_texel(job.target, x, y, color);
  } else {
    store(job.target, item * job.item_stride, x, y, color);
  }
}

extern "C" __global__ void unpack_frame(const __grid_constant__ Unpacking job) {
  const auto x = static_cast<std::int32_t>(blockIdx.x * blockDim.x + threadIdx.x) * kPixelsPerUnpack;
  const auto y = static_cast<std::int32_t>(blockIdx.y * blockDim.y + threadIdx.y);
  const Surface& target = job.target;
  if (x >= target.width || y >= target.height) return;
  const uint4 packed = *reinterpret_cast<const uint4*>(job.source.data + y * job.source.row_stride + x * 4);
  const Color p = unpack(job, packed.x);
  const Color q = unpack(job, packed.y);
  const Color r = unpack(job, packed.z);
  const Color s = unpack(job, packed.w);
  std::byte* green = target.data + target.channel_stride + y * target.row_stride + x * target.pixel_stride;
  const std::int64_t to_blue = target.blue_first ? -target.channel_stride : target.channel_stride;
  store_four(target.sample, green - to_blue, p.r, q.r, r.r, s.r);
  store_four(target.sample, green, p.g, q.g, r.g, s.g);
  store_four(target.sample, green + to_blue, p.b, q.b, r.b, s.b);
}

extern "C" __global__ void rank_by_thread(const __grid_constant__ Ranking job) {
  for (std::uint64_t line = thread_index(); line < job.lines; line += thread_count()) rank_line(job, line, Alone{});
}

extern "C" __global__ void rank_by_block(const __grid_constant__ Ranking job) {
  for (std::uint64_t line = blockIdx.x; line < job.lines; line += gridDim.x) rank_line(job, line, Block{});
}

extern "C" __global__ void threshold(Numbers input, std::uint64_t count, float level, std::uint8_t* mask) {
  for (std::uint64_t i = thread_index(); i < count; i += thread_count()) mask[i] = mask_at(input, i, level);
}
