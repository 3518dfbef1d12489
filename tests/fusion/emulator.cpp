#include "emulator.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include <vector>

#include "core/half.hpp"

// As much of CUDA as the kernels use.
#define __device__
#define __forceinline__ inline

namespace iw::cuda::conv {
namespace {

struct alignas(16) float4 {
  float x, y, z, w;
};
struct float2 {
  float x, y;
};
struct alignas(8) uint2 {
  std::uint32_t x, y;
};
struct __half {
  std::uint16_t bits;
};
struct __half2 {
  __half x, y;
};

Extent threadIdx, blockIdx, blockDim, gridDim;
std::vector<float4> shared_memory;
std::array<float, 1024> shuffled;

using std::min;

void __syncthreads();

char* shared_bytes() {
  return reinterpret_cast<char*>(shared_memory.data());
}
float4 make_float4(float x, float y, float z, float w) {
  return {x, y, z, w};
}
float4 __ldg(const float4* at) {
  return *at;
}
std::uint32_t __umulhi(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32U);
}
float __fdividef(float a, float b) {
  return a / b;
}
float __half2float(__half value) {
  return from_half(value.bits);
}
__half __float2half_rn(float value) {
  return {to_half(value)};
}
float2 __half22float2(__half2 pair) {
  return {__half2float(pair.x), __half2float(pair.y)};
}
__half2 __floats2half2_rn(float x, float y) {
  return {__float2half_rn(x), __float2half_rn(y)};
}
float __shfl_xor_sync(unsigned /*lanes*/, float value, int mask) {
  shuffled[threadIdx.x] = value;
  __syncthreads();
  value = shuffled[threadIdx.x ^ mask];
  __syncthreads();
  return value;
}

}  // namespace
}  // namespace iw::cuda::conv

#define __expf std::exp
#include "cuda/conv/direct.cuh"
#include "cuda/conv/gemm.cuh"
#include "cuda/conv/narrow.cuh"

namespace iw::cuda::conv {
namespace {

struct Entry {
  std::uint32_t most_threads;
  void (*run)(const void* arguments);
};

#define INDWELL_ENTRY(name, Arguments, threads, blocks, body) \
  Entry{threads, [](const void* arguments) { body(*static_cast<const Arguments*>(arguments)); }},
const std::array kEntries{INDWELL_CONV_KERNELS(INDWELL_ENTRY)};

/// Gives each thread of a block a stack, and runs them in turn from one barrier to the next.
class Block {
 public:
  static Block& get() {
    static Block block;
    return block;
  }

  void run(const Entry& entry, const void* arguments) {
    entry_ = &entry;
    arguments_ = arguments;
    running_.assign(blockDim.x, true);
    while (std::ranges::count(running_, true) != 0) {
      for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
        if (running_[threadIdx.x]) swapcontext(&scheduler_, &threads_[threadIdx.x]);
      }
    }
  }

  void yield() { swapcontext(&threads_[threadIdx.x], &scheduler_); }

 private:
  static constexpr std::size_t kMostThreads = 512;
  static constexpr std::size_t kStackBytes = 64 << 10;

  Block() : threads_(kMostThreads), stacks_(kMostThreads * kStackBytes) {
    for (std::size_t i = 0; i < threads_.size(); ++i) prepare(threads_[i], &stacks_[i * kStackBytes]);
  }

  static void prepare(ucontext_t& thread, char* stack) {
    getcontext(&thread);
    thread.uc_stack = {stack, 0, kStackBytes};
    makecontext(&thread, serve, 0);
    thread.uc_stack = {};  // or AddressSanitizer clears the whole stack's shadow at each switch
  }

  static void serve() {
    for (Block& block = get();; block.yield()) {
      block.entry_->run(block.arguments_);
      block.running_[threadIdx.x] = false;
    }
  }

  std::vector<ucontext_t> threads_;
  std::vector<char> stacks_;
  std::vector<bool> running_;
  ucontext_t scheduler_{};
  const Entry* entry_ = nullptr;
  const void* arguments_ = nullptr;
};

void __syncthreads() {
  Block::get().yield();
}

class Emulator final : public Launcher {
 public:
  explicit Emulator(const Capabilities& capabilities) : capabilities_(capabilities) {}

  [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

  void launch(Kernel kernel, const LaunchShape& shape, const void* arguments, NativeStream /*stream*/) const override {
    const Entry& entry = kEntries.at(static_cast<std::size_t>(kernel));
    const std::uint32_t cap = is_gemm(kernel) ? capabilities_.shared_memory_cap : 48 << 10;
    if (shape.block.x > entry.most_threads || shape.dynamic_shared_bytes > cap || shape.grid.x * shape.grid.y == 0) {
      throw std::logic_error("a GPU would refuse this launch");
    }
    blockDim = shape.block;
    gridDim = shape.grid;
    for (blockIdx.y = 0; blockIdx.y < shape.grid.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < shape.grid.x; ++blockIdx.x) {
        shared_memory = std::vector(shape.dynamic_shared_bytes / sizeof(float4), splat(NAN));
        if (shared_memory.empty()) {  // then there is no barrier either
          for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) entry.run(arguments);
        } else {
          Block::get().run(entry, arguments);
        }
      }
    }
  }

 private:
  Capabilities capabilities_;
};

}  // namespace
}  // namespace iw::cuda::conv

std::unique_ptr<iw::cuda::conv::Launcher> iw::test::emulated_gpu(const cuda::Capabilities& capabilities) {
  return std::make_unique<cuda::conv::Emulator>(capabilities);
}
