#pragma once

#include <cstdint>
#include <vector>

#include "cuda/conv/schedule.hpp"

namespace iw::cuda::conv {

/// In the order of the kernel list.
enum class Precision : std::uint8_t { kFloat, kHalf, kTf32 };

enum class Method : std::uint8_t {
  kGathered,  // a block's tile is a run of positions
  kPatch,     // a block's tile is a rectangle of an image
  kNarrow,    // each warp has a rectangle of its own, and nothing is staged or split
};

struct Tiling {
  std::uint32_t rows = 64;     // 64, 128 or 256; narrow, 32 or 64
  std::uint32_t columns = 32;  // 32, 64, 96 or 128; narrow, 8, 16 or 32
  std::uint32_t stages = 2;
  std::uint32_t splits = 1;  // blocks that share each sum
  Method method = Method::kGathered;

  [[nodiscard]] bool patch() const noexcept { return method == Method::kPatch; }
};

/// Those that fit the GPU and are worth weighing.
std::vector<Tiling> tilings(const GemmArguments& product, const Capabilities& gpu);

/// The tiling that a model of the GPU finds fastest. It depends on sizes alone, so results repeat exactly.
Tiling choose_tiling(const GemmArguments& product, Precision precision, const Capabilities& gpu);

void enqueue_gemm(GemmArguments a, Precision precision, const Tiling& tiling, Queue& queue);

}  // namespace iw::cuda::conv
