#include "cuda/conv/schedule.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/error.hpp"
#include "cuda/conv/pack.hpp"
#include "cuda/conv/tiling.hpp"

namespace iw::cuda::conv {
namespace {

using u32 = std::uint32_t;

u32 item_count(double count) {
  if (count >= (1U << 31U) - (1U << 16U)) {
    fail(INDWELL_ERROR_RUN_FAILED, "a tensor is too large for a fused operator; turn fusion off");
  }
  return static_cast<u32>(count);
}

/// `size` counts threads, which may each make several pixels.
Walk walk_over(const Size& size, int channels, int lanes, int band) {
  const int vectors = channels / 4;
  const std::int64_t bands = divide_up<std::int64_t>(size.height, band);
  const double items = static_cast<double>(divide_up(vectors, lanes) * lanes) * size.images * bands * band * size.width;
  return {item_count(items), static_cast<u32>(vectors), divisor(lanes), divisor(band), divisor(size.width),
          divisor(bands),    divisor(size.images)};
}

/// Gives a block a compact patch of a few channels, so that L1 serves the overlap between windows.
Walk walk_in_patches(const Size& size, int channels) {
  const int vectors = channels / 4;
  const int lanes = vectors < 16 ? vectors : 8;
  const auto band = divide_up<std::int64_t>(size.height, divide_up<std::int64_t>(size.height, 4));
  return walk_over(size, channels, lanes, static_cast<int>(band));
}

LaunchShape blocks_for(u32 items, u32 threads) {
  return {{divide_up(items, threads)}, {threads}};
}

Source source_at(const void* data, int pitch, const Size& size, const Term& term) {
  const auto stride = [](std::int64_t length, std::int64_t pixels) {
    return static_cast<u32>(length == 1 ? 0 : pixels);
  };
  return {data,
          static_cast<u32>(pitch),
          stride(size.images, size.height * size.width),
          stride(size.height, size.width),
          stride(size.width, 1),
          divisor(term.up_y),
          divisor(term.up_x)};
}

class Scheduler {
 public:
  Scheduler(const Layer& layer, const Tensors& tensors, Queue& queue)
      : layer_(layer),
        tensors_(tensors),
        queue_(queue),
        input_(source(layer.terms.front().value, {})),
        input_size_(tensors.sizes[layer.terms.front().value.input]),
        pitch_(layer.padded(layer.output.channels)) {}

  void run() {
    const Size size = output_size(layer_, tensors_.sizes);
    if (size.pixels() == 0) return;
    Epilogue epilogue = plain_epilogue(tensors_.output, size, layer_.output.channels);
    epilogue.planar = layer_.output.planar;
    epilogue.activation = layer_.activation;
    epilogue.slopes = constant(layer_.slopes_at);
    epilogue.residual_first = layer_.residual_first;
    epilogue.residual = source(layer_.residual.value, layer_.residual);
    const Size own = own_size(layer_, tensors_.sizes);
    if (own == size || layer_.kind == Kind::kMap) return compute(size, epilogue);

    // The residual is larger than this layer's own result, which is spread over it in a second pass.
    const Epilogue first = scratch_epilogue(own, layer_.output.channels);
    compute(own, first);
    MapArguments spread{.epilogue = epilogue};
    spread.terms[0].value = source_at(first.output, pitch_, own, {});
    spread.terms[0].walk = walk_over(size, pitch_, pitch_ / 4, 1);
    launch(Kernel::map_f32, blocks_for(spread.terms[0].walk.items, kBlockThreads), spread);
  }

 private:
  void compute(const Size& size, const Epilogue& epilogue) {
    switch (layer_.kind) {
      case Kind::kConvolution:
        return convolve(size, epilogue);
      case Kind::kPooledConvolution:
        return convolve_pooled(epilogue);
      case Kind::kMean:
        return mean(shrink_for_one_block(), 1, epilogue);
      case Kind::kBilinear:
        return resize(size, epilogue);
      case Kind::kMap:
        return map(size, epilogue);
      default:
        return window(size, epilogue);
    }
  }

  template <typename Arguments>
  void launch(Kernel float_kernel, const LaunchShape& shape, const Arguments& arguments) {
    queue_.launch(variant(float_kernel, layer_.half ? 1 : 0), shape, &arguments);
  }

  [[nodiscard]] const float* constant(std::ptrdiff_t at) const {
    return at < 0 ? nullptr : static_cast<const float*>(tensors_.constants) + at / std::ptrdiff_t{sizeof(float)};
  }

  [[nodiscard]] Source source(const Operand& operand, const Term& term) const {
    if (!operand.present()) return {};
    const char* data = static_cast<const char*>(tensors_.inputs[operand.input]);
    if (data != nullptr) data += operand.first_channel * layer_.element_bytes();
    return source_at(data, layer_.padded(layer_.inputs[operand.input].channels), tensors_.sizes[operand.input], term);
  }

  [[nodiscard]] Epilogue plain_epilogue(void* output, const Size& size, int channels) const {
    return {.output = output,
            .height = static_cast<u32>(size.height),
            .width = static_cast<u32>(size.width),
            .channels = static_cast<u32>(channels),
            .pitch = static_cast<u32>(layer_.padded(channels))};
  }

  Epilogue scratch_epilogue(const Size& size, int channels) {
    const std::size_t bytes = size.pixels() * layer_.padded(channels) * layer_.element_bytes();
    return plain_epilogue(queue_.workspace(bytes), size, channels);
  }

  void convolve(const Size& size, const Epilogue& epilogue) {
    const GemmLayout gemm(layer_);
    GemmArguments a{.input = input_.data, .weights = constant(layer_.weights_at), .bias = constant(layer_.bias_at)};
    a.pitch = input_.pitch;
    a.y = slide_along(layer_, layer_.y, input_size_.height);
    a.x = slide_along(layer_, layer_.x, input_size_.width);
    Size positions = size;
    if (layer_.transposed) {
      a.crop_y = layer_.y.pad_begin;
      a.crop_x = layer_.x.pad_begin;
      a.y = {a.y.size, gemm.kernel_y, 1, 1, gemm.kernel_y - 1};
      a.x = {a.x.size, gemm.kernel_x, 1, 1, gemm.kernel_x - 1};
      positions.height = divide_up<std::int64_t>(size.height + a.crop_y, gemm.phases_y);
      positions.width = divide_up<std::int64_t>(size.width + a.crop_x, gemm.phases_x);
    }
    a.rows = item_count(static_cast<double>(positions.images) * positions.height * positions.width);
    a.pointwise = gemm.kernel_y * gemm.kernel_x == 1 && a.y.stride * a.x.stride == 1 && a.y.pad + a.x.pad == 0 &&
                  positions == input_size_;
    a.positions_y = divisor(positions.height);
    a.positions_x = divisor(positions.width);
    a.run = divisor(gemm.run);
    a.taps = divisor(gemm.kernel_y * gemm.kernel_x);
    a.taps_x = divisor(gemm.kernel_x);
    a.chunks = static_cast<u32>(gemm.chunks);
    a.steps = static_cast<u32>(gemm.steps);
    a.groups = gemm.groups;
    a.group_inputs = gemm.group_inputs;
    a.group_outputs = divisor(gemm.group_outputs);
    a.columns = divisor(gemm.columns);
    a.phases = gemm.phases_y * gemm.phases_x;
    a.phases_y = gemm.phases_y;
    a.phases_x = divisor(gemm.phases_x);
    a.epilogue = epilogue;
    const Precision precision = layer_.half ? Precision::kHalf : layer_.tf32 ? Precision::kTf32 : Precision::kFloat;
    enqueue_gemm(a, precision, choose_tiling(a, precision, queue_.capabilities()), queue_);
  }

  struct StripKernel {
    Kernel kernel;
    int rows;
  };

  [[nodiscard]] std::optional<StripKernel> strip_kernel(const Size& size) const {
    const Axis &y = layer_.y, &x = layer_.x;
    if (layer_.kind != Kind::kDepthwise || y.kernel != x.kernel || y.dilation != 1 || x.dilation != 1) return {};
    const bool busy = size.pixels() * pitch_ > std::int64_t{queue_.capabilities().multiprocessors} * 10000;
    const bool two_rows = y.stride == 1 && size.height > 1 && busy;
    if (x.kernel == 3 && x.stride == 1 && two_rows) return StripKernel{Kernel::depthwise_3_1_2_f32, 2};
    if (x.kernel == 5 && x.stride == 1 && two_rows) return StripKernel{Kernel::depthwise_5_1_2_f32, 2};
    if (x.kernel == 3 && x.stride == 1) return StripKernel{Kernel::depthwise_3_1_1_f32, 1};
    if (x.kernel == 3 && x.stride == 2) return StripKernel{Kernel::depthwise_3_2_1_f32, 1};
    if (x.kernel == 5 && x.stride == 1) return StripKernel{Kernel::depthwise_5_1_1_f32, 1};
    if (x.kernel == 5 && x.stride == 2) return StripKernel{Kernel::depthwise_5_2_1_f32, 1};
    if (x.kernel == 7 && x.stride == 1) return StripKernel{Kernel::depthwise_7_1_1_f32, 1};
    return {};
  }

  void window(const Size& size, const Epilogue& epilogue) {
    WindowArguments a{.input = input_.data,
                      .weights = constant(layer_.weights_at),
                      .bias = constant(layer_.bias_at),
                      .pitch = input_.pitch,
                      .y = slide_along(layer_, layer_.y, input_size_.height),
                      .x = slide_along(layer_, layer_.x, input_size_.width),
                      .epilogue = epilogue};
    if (const auto strips = strip_kernel(size)) {
      a.walk = walk_in_patches({size.images, divide_up<std::int64_t>(size.height, strips->rows),
                                divide_up<std::int64_t>(size.width, kDepthwiseStrip)},
                               pitch_);
      return launch(strips->kernel, blocks_for(a.walk.items, kDepthwiseThreads), a);
    }
    if (layer_.kind == Kind::kMaxPool) a.reduction = Reduction::kMax;
    if (layer_.kind == Kind::kAveragePool)
      a.reduction = layer_.count_padding ? Reduction::kPaddedMean : Reduction::kMean;
    a.walk = walk_in_patches(size, pitch_);
    launch(Kernel::window_f32, blocks_for(a.walk.items, kBlockThreads), a);
  }

  [[nodiscard]] Ruler ruler(const Axis& axis, std::int64_t from, std::int64_t to) const {
    const int size = static_cast<int>(from);
    const float step = 1 / static_cast<float>(axis.scale);
    if (layer_.coordinates == Coordinates::kAsymmetric) return {size, step, 0};
    if (layer_.coordinates == Coordinates::kHalfPixel || to == 1) return {size, step, step / 2 - 0.5F};
    return {size, static_cast<float>(from - 1) / static_cast<float>(to - 1), 0};
  }

  void resize(const Size& size, const Epilogue& epilogue) {
    const BilinearArguments a{input_.data,
                              input_.pitch,
                              ruler(layer_.y, input_size_.height, size.height),
                              ruler(layer_.x, input_size_.width, size.width),
                              walk_over(size, pitch_, std::min(pitch_ / 4, epilogue.planar ? 4 : pitch_), 1),
                              epilogue};
    launch(Kernel::bilinear_f32, blocks_for(a.walk.items, kBlockThreads), a);
  }

  void map(const Size& size, const Epilogue& epilogue) {
    MapArguments a{.scale = constant(layer_.weights_at), .bias = constant(layer_.bias_at), .epilogue = epilogue};
    u32 first_channel = 0;
    for (std::size_t first = 0; first < layer_.terms.size(); first += kMapTerms) {
      const std::size_t count = std::min<std::size_t>(kMapTerms, layer_.terms.size() - first);
      u32 items = 0;
      for (std::size_t i = 0; i < count; ++i) {
        const Term& term = layer_.terms[first + i];
        const bool planar = layer_.inputs[term.value.input].planar;
        const int channels = layer_.padded(term.channels);
        // Eight pixels of sixteen channels make whole sectors in both layouts.
        const int lanes = planar || epilogue.planar ? std::min(channels / 4, 4) : channels / 4;
        a.terms[i] = {source(term.value, term), source(term.gate, term), planar ? static_cast<u32>(term.channels) : 0,
                      first_channel, walk_over(size, channels, lanes, 1)};
        items = std::max(items, a.terms[i].walk.items);
        first_channel += channels;
      }
      LaunchShape shape = blocks_for(items, kBlockThreads);
      shape.grid.y = static_cast<u32>(count);
      launch(Kernel::map_f32, shape, a);
    }
  }

  struct Pixels {
    const void* data;
    u32 pitch;
    u32 count;  // in each image
  };

  void mean(const Pixels& input, u32 parts, const Epilogue& epilogue) {
    const MeanArguments a{input.data,     input.pitch, input.count, divide_up(input.count, parts),
                          divisor(parts), epilogue};
    const Extent grid{static_cast<u32>(input_size_.images) * parts, divide_up<u32>(epilogue.pitch, 4 * kMeanLanes)};
    launch(Kernel::mean_f32, {grid, {kBlockThreads}, kBlockThreads / 32 * kMeanLanes * 16}, a);
  }

  /// The input, or a few pixels with the same mean if one block would take long to add it up.
  Pixels shrink_for_one_block() {
    constexpr std::int64_t kBlockVectors = 16 * kBlockThreads;
    const Pixels whole{input_.data, input_.pitch, static_cast<u32>(input_size_.height * input_size_.width)};
    const int channels = layer_.terms.front().channels;
    const std::int64_t vectors = layer_.padded(channels) / 4;
    if (whole.count == 1 || whole.count * (layer_.kind == Kind::kMean ? kMeanLanes : vectors) <= kBlockVectors) {
      return whole;
    }
    const std::int64_t blocks = input_size_.images * divide_up<std::int64_t>(vectors, kMeanLanes);
    const std::int64_t parts = std::min(divide_up<std::int64_t>(2 * queue_.capabilities().multiprocessors, blocks),
                                        divide_up<std::int64_t>(whole.count, kBlockThreads));
    const Epilogue epilogue = scratch_epilogue({input_size_.images, 1, parts}, channels);
    mean(whole, static_cast<u32>(parts), epilogue);
    return {epilogue.output, epilogue.pitch, static_cast<u32>(parts)};
  }

  void convolve_pooled(const Epilogue& epilogue) {
    const Pixels input = shrink_for_one_block();
    const u32 vectors = layer_.padded(layer_.terms.front().channels) / 4;
    const u32 slices = std::clamp(kBlockThreads / vectors, 1U, divide_up(input.count, 8U));
    const u32 blocks = divide_up<u32>(pitch_, kBlockThreads / 32 * 4);
    const DenseArguments a{input.data,
                           constant(layer_.weights_at),
                           constant(layer_.bias_at),
                           input.pitch,
                           input.count,
                           divisor(vectors),
                           slices,
                           divisor(blocks),
                           epilogue};
    const u32 grid = item_count(static_cast<double>(input_size_.images) * blocks);
    launch(Kernel::dense_f32, {{grid}, {kBlockThreads}, slices * vectors * 16}, a);
  }

  const Layer& layer_;
  const Tensors& tensors_;
  Queue& queue_;
  Source input_;
  Size input_size_;
  int pitch_;
};

}  // namespace

Divisor divisor(std::int64_t value) {
  if (value == 1) return {};
  const auto d = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<u32>(std::bit_width(d - 1));
  return {static_cast<u32>(d), static_cast<u32>((((std::uint64_t{1} << shift) - d) << 32U) / d + 1), shift};
}

void enqueue(const Layer& layer, const Tensors& tensors, Queue& queue) {
  Scheduler(layer, tensors, queue).run();
}

}  // namespace iw::cuda::conv
