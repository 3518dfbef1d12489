#include <cmath>
#include <tuple>

#include "core/error.hpp"
#include "cuda/image/launches.hpp"
#include "image/conversions.hpp"
#include "image/cpu/pictures.hpp"
#include "image/formats.hpp"
#include "image/operations.hpp"
#include "image/regions.hpp"
#include "image/staging.hpp"

namespace iw::image {
namespace {

using cuda::image::Chroma;
using cuda::image::ChromaAxis;
using cuda::image::Layer;

bool sampled_alike(const Surface& one, const Surface& other) {
  const auto alike = [](const ChromaAxis& a, const ChromaAxis& b) { return a.shift == b.shift && a.after == b.after; };
  return one.is_yuv() == other.is_yuv() && alike(one.chroma.x, other.chroma.x) && alike(one.chroma.y, other.chroma.y);
}

/// Whether each pixel of the one lies on the same pixel of the other.
bool coincide(const Pictures& one, const Pictures& other) {
  const auto layout = [](const Pictures& each) {
    const Surface& s = each.surface;
    return std::tuple(s.row_stride, s.pixel_stride, s.channel_stride, s.sample, s.chroma.u_row_stride,
                      s.chroma.v_row_stride, each.plane_count, each.origins);
  };
  const auto same = [](const PlaneMemory& a, const PlaneMemory& b) {
    return a.bytes.data == b.bytes.data && a.texture == b.texture;
  };
  return layout(one) == layout(other) && sampled_alike(one.surface, other.surface) &&
         std::ranges::equal(one.planes, other.planes, same);
}

void check_layer(const Pictures& layer, const Pictures& target, const char* name) {
  const Surface& given = layer.surface;
  if (given.width != target.surface.width || given.height != target.surface.height) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "{} is {}x{}, and the target is {}x{}. Only the matte is resized", name,
         given.width, given.height, target.surface.width, target.surface.height);
  }
  if (layer.overlaps(target) && !coincide(layer, target)) {
    fail(INDWELL_ERROR_OVERLAP, "{} and the target overlap in memory, and are not the same image", name);
  }
}

/// Chroma that is sampled as the target's is needs no filter and no bounds. So what the matte leaves alone keeps its
/// codes, and no thread reads what another writes.
void keep_samples(Chroma& chroma) {
  chroma.x = {chroma.x.shift, 0, 0, false};
  chroma.y = {chroma.y.shift, 0, 0, false};
  chroma.decoding.darkest = 0;
  chroma.decoding.unbounded = true;
}

Layer layer_of(const Surface& surface, const Surface& target) {
  const bool floats_to_yuv = target.is_yuv() && holds_floats(surface);
  return {surface, conversion_between(surface, {}, target, {}, floats_to_yuv)};
}

Color color_of(const Surface& target, const indwell_blend_options& options) {
  const auto& [red, green, blue] = options.color;
  const float unit = unit_of(target);
  for (const float channel : options.color) {
    if (holds_floats(target) ? !std::isfinite(channel) : !(channel >= 0 && channel <= 1)) {
      fail(INDWELL_ERROR_INVALID_ARGUMENT, "`color` is ({}, {}, {}), and each must be from 0 to 1", red, green, blue);
    }
  }
  return Color{target.channels == 1 ? cuda::image::gray_of(red, green, blue) : red, green, blue, 1} * unit;
}

}  // namespace

void blend(Operation& operation, const Pictures& frame, const Tensor& matte, const std::optional<Pictures>& other,
           const Pictures& target, const indwell_blend_options& options) {
  const bool cut_out = options.mode == INDWELL_BLEND_CUT_OUT;
  if (cut_out && (target.surface.channels != 4 || other)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "a cut-out needs a target with alpha, and takes no other picture");
  }
  if (!(options.transparency >= 0 && options.transparency <= 1)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`transparency` is {}, and must be from 0 to 1", options.transparency);
  }
  check_layer(frame, target, "the frame");
  if (other) check_layer(*other, target, "the other picture");
  const Pictures mask = matte_of(matte, options.batch_index);
  if (mask.overlaps(target)) fail(INDWELL_ERROR_OVERLAP, "the matte and the target overlap in memory");

  const float opacity = 1 - options.transparency;
  const bool overlay = options.mode == INDWELL_BLEND_OVERLAY;
  cuda::image::Blending job{
      .color = color_of(target.surface, options),
      .region = resize_region(mask.surface, target.surface, {.filter = options.filter, .crop = options.crop}),
      .share = {1 / unit_of(mask.surface), overlay ? opacity : -opacity, overlay ? 0 : opacity},
      .cut_out = cut_out};
  job.matte = Staged::source(operation, mask).surface();
  job.frame = layer_of(Staged::source(operation, frame).surface(), target.surface);
  if (other) job.other = layer_of(Staged::source(operation, *other).surface(), target.surface);
  const Staged staged = Staged::target(operation, target);
  job.target = staged.surface();
  for (Layer* layer : {&job.frame, &job.other}) {
    if (!target.surface.is_yuv() || !sampled_alike(layer->surface, target.surface)) continue;
    keep_samples(layer->surface.chroma);
    keep_samples(job.target.chroma);
  }

  if (operation.device()->is_gpu()) {
    operation.note_work();
    cuda::image::launch_blending(*operation.device()->context(), operation.native(), job);
  } else {
    cpu::blend(job);
  }
  staged.deliver(operation);
}

}  // namespace iw::image
