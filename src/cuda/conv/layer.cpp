#include "cuda/conv/layer.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace iw::cuda::conv {
namespace {

// Kernels count pixels in 31 bits, and tiles overhang.
constexpr std::int64_t kMostPixels = (std::int64_t{1} << 31) - (1 << 20);
constexpr std::int64_t kLongestSide = std::int64_t{1} << 30;

Size checked(const Size& size) {
  const double pixels = static_cast<double>(size.images) * size.height * size.width;
  if (pixels > kMostPixels || std::max({size.images, size.height, size.width}) > kLongestSide) {
    fail(INDWELL_ERROR_RUN_FAILED, "{} images of {}x{} are too many pixels for a fused operator; turn fusion off",
         size.images, size.height, size.width);
  }
  return size;
}

Size broadcast(const Size& a, const Size& b) {
  const auto along = [&](std::int64_t i, std::int64_t j) {
    if (i != j && i != 1 && j != 1) {
      fail(INDWELL_ERROR_RUN_FAILED, "cannot broadcast {} images of {}x{} against {} of {}x{}", a.images, a.height,
           a.width, b.images, b.height, b.width);
    }
    return i == 1 ? j : i;
  };
  return checked({along(a.images, b.images), along(a.height, b.height), along(a.width, b.width)});
}

Size term_size(const Term& term, std::span<const Size> inputs) {
  Size size = inputs[term.value.input];
  if (term.gate.present()) size = broadcast(size, inputs[term.gate.input]);
  return checked({size.images, size.height * term.up_y, size.width * term.up_x});
}

std::int64_t window_positions(const Layer& layer, const Axis& axis, std::int64_t size) {
  const bool pool = layer.kind == Kind::kMaxPool || layer.kind == Kind::kAveragePool;
  const std::int64_t room = size + axis.pad_begin + axis.pad_end - axis.reach();
  std::int64_t positions = 0;
  if (layer.transposed) {
    positions = (size - 1) * axis.stride + axis.reach() - axis.pad_begin - axis.pad_end;
  } else if (layer.padding != Padding::kGiven) {
    positions = divide_up<std::int64_t>(size, axis.stride);
  } else if (layer.round_up) {
    positions = (room > 0 ? room + axis.stride - 1 : room) / axis.stride + 1;
    if ((positions - 1) * axis.stride >= size + axis.pad_begin) --positions;
  } else if (pool || room >= 0) {
    positions = room / axis.stride + 1;  // ONNX Runtime lets a pool overhang a small input
  }
  if (size == 0 || positions < (pool ? 0 : 1)) {
    fail(INDWELL_ERROR_RUN_FAILED, "an input {} long is too small for a window of {}", size, axis.reach());
  }
  return positions;
}

}  // namespace

Dimensions dimensions_of(const Layer& layer, const Format& format, const Size& size) {
  if (format.planar) return {size.images, format.channels, size.height, size.width};
  return {size.images, size.height, size.width, layer.padded(format.channels)};
}

Size size_of(const Layer& layer, const Format& format, std::span<const std::int64_t> dimensions) {
  if (dimensions.size() != 4) {
    fail(INDWELL_ERROR_RUN_FAILED, "a 2-D convolution needs an input of rank 4, not {}", dimensions.size());
  }
  const std::int64_t channels = dimensions[format.planar ? 1 : 3];
  if (channels != (format.planar ? format.channels : layer.padded(format.channels))) {
    fail(INDWELL_ERROR_RUN_FAILED, "the input has {} channels, but the weights are for {}", channels, format.channels);
  }
  return checked({dimensions[0], dimensions[format.planar ? 2 : 1], dimensions[format.planar ? 3 : 2]});
}

Size own_size(const Layer& layer, std::span<const Size> inputs) {
  const Size size = term_size(layer.terms.front(), inputs);
  switch (layer.kind) {
    case Kind::kMap:
      for (const Term& term : layer.terms) {
        if (const Size other = term_size(term, inputs); other != size) {
          fail(INDWELL_ERROR_RUN_FAILED, "cannot concatenate {} images of {}x{} with {} of {}x{}", size.images,
               size.height, size.width, other.images, other.height, other.width);
        }
      }
      return size;
    case Kind::kMean:
    case Kind::kPooledConvolution:
      if (size.height == 0 || size.width == 0) fail(INDWELL_ERROR_RUN_FAILED, "cannot average an empty image");
      return {size.images, 1, 1};
    case Kind::kBilinear:
      return checked({size.images, size.height * layer.y.scale, size.width * layer.x.scale});
    default:
      return checked(
          {size.images, window_positions(layer, layer.y, size.height), window_positions(layer, layer.x, size.width)});
  }
}

Size output_size(const Layer& layer, std::span<const Size> inputs) {
  const Size own = own_size(layer, inputs);
  return layer.residual.value.present() ? broadcast(own, term_size(layer.residual, inputs)) : own;
}

Slide slide_along(const Layer& layer, const Axis& axis, std::int64_t size) {
  Slide slide{static_cast<int>(size), axis.kernel, axis.stride, axis.dilation, axis.pad_begin};
  if (layer.padding != Padding::kGiven) {
    const std::int64_t covered = (window_positions(layer, axis, size) - 1) * axis.stride + axis.reach();
    const int total = static_cast<int>(std::max<std::int64_t>(covered - size, 0));
    slide.pad = layer.padding == Padding::kSameUpper ? total / 2 : total - total / 2;
  }
  return slide;
}

}  // namespace iw::cuda::conv
