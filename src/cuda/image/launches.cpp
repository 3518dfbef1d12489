#include "cuda/image/launches.hpp"

#include <algorithm>

#include "cuda/launch.hpp"

namespace iw::cuda::kernels {
extern const KernelImage image_kernels;
}

namespace iw::cuda::image {
namespace {

constexpr std::uint32_t kThreads = 256;
constexpr std::uint32_t kWarp = 32;
constexpr std::uint64_t kMostBlocks = 1U << 16U;  // the kernels loop over what is left

std::uint32_t blocks_for(std::uint64_t count, std::uint32_t per_block) {
  return static_cast<std::uint32_t>(std::min((count + per_block - 1) / per_block, kMostBlocks));
}

LaunchShape tiles(std::int32_t width, std::int32_t height, std::int32_t items) {
  constexpr Extent kTile{kWarp, kThreads / kWarp};
  return {{blocks_for(width, kTile.x), blocks_for(height, kTile.y), static_cast<std::uint32_t>(items)}, kTile};
}

bool is_copy(const Axis& axis, std::int32_t size) {
  return axis.start == kOne / 2 && axis.step == kOne && axis.begin == 0 && axis.end == size && axis.last + 1 >= size;
}

bool aligned(const Surface& surface, std::int64_t bytes) {
  return reinterpret_cast<std::intptr_t>(surface.data) % bytes == 0 && surface.row_stride % bytes == 0;
}

bool can_unpack(const Resampling& job) {
  const Surface& source = job.source;
  const Surface& target = job.target;
  const Region& region = job.regions[0];
  const bool packed =
      source.texels == 0 && source.sample == Sample::kByte && source.pixel_stride == 4 && source.channels == 4;
  const bool planar =
      target.sample != Sample::kByte && target.channels == 3 && target.channel_stride > target.pixel_stride;
  return packed && planar && !region.warped && region.filter == INDWELL_FILTER_NEAREST &&
         is_copy(region.x, target.width) && is_copy(region.y, target.height) &&
         aligned(source, kPixelsPerUnpack * source.pixel_stride) &&
         aligned(target, kPixelsPerUnpack * target.pixel_stride);
}

}  // namespace

void launch_resampling(Context& context, NativeStream stream, const Resampling& job, std::int32_t items) {
  const Surface& target = job.target;
  if (items == 1 && can_unpack(job)) {
    launch(context.function(kernels::image_kernels, "unpack_frame"),
           tiles(target.width / kPixelsPerUnpack, target.height, 1), stream,
           Unpacking{job.source, target, job.conversion});
  } else {
    launch(context.function(kernels::image_kernels, "resample"), tiles(target.width, target.height, items), stream,
           job);
  }
}

void launch_ranking(Context& context, NativeStream stream, const Ranking& job) {
  // A thread to a line reads neighbouring addresses only when the lines lie side by side.
  if (job.length < kWarp || job.inner >= kWarp) {
    launch(context.function(kernels::image_kernels, "rank_by_thread"), {{blocks_for(job.lines, kThreads)}, {kThreads}},
           stream, job);
  } else {
    const std::uint32_t threads = job.length < 4 * kThreads ? kWarp : kThreads;
    launch(context.function(kernels::image_kernels, "rank_by_block"), {{blocks_for(job.lines, 1)}, {threads}}, stream,
           job);
  }
}

void launch_threshold(Context& context, NativeStream stream, Numbers input, std::uint64_t count, float level,
                      std::uint8_t* mask) {
  launch(context.function(kernels::image_kernels, "threshold"), {{blocks_for(count, kThreads)}, {kThreads}}, stream,
         input, count, level, mask);
}

}  // namespace iw::cuda::image
