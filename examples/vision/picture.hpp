// PNG and JPEG files, through libpng, libjpeg-turbo and libexif.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <indwell/indwell.hpp>
#include <vector>

namespace vision {

using Rgb = std::array<std::uint8_t, 3>;

struct Picture {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::vector<Rgb> pixels;

  [[nodiscard]] indwell::Image image() const { return {pixels, {indwell::Pixels::kRgb8, width, height}}; }
};

/// Upright, as its orientation tag says, and opaque. Throws what is wrong with the file.
Picture load_picture(const std::filesystem::path& path);
void save_png(const Picture& picture, const std::filesystem::path& path);

}  // namespace vision
