#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "cuda/image/pixels.hpp"
#include "device/imports.hpp"
#include "device/tensor.hpp"
#include "indwell/c/image.h"

namespace iw::image {

using cuda::image::Surface;

/// The memory of one plane, from its lowest byte to its highest.
struct PlaneMemory {
  /// A texture that is not in rows of memory has no bytes, only their owner.
  Buffer bytes;
  const Texture* texture = nullptr;
  /// It holds rows of this many bytes, `pitch` apart. 0: there are gaps inside the rows too.
  std::uint64_t row_size = 0;
  std::uint64_t pitch = 0;
};

/// One or more pictures of one size. The surface gets its addresses from `Staged`, once the work can reach the bytes.
struct Pictures {
  Surface surface{};
  std::array<PlaneMemory, 3> planes;
  std::size_t plane_count = 1;
  /// Where the top left pixel, its U and its V lie in their planes.
  std::array<std::uint64_t, 3> origins{};
  std::uint64_t items = 1;
  std::uint64_t item_stride = 0;

  /// The plane that holds one of those three.
  [[nodiscard]] std::size_t plane_of(std::size_t origin) const noexcept { return std::min(origin, plane_count - 1); }
  [[nodiscard]] bool overlaps(const Pictures& other) const noexcept;
};

/// The items of a tensor's batch from `options.batch_index` on, `limit` of them at most.
Pictures pictures_of(const Tensor& tensor, const indwell_image_options& options, std::uint64_t limit);
/// One item of a tensor with one channel.
Pictures matte_of(Tensor tensor, std::uint64_t batch_index);

void check_sides(std::int64_t width, std::int64_t height, const char* name);
/// Kernels fault on misaligned numbers, which would cost the application its context.
void check_aligned(const Buffer& bytes, std::uint64_t alignment, const char* name);
bool overlap(const PlaneMemory& one, const PlaneMemory& other) noexcept;

}  // namespace iw::image
