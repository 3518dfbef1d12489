#pragma once

// The part of tiling.hpp for Method::kNarrow.

#include "engine/tiling.hpp"

namespace iw::engine {

void add_narrow_tilings(const GemmArguments& product, std::vector<Tiling>& all);

/// Microseconds.
double estimate_narrow(const GemmArguments& a, Math math, const Tiling& t, const Limits& gpu);

void emit_narrow(GemmArguments a, Math math, const Tiling& tiling, Emitter& emitter);

}  // namespace iw::engine
