#pragma once

#include <cstdint>

#include "cuda/context.hpp"
#include "cuda/image/blend.hpp"
#include "cuda/image/placement.hpp"
#include "cuda/image/ranking.hpp"
#include "cuda/image/resample.hpp"

// Each picks a kernel and queues it. The context must be current, and the work not empty.
namespace iw::cuda::image {

void launch_resampling(Context& context, NativeStream stream, const Resampling& job, std::int32_t items);
void launch_placing(Context& context, NativeStream stream, const Placing& job);
void launch_blending(Context& context, NativeStream stream, const Blending& job);
void launch_ranking(Context& context, NativeStream stream, const Ranking& job);
void launch_threshold(Context& context, NativeStream stream, Numbers input, std::uint64_t count, float level,
                      std::uint8_t* mask);

}  // namespace iw::cuda::image
