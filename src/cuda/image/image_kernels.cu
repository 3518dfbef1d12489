#include "cuda/image/ranking.hpp"

using namespace iw::cuda::image;

namespace {

constexpr unsigned kWarp = 32;

__device__ std::uint64_t thread_index() {
  return static_cast<std::uint64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ std::uint64_t thread_count() {
  return static_cast<std::uint64_t>(gridDim.x) * blockDim.x;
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

extern "C" __global__ void rank_by_thread(const __grid_constant__ Ranking job) {
  for (std::uint64_t line = thread_index(); line < job.lines; line += thread_count()) rank_line(job, line, Alone{});
}

extern "C" __global__ void rank_by_block(const __grid_constant__ Ranking job) {
  for (std::uint64_t line = blockIdx.x; line < job.lines; line += gridDim.x) rank_line(job, line, Block{});
}

extern "C" __global__ void threshold(Numbers input, std::uint64_t count, float level, std::uint8_t* mask) {
  for (std::uint64_t i = thread_index(); i < count; i += thread_count()) mask[i] = mask_at(input, i, level);
}
