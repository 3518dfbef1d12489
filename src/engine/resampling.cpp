#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/resample/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(resample, IW_RESAMPLE_KERNELS, false);

int length_of(i64 size) {
  return static_cast<int>(counted(2.0 * static_cast<double>(size)) / 2);
}

Ruler ruler_of(const Emitter& emitter, const ir::Stretch& stretch, i64 from, i64 to) {
  return {length_of(from), length_of(to), emitter.real(stretch.scale), emitter.real(stretch.start),
          emitter.real(stretch.end)};
}

void emit_image(Emitter& emitter) {
  const auto& op = emitter.op<ir::Resize>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  ResizeImageArguments a{.input = x.data,
                         .pitch = pitch_in(x),
                         .filter = op.filter,
                         .y = ruler_of(emitter, op.stretches[0], x.dims[1], y.dims[1]),
                         .x = ruler_of(emitter, op.stretches[1], x.dims[2], y.dims[2]),
                         .channels = static_cast<u32>(padded_length(x.dims[3], x.type)),
                         .epilogue = emitter.epilogue()};
  const i64 multiprocessors = emitter.limits().multiprocessors;
  if (y.dims[3] <= 4 && y.dims[0] * y.dims[1] * y.dims[2] >= multiprocessors * 1024) {
    const i64 vectors = divide_up(a.epilogue.padded, 4U);
    a.walk = walk_over(y.dims[0], divide_up<i64>(y.dims[1], kResizeStrip), y.dims[2], 4 * vectors, vectors, 1);
    return emitter.launch(kModule, for_type(Kernel::resize_strips_f32, x.type), blocks_for(a.walk.items), a);
  }
  // A thread finds its taps once, for as many vectors as leave the GPU enough threads.
  const i64 each = std::clamp<i64>(y.count() / (multiprocessors * 8192), 2, 8);
  const i64 lanes = divide_up<i64>(a.channels / 4, each / 2 * 2);
  a.walk = walk_over(y.dims[0], y.dims[1], y.dims[2], 4 * lanes, y.strides[3] > 1 ? 1 : lanes, 1);
  emitter.launch(kModule, for_type(Kernel::resize_image_f32, x.type), blocks_for(a.walk.items), a);
}

void emit_axis(Emitter& emitter) {
  const auto& op = emitter.op<ir::Resize>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  const int along = op.stretches[0].axis;
  Iteration<3> work;
  for (int axis = 0; axis < y.rank; ++axis)
    work.add(y.dims[axis], {y.strides[axis], axis == along ? 0 : x.strides[axis], axis == along ? 1 : 0});
  work.simplify();
  const ResizeAxisArguments a{
      x.data,     y.data, x.strides[along], op.filter, ruler_of(emitter, op.stretches[0], x.dims[along], y.dims[along]),
      op.outside, y.type, work.finish()};
  emitter.launch(kModule, Kernel::resize_any, striding(a.space.count), a);
}

void emit_grid(Emitter& emitter) {
  const auto& op = emitter.op<ir::GridSample>();
  const Tensor x = emitter.input(0);
  const Tensor grid = emitter.input(1);
  const Tensor y = emitter.output();
  const int last = x.rank - 1;
  GridArguments a{.input = x.data,
                  .grid = grid.data,
                  .output = y.data,
                  .grid_step = grid.strides[last],
                  .interpolation = op.interpolation,
                  .border = op.border,
                  .aligns_corners = op.aligns_corners,
                  .in_pixels = op.in_pixels,
                  .type = x.type,
                  .grid_type = grid.type};
  Iteration<3> work;
  work.add(y.dims[0], {y.strides[0], x.strides[0], grid.strides[0]});
  // A thread's channels share its taps. Where they are adjacent and many, a warp's loads matter more.
  for (const int count : {2, 3, 4, y.strides[1] == 1 ? 1 : 8}) {
    if (y.dims[1] % count == 0 && (y.strides[1] != 1 || y.dims[1] <= 4)) a.channels = std::max(a.channels, count);
  }
  a.input_step = x.strides[1];
  a.output_step = y.strides[1];
  work.add(y.dims[1] / a.channels, {y.strides[1] * a.channels, x.strides[1] * a.channels, 0});
  for (int axis = 2; axis <= last; ++axis) {
    work.add(y.dims[axis], {y.strides[axis], 0, grid.strides[axis - 1]});
    a.sizes[last - axis] = length_of(x.dims[axis]);
    a.strides[last - axis] = x.strides[axis];
  }
  work.simplify();
  a.space = work.finish();
  emitter.launch(
      kModule,
      variant(x.rank == 4 ? Kernel::grid_2_nearest : Kernel::grid_3_nearest, static_cast<int>(op.interpolation)),
      striding(a.space.count), a);
}

void emit_regions(Emitter& emitter) {
  const auto& op = emitter.op<ir::RoiAlign>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  RoiArguments a{.input = x.data,
                 .regions = emitter.input(1).as<float>(),
                 .images = emitter.input(2).as<i64>(),
                 .output = y.as<float>(),
                 .count = y.count(),
                 .height = length_of(y.dims[2]),
                 .width = length_of(y.dims[3]),
                 .samples = op.samples,
                 .scale = op.scale,
                 .half_pixel = op.half_pixel,
                 .takes_max = op.takes_max,
                 .type = x.type,
                 .fault = emitter.fault()};
  for (int axis = 0; axis < 4; ++axis) {
    a.strides[axis] = x.strides[axis];
    a.sizes[axis] = length_of(x.dims[axis]);
  }
  emitter.launch(kModule, Kernel::roi_align, striding(a.count), a);
}

void emit_fourier(Emitter& emitter) {
  const bool inverse = emitter.op<ir::Fourier>().inverse;
  const Tensor x = emitter.input(0);
  FourierArguments a{
      .input = x.as<float>(), .count = x.count() / 2, .length = x.dims[x.rank - 2], .sign = inverse ? 1.0F : -1.0F};
  std::vector<i64> radices;
  i64 rest = a.length;
  for (i64 factor = 2; factor * factor <= rest; ++factor) {
    for (; rest % factor == 0; rest /= factor) {
      // Small factors join, since a launch costs as much as several terms.
      if (!radices.empty() && radices.back() * factor <= 8) {
        radices.back() *= factor;
      } else {
        radices.push_back(factor);
      }
    }
  }
  if (rest > 1 || radices.empty()) radices.push_back(rest);
  auto* const spare = reinterpret_cast<float*>(emitter.workspace(radices.size() > 1 ? x.count() * sizeof(float) : 0));
  for (std::size_t left = radices.size(); left > 0; --left) {
    a.output = left % 2 == 1 ? emitter.output().as<float>() : spare;
    a.radix = radices[left - 1];
    if (left == 1 && inverse) a.scale = 1 / static_cast<float>(a.length);
    emitter.launch(kModule, Kernel::fourier, striding(a.count), a);
    a.input = a.output;
    a.done *= a.radix;
  }
}

constexpr Form kImageForm{"resize", &kModule, emit_image, true};
constexpr Form kAxisForm{"resize", &kModule, emit_axis};
constexpr Form kGridForm{"grid sample", &kModule, emit_grid};
constexpr Form kRegionsForm{"region alignment", &kModule, emit_regions};
constexpr Form kFourierForm{"Fourier transform", &kModule, emit_fourier};

}  // namespace

void lower(Lowering& to, const Node& node, const ir::Resize& op) {
  const Ref y = node.outputs[0];
  if (op.stretches.size() == 2) {
    // Padding would be most of a mask or a flow, and only the kernels of images want it.
    const bool pads = to.is_read_as_image(y) || 2 * y.dim(1).most() > chunk_elements(y.type());
    return to.add({&kImageForm, op, {to.read_image(node.inputs[0])}, {to.place_image(y, pads)}});
  }
  const Access x = to.read(node.inputs[0]);
  to.add({&kAxisForm, op, {x}, {to.place(y, order_of(x, to.sizes()))}});
}

void lower(Lowering& to, const Node& node, const ir::GridSample& op) {
  const Access x = to.read(node.inputs[0]);
  to.add({&kGridForm, op, {x, to.read(node.inputs[1])}, {to.place(node.outputs[0], order_of(x, to.sizes()))}});
}

void lower(Lowering& to, const Node& node, const ir::RoiAlign& op) {
  to.add({&kRegionsForm,
          op,
          {to.read(node.inputs[0]), to.as_dense(to.read(node.inputs[1])), to.as_dense(to.read(node.inputs[2]))},
          {to.place_densely(node.outputs[0])}});
}

void lower(Lowering& to, const Node& node, const ir::Fourier& op) {
  to.add({&kFourierForm, op, {to.as_dense(to.read(node.inputs[0]))}, {to.place_densely(node.outputs[0])}});
}

}  // namespace iw::engine
