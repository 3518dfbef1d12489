#pragma once

#include "engine/emitter.hpp"
#include "kernels/gemm/arguments.hpp"
#include "kernels/gemm/list.hpp"

namespace iw::engine {

namespace gemm {
IW_MODULE(gemm, IW_GEMM_KERNELS, true);
}

/// Chooses a tiling for the product, and launches it.
void emit_gemm(kernels::GemmArguments a, Math math, Emitter& emitter);

}  // namespace iw::engine
