#pragma once

#include <cstdint>
#include <vector>

#include "cuda/conv/schedule.hpp"

namespace iw::cuda::conv {

/// In the order of the kernel list.
enum class Precision : std::uint8_t { kFloat, kHalf, kTf32 };

struct Tiling {
  std::uint32_t rows = 64;     // 64, 128 or 256
  std::uint32_t columns = 32;  // 32, 64, 96 or 128
  std::uint32_t stages = 2;
  std::uint32_t splits = 1;  // blocks that share each sum
  bool patch = false;        // rectangles of an image in place of runs of positions
};

/// Those that fit the GPU and are worth weighing.
std::vector<Tiling> tilings(const GemmArguments& product, const Capabilities& gpu);

/// The tiling that a model of the GPU finds fastest. It depends on sizes alone, so results repeat exactly.
Tiling choose_tiling(const GemmArguments& product, Precision precision, const Capabilities& gpu);

void enqueue_gemm(GemmArguments a, Precision precision, const Tiling& tiling, Queue& queue);

}  // namespace iw::cuda::conv
