// Pixels to tensors and back.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>
#include <type_traits>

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
  kNv12 = INDWELL_PIXELS_NV12
};

enum class Yuv : std::int32_t {
  kBt601 = INDWELL_YUV_BT601,
  kBt709 = INDWELL_YUV_BT709,
  kBt601Full = INDWELL_YUV_BT601_FULL,
  kBt709Full = INDWELL_YUV_BT709_FULL
};

/// See indwell_image. The pitch and the offset are in bytes.
struct PixelLayout {
  Pixels format = Pixels::kUndefined;
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::uint64_t row_pitch = 0;
  std::uint64_t chroma_offset = 0;
  Yuv yuv = Yuv::kBt601;
};

/// A view of pixels in a buffer or a texture, which it keeps alive, or in the caller's memory:
/// `Image(buffer, {Pixels::kRgba8, 1920, 1080})`.
class Image {
 public:
  template <typename T>
  Image(const Buffer<T>& buffer, const PixelLayout& layout) : Image(layout) {
    buffer_ = buffer.template as<std::byte>();
    native_.buffer = buffer_.handle();
  }
  Image(const Texture& texture) : Image(layout_of(texture.info())) {
    texture_ = texture;
    native_.texture = texture.handle();
  }
  /// Pageable host memory: a vector, an array or a span.
  template <std::ranges::contiguous_range Range>
  Image(Range&& pixels, const PixelLayout& layout) : Image(layout) {
    using Item = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
    native_.size = std::ranges::size(pixels) * sizeof(Item);
    native_.data = native_.size > 0 ? const_cast<std::remove_const_t<Item>*>(std::ranges::data(pixels)) : nullptr;
    native_.memory = INDWELL_MEMORY_HOST;
    writable_ = !std::is_const_v<Item> && std::ranges::borrowed_range<Range>;
  }
  /// Memory at a raw pointer, which must stay alive until the work queued on it is done.
  template <typename T>
  static Image at(Memory memory, T* data, const PixelLayout& layout) {
    Image image(layout);
    image.native_.data = const_cast<std::remove_const_t<T>*>(data);
    image.native_.memory = static_cast<indwell_memory_kind>(memory);
    image.writable_ = !std::is_const_v<T>;
    return image;
  }

  [[nodiscard]] std::uint32_t width() const noexcept { return native_.width; }
  [[nodiscard]] std::uint32_t height() const noexcept { return native_.height; }
  [[nodiscard]] Pixels format() const noexcept { return static_cast<Pixels>(native_.format); }
  /// False for a view of constant or temporary pixels.
  [[nodiscard]] bool writable() const noexcept { return writable_; }
  [[nodiscard]] const indwell_image& native() const noexcept { return native_; }

 private:
  static PixelLayout layout_of(const TextureInfo& info) {
    constexpr std::array kFormats{Pixels::kRgba8, Pixels::kBgra8, Pixels::kGray8, Pixels::kRgba16f, Pixels::kRgba32f};
    return {kFormats.at(static_cast<std::size_t>(info.format) - INDWELL_TEXTURE_RGBA8), info.width, info.height};
  }
  explicit Image(const PixelLayout& layout) noexcept {
    native_.struct_size = sizeof native_;
    native_.format = static_cast<indwell_pixel_format>(layout.format);
    native_.width = layout.width;
    native_.height = layout.height;
    native_.row_pitch = layout.row_pitch;
    native_.chroma_offset = layout.chroma_offset;
    native_.yuv = static_cast<indwell_yuv>(layout.yuv);
  }

  Buffer<> buffer_;
  Texture texture_;
  indwell_image native_{};
  bool writable_ = true;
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

namespace detail {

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

}  // namespace indwell
