// What is bound by memory: depthwise convolutions, pools, means of images, and products of one pixel an image.

#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/conv/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(conv, IW_CONV_KERNELS, false);

// The input of a pooled convolution is kept in shared memory.
constexpr i64 kMostPooledChannels = 8192;

/// Gives a block a compact patch of a few channels, so that L1 serves the overlap between windows.
Walk walk_in_patches(i64 images, i64 height, i64 width, i64 channels) {
  const i64 vectors = channels / 4;
  return walk_over(images, height, width, channels, vectors < 16 ? vectors : 8,
                   divide_up(height, divide_up<i64>(height, 4)));
}

struct StripKernel {
  Kernel kernel;
  int rows;
};

std::optional<StripKernel> strip_kernel(const WindowArguments& a, bool two_rows) {
  const Slide &y = a.y, &x = a.x;
  const auto suits = [&a](const Slide& slide) {
    return (slide.dilation == 1 || slide.stride == 1) && slide.dilation < 256 && a.pitch < (1U << 20U);
  };
  if (a.pooling != Pooling::kWeighted || !suits(y) || !suits(x)) return {};
  const int square = y.kernel == x.kernel ? x.kernel : 0;
  if (square == 3 && x.stride == 1 && two_rows) return StripKernel{Kernel::depthwise_3_1_2_f32, 2};
  if (square == 5 && x.stride == 1 && two_rows) return StripKernel{Kernel::depthwise_5_1_2_f32, 2};
  if (square == 3 && x.stride == 1) return StripKernel{Kernel::depthwise_3_1_1_f32, 1};
  if (square == 3 && x.stride == 2) return StripKernel{Kernel::depthwise_3_2_1_f32, 1};
  if (square == 5 && x.stride == 1) return StripKernel{Kernel::depthwise_5_1_1_f32, 1};
  if (square == 5 && x.stride == 2) return StripKernel{Kernel::depthwise_5_2_1_f32, 1};
  if (square == 7 && x.stride == 1) return StripKernel{Kernel::depthwise_7_1_1_f32, 1};
  if (x.kernel > 1 && x.stride == 1) return StripKernel{Kernel::depthwise_f32, 1};
  return {};
}

Slide slide_of(const Emitter& emitter, i64 size, const ir::Window& window) {
  return slide(size, window, emitter(window.pad), emitter(window.pad_end));
}

void emit_window(Emitter& emitter) {
  const auto& op = emitter.op<ir::Pool>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  const i64 channels = padded_length(x.dims[3], x.type);
  WindowArguments a{.input = x.data,
                    .weights = emitter.input(1).as<float>(),
                    .bias = emitter.input(2).as<float>(),
                    .pitch = pitch_in(x),
                    .channels = static_cast<u32>(channels),
                    .y = slide_of(emitter, x.dims[1], op.windows[0]),
                    .x = slide_of(emitter, x.dims[2], op.windows[1]),
                    .pooling = op.pooling,
                    .epilogue = emitter.epilogue()};
  emitter.reads_early({1, 2});
  const bool busy = y.dims[0] * y.dims[1] * y.dims[2] * channels > i64{emitter.limits().multiprocessors} * 10000;
  if (const auto strips = strip_kernel(a, a.y.stride == 1 && y.dims[1] > 1 && busy)) {
    const auto strips_along = [](i64 size, i64 count, i64 gap) { return divide_up(size, count * gap) * gap; };
    a.gap_y = divisor(a.y.dilation);
    a.gap_x = divisor(a.x.dilation);
    a.walk = walk_in_patches(y.dims[0], strips_along(y.dims[1], strips->rows, a.y.dilation),
                             strips_along(y.dims[2], kDepthwiseStrip, a.x.dilation), channels);
    return emitter.launch(kModule, for_type(strips->kernel, x.type), blocks_for(a.walk.items, kDepthwiseThreads), a);
  }
  a.walk = walk_in_patches(y.dims[0], y.dims[1], y.dims[2], channels);
  emitter.launch(kModule, for_type(Kernel::window_f32, x.type), blocks_for(a.walk.items), a);
}

void emit_any_pool(Emitter& emitter) {
  const auto& op = emitter.op<ir::Pool>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  PoolArguments a{.input = x.data,
                  .output = y.data,
                  .indices = emitter.step.outputs.size() > 1 ? emitter.output(1).as<i64>() : nullptr,
                  .count = y.count(),
                  .type = x.type,
                  .pooling = op.pooling,
                  .column_major = op.column_major};
  for (int axis = 0; axis < kMostPoolAxes; ++axis) {
    const int own = axis - kMostPoolAxes + x.rank;
    a.slides[axis] = own < 2 ? Slide{1} : slide_of(emitter, x.dims[own], op.windows[own - 2]);
    a.positions[axis] = own < 2 ? 1 : static_cast<int>(y.dims[own]);
  }
  emitter.launch(kModule, Kernel::pool_any, striding(a.count), a);
}

/// Images as rows of pixels.
struct Pixels {
  const void* data;
  Type type;
  u32 pitch;
  u32 channels;
  u32 images;
  u32 count;  // in each image
};

void launch_mean(Emitter& emitter, const Pixels& input, u32 parts, const Epilogue& epilogue) {
  const MeanArguments a{input.data,     input.pitch, input.channels, input.count, divide_up(input.count, parts),
                        divisor(parts), epilogue};
  const cuda::Extent grid{input.images * parts, divide_up<u32>(input.channels, 4 * kMeanLanes)};
  emitter.launch(kModule, for_type(Kernel::mean_f32, input.type),
                 {grid, {kBlockThreads}, kBlockThreads / 32 * kMeanLanes * 16}, a);
}

/// The input, or a few pixels with the same mean if one block would take long to add it up.
Pixels shrink_for_one_block(Emitter& emitter, bool takes_all_channels) {
  constexpr i64 kBlockVectors = 16 * kBlockThreads;
  const Tensor x = emitter.input(0);
  const Pixels whole{x.data,
                     x.type,
                     pitch_in(x),
                     static_cast<u32>(padded_length(x.dims[3], x.type)),
                     static_cast<u32>(x.dims[0]),
                     static_cast<u32>(x.dims[1] * x.dims[2])};
  const i64 vectors = whole.channels / 4;
  if (whole.count <= 1 || whole.count * (takes_all_channels ? vectors : kMeanLanes) <= kBlockVectors) return whole;
  const i64 blocks = whole.images * divide_up<i64>(vectors, kMeanLanes);
  const auto parts = static_cast<u32>(std::min(divide_up<i64>(2 * emitter.limits().multiprocessors, blocks),
                                               divide_up<i64>(whole.count, kBlockThreads)));
  // The parts are floats, since a part's share of the mean may be more than a half can hold.
  void* const means = emitter.workspace(u64{whole.images} * parts * whole.channels * sizeof(float));
  launch_mean(emitter, whole, parts, epilogue_into(means, Type::kFloat, 1, parts, whole.channels));
  return {means, Type::kFloat, whole.channels, whole.channels, whole.images, parts};
}

void emit_mean(Emitter& emitter) {
  launch_mean(emitter, shrink_for_one_block(emitter, false), 1, emitter.epilogue());
}

void emit_pooled_convolution(Emitter& emitter) {
  const Pixels input = shrink_for_one_block(emitter, true);
  const u32 vectors = input.channels / 4;
  const auto channels = static_cast<u32>(padded_length(emitter.output().dims[3], emitter.step.inputs[0].type));
  const u32 slices = std::clamp(kBlockThreads / vectors, 1U, std::max(divide_up(input.count, 8U), 1U));
  const u32 blocks = divide_up<u32>(channels, kBlockThreads / 32 * 4);
  const Tensor weights = emitter.input(1);
  const DenseArguments a{input.data,      weights.data,      emitter.input(2).as<float>(),
                         input.pitch,     pitch_in(weights), channels,
                         input.count,     divisor(vectors),  slices,
                         divisor(blocks), emitter.epilogue()};
  emitter.reads_early({1, 2});
  emitter.launch(kModule,
                 input.type == weights.type ? for_type(Kernel::dense_f32, input.type) : Kernel::dense_of_parts_f16,
                 {{counted(1.0 * input.images * blocks)}, {kBlockThreads}, slices * vectors * 16}, a);
}

constexpr Form kDepthwiseForm{"depthwise convolution", &kModule, emit_window, true};
constexpr Form kPoolForm{"pool", &kModule, emit_window, true};
constexpr Form kAnyPoolForm{"pool", &kModule, emit_any_pool};
constexpr Form kMeanForm{"pool", &kModule, emit_mean, true};
constexpr Form kPooledForm{"pooled convolution", &kModule, emit_pooled_convolution, true};

bool is_float_or_half(Ref x) {
  return x.type() == Type::kFloat || x.type() == Type::kHalf;
}

/// Whether `mean` is of whole images that are already channels-last.
bool is_image_mean(Lowering& to, Ref mean) {
  const auto* const op = mean.made_by<ir::Reduce>();
  if (op == nullptr || op->reduction != Reduction::kMean || op->axes != Axes{2, 3} || mean.rank() != 4) return false;
  const Ref x = mean.input(0);
  return is_float_or_half(x) && x.type() == mean.type() && x.dim(1).known() && x.dim(1).value() < (1 << 20) &&
         pitch_of(permuted(to.read(x), {0, 2, 3, 1}), to.sizes());
}

}  // namespace

bool lower_as_window(Lowering& to, const Node& node, const ir::Conv& op) {
  const Ref x = node.inputs[0];
  const Ref weights = node.inputs[1];
  const Ref y = node.outputs[0];
  if (op.transposed) return false;
  if (weights.dim(1) == 1 && weights.dim(2) == 1) {
    const Access taps =
        permuted(to.as_reshaped(to.read(weights), {weights.dim(0), weights.dim(3), weights.dim(4)}), {1, 2, 0});
    std::vector<Access> inputs{to.read_image(x), to.as_padded_floats(taps, x.type()),
                               to.as_padded_floats(to.read(node.inputs[2]), x.type())};
    to.add({&kDepthwiseForm, ir::Pool{{op.y, op.x}, Pooling::kWeighted}, std::move(inputs), {to.place_image(y)}});
    return true;
  }
  const bool one_pixel =
      x.dim(2) == 1 && x.dim(3) == 1 && y.dim(2) == 1 && y.dim(3) == 1 && op.y.pad == 0 && op.x.pad == 0;
  if (!one_pixel || weights.dim(0) != 1 || op.y.kernel != 1 || op.x.kernel != 1 ||
      weights.dim(2).value() > kMostPooledChannels)
    return false;
  const bool pools = x->readers == 1 && is_image_mean(to, x) && x->producer->when == node.when;
  Step step{&kPooledForm,
            op,
            {to.read_image(pools ? x.input(0) : x),
             to.as_rows(to.as_reshaped(to.read(weights), {1, 1, weights.dim(1), weights.dim(2)})),
             to.as_padded_floats(to.read(node.inputs[2]), x.type())},
            {to.place_image(y)}};
  if (pools) step.origins = x->producer->origins;
  step.origins.insert(step.origins.end(), node.origins.begin(), node.origins.end());
  to.add(std::move(step));
  return true;
}

bool lower_as_mean(Lowering& to, const Node& node, const ir::Reduce& op) {
  if (!is_image_mean(to, node.outputs[0])) return false;
  to.add({&kMeanForm, op, {to.read_image(node.inputs[0])}, {to.place_image(node.outputs[0])}});
  return true;
}

void lower(Lowering& to, const Node& node, const ir::Pool& op) {
  const Ref x = node.inputs[0];
  const bool wide = x.dim(1).known() && x.dim(1).value() >= 3;
  if (x.rank() == 4 && is_float_or_half(x) && node.outputs.size() == 1 && op.pooling != Pooling::kWeighted && wide) {
    return to.add({&kPoolForm, op, {to.read_image(x), {}, {}}, {to.place_image(node.outputs[0])}});
  }
  Step step{&kAnyPoolForm, op, {to.as_dense(to.read(x))}};
  for (const Ref output : node.outputs) step.outputs.push_back(to.place_densely(output));
  to.add(std::move(step));
}

}  // namespace iw::engine
