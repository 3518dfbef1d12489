#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "image/views.hpp"

// From a caller's description of a frame to its planes, checked.
namespace iw::image {

/// Gives `size` bytes of a plane's memory, of which `before` lie before its top left pixel.
using ReadBytes = std::function<Buffer(const indwell_plane& plane, std::uint64_t before, std::uint64_t size)>;

/// `textures` are those of the image and of its chroma planes, or null.
Pictures frame_of(const indwell_image& given, const std::array<const Texture*, 3>& textures,
                  const ReadBytes& read_bytes);

}  // namespace iw::image
