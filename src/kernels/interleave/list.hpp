#pragma once

#include "kernels/interleave/arguments.hpp"

#define IW_INTERLEAVE_KERNELS(X)                                                    \
  X(interleave_to_floats, InterleaveArguments, kBlockThreads, 4, interleave<float>) \
  X(interleave_to_halves, InterleaveArguments, kBlockThreads, 4, interleave<__half>)
