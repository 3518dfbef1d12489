#include <algorithm>
#include <array>
#include <cmath>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

using kernels::as_float;
using kernels::Coordinates;
using kernels::Filter;
using kernels::Interpolation;
using kernels::Rounding;
using kernels::scalar_of;

Dim to_float(Dim integer) {
  return apply(Opcode::kCast, Type::kInt64, Type::kFloat, integer);
}

Dim in_floats(Opcode op, Dim a, Dim b) {
  return apply(op, Type::kFloat, Type::kFloat, a, b);
}

/// 0 unless it is a known whole number.
i64 whole_number(Dim scale) {
  const float value = scale.known() ? as_float(scale.value()) : 0;
  return value >= 1 && value <= 1024 && value == std::floor(value) ? static_cast<i64>(value) : 0;
}

Dim scaled_length(Dim length, Dim scale) {
  if (const i64 factor = whole_number(scale)) return length * factor;
  for (const int divisor : {2, 4, 8, 16, 32}) {
    if (scale == scalar_of(1.0F / static_cast<float>(divisor))) return quotient(length, divisor);
  }
  return apply(Opcode::kCast, Type::kFloat, Type::kInt64, in_floats(Opcode::kMul, to_float(length), scale));
}

Filter read_filter(const Call& call) {
  const int mode = call.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  if (call.opset < 11)
    return {mode == 0 ? Interpolation::kNearest : Interpolation::kLinear, Coordinates::kAsymmetric, Rounding::kFloor};
  return {mode == 3 ? Interpolation::kLinear : static_cast<Interpolation>(mode),
          call.choice<Coordinates>("coordinate_transformation_mode",
                                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          call.choice<Rounding>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          call.flag("antialias") && mode != 0,
          call.flag("exclude_outside") && mode != 0,
          call.real("cubic_coeff_a", -0.75F)};
}

/// Whether a whole scale just repeats each element.
bool repeats(const Filter& filter) {
  if (filter.interpolation != Interpolation::kNearest) return false;
  if (filter.coordinates <= Coordinates::kPytorchHalfPixel) return filter.rounding <= Rounding::kHalfUp;
  return filter.rounding == Rounding::kFloor &&
         (filter.coordinates == Coordinates::kAsymmetric || filter.coordinates == Coordinates::kTfHalfPixel);
}

struct Resizing {
  std::vector<Stretch> stretches;  // for each axis
  Dims dims;
};

void fit_sizes(const Call& call, const Axes& axes, const Dims& sizes, Resizing& resizing) {
  const Dims& from = call.input(0).dims();
  const int policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::optional<Dim> common;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    // Exporters give the batch and the channels again, perhaps by another route.
    const bool leading = axis < 2 && from.size() > 2 && !sizes[i].depends_on_data() && !from[axis].depends_on_data();
    const Dim size = leading && call.graph.sizes->assume_equal(from[axis], sizes[i]) ? from[axis] : sizes[i];
    const auto factor = exact_quotient(size, from[axis]);
    const Dim scale = size == from[axis]          ? scalar_of(1.0F)
                      : factor && factor->known() ? to_float(*factor)
                                                  : in_floats(Opcode::kDiv, to_float(size), to_float(from[axis]));
    resizing.dims[axis] = size;
    resizing.stretches[axis].scale = scale;
    common = common ? in_floats(policy == 1 ? Opcode::kMin : Opcode::kMax, *common, scale) : scale;
  }
  for (std::size_t i = 0; policy != 0 && i < axes.size(); ++i) {
    const Dim length =
        in_floats(Opcode::kAdd, in_floats(Opcode::kMul, to_float(from[axes[i]]), *common), scalar_of(0.5F));
    resizing.dims[axes[i]] = apply(Opcode::kCast, Type::kFloat, Type::kInt64, length);
    resizing.stretches[axes[i]].scale = *common;
  }
}

Resizing read_resizing(const Call& call, const Filter& filter) {
  const Ref x = call.input(0);
  const Axes axes =
      call.find("axes") != nullptr ? checked_axes(call.integers("axes"), x.rank()) : axes_between(0, x.rank());
  Resizing resizing{{}, x.dims()};
  for (int axis = 0; axis < x.rank(); ++axis)
    resizing.stretches.push_back({axis, scalar_of(1.0F), scalar_of(0.0F), scalar_of(1.0F)});
  if (filter.coordinates == Coordinates::kCrop) {
    const Dims crop = call.host(1, Type::kFloat);
    if (crop.size() != 2 * axes.size()) invalid("its roi has {} numbers for {} axes", crop.size(), axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      resizing.stretches[axes[i]].start = crop[i];
      resizing.stretches[axes[i]].end = crop[axes.size() + i];
    }
  }
  const std::size_t at = call.opset < 11 ? 1 : 2;
  Dims scales = call.has_input(at) ? call.host(at, Type::kFloat) : Dims();
  for (const float scale : call.reals("scales")) scales.emplace_back(scalar_of(scale));
  const Dims sizes = call.has_input(3) ? call.host(3) : Dims();
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty())) {
    invalid("it has {} scales and {} sizes for {} axes", scales.size(), sizes.size(), axes.size());
  }
  if (!sizes.empty()) fit_sizes(call, axes, sizes, resizing);
  for (std::size_t i = 0; i < scales.size(); ++i) {
    call.graph.require(apply(Opcode::kLess, Type::kFloat, Type::kBool, scalar_of(0.0F), scales[i]),
                       "its scales must be above zero");
    const bool leading = axes[i] < 2 && x.rank() > 2;
    const Dim scale =
        leading ? call.graph.sizes->choose(equal(scales[i], scalar_of(1.0F)), true, scalar_of(1.0F), scales[i])
                : scales[i];
    resizing.stretches[axes[i]].scale = scale;
    resizing.dims[axes[i]] = scaled_length(x.dim(axes[i]), scale);
  }
  return resizing;
}

Results resize(const Call& call) {
  Ref x = call.input(0, 1);
  const Type type = x.type();
  Filter filter = read_filter(call);
  const auto [all, dims] = read_resizing(call, filter);
  std::vector<Stretch> stretches;
  for (const Stretch& stretch : all) {
    if (stretch.scale == scalar_of(1.0F) && stretch.start == scalar_of(0.0F) && stretch.end == scalar_of(1.0F))
      continue;
    call.graph.require(either(less(0, x.dim(stretch.axis)), equal(product(dims), 0)), "cannot resize {} to {}",
                       {x.dims(), dims});
    stretches.push_back(stretch);
    // Before opset 11, ONNX Runtime rounds up when it shrinks.
    if (call.opset < 11 && stretch.scale.known() && as_float(stretch.scale.value()) < 1)
      filter.rounding = Rounding::kCeil;
  }
  if (stretches.empty()) return x;

  if (repeats(filter) &&
      std::ranges::all_of(stretches, [](const Stretch& each) { return whole_number(each.scale) != 0; })) {
    Dims spread = x.dims();
    for (auto each = stretches.rbegin(); each != stretches.rend(); ++each) {
      x = unsqueeze(x, each->axis + 1);
      spread.insert(spread.begin() + each->axis + 1, whole_number(each->scale));
    }
    return reshape(broadcast_to(x, spread), dims);
  }
  const bool plain =
      filter.interpolation != Interpolation::kCubic && !filter.antialias && filter.coordinates != Coordinates::kCrop;
  if (plain && x.rank() == 4 && stretches.front().axis >= 2 && (type == Type::kFloat || type == Type::kHalf) &&
      filter.coordinates != Coordinates::kTfHalfPixel) {
    return call.graph.add(Resize{filter, {all[2], all[3]}}, {x}, type, dims);
  }
  if (filter.interpolation != Interpolation::kNearest)
    x = cast(type == Type::kDouble ? as_kernel_real(x) : x, Type::kFloat);
  for (const Stretch& stretch : stretches) {
    Dims next = x.dims();
    next[stretch.axis] = dims[stretch.axis];
    x = call.graph.add(Resize{filter, {stretch}, call.real("extrapolation_value", 0)}, {x}, x.type(), std::move(next));
  }
  if (!is_real(type) && is_real(x.type()) && (filter.antialias || filter.interpolation == Interpolation::kCubic)) {
    x = map(Opcode::kRound, x);
    if (bytes_of(type) == 1) x = type == Type::kInt8 ? clamp(x, -128, 127) : clamp(x, 0, 255);
  }
  return cast(x, type);
}

Results grid_sample(const Call& call) {
  const Ref x = as_kernel_real(call.input(0, 4));
  const Ref grid = as_kernel_real(call.input(1, x.rank(), x.rank()));
  const int axes = x.rank() - 2;
  if (axes > kernels::kMostGridAxes) uncovered("the engine samples over three axes at most");
  Dims dims = grid.dims();
  dims.front() = x.dim(0);
  dims.back() = axes;
  const Ref checked = with_dims(grid, dims, "its grid is {}, and should be {}");
  constexpr std::array kModes{Interpolation::kLinear, Interpolation::kLinear, Interpolation::kNearest,
                              Interpolation::kCubic, Interpolation::kCubic};
  const GridSample op{kModes.at(call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
                      call.choice<kernels::Border>("padding_mode", {"zeros", "border", "reflection"}),
                      call.flag("align_corners")};
  return cast(sampled(x, checked, op), call.input(0).type());
}

Results affine_grid(const Call& call) {
  const Dims size = call.host(1);
  const int axes = static_cast<int>(size.size()) - 2;
  if (axes != 2 && axes != 3) invalid("its size has {} numbers, and needs 4 or 5", size.size());
  const Ref theta = with_dims(widen(call.input(0)), {size[0], axes, axes + 1}, "its theta is {}, and should be {}");
  const auto column = [&](int index) { return regroup(pick(theta, 2, index), 1, 1, Dims(axes, 1)); };
  Ref grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {  // x first
    const Dim length = size[size.size() - 1 - axis];
    const Ref twice = cast(indices(call.graph, length, axis + 1), theta.type()) * 2.0;
    const auto real = [&](Dim count) { return cast(integer(call.graph, count), theta.type()); };
    const Ref place = call.flag("align_corners") ? twice / real(maximum(length - 1, 1)) : (twice + 1.0) / real(length);
    grid = grid + (place + -1.0) * column(axis);
  }
  return cast(grid, call.input(0).type());
}

Results roi_align(const Call& call) {
  const Ref x = as_kernel_real(call.input(0, 4, 4));
  const Dim count = call.input(1, 2, 2).dim(0);
  const Ref regions = with_dims(cast(call.input(1), Type::kFloat), {count, 4});
  const Ref images = with_dims(cast(call.index_input(2), Type::kInt64), {count});
  const i64 samples = call.integer("sampling_ratio", 0);
  if (samples < 0 || samples > 4096) invalid("its sampling_ratio is {}", samples);
  call.graph.require(less(0, x.dim(2) * x.dim(3)), "cannot sample {}", {x.dims()});
  const RoiAlign op{
      static_cast<int>(samples), call.real("spatial_scale", 1),
      call.opset >= 16 && call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0,
      call.choice("mode", {"avg", "max"}) == 1};
  const Dims dims{count, x.dim(1), call.count("output_height", 1), call.count("output_width", 1)};
  return cast(call.graph.add(op, {x, regions, images}, Type::kFloat, dims), call.input(0).type());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Resize", resize, 0b1110},
    {"Upsample", resize, 0b10},
    {"GridSample", grid_sample},
    {"AffineGrid", affine_grid, 0b10},
    {"RoiAlign", roi_align},
    {"com.microsoft::GridSample", grid_sample},
});

}  // namespace

Ref sampled(Ref x, Ref grid, const GridSample& op) {
  Dims dims = grid.dims();
  dims.pop_back();
  dims.insert(dims.begin() + 1, x.dim(1));
  x.graph().require(either(less(0, x.count()), equal(product(dims), 0)), "cannot sample {}", {x.dims()});
  return x.graph().add(op, {x, grid}, x.type(), std::move(dims));
}

Family resample_operators() {
  return kOperators;
}

}  // namespace iw::ops
