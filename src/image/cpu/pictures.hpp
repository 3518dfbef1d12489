#pragma once

#include <cstdint>

#include "cuda/image/blend.hpp"
#include "cuda/image/resample.hpp"

// The kernels' jobs on the CPU, a row at a time, with the same bits.
namespace iw::image::cpu {

void resample(const cuda::image::Resampling& job, std::int32_t items);
void blend(const cuda::image::Blending& job);

}  // namespace iw::image::cpu
