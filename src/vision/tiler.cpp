#include "vision/tiler.hpp"

#include <algorithm>
#include <utility>

#include "core/element_type.hpp"
#include "image/operations.hpp"
#include "image/staging.hpp"
#include "vision/launches.hpp"

namespace iw::vision {
namespace {

using kernels::Fade;
using kernels::u32;

/// One picture of a tensor, from some place in it on.
struct Patch {
  std::byte* data;
  PixelKind kind;
  Pair whole;
  Pair from{};

  [[nodiscard]] Patch at(Pair place) const { return {data, kind, whole, place}; }
  [[nodiscard]] kernels::Pixels pixels() const {
    const std::int64_t pixel = kind.channels_last ? kind.channels : 1;
    return {data + (from[1] * whole[0] + from[0]) * pixel * (type_bits(kind.type) / 8), pixel, whole[0] * pixel,
            kind.channels_last ? 1 : whole[0] * whole[1]};
  }
};

Pair size_of(const Tensor& picture, const PixelKind& kind) {
  const auto shape = picture.shape->dimensions();
  return kind.channels_last ? Pair{shape[2], shape[1]} : Pair{shape[3], shape[2]};
}

Patch patch_of(const Tensor& picture, const PixelKind& kind) {
  return {picture.memory.data, kind, size_of(picture, kind)};
}

Pair minus(Pair a, Pair b) {
  return {a[0] - b[0], a[1] - b[1]};
}

void paste(Operation& operation, const Patch& target, const Patch& source, Pair size, Fade fade = Fade::kNone) {
  const Pair left = minus(source.whole, source.from);
  launch(operation, {target.pixels(), source.pixels(), static_cast<u32>(size[0]), static_cast<u32>(size[1]),
                     static_cast<u32>(source.kind.channels), static_cast<u32>(left[0] - 1),
                     static_cast<u32>(left[1] - 1), static_cast<kernels::Type>(source.kind.type), fade});
}

/// Fades a tile into what the one after it along the axis left in `seam`, and leaves its own for the one before.
void join(Operation& operation, const Side& side, std::int64_t index, std::size_t axis, const Patch& tile,
          const Patch& seam) {
  Pair size = tile.whole;
  size.at(axis) = seam.whole.at(axis);
  const auto band_at = [&](std::int64_t cut) {
    Pair place{};
    place.at(axis) = side.rules.in_output(side.cut(cut) - side.origin(index)) - size.at(axis);
    return tile.at(place);
  };
  if (index + 1 < side.count) paste(operation, band_at(index + 1), seam, size, axis == 0 ? Fade::kAcross : Fade::kDown);
  if (index > 0) paste(operation, seam, band_at(index), size);
}

void check_frames(const Tensor& tensor, const PixelKind& kind, Pair size, std::int64_t batch, const char* name) {
  if (tensor.type != kind.type) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "the {} holds {}, and the model's holds {}", name, type_name(tensor.type),
         type_name(kind.type));
  }
  const Shape wanted = kind.shape(size, batch);
  if (tensor.shape != wanted) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the {} has shape {}, and the tiler's has {}", name,
         tensor.shape ? to_text(tensor.shape->dimensions()) : "none", to_text(wanted.dimensions()));
  }
  image::check_aligned(tensor.memory, type_bits(kind.type) / 8, name);
}

void check_size(const image::Pictures& image, Pair size, const char* name) {
  if (Pair{image.surface.width, image.surface.height} != size) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the {} is {} by {} pixels, and the tiler's is {} by {}", name,
         image.surface.width, image.surface.height, size[0], size[1]);
  }
}

/// A part of a surface that the work can reach. For YUV it begins where a chroma sample does.
image::Pictures part_of(image::Surface surface, Pair begin, Pair size, const Device& device) {
  const auto at = [&](std::byte* plane, std::int64_t offset) {
    return image::PlaneMemory{{nullptr, plane + offset, 0, device.is_gpu() ? Space::kDevice : Space::kPageable}};
  };
  const auto& chroma = surface.chroma;
  const std::int64_t column = (begin[0] >> chroma.x.shift) * chroma.pixel_stride;
  const std::int64_t row = begin[1] >> chroma.y.shift;
  surface.width = static_cast<std::int32_t>(size[0]);
  surface.height = static_cast<std::int32_t>(size[1]);
  return {surface,
          {at(surface.data, begin[1] * surface.row_stride + begin[0] * surface.pixel_stride),
           at(chroma.u, row * chroma.u_row_stride + column), at(chroma.v, row * chroma.v_row_stride + column)},
          3};
}

/// The options that take this part of a picture pixel for pixel.
indwell_image_options for_part(const indwell_image_options& given, indwell_layout layout, Pair begin, Pair size) {
  const auto real = [](std::int64_t pixels) { return static_cast<float>(pixels); };
  indwell_image_options options{.layout = layout,
                                .order = given.order,
                                .crop = {real(begin[0]), real(begin[1]), real(size[0]), real(size[1])},
                                .clamp = given.clamp};
  std::ranges::copy(given.mean, options.mean);
  std::ranges::copy(given.scale, options.scale);
  return options;
}

indwell_tiler_options checked(indwell_tiler_options options, Pair frame) {
  if (std::min(frame[0], frame[1]) < 1 || std::max(frame[0], frame[1]) > INDWELL_MAX_IMAGE_SIDE) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the frame is {} pixels wide and {} high, and each must be from 1 to {}",
         frame[0], frame[1], int{INDWELL_MAX_IMAGE_SIDE});
  }
  if ((options.tile_width == 0) != (options.tile_height == 0)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "give both `tile_width` and `tile_height`, or neither");
  }
  if (constexpr u32 kLargest = 4096; options.multiple > kLargest) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`multiple` is {}, and the limit is {}", options.multiple, kLargest);
  }
  options.output = nullptr;  // the caller's, and read before this is kept
  return options;
}

}  // namespace

Tiler::Tiler(std::shared_ptr<Session> session, const Stream& stream, Pair frame, const indwell_tiler_options& options)
    : options_(checked(options, frame)),
      model_(std::move(session), options),
      rules_(discover_rules(model_, stream, frame, options_)),
      choice_(choose_tiles(model_, stream, rules_, options_)) {}

TileChoice Tiler::choice() const {
  const std::lock_guard lock(mutex_);
  return choice_;
}

indwell_tiler_info Tiler::info() const {
  const auto [grid, bytes] = choice();
  const auto& [across, down] = grid;
  const auto narrow = [](std::int64_t value) { return static_cast<u32>(value); };
  return {.memory = bytes,
          .output_width = narrow(rules_.in_output(frame())[0]),
          .output_height = narrow(rules_.in_output(frame())[1]),
          .output_channels = narrow(rules_.output.channels),
          .output_type = rules_.output.type,
          .tile_width = narrow(across.tile),
          .tile_height = narrow(down.tile),
          .columns = narrow(across.count),
          .rows = narrow(down.count),
          .overlap = narrow(across.rules.overlap),
          .blend = narrow(across.rules.blend),
          .multiple = narrow(across.rules.multiple),
          .layout = options_.layout};
}

void Tiler::cover_with(const Grid& grid, const Stream& stream, const Frames& frames) const {
  Operation operation(device(), &stream);
  const auto& [across, down] = grid;
  const PixelKind& kind = rules_.output;
  const Tensor input = model_.input().allocate(operation, {across.tile, down.tile});
  const Tensor output = kind.allocate(operation, rules_.in_output({across.tile, down.tile}));
  const Tensor beside = kind.allocate(operation, seam_size(grid, 0));
  const Tensor above = kind.allocate(operation, seam_size(grid, 1));
  const Patch made = patch_of(output, kind);
  for (std::int64_t row = down.count - 1; row >= 0; --row) {
    for (std::int64_t column = across.count - 1; column >= 0; --column) {
      const Pair origin{across.origin(column), down.origin(row)};
      frames.load(input, origin);
      model_.run(stream, input, output);
      join(operation, down, row, 1, made, patch_of(above, kind).at({column * made.whole[0], 0}));
      join(operation, across, column, 0, made, patch_of(beside, kind));
      frames.store(output, {rules_.in_output(origin), rules_.in_output({across.cut(column), down.cut(row)}),
                            rules_.in_output({across.cut(column + 1), down.cut(row + 1)})});
    }
  }
  operation.finish();
}

void Tiler::cover(const Stream& stream, const Frames& frames) {
  const Grid grid = choice().grid;
  try {
    return cover_with(grid, stream, frames);
  } catch (const Error& error) {
    if (error.code() != INDWELL_ERROR_OUT_OF_MEMORY || options_.tile_width != 0) throw;
  }
  const TileChoice smaller = choose_tiles(model_, stream, rules_, options_);
  {
    const std::lock_guard lock(mutex_);
    choice_ = smaller;
  }
  cover_with(smaller.grid, stream, frames);
}

void Tiler::run(Operation& operation, const Stream& stream, const Tensor& input, const Tensor& output) {
  const PixelKind& given = model_.input();
  const PixelKind& made = rules_.output;
  const Pair result = rules_.in_output(frame());
  const std::int64_t batch = input.shape && input.shape->rank() == 4 ? input.shape->dimensions()[0] : 1;
  check_frames(input, given, frame(), batch, "input");
  check_frames(output, made, result, batch, "output");
  if (input.memory.overlaps(output.memory)) fail(INDWELL_ERROR_OVERLAP, "the input and the output overlap in memory");

  const Buffer target = image::stage_target(operation, output.memory);
  const Buffer source = image::stage_source(operation, input.memory);
  for (std::int64_t item = 0; item < batch; ++item) {
    const Patch from{source.data + item * given.bytes(frame()), given, frame()};
    const Patch to{target.data + item * made.bytes(result), made, result};
    cover(stream, {[&](const Tensor& tile, Pair origin) {
                     paste(operation, patch_of(tile, given), from.at(origin), size_of(tile, given));
                   },
                   [&](const Tensor& tile, const Window& window) {
                     paste(operation, to.at(window.begin), patch_of(tile, made).at(minus(window.begin, window.origin)),
                           minus(window.end, window.begin));
                   }});
  }
  image::deliver(operation, output.memory, target);
}

void Tiler::run(Operation& operation, const Stream& stream, const image::Pictures& source,
                const image::Pictures& target, const indwell_image_options& source_options,
                const indwell_image_options& target_options) {
  check_size(source, frame(), "source");
  check_size(target, rules_.in_output(frame()), "target");
  if (source.overlaps(target)) fail(INDWELL_ERROR_OVERLAP, "the source and the target overlap in memory");
  image::Pictures in_rows = target;
  in_rows.surface.texels = 0;  // a part of a texture has no address, so the whole is made in memory and copied
  const auto made = image::Staged::target(operation, in_rows);
  const image::Pictures given = part_of(image::Staged::source(operation, source).surface(), {}, frame(), *device());

  const auto load = [&](const Tensor& tile, Pair origin) {
    image::image_to_tensor(operation, given, tile,
                           for_part(source_options, options_.layout, origin, size_of(tile, model_.input())));
  };
  const auto store = [&](const Tensor& tile, const Window& window) {
    // A part's first chroma samples lack the pixels before them, so it starts early, where a later tile will write.
    const Pair begin{std::max<std::int64_t>(window.begin[0] - 2, 0), std::max<std::int64_t>(window.begin[1] - 2, 0)};
    const Pair size = minus(window.end, begin);
    image::tensor_to_image(operation, tile, part_of(made.surface(), begin, size, *device()),
                           for_part(target_options, options_.layout, minus(begin, window.origin), size));
  };
  cover(stream, {load, store});
  made.deliver(operation);
}

}  // namespace iw::vision
