#include "image/frames.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>
#include <utility>

#include "core/error.hpp"
#include "cuda/image/yuv.hpp"
#include "image/formats.hpp"

namespace iw::image {
namespace {

using cuda::image::Sample;

constexpr std::int64_t kLargestStride = std::int64_t{1} << 42U;  // so that no size overflows

/// Steps through memory. A plane has three: its rows, their pixels, and those pixels' numbers.
struct Run {
  std::int64_t count;
  std::int64_t stride;

  [[nodiscard]] std::int64_t reach() const { return (count - 1) * std::abs(stride); }
  [[nodiscard]] std::int64_t before() const { return stride < 0 ? reach() : 0; }
};

struct PlaneShape {
  std::string name;
  Run rows;
  Run pixels;
  Run numbers;
  std::int64_t number_size;

  [[nodiscard]] std::int64_t row_size() const { return pixels.reach() + numbers.reach() + number_size; }
  [[nodiscard]] std::int64_t size() const { return rows.reach() + row_size(); }
  [[nodiscard]] std::int64_t before() const { return rows.before() + pixels.before() + numbers.before(); }
  [[nodiscard]] std::int64_t filled_row() const { return pixels.count * numbers.count * number_size; }
};

bool is_set(const indwell_plane& plane) {
  return plane.buffer != nullptr || plane.data != nullptr || plane.texture != nullptr;
}

bool is_usable(std::int64_t stride, std::int64_t number_size) {
  return stride >= -kLargestStride && stride <= kLargestStride && stride % number_size == 0;
}

/// With no gaps but between rows, whose stride is still to be set.
PlaneShape dense_shape(const Format& format, const Surface& surface, std::size_t plane) {
  const std::int64_t number = size_of(surface.sample);
  const std::int64_t half_width = chroma_size(surface.chroma.x, surface.width);
  const auto shape = [&](const char* name, std::int64_t rows, std::int64_t pixels, std::int64_t numbers) {
    return PlaneShape{name, {rows, 0}, {pixels, numbers * number}, {numbers, number}, number};
  };
  if (!format.is_yuv()) {
    return shape("image", surface.height, surface.width, format.sample == Sample::kTenBits ? 1 : format.channels);
  }
  if (format.planes() == 1) return shape("image", surface.height, half_width, 4);
  if (plane == 0) return shape("Y plane", surface.height, surface.width, 1);
  const std::int64_t rows = chroma_size(surface.chroma.y, surface.height);
  if (format.planes() == 2) return shape("UV plane", rows, half_width, 2);
  return shape(plane == 1 ? "U plane" : "V plane", rows, half_width, 1);
}

void set_row_pitch(PlaneShape& shape, std::int64_t given, std::int64_t least) {
  shape.rows.stride = given != 0 ? given : least;
  if (!is_usable(shape.rows.stride, shape.number_size) || std::abs(shape.rows.stride) < least) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "a row pitch of {} bytes does not suit the {}'s rows of {} bytes, made of {}-byte numbers. Give it in bytes, "
         "or as 0",
         given, shape.name, least, shape.number_size);
  }
}

/// For a frame whose pixels or channels do not simply follow each other.
void set_pitches(PlaneShape& shape, const indwell_image& image) {
  const auto row_pitch = static_cast<std::int64_t>(image.row_pitch);
  const auto refuse = [&](const char* why) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "pitches of {} bytes for rows, {} for pixels and {} for channels {}",
         row_pitch, image.pixel_pitch, image.channel_pitch, why);
  };
  for (const std::int64_t pitch : {row_pitch, image.pixel_pitch, image.channel_pitch}) {
    if (!is_usable(pitch, shape.number_size)) refuse("must be whole numbers of the format's numbers, and in range");
  }
  if (image.channel_pitch != 0) shape.numbers.stride = image.channel_pitch;
  if (std::abs(shape.numbers.stride) != shape.number_size) shape.pixels.stride = shape.number_size;
  if (image.pixel_pitch != 0) shape.pixels.stride = image.pixel_pitch;
  shape.rows.stride = row_pitch != 0 ? row_pitch : shape.pixels.count * std::abs(shape.pixels.stride);
  if (!is_usable(shape.rows.stride, shape.number_size)) refuse("are out of all range");

  std::array runs{shape.rows, shape.pixels, shape.numbers};
  std::ranges::sort(runs, {}, [](const Run& run) { return std::abs(run.stride); });
  std::int64_t taken = shape.number_size;
  for (const Run& run : runs) {
    if (run.count > 1 && std::abs(run.stride) < taken) refuse("make pixels share their bytes");
    taken += run.reach();
  }
}

/// Where the planes follow each other in one block, from the first one's pitch. Returns where each starts, and the end.
std::array<std::int64_t, 4> lay_out_in_turn(const indwell_image& image, std::span<PlaneShape> shapes) {
  PlaneShape& luma = shapes[0];
  const bool halved = shapes.size() == 3 && format_of(image.format).shift_x == 1;
  set_row_pitch(luma, static_cast<std::int64_t>(image.row_pitch), std::max(luma.row_size(), shapes[1].row_size()));
  if (luma.rows.stride < 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "with a negative row pitch, each plane needs its own address: set `chroma`");
  }
  auto next =
      image.chroma_offset != 0 ? static_cast<std::int64_t>(image.chroma_offset) : luma.rows.count * luma.rows.stride;
  if (next < luma.size() || image.chroma_offset > kLargestStride) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the {} cannot start at byte {}: the Y plane takes {}", shapes[1].name,
         image.chroma_offset, luma.size());
  }
  std::array<std::int64_t, 4> starts{};
  for (std::size_t i = 1; i < shapes.size(); ++i) {
    PlaneShape& shape = shapes[i];
    shape.rows.stride = halved ? (luma.rows.stride / shape.number_size + 1) / 2 * shape.number_size : luma.rows.stride;
    starts.at(i) = next;
    starts.back() = next + shape.size();
    next += shape.rows.count * shape.rows.stride;
  }
  return starts;
}

PlaneMemory in_texture(const Texture& texture, const indwell_plane& plane, const Format& format, PlaneShape& shape) {
  if (plane.buffer != nullptr || plane.data != nullptr) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`texture` is set, and so is `buffer` or `data`");
  }
  const indwell_texture_info& info = texture.info();
  const cuda::TextureFormat& texels = cuda::texture_format(info.format);
  if (texels.channel_size != shape.number_size || std::cmp_not_equal(texture.row_bytes(), shape.row_size()) ||
      info.height != shape.rows.count) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH,
         "as {}, the {} has {} rows of {} bytes, made of {}-byte numbers, and its texture is {}x{} of {}", format.name,
         shape.name, shape.rows.count, shape.row_size(), shape.number_size, info.width, info.height, texels.name);
  }
  shape.rows.stride = static_cast<std::int64_t>(texture.memory().size != 0 ? info.row_pitch : texture.row_bytes());
  if (!is_usable(shape.rows.stride, shape.number_size)) set_row_pitch(shape, shape.rows.stride, shape.row_size());
  return {texture.memory(), &texture};
}

/// A texture has its own size, and its own format unless that is to be read as YUV.
indwell_image as_texture_has_it(indwell_image image, const Texture& texture) {
  const indwell_texture_info& info = texture.info();
  const cuda::TextureFormat& texels = cuda::texture_format(info.format);
  image.width = info.width;
  image.height = info.height;
  image.pixel_pitch = image.channel_pitch = 0;
  if (image.format >= INDWELL_PIXELS_NV12 && image.format <= INDWELL_PIXELS_UYVY) return image;
  if (texels.pixels == INDWELL_PIXELS_UNDEFINED) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "a texture of {} is no picture by itself. Give it as a plane of YUV",
         texels.name);
  }
  image.format = texels.pixels;
  image.yuv = INDWELL_YUV_BT601;
  return image;
}

void check_planes_given(const indwell_image& image, const Format& format) {
  const std::size_t given = 1 + std::ranges::count_if(image.chroma, is_set);
  const bool in_turn = given == 1 && image.texture == nullptr;
  if (!in_turn && (given != format.planes() || (given == 2 && !is_set(image.chroma[0])))) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} has {}, and {} given", format.name,
         std::array{"one plane", "two planes, Y and UV", "three planes, Y, U and V"}.at(format.planes() - 1),
         std::array{"one is", "two are", "three are"}.at(given - 1));
  }
  if (format.is_yuv() && (image.pixel_pitch != 0 || image.channel_pitch != 0)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} takes no `pixel_pitch` or `channel_pitch`", format.name);
  }
}

/// From where the planes' first pixels are, to where Y, U and V are.
void set_origins(Pictures& frame, const Format& format, std::span<const PlaneShape> shapes) {
  Surface& surface = frame.surface;
  surface.row_stride = shapes[0].rows.stride;
  surface.pixel_stride = shapes[0].pixels.stride;
  surface.channel_stride = shapes[0].numbers.stride;
  if (!format.is_yuv()) return;
  const PlaneShape& u = shapes[frame.plane_of(1)];
  surface.chroma.u_row_stride = u.rows.stride;
  surface.chroma.v_row_stride = shapes.back().rows.stride;
  surface.chroma.pixel_stride = static_cast<std::int32_t>(u.pixels.stride);
  auto& [y_at, u_at, v_at] = frame.origins;
  if (format.chroma == Arrangement::kPairs) v_at = u_at + u.number_size;
  if (format.planes() > 1) return;
  surface.pixel_stride = 2;
  u_at = y_at + (format.chroma == Arrangement::kAfterLuma ? 1 : 0);
  v_at = u_at + 2;
  y_at += format.chroma == Arrangement::kAfterLuma ? 0 : 1;
  // The last pair then has a Y that is no pixel's.
  if (surface.width % 2 != 0) frame.planes[0].row_size = frame.planes[0].pitch = 0;
}

}  // namespace

Pictures frame_of(const indwell_image& given, const std::array<const Texture*, 3>& textures,
                  const ReadBytes& read_bytes) {
  const indwell_image image = textures[0] != nullptr ? as_texture_has_it(given, *textures[0]) : given;
  const Format& format = format_of(image.format);
  check_sides(image.width, image.height, "image");
  check_planes_given(image, format);
  Pictures frame{{.width = static_cast<std::int32_t>(image.width),
                  .height = static_cast<std::int32_t>(image.height),
                  .channels = format.channels,
                  .sample = format.sample,
                  .blue_first = format.blue_first,
                  .chroma = chroma_of(format, image.yuv, image.siting)},
                 {},
                 format.planes()};
  if (textures[0] != nullptr && !format.is_yuv()) frame.surface.texels = textures[0]->texels();

  const std::array<indwell_plane, 3> planes{
      {{image.buffer, image.data, image.texture, image.offset, image.size, static_cast<std::int64_t>(image.row_pitch)},
       image.chroma[0],
       image.chroma[1]}};
  std::array<PlaneShape, 3> all_shapes{};
  const std::span shapes(all_shapes.data(), frame.plane_count);
  for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = dense_shape(format, frame.surface, i);
  if (shapes.size() > 1 && !is_set(planes[1])) {
    const auto starts = lay_out_in_turn(image, shapes);
    const Buffer block = read_bytes(planes[0], 0, starts.back());
    for (std::size_t i = 0; i < shapes.size(); ++i) frame.planes.at(i) = {block.slice(starts.at(i), shapes[i].size())};
  } else {
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      PlaneShape& shape = shapes[i];
      if (textures.at(i) != nullptr) {
        frame.planes.at(i) = in_texture(*textures.at(i), planes.at(i), format, shape);
        continue;
      }
      if (image.pixel_pitch != 0 || image.channel_pitch != 0) {
        set_pitches(shape, image);
      } else {
        set_row_pitch(shape, planes.at(i).row_pitch, shape.row_size());
      }
      try {
        frame.planes.at(i) = {read_bytes(planes.at(i), shape.before(), shape.size())};
      } catch (const Error& error) {
        throw Error(
            error.code(),
            iw::format("the {} of {}x{} {}, with a row pitch of {}: {}", shapes.size() > 1 ? shape.name : "pixels",
                       image.width, image.height, format.name, shape.rows.stride, error.what()),
            error.bytes_needed(), error.bytes_held());
      }
    }
  }

  for (std::size_t i = 0; i < shapes.size(); ++i) {
    PlaneShape& shape = shapes[i];
    PlaneMemory& memory = frame.planes.at(i);
    check_aligned(memory.bytes, shape.number_size, shape.name.c_str());
    if (shape.row_size() == shape.filled_row()) {
      memory.row_size = shape.row_size();
      memory.pitch = std::max(std::abs(shape.rows.stride), shape.row_size());
    } else if (shape.size() == shape.rows.count * shape.filled_row()) {
      memory.row_size = memory.pitch = shape.size();
    }
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      if (overlap(memory, frame.planes.at(earlier))) {
        fail(INDWELL_ERROR_OVERLAP, "the {} and the {} overlap in memory", shapes[earlier].name, shape.name);
      }
    }
    if (image.bottom_up == INDWELL_ON) shape.rows.stride = -shape.rows.stride;
    frame.origins.at(i) = shape.before();
  }
  set_origins(frame, format, shapes);
  return frame;
}

}  // namespace iw::image
