#pragma once

// Recognises the epilogues that a product's kernel has code of its own for.

#include "kernels/gemm/arguments.hpp"

namespace iw::engine {

/// It has no output if the epilogue must be interpreted. `type` is the input's.
kernels::Ending ending_of(const kernels::GemmArguments& a, kernels::Type type);

/// Chooses what the kernel fetches while it multiplies.
void schedule_ending(kernels::GemmArguments& a, bool may_add_early);

}  // namespace iw::engine
