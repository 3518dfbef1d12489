#include "cuda/image/launches.hpp"

#include <algorithm>
#include <utility>

#include "cuda/image/yuv.hpp"
#include "cuda/launch.hpp"

namespace iw::cuda::kernels {
extern const KernelImage frames;
extern const KernelImage image_kernels;
}  // namespace iw::cuda::kernels

namespace iw::cuda::image {
namespace {

constexpr std::uint32_t kThreads = 256;
constexpr std::uint32_t kWarp = 32;
constexpr std::uint64_t kMostBlocks = 1U << 16U;  // the kernels loop over what is left

std::uint32_t blocks_for(std::uint64_t count, std::uint32_t per_block) {
  return static_cast<std::uint32_t>(std::min((count + per_block - 1) / per_block, kMostBlocks));
}

std::int32_t divide_up(std::int32_t count, std::int32_t part) {
  return (count + part - 1) / part;
}

/// With a thread for each of `size`.
template <typename Job>
void launch_tiles(Context& context, NativeStream stream, const char* kernel, const Job& job, Size size,
                  std::int32_t items = 1) {
  const Extent grid{blocks_for(size.width, kTileWidth), blocks_for(size.height, kTileHeight),
                    static_cast<std::uint32_t>(items)};
  launch(context.function(kernels::frames, kernel), {grid, {kTileWidth * kTileHeight}}, stream, job);
}

/// The pixels that share a chroma sample are written by one thread.
Size cells_of(const Surface& target) {
  return {chroma_size(target.chroma.x, target.width), chroma_size(target.chroma.y, target.height)};
}

bool is_copy(const Axis& axis, std::int32_t size) {
  return axis.start == kOne / 2 && axis.step == kOne && axis.begin == 0 && axis.end == size && axis.last + 1 >= size;
}

bool aligned(const std::byte* data, std::int64_t row_stride, std::int64_t bytes) {
  return reinterpret_cast<std::intptr_t>(data) % bytes == 0 && row_stride % bytes == 0;
}

/// Whether a thread's pixels can be moved as one.
bool has_wide_rows(const Surface& surface, std::int64_t pixel_size) {
  return surface.texels == 0 && surface.pixel_stride == pixel_size &&
         aligned(surface.data, surface.row_stride, kPixelsAtOnce * pixel_size);
}

bool is_planar_floats(const Surface& surface) {
  const std::int64_t number = size_of(surface.sample);
  return (surface.sample == Sample::kFloat || surface.sample == Sample::kHalf) && surface.channels == 3 &&
         has_wide_rows(surface, number) && surface.channel_stride % (kPixelsAtOnce * number) == 0;
}

/// Either U and V lie in pairs, or each has a plane.
bool is_wide_420(const Surface& surface) {
  const Chroma& chroma = surface.chroma;
  const std::int64_t number = size_of(surface.sample);
  if (chroma.y.shift == 0 || !has_wide_rows(surface, number)) return false;
  if (chroma.pixel_stride != number) return aligned(chroma.u, chroma.u_row_stride, 4 * number);
  return aligned(chroma.u, chroma.u_row_stride, 2 * number) && aligned(chroma.v, chroma.v_row_stride, 2 * number);
}

/// Returns false if no kernel for whole frames suits the job.
bool launch_repacking(Context& context, NativeStream stream, const Resampling& job) {
  const Surface& source = job.source;
  const Surface& target = job.target;
  const Region& region = job.regions[0];
  if (job.placed != nullptr || region.warped || region.filter != INDWELL_FILTER_NEAREST ||
      !is_copy(region.x, target.width) || !is_copy(region.y, target.height) || target.width % kPixelsAtOnce != 0) {
    return false;
  }
  const auto repack = [&](const char* kernel, const Surface& image, Surface tensor) {
    if (std::exchange(tensor.blue_first, false)) {
      tensor.data += 2 * tensor.channel_stride;
      tensor.channel_stride = -tensor.channel_stride;
    }
    const Size threads{target.width / kPixelsAtOnce, divide_up(target.height, image.is_yuv() ? 2 : 1)};
    launch_tiles(context, stream, kernel, Repacking{image, tensor, job.conversion}, threads);
    return true;
  };
  if (is_wide_420(target) && is_planar_floats(source)) {
    return repack(target.sample == Sample::kByte ? "pack_420_bytes" : "pack_420_words", target, source);
  }
  if (!is_planar_floats(target)) return false;
  if (is_wide_420(source)) {
    return repack(source.sample == Sample::kByte ? "unpack_420_bytes" : "unpack_420_words", source, target);
  }
  const bool four_bytes = source.sample == Sample::kByte && source.channels == 4 && source.channel_stride == 1;
  return four_bytes && has_wide_rows(source, 4) && repack("unpack_rgba", source, target);
}

}  // namespace

void launch_resampling(Context& context, NativeStream stream, const Resampling& job, std::int32_t items) {
  if (items == 1 && launch_repacking(context, stream, job)) return;
  const char* kernel = job.target.is_yuv() ? "resample_to_yuv" : job.source.is_yuv() ? "resample_from_yuv" : "resample";
  launch_tiles(context, stream, kernel, job, cells_of(job.target), items);
}

void launch_placing(Context& context, NativeStream stream, const Placing& job) {
  const auto blocks = static_cast<std::uint32_t>(divide_up(job.items, kWarp));
  launch(context.function(kernels::frames, "place_boxes"), {{blocks}, {kWarp}}, stream, job);
}

void launch_blending(Context& context, NativeStream stream, const Blending& job) {
  launch_tiles(context, stream, "blend", job, cells_of(job.target));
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
