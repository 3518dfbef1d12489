// Pixels to tensors and back.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <ranges>
#include <type_traits>
#include <vector>

#include "indwell/c/image.h"
#include "indwell/cpp/graphics.hpp"
#include "indwell/cpp/tensor.hpp"

namespace indwell {

enum class Pixels : std::int32_t {
  kUndefined = INDWELL_PIXELS_UNDEFINED,
  kGray8 = INDWELL_PIXELS_GRAY8,
  kRgb8 = INDWELL_PIXELS_RGB8,
  kBgr8 = INDWELL_PIXELS_BGR8,
  kRgba8 = INDWELL_PIXELS_RGBA8,
  kBgra8 = INDWELL_PIXELS_BGRA8,
  kRgba16f = INDWELL_PIXELS_RGBA16F,
  kRgba32f = INDWELL_PIXELS_RGBA32F,
  kNv12 = INDWELL_PIXELS_NV12,
  kP010 = INDWELL_PIXELS_P010,
  kP016 = INDWELL_PIXELS_P016,
  kI420 = INDWELL_PIXELS_I420,
  kI422 = INDWELL_PIXELS_I422,
  kI444 = INDWELL_PIXELS_I444,
  kI010 = INDWELL_PIXELS_I010,
  kI210 = INDWELL_PIXELS_I210,
  kI410 = INDWELL_PIXELS_I410,
  kI416 = INDWELL_PIXELS_I416,
  kYuyv = INDWELL_PIXELS_YUYV,
  kUyvy = INDWELL_PIXELS_UYVY,
  kGray16 = INDWELL_PIXELS_GRAY16,
  kGray16f = INDWELL_PIXELS_GRAY16F,
  kGray32f = INDWELL_PIXELS_GRAY32F,
  kRgb16 = INDWELL_PIXELS_RGB16,
  kRgb16f = INDWELL_PIXELS_RGB16F,
  kRgb32f = INDWELL_PIXELS_RGB32F,
  kBgr32f = INDWELL_PIXELS_BGR32F,
  kRgba16 = INDWELL_PIXELS_RGBA16,
  kRgb10a2 = INDWELL_PIXELS_RGB10A2,
  kBgr10a2 = INDWELL_PIXELS_BGR10A2
};

enum class Yuv : std::int32_t {
  kBt601 = INDWELL_YUV_BT601,
  kBt709 = INDWELL_YUV_BT709,
  kBt601Full = INDWELL_YUV_BT601_FULL,
  kBt709Full = INDWELL_YUV_BT709_FULL,
  kBt2020 = INDWELL_YUV_BT2020,
  kBt2020Full = INDWELL_YUV_BT2020_FULL
};

enum class Siting : std::int32_t {
  kBlock = INDWELL_SITING_BLOCK,
  kLeft = INDWELL_SITING_LEFT,
  kCenter = INDWELL_SITING_CENTER,
  kTopLeft = INDWELL_SITING_TOP_LEFT
};

/// See indwell_image. The pitches and the offset are in bytes.
struct PixelLayout {
  Pixels format = Pixels::kUndefined;
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::uint64_t row_pitch = 0;
  std::uint64_t chroma_offset = 0;
  Yuv yuv = Yuv::kBt601;
  Siting siting = Siting::kBlock;
  bool bottom_up = false;
  std::int64_t pixel_pitch = 0;
  std::int64_t channel_pitch = 0;
};

/// The rows of one plane, in a buffer or a texture, which it keeps alive, or in the caller's memory. The pitch is in
/// bytes, and may be negative. So is `offset`, which leads to the top left pixel.
class Plane {
 public:
  Plane() = default;
  template <typename T>
  Plane(const Buffer<T>& buffer, std::int64_t row_pitch = 0, std::uint64_t offset = 0)
      : buffer_(buffer.template as<std::byte>()) {
    native_.buffer = buffer_.handle();
    native_.offset = offset;
    native_.row_pitch = row_pitch;
  }
  Plane(const Texture& texture) : texture_(texture) { native_.texture = texture.handle(); }
  /// Pageable host memory: a vector, an array or a span.
  template <std::ranges::contiguous_range Range>
  Plane(Range&& pixels, std::int64_t row_pitch = 0) : memory_(Memory::kHost) {
    using Item = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
    native_.size = std::ranges::size(pixels) * sizeof(Item);
    native_.data = native_.size > 0 ? const_cast<std::remove_const_t<Item>*>(std::ranges::data(pixels)) : nullptr;
    native_.row_pitch = row_pitch;
    writable_ = !std::is_const_v<Item> && std::ranges::borrowed_range<Range>;
  }
  /// Memory at a raw pointer, which must stay alive until the work queued on it is done.
  template <typename T>
  static Plane at(Memory memory, T* data, std::int64_t row_pitch = 0) {
    Plane plane;
    plane.native_.data = const_cast<std::remove_const_t<T>*>(data);
    plane.native_.row_pitch = row_pitch;
    plane.memory_ = memory;
    plane.writable_ = !std::is_const_v<T>;
    return plane;
  }

 private:
  friend class Image;

  Buffer<> buffer_;
  Texture texture_;
  indwell_plane native_{};
  std::optional<Memory> memory_;  // of a raw pointer
  bool writable_ = true;
};

/// A view of pixels in buffers or textures, which it keeps alive, or in the caller's memory:
/// `Image(buffer, {Pixels::kRgba8, 1920, 1080})`.
class Image {
 public:
  template <typename T>
  Image(const Buffer<T>& buffer, const PixelLayout& layout) : Image(layout, Plane(buffer)) {}
  Image(const Texture& texture) : Image(texture, {}) {}
  /// The texture has its own size. The layout may say `bottom_up`, or name the YUV format that it holds.
  Image(const Texture& texture, const PixelLayout& layout) : Image(layout, Plane(texture)) {}
  /// Pageable host memory: a vector, an array or a span.
  template <std::ranges::contiguous_range Range>
  Image(Range&& pixels, const PixelLayout& layout) : Image(layout, Plane(std::forward<Range>(pixels))) {}
  /// Memory at a raw pointer, which must stay alive until the work queued on it is done.
  template <typename T>
  static Image at(Memory memory, T* data, const PixelLayout& layout) {
    return {layout, Plane::at(memory, data)};
  }
  /// Planes that each have their own address and pitch: Y and UV, or Y, U and V.
  static Image of_planes(List<Plane> planes, const PixelLayout& layout) {
    if (planes.empty() || planes.size() > 3) {
      throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "an image has 1 to 3 planes, not " + std::to_string(planes.size()));
    }
    Image image(layout, planes[0]);
    std::optional<Memory> memory = planes[0].memory_;
    for (std::size_t i = 1; i < planes.size(); ++i) {
      if (!memory) memory = planes[i].memory_;
      if (planes[i].memory_ && planes[i].memory_ != memory) {
        throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "an image's planes cannot point to different kinds of memory");
      }
      image.planes_.at(i) = planes[i];
      image.native_.chroma[i - 1] = planes[i].native_;
    }
    image.native_.memory = static_cast<indwell_memory_kind>(memory.value_or(Memory::kDevice));
    return image;
  }

  [[nodiscard]] std::uint32_t width() const noexcept { return native_.width; }
  [[nodiscard]] std::uint32_t height() const noexcept { return native_.height; }
  [[nodiscard]] Pixels format() const noexcept { return static_cast<Pixels>(native_.format); }
  /// False for a view of constant or temporary pixels.
  [[nodiscard]] bool writable() const noexcept { return std::ranges::all_of(planes_, &Plane::writable_); }
  [[nodiscard]] const indwell_image& native() const noexcept { return native_; }

 private:
  Image(PixelLayout layout, const Plane& first) : planes_{first, {}, {}} {
    if (first.texture_) {
      using enum Pixels;
      constexpr std::array kFormats{kRgba8,   kBgra8,  kGray8,   kRgba16f, kRgba32f,   kRgba16,
                                    kRgb10a2, kGray16, kGray16f, kGray32f, kUndefined, kUndefined};
      const TextureInfo info = first.texture_.info();
      if (layout.format == kUndefined) layout.format = kFormats.at(static_cast<std::size_t>(info.format) - 1);
      layout.width = info.width;
      layout.height = info.height;
    }
    const indwell_plane& plane = first.native_;
    native_.struct_size = sizeof native_;
    native_.buffer = plane.buffer;
    native_.data = plane.data;
    native_.texture = plane.texture;
    native_.offset = plane.offset;
    native_.size = plane.size;
    native_.row_pitch = plane.row_pitch != 0 ? static_cast<std::uint64_t>(plane.row_pitch) : layout.row_pitch;
    native_.chroma_offset = layout.chroma_offset;
    native_.width = layout.width;
    native_.height = layout.height;
    native_.format = static_cast<indwell_pixel_format>(layout.format);
    native_.memory = static_cast<indwell_memory_kind>(first.memory_.value_or(Memory::kDevice));
    native_.yuv = static_cast<indwell_yuv>(layout.yuv);
    native_.pixel_pitch = layout.pixel_pitch;
    native_.channel_pitch = layout.channel_pitch;
    native_.siting = static_cast<indwell_siting>(layout.siting);
    native_.bottom_up = detail::to_switch(layout.bottom_up);
  }

  std::array<Plane, 3> planes_;
  indwell_image native_{};
};

enum class Filter : std::int32_t {
  kBilinear = INDWELL_FILTER_BILINEAR,
  kNearest = INDWELL_FILTER_NEAREST,
  kAntialiased = INDWELL_FILTER_ANTIALIASED,
  kBicubic = INDWELL_FILTER_BICUBIC
};

enum class Fit : std::int32_t {
  kStretch = INDWELL_FIT_STRETCH,
  kLetterbox = INDWELL_FIT_LETTERBOX,
  kLetterboxTopLeft = INDWELL_FIT_LETTERBOX_TOP_LEFT,
  kCover = INDWELL_FIT_COVER
};

enum class Layout : std::int32_t { kNchw = INDWELL_LAYOUT_NCHW, kNhwc = INDWELL_LAYOUT_NHWC };
enum class ChannelOrder : std::int32_t { kRgb = INDWELL_ORDER_RGB, kBgr = INDWELL_ORDER_BGR };

using Point = indwell_point;
using Rect = indwell_rect;

/// A number for each channel, `{0.485F, 0.456F, 0.406F}`, or one for them all.
struct PerChannel : std::array<float, 4> {
  constexpr PerChannel() noexcept : array{} {}
  constexpr PerChannel(float all) noexcept : array{all, all, all, all} {}
  constexpr PerChannel(float first, float second, float third = 0, float fourth = 0) noexcept
      : array{first, second, third, fourth} {}
  constexpr PerChannel(const std::array<float, 4>& each) noexcept : array(each) {}
};

/// See indwell_image_options.
struct ImageOptions {
  Layout layout = Layout::kNchw;
  ChannelOrder order = ChannelOrder::kRgb;
  PerChannel mean{};
  PerChannel scale{};
  Filter filter = Filter::kBilinear;
  Fit fit = Fit::kStretch;
  Rect crop{};
  PerChannel pad{};
  std::uint64_t batch_index = 0;
  bool clamp = false;
};

struct Mapping {
  Point scale{};
  Point offset{};
  /// The part of the target that is not padding.
  Rect content{};

  [[nodiscard]] Point to_source(Point target) const noexcept {
    return {target.x * scale.x + offset.x, target.y * scale.y + offset.y};
  }
};

/// See indwell_crop.
struct Crop {
  std::array<Point, 4> corners{};
  std::uint32_t width = 0;
  std::uint32_t height = 0;

  static Crop of(const Rect& rect) noexcept {
    const float right = rect.x + rect.width;
    const float bottom = rect.y + rect.height;
    return {{{{rect.x, rect.y}, {right, rect.y}, {right, bottom}, {rect.x, bottom}}}};
  }
};
static_assert(sizeof(Crop) == sizeof(indwell_crop));

enum class BlendMode : std::int32_t {
  kBackground = INDWELL_BLEND_BACKGROUND,
  kOverlay = INDWELL_BLEND_OVERLAY,
  kCutOut = INDWELL_BLEND_CUT_OUT
};

/// See indwell_blend_options.
struct BlendOptions {
  BlendMode mode = BlendMode::kBackground;
  /// The other picture: an image of the frame's size, or else this colour.
  std::optional<Image> other{};
  PerChannel color{};
  float transparency = 0;
  Filter filter = Filter::kBilinear;
  Rect crop{};
  std::uint64_t batch_index = 0;
};

namespace detail {

inline std::vector<indwell_image> to_native(List<Image> images) {
  std::vector<indwell_image> natives;
  natives.reserve(images.size());
  for (const Image& image : images) natives.push_back(image.native());
  return natives;
}

inline indwell_image_options to_native(const ImageOptions& options) noexcept {
  indwell_image_options native{};
  native.struct_size = sizeof native;
  native.layout = static_cast<indwell_layout>(options.layout);
  native.order = static_cast<indwell_channel_order>(options.order);
  std::copy(options.mean.begin(), options.mean.end(), native.mean);
  std::copy(options.scale.begin(), options.scale.end(), native.scale);
  native.filter = static_cast<indwell_filter>(options.filter);
  native.fit = static_cast<indwell_fit>(options.fit);
  native.crop = options.crop;
  std::copy(options.pad.begin(), options.pad.end(), native.pad);
  native.batch_index = options.batch_index;
  native.clamp = to_switch(options.clamp);
  return native;
}

}  // namespace detail

inline Mapping image_to_tensor(const Stream& stream, const Image& image, const Tensor& tensor,
                               const ImageOptions& options = {}) {
  const indwell_image_options native = detail::to_native(options);
  const auto mapping = detail::query<indwell_mapping>(indwell_image_to_tensor, stream.handle(), &image.native(),
                                                      detail::target(tensor), &native);
  return {mapping.scale, mapping.offset, mapping.content};
}

/// One image for each item of the batch, whatever their sizes and formats. Items left over are padding.
inline std::vector<Mapping> images_to_tensor(const Stream& stream, List<Image> images, const Tensor& tensor,
                                             const ImageOptions& options = {}) {
  const indwell_image_options native = detail::to_native(options);
  std::vector<indwell_mapping> made(images.size(), {sizeof(indwell_mapping), {}, {}, {}});
  check(indwell_images_to_tensor(stream.handle(), detail::to_native(images).data(), images.size(),
                                 sizeof(indwell_image), detail::target(tensor), &native, made.data()));
  std::vector<Mapping> mappings;
  mappings.reserve(made.size());
  for (const indwell_mapping& each : made) mappings.push_back({each.scale, each.offset, each.content});
  return mappings;
}

/// Undoes the options' mean and scale, so the same options serve both ways.
inline Mapping tensor_to_image(const Stream& stream, const Tensor& tensor, const Image& image,
                               const ImageOptions& options = {}) {
  const indwell_image_options native = detail::to_native(options);
  const auto mapping = detail::query<indwell_mapping>(indwell_tensor_to_image, stream.handle(), &tensor.native(),
                                                      detail::target(image), &native);
  return {mapping.scale, mapping.offset, mapping.content};
}

/// One crop for each item of the batch. Items left over are padding.
inline void crops_to_tensor(const Stream& stream, const Image& image, List<Crop> crops, const Tensor& tensor,
                            const ImageOptions& options = {}) {
  const indwell_image_options native = detail::to_native(options);
  check(indwell_crops_to_tensor(stream.handle(), &image.native(), reinterpret_cast<const indwell_crop*>(crops.data()),
                                crops.size(), sizeof(Crop), detail::target(tensor), &native));
}

/// Crops whose boxes, and their counts for each image, are read on the device. See indwell_boxes_to_tensor.
inline void boxes_to_tensor(const Stream& stream, List<Image> images, const Tensor& boxes,
                            const std::optional<Tensor>& counts, const Tensor& tensor,
                            const ImageOptions& options = {}) {
  const indwell_image_options native = detail::to_native(options);
  check(indwell_boxes_to_tensor(stream.handle(), detail::to_native(images).data(), images.size(), sizeof(indwell_image),
                                &boxes.native(), counts ? &counts->native() : nullptr, detail::target(tensor),
                                &native));
}

/// Mixes the frame with another picture through a mask or matte of any size. `target` may be the frame itself.
inline void blend(const Stream& stream, const Image& frame, const Tensor& matte, const Image& target,
                  const BlendOptions& options = {}) {
  const indwell_blend_options native{sizeof(indwell_blend_options),
                                     static_cast<indwell_blend_mode>(options.mode),
                                     static_cast<indwell_filter>(options.filter),
                                     options.crop,
                                     options.batch_index,
                                     {options.color[0], options.color[1], options.color[2]},
                                     options.transparency};
  check(indwell_blend(stream.handle(), &frame.native(), &matte.native(),
                      options.other ? &options.other->native() : nullptr, detail::target(target), &native));
}

}  // namespace indwell
