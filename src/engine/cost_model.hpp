#pragma once

#include <string_view>

#include "engine/tiling.hpp"

namespace iw::engine {

/// Dense operations of one multiprocessor in a clock, with sums in fp32. GeForce cards have half their twins' rate.
double operations_per_clock(int architecture, Math math);

/// The tiling that a model of the GPU finds fastest. It depends on sizes alone, so results repeat exactly.
Tiling choose_tiling(const GemmArguments& a, Math math, const Limits& gpu);

struct Candidate {
  Tiling tiling;
  double microseconds;
  /// What the model multiplies each of its costs by, less those that are zero.
  std::vector<std::pair<std::string_view, double>> terms;
};

/// Those that the model does not find hopeless, the best first.
std::vector<Candidate> likely_tilings(const GemmArguments& a, Math math, const Limits& gpu);

/// Makes a planner take each of a product's tilings in turn, so that they can be timed.
struct Sweep {
  Problem problem{};
  std::vector<Candidate> candidates;
  std::size_t next = 0;
};

}  // namespace iw::engine
