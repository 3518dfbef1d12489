#pragma once

// The part of tiling.hpp for Method::kNarrow.

#include "cuda/conv/tiling.hpp"

namespace iw::cuda::conv {

void add_narrow_tilings(const GemmArguments& product, std::vector<Tiling>& all);

/// Microseconds.
double estimate_narrow(const GemmArguments& a, Precision precision, const Tiling& t, const Capabilities& gpu);

void enqueue_narrow(GemmArguments a, Precision precision, const Tiling& tiling, Queue& queue);

}  // namespace iw::cuda::conv
