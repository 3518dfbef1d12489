#pragma once

#include <cstdint>

#include "cuda/image/pixels.hpp"
#include "device/tensor.hpp"
#include "indwell/c/image.h"

namespace iw::image {

using cuda::image::Surface;

/// One or more pictures of one size. `surface.data` is set only once the bytes are where the work can reach them.
/// A texture of optimal tiling has no bytes, only their owner.
struct Pictures {
  Buffer bytes;
  Surface surface{};
  std::uint64_t items = 1;
  std::uint64_t item_stride = 0;
};

struct ImageGeometry {
  Surface surface{};
  /// From the first pixel to the end of the last.
  std::uint64_t size = 0;
};

/// Checks all of the description but its memory.
ImageGeometry geometry_of(const indwell_image& image);

/// The items of a tensor's batch from `options.batch_index` on, `limit` of them at most.
Pictures pictures_of(const Tensor& tensor, const indwell_image_options& options, std::uint64_t limit);

/// Kernels fault on misaligned numbers, which would cost the application its context.
void check_aligned(const Buffer& bytes, std::uint64_t alignment, const char* name);

}  // namespace iw::image
