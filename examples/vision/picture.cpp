#include "picture.hpp"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace vision {
namespace {

using namespace std::string_view_literals;
using FourBytes = std::array<std::uint8_t, 4>;

constexpr std::uint64_t kMostPixels = 250'000'000;
constexpr std::uint64_t kLargestFile = std::uint64_t{1} << 31U;

const unsigned char* bytes_of(std::string_view data) {
  return reinterpret_cast<const unsigned char*>(data.data());
}

Picture blank(std::uint32_t width, std::uint32_t height) {
  if (std::uint64_t{width} * height > kMostPixels) {
    throw std::runtime_error("it has " + std::to_string(width) + " by " + std::to_string(height) +
                             " pixels, and the limit is 250 million");
  }
  return {width, height, std::vector<Rgb>(std::size_t{width} * height)};
}

/// Lays the picture over white, or over black if what shows of it is itself nearly white.
void flatten(const std::vector<FourBytes>& rgba, Picture& picture) {
  std::uint64_t coverage = 0;
  std::uint64_t light = 0;
  for (const auto& [r, g, b, a] : rgba) {
    coverage += a;
    if (std::min({r, g, b}) >= 200) light += a;
  }
  const int backdrop = light * 100 > coverage * 99 ? 0 : 255;
  std::ranges::transform(rgba, picture.pixels.begin(), [&](const FourBytes& p) {
    const auto over = [&](int value) {
      return static_cast<std::uint8_t>((value * p[3] + backdrop * (255 - p[3]) + 127) / 255);
    };
    return Rgb{over(p[0]), over(p[1]), over(p[2])};
  });
}

Picture decode_png(std::string_view file) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> owner(&png, png_image_free);
  const auto check = [&](int done) {
    if (done == 0) throw std::runtime_error(std::string("the PNG file is damaged or cut short: ") + png.message);
  };
  check(png_image_begin_read_from_memory(&png, file.data(), file.size()));
  Picture picture = blank(png.width, png.height);
  const bool has_alpha = (png.format & PNG_FORMAT_FLAG_ALPHA) != 0;
  std::vector<FourBytes> rgba(has_alpha ? picture.pixels.size() : 0);
  png.format = has_alpha ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // else libpng takes 16-bit files for linear light
  check(png_image_finish_read(&png, nullptr, has_alpha ? static_cast<void*>(rgba.data()) : picture.pixels.data(), 0,
                              nullptr));
  if (has_alpha) flatten(rgba, picture);
  return picture;
}

Picture decode_jpeg(std::string_view file) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Cameras write many files that earn a harmless warning, but missing data would decode as gray.
    const std::string message = tjGetErrorStr2(decoder.get());
    if (tjGetErrorCode(decoder.get()) == TJERR_FATAL || message.find("remature end") != std::string::npos) {
      throw std::runtime_error("the JPEG file is damaged or cut short: " + message);
    }
  };
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int space = 0;
  check(tjDecompressHeader3(decoder.get(), bytes_of(file), file.size(), &width, &height, &subsampling, &space));
  if (width < 1 || height < 1) throw std::runtime_error("the JPEG file is damaged or cut short: it holds no picture");
  Picture picture = blank(width, height);
  const bool inked = space == TJCS_CMYK || space == TJCS_YCCK;
  std::vector<FourBytes> inks(inked ? picture.pixels.size() : 0);
  check(tjDecompress2(decoder.get(), bytes_of(file), file.size(), inked ? inks[0].data() : picture.pixels[0].data(),
                      width, 0, height, inked ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS));
  std::ranges::transform(inks, picture.pixels.begin(), [](const FourBytes& p) {  // 255 is no ink
    const auto lit = [&](int value) { return static_cast<std::uint8_t>((value * p[3] + 127) / 255); };
    return Rgb{lit(p[0]), lit(p[1]), lit(p[2])};
  });
  return picture;
}

/// A PNG file's EXIF block, in the form that libexif reads. libpng's simplified reader does not offer it.
std::string png_exif(std::string_view file) {
  constexpr std::size_t kFraming = 12;
  for (file.remove_prefix(8); file.size() >= kFraming;) {
    const std::size_t size = png_get_uint_32(bytes_of(file));
    if (size > file.size() - kFraming) break;
    if (file.substr(4, 4) == "eXIf") return std::string("Exif\0\0"sv).append(file.substr(8, size));
    file.remove_prefix(size + kFraming);
  }
  return {};
}

int orientation_of(std::string_view exif) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(bytes_of(exif), static_cast<unsigned>(exif.size())), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

Picture upright(Picture stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture picture = transposed ? blank(stored.height, stored.width) : blank(stored.width, stored.height);
  auto pixel = picture.pixels.begin();
  for (std::size_t y = 0; y < picture.height; ++y) {
    for (std::size_t x = 0; x < picture.width; ++x) {
      const std::size_t column = transposed ? y : x;
      const std::size_t row = transposed ? x : y;
      *pixel++ = stored.pixels[(from_bottom ? stored.height - 1 - row : row) * stored.width +
                               (from_right ? stored.width - 1 - column : column)];
    }
  }
  return picture;
}

}  // namespace

Picture load_picture(const std::filesystem::path& path) {
  std::error_code problem;
  const std::uintmax_t size = std::filesystem::file_size(path, problem);
  if (problem) throw std::runtime_error(problem.message());
  if (size == 0) throw std::runtime_error("the file is empty");
  if (size > kLargestFile) throw std::runtime_error("the file is over 2 GiB");
  std::string file(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(file.data(), std::ssize(file))) {
    throw std::runtime_error("the file cannot be read");
  }
  if (file.starts_with("\x89PNG\r\n\x1A\n")) return upright(decode_png(file), orientation_of(png_exif(file)));
  if (file.starts_with("\xFF\xD8\xFF")) return upright(decode_jpeg(file), orientation_of(file));
  throw std::runtime_error("it is neither a PNG nor a JPEG file: convert it to one");
}

void save_png(const Picture& picture, const std::filesystem::path& path) {
  png_image png{
      .version = PNG_IMAGE_VERSION, .width = picture.width, .height = picture.height, .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::vector<char> file(size);
  if (png_image_write_to_memory(&png, file.data(), &size, 0, picture.pixels.data(), 0, nullptr) == 0 ||
      !std::ofstream(path, std::ios::binary).write(file.data(), static_cast<std::streamsize>(size)).flush()) {
    throw std::runtime_error("cannot write " + path.string());
  }
}

}  // namespace vision
