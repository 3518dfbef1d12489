// An image-to-image model over a frame of any size.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "indwell/c/tiles.h"
#include "indwell/cpp/image.hpp"
#include "indwell/cpp/session.hpp"

namespace indwell {

/// See indwell_tiler_options. Zero means the default.
struct TilerOptions {
  std::uint64_t memory = 0;
  std::uint32_t tile_width = 0;
  std::uint32_t tile_height = 0;
  std::uint32_t overlap = 0;
  std::uint32_t blend = 0;
  std::uint32_t multiple = 0;
  Layout layout = Layout::kNchw;
  std::string output{};
};

using TilerInfo = indwell_tiler_info;

class Tiler : public detail::Handle<indwell_tiler, indwell_tiler_retain, indwell_tiler_release> {
 public:
  using Handle::Handle;

  /// For frames of this size. Tries the model at a few sizes, and blocks.
  Tiler(const Session& session, const Stream& stream, std::uint32_t width, std::uint32_t height,
        const TilerOptions& options = {})
      : Handle(create(session, stream, width, height, options)) {}

  [[nodiscard]] TilerInfo info() const { return detail::query<TilerInfo>(indwell_tiler_get_info, handle()); }

  void run(const Stream& stream, const Tensor& input, const Tensor& output) const {
    check(indwell_tiler_run(handle(), stream.handle(), &input.native(), detail::target(output)));
  }
  /// Into a new tensor on the stream's device.
  [[nodiscard]] Tensor run(const Stream& stream, const Tensor& input) const {
    const TilerInfo made = info();
    const std::int64_t batch = input.shape().size() == 4 ? input.shape()[0] : 1;
    Tensor output = Tensor::allocate(stream, static_cast<Type>(made.output_type),
                                     made.layout == INDWELL_LAYOUT_NCHW
                                         ? Shape{batch, made.output_channels, made.output_height, made.output_width}
                                         : Shape{batch, made.output_height, made.output_width, made.output_channels});
    run(stream, input, output);
    return output;
  }
  /// From pixels to pixels. Unless it has its own, the target undoes the source's options.
  void run(const Stream& stream, const Image& source, const Image& target, const ImageOptions& source_options = {},
           const std::optional<ImageOptions>& target_options = {}) const {
    const indwell_image_options in = detail::to_native(source_options);
    const indwell_image_options out = detail::to_native(target_options.value_or(source_options));
    check(indwell_tiler_run_image(handle(), stream.handle(), &source.native(), detail::target(target), &in, &out));
  }

 private:
  static indwell_tiler* create(const Session& session, const Stream& stream, std::uint32_t width, std::uint32_t height,
                               const TilerOptions& options) {
    const indwell_tiler_options native{sizeof native,
                                       options.memory,
                                       options.tile_width,
                                       options.tile_height,
                                       options.overlap,
                                       options.blend,
                                       options.multiple,
                                       static_cast<indwell_layout>(options.layout),
                                       detail::null_if_empty(options.output)};
    return detail::make<indwell_tiler>(indwell_tiler_create, session.handle(), stream.handle(), width, height, &native);
  }
};

}  // namespace indwell
