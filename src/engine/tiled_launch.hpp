#pragma once

#include "engine/emitter.hpp"
#include "kernels/gemm/arguments.hpp"
#include "kernels/gemm/list.hpp"
#include "kernels/resident/list.hpp"
#include "kernels/skinny/list.hpp"

namespace iw::engine {

namespace skinny {
IW_MODULE(skinny, IW_SKINNY_KERNELS, false);
}
namespace resident {
IW_MODULE(resident, IW_RESIDENT_KERNELS, true, &skinny::kModule);
}
namespace gemm {
IW_MODULE(gemm, IW_GEMM_KERNELS, true, &resident::kModule);
}

/// The sizes of a product with weights that gives y, whose last axis is whole chunks, as is the depth.
kernels::GemmArguments product_of_rows(const Tensor& y, u32 depth, Type type);
/// Gives `splits` blocks each a part of every sum, and room in the workspace if they are several.
void split_sums(kernels::GemmArguments& a, u32 splits, Emitter& emitter);
/// Adds up those parts, and runs the epilogue.
void join_sums(const kernels::GemmArguments& a, Type type, Emitter& emitter);
/// Chooses a tiling for the product, and launches it.
void emit_gemm(kernels::GemmArguments a, Math math, Emitter& emitter);

}  // namespace iw::engine
