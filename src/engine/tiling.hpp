#pragma once

#include <cstdint>
#include <vector>

#include "engine/emitter.hpp"
#include "kernels/gemm/arguments.hpp"
#include "kernels/gemm/list.hpp"

namespace iw::engine {

namespace gemm {
IW_MODULE(gemm, IW_GEMM_KERNELS, true);
}

using kernels::GemmArguments;

/// The tiling that a model of the GPU finds fastest. It depends on sizes alone, so results repeat exactly.
Tiling choose_tiling(const GemmArguments& product, Math math, const Limits& gpu);

void emit_gemm(GemmArguments a, Math math, const Tiling& tiling, Emitter& emitter);

}  // namespace iw::engine
