// Convolutions and pools. Every convolution becomes one of two axes.

#include <algorithm>
#include <array>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

using kernels::Pooling;

enum class AutoPad : std::uint8_t { kGiven, kValid, kSameUpper, kSameLower };

// A transposed convolution has columns for each phase of its strides.
constexpr int kLongestTransposedStride = 2048;
constexpr i64 kMostPhases = 4096;

std::vector<i64> per_axis(const Call& call, const char* name, std::size_t count, i64 least) {
  std::vector<i64> values = call.integers(name);
  if (values.empty()) values.resize(count, least);
  if (values.size() != count) invalid("its '{}' has {} numbers, and needs {}", name, values.size(), count);
  for (const i64 value : values) {
    if (value < least || value > kLargestAttribute)
      invalid("its '{}' has {}, and takes {} to {}", name, value, least, kLargestAttribute);
  }
  return values;
}

AutoPad auto_pad(const Call& call) {
  return call.choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

std::vector<Window> read_windows(const Call& call, const std::vector<i64>& kernel) {
  const std::size_t axes = kernel.size();
  const std::vector<i64> strides = per_axis(call, "strides", axes, 1);
  const std::vector<i64> dilations = per_axis(call, "dilations", axes, 1);
  const std::vector<i64> pads =
      auto_pad(call) == AutoPad::kGiven ? per_axis(call, "pads", 2 * axes, 0) : std::vector<i64>(2 * axes);
  std::vector<Window> windows;
  double taps = 1;
  for (std::size_t i = 0; i < axes; ++i) {
    taps *= static_cast<double>(kernel[i]);
    if (kernel[i] < 1 || taps > kLargestAttribute) invalid("its window is {} long", kernel[i]);
    windows.push_back({static_cast<int>(kernel[i]), static_cast<int>(strides[i]), static_cast<int>(dilations[i]),
                       pads[i], pads[axes + i]});
    if (windows.back().reach() > kLargestAttribute)
      invalid("its window reaches over {} elements", windows.back().reach());
  }
  return windows;
}

void share_padding(Window& window, Dim total, bool more_at_end) {
  total = maximum(total, 0);
  window.pad = more_at_end ? quotient(total, 2) : total - quotient(total, 2);
  window.pad_end = total - window.pad;
}

/// Works out automatic padding, and returns the number of positions.
Dim slide(const Call& call, Window& window, Dim size, bool is_pool) {
  if (auto_pad(call) >= AutoPad::kSameUpper) {
    const Dim positions = quotient_up(size, window.stride);
    share_padding(window, (positions - 1) * window.stride + window.reach() - size,
                  auto_pad(call) == AutoPad::kSameUpper);
    return positions;
  }
  const Dim room = size + window.pad + window.pad_end - window.reach();
  // ONNX Runtime lets a pool overhang a small input.
  const Dim slack = is_pool ? 2 * window.stride - 1 : 0;
  call.graph.require(at_most(0, room + slack), "an input {} long is too small for a window of {}",
                     {{size}, {window.reach()}});
  if (is_pool && call.flag("ceil_mode")) {
    return minimum(quotient_up(room, window.stride) + 1, quotient_up(size + window.pad, window.stride));
  }
  const Dim positions = quotient(room, window.stride) + 1;
  return is_pool ? call.graph.sizes->choose(less(room, 0), false, 1 - quotient(0 - room, window.stride), positions)
                 : positions;
}

/// Works out automatic padding, and returns the output's length.
Dim spread(const Call& call, Window& window, Dim size, i64 extra, const i64* asked) {
  const Dim full = (size - 1) * window.stride + window.reach() + extra;
  if (!asked && auto_pad(call) < AutoPad::kSameUpper) return full - window.pad - window.pad_end;
  const Dim length = asked ? Dim(*asked) : size * window.stride;
  share_padding(window, full - length, auto_pad(call) == AutoPad::kSameUpper);
  return length;
}

struct Convolution {
  Ref x;
  Ref weights;  // [group][output][input], and then the window
  std::vector<Window> windows;
  Dims lengths;
  bool transposed = false;

  /// Makes an axis of a transposed convolution a plain one's, over an input with zeros between its elements.
  void untranspose(int axis) {
    Window& window = windows[axis];
    x = merge_axes(pad_axis(unsqueeze(x, axis + 3), axis + 3, 0, window.stride - 1), axis + 2, axis + 4);
    const Dim before = window.reach() - 1 - window.pad;
    x = pad_axis(x, axis + 2, before, lengths[axis] + window.reach() - 1 - before - x.dim(axis + 2));
    weights = reverse(weights, axis + 3);
    window = {window.kernel, 1, window.dilation};
  }

  /// Takes the first axis into the batch, with each of its taps as more channels.
  Ref fold_first_axis(Ref bias) {
    if (transposed) untranspose(0);
    const Window window = windows.front();
    const Dim batch = x.dim(0);
    const Dim length = lengths.front();
    const Ref padded = pad_axis(x, 2, window.pad, window.pad_end);
    std::vector<Ref> taps;
    for (int tap = 0; tap < window.kernel; ++tap) {
      const Ref planes =
          move_axis(slice(padded, 2, i64{tap} * window.dilation, length, window.stride), 1, padded.rank() - 1);
      taps.push_back(unsqueeze(planes, planes.rank() - 1));
    }
    const int last = x.rank() - 1;
    x = move_axis(merge_axes(merge_axes(by_group(concat(taps, last)), last, last + 3), 0, 2), last - 1, 1);
    weights = merge_axes(move_axis(weights, 3, 2), 2, 4);
    windows.erase(windows.begin());
    lengths.erase(lengths.begin());
    return move_axis(regroup(build(bias), 0, 1, {batch, length}), 1, 2);
  }

  /// [..., tap, channel] as [..., group, tap, input].
  [[nodiscard]] Ref by_group(Ref stacked) const {
    const int last = stacked.rank() - 1;
    return move_axis(regroup(stacked, last, last + 1, {weights.dim(0), weights.dim(2)}), last, last - 1);
  }

  /// For a window that slides along the first of three axes alone, as in time.
  Ref merge_last_axes(Ref bias) {
    const Dims plane{x.dim(3), x.dim(4)};
    Convolution flat{
        merge_axes(x, 3, 5), merge_axes(weights, 4, 6), {windows[0], {}}, {lengths[0], product(plane)}, transposed};
    return regroup(flat.build(bias), 3, 4, plane);
  }

  Ref build(Ref bias) {
    const auto is_still = [&](int axis) { return windows[axis] == Window() && lengths[axis] == x.dim(axis + 2); };
    if (windows.size() == 3 && is_still(1) && is_still(2)) return merge_last_axes(bias);
    if (windows.size() > 2) return fold_first_axis(bias);
    if (windows.size() == 1) {
      return pick(
          Convolution{unsqueeze(x, 2), unsqueeze(weights, 3), {{}, windows[0]}, {1, lengths[0]}, transposed}.build(
              bias),
          2, 0);
    }
    const auto awkward = [](const Window& window) {
      return window.dilation > 1 || window.stride > kLongestTransposedStride;
    };
    if (transposed &&
        (std::ranges::any_of(windows, awkward) || i64{windows[0].stride} * windows[1].stride > kMostPhases)) {
      untranspose(0);
      untranspose(1);
      transposed = false;
    }
    return x.graph().add(Conv{windows[0], windows[1], transposed}, {x, weights, bias}, x.type(),
                         {x.dim(0), weights.dim(0) * weights.dim(1), lengths[0], lengths[1]});
  }
};

/// From the input, the weights and the attributes.
Convolution read_convolution(const Call& call, bool transposed) {
  const Ref given = call.input(1, 3);
  const Ref x = as_kernel_real(call.input(0, given.rank(), given.rank()));
  const std::vector<i64> shape = call.fixed(call.alike(1).dims());
  const i64 groups = call.count("group", 1);
  if (shape[0] % groups != 0 || given.count() == 0)
    invalid("weights of shape {} do not make {} groups", to_text(given.dims()), groups);
  const std::vector<i64> kernel(shape.begin() + 2, shape.end());
  if (!call.integers("kernel_shape").empty() && call.integers("kernel_shape") != kernel) {
    invalid("its kernel_shape is not that of its weights, {}", to_text(given.dims()));
  }
  Ref weights =
      regroup(reshape(as_kernel_real(given), {shape.begin(), shape.end()}), 0, 1, {groups, shape[0] / groups});
  if (transposed) weights = move_axis(weights, 2, 1);
  const Dim channels = groups * weights.dim(2);
  call.graph.require_equal(channels, x.dim(1), "the input has {} channels, but the weights are for {}",
                           {{x.dim(1)}, {channels}});

  Convolution convolution{regroup(x, 1, 2, {channels}), weights, read_windows(call, kernel), {}, transposed};
  const std::vector<i64> extras = per_axis(call, "output_padding", kernel.size(), 0);
  const std::vector<i64> asked = call.integers("output_shape");
  if (!asked.empty() && asked.size() < kernel.size())
    invalid("its output_shape has {} numbers, and needs {}", asked.size(), kernel.size());
  for (int axis = 0; axis < std::ssize(kernel); ++axis) {
    Window& window = convolution.windows[axis];
    const i64* const length = asked.empty() ? nullptr : &asked[asked.size() - kernel.size() + axis];
    convolution.lengths.push_back(transposed ? spread(call, window, x.dim(axis + 2), extras[axis], length)
                                             : slide(call, window, x.dim(axis + 2), false));
  }
  return convolution;
}

Ref with_bias(const Call& call, Convolution convolution, std::size_t index) {
  const Dim outputs = convolution.weights.dim(0) * convolution.weights.dim(1);
  const Ref bias = call.has_input(index)
                       ? with_dims(widen(call.alike(index)), {outputs}, "its bias is {}, and should be {}")
                       : Ref();
  return cast(convolution.build(bias), call.input(1).type());
}

Ref convolve(const Call& call, bool transposed) {
  return with_bias(call, read_convolution(call, transposed), 2);
}

/// Samples each position's taps side by side, and multiplies those by a convolution that strides over them.
Results deformable_convolution(const Call& call) {
  const Convolution plain = read_convolution(call, false);
  if (plain.windows.size() != 2) uncovered("the engine deforms convolutions of two axes only");
  Graph& graph = call.graph;
  const Dim batch = plain.x.dim(0);
  const Dim channels = plain.x.dim(1);
  const i64 groups = call.count("offset_group", 1);
  if (channels.value() % groups != 0) invalid("{} channels do not make {} groups of offsets", channels.value(), groups);
  const int width = plain.windows[1].kernel;
  const int taps = plain.windows[0].kernel * width;
  const Dims& lengths = plain.lengths;
  // As [image and group][y][x][tap][part].
  const auto by_tap = [&](std::size_t index, i64 parts, const char* what) {
    const Ref given = with_dims(call.alike(index), {batch, groups * taps * parts, lengths[0], lengths[1]}, what);
    return transpose(regroup(given, 0, 2, {batch * groups, taps, parts}), {0, 3, 4, 1, 2});
  };
  const Ref offsets = widen(by_tap(2, 2, "its offsets are {}, and should be {}"));
  const auto coordinate = [&](int axis) {
    const Window& window = plain.windows[axis];
    const Ref tap = map(axis == 0 ? Opcode::kDiv : Opcode::kMod, indices(graph, taps, 1), integer(graph, width));
    const Ref usual = indices(graph, lengths[axis], 3 - axis) * integer(graph, window.stride) +
                      (tap * integer(graph, window.dilation) - integer(graph, window.pad));
    return cast(usual, Type::kFloat) + slice(offsets, 4, axis, 1);
  };
  const Ref grid = merge_axes(concat({coordinate(1), coordinate(0)}, 4), 2, 4);
  const Ref x = regroup(plain.x, 0, 2, {batch * groups, channels.value() / groups});
  Ref samples = sampled(x, grid, {.in_pixels = true});
  if (call.has_input(4))
    samples =
        samples * unsqueeze(merge_axes(as_kernel_real(by_tap(4, 1, "its mask is {}, and should be {}")), 2, 5), 1);
  const Convolution flat{
      regroup(samples, 0, 2, {batch, channels}), regroup(plain.weights, 3, 5, {1, taps}), {{}, {taps, taps}}, lengths};
  return with_bias(call, flat, 3);
}

/// Sums the taps at `axis`, of the windows at the next, into the `length` places that they cover.
Ref overlapped(Ref x, int axis, const Window& window, Dim length) {
  Graph& graph = x.graph();
  const Dim positions = x.dim(axis + 1);
  const int trailing = x.rank() - axis - 2;
  if (window.dilation == 1 && window.kernel == window.stride) {
    return pad_axis(merge_axes(move_axis(x, axis, axis + 1), axis, axis + 2), axis, 0 - window.pad,
                    length + window.pad - positions * window.stride);
  }
  const auto number = [&](Dim value) { return integer(graph, value); };
  const Ref stride = number(window.stride);
  const Ref place = indices(graph, length) + number(window.pad);
  // Without dilation, only one tap in each stride can land on a place.
  const Ref tap = window.dilation > 1 ? indices(graph, window.kernel, 1)
                                      : indices(graph, quotient_up(window.kernel, window.stride), 1) * stride +
                                            map(Opcode::kMod, place, stride);
  const Ref start = place - tap * number(window.dilation);
  const Ref position = map(Opcode::kMin, map(Opcode::kMax, start / stride, number(0)), number(positions - 1));
  const Ref lands =
      map(Opcode::kAnd, map(Opcode::kEqual, position * stride, start), map(Opcode::kLess, tap, number(window.kernel)));
  const Ref terms =
      gather(merge_axes(x, axis, axis + 2), where(lands, tap * number(positions) + position, number(0)), axis);
  const Ref kept = where(regroup(lands, 2, 2, Dims(trailing, 1)), terms, scalar(x, 0));
  return pick(reduce(x.type() == Type::kBool ? kernels::Reduction::kMax : kernels::Reduction::kSum, kept, {axis}), axis,
              0);
}

Results columns_to_image(const Call& call) {
  const Ref given = call.input(0, 3, 3);
  const Dims image = call.host(1);
  std::vector<Window> windows = read_windows(call, call.fixed(call.host(2)));
  const auto axes = static_cast<int>(image.size());
  if (axes == 0 || windows.size() != image.size())
    invalid("its image has {} axes, and its blocks {}", axes, windows.size());
  Dims taps;
  Dims positions;
  for (int axis = 0; axis < axes; ++axis) {
    taps.emplace_back(windows[axis].kernel);
    call.graph.require(at_most(0, image[axis]), "its image is {}", {image});
    positions.push_back(slide(call, windows[axis], image[axis], false));
  }
  const Dim channels = quotient(given.dim(1), product(taps));
  taps.insert(taps.begin(), channels);
  Ref x = with_dims(given, {given.dim(0), product(taps), product(positions)});
  x = regroup(regroup(x, 2, 3, positions), 1, 2, taps);
  for (int axis = 0; axis < axes; ++axis)
    x = overlapped(move_axis(x, axes + 2, axis + 3), axis + 2, windows[axis], image[axis]);
  return x;
}

Results fused_convolution(const Call& call) {
  const Ref y = convolve(call, false);
  return activate(call.has_input(3) ? y + call.input(3) : y, call, call.reals("activation_params"));
}

const char* pool_obstacle(const onnx::Node& node) {
  const onnx::Attribute* const kernel = node.find("kernel_shape");
  return kernel != nullptr && kernel->integers.size() > kernels::kMostPoolAxes
             ? "the engine pools over three axes at most"
             : nullptr;
}

/// The result, and the indices if they are wanted.
std::vector<Ref> pool(const Call& call, Ref x, Pooling pooling) {
  const int rank = static_cast<int>(call.integers("kernel_shape").size()) + 2;
  if (x.rank() != rank || rank < 3 || rank > kernels::kMostPoolAxes + 2)
    invalid("it cannot pool {} axes of {}", rank - 2, to_text(x.dims()));
  if (!is_narrow_real(x.type()) && (bytes_of(x.type()) > 1 || pooling != Pooling::kMax)) x = as_kernel_real(x);
  Pool op{read_windows(call, call.integers("kernel_shape")), pooling, call.flag("storage_order")};
  Dims dims{x.dim(0), x.dim(1)};
  for (int axis = 2; axis < rank; ++axis) dims.push_back(slide(call, op.windows[axis - 2], x.dim(axis), true));
  Dims made = dims;
  if (rank == 3) {
    x = unsqueeze(x, 2);
    made.insert(made.begin() + 2, 1);
    op.windows.insert(op.windows.begin(), Window{});
  }
  std::vector<Shape> shapes{{x.type(), made}};
  if (pooling == Pooling::kMax && call.wants(1)) shapes.push_back({Type::kInt64, made});
  std::vector<Ref> results = call.graph.add_node(std::move(op), {x}, std::move(shapes));
  for (Ref& result : results) result = reshape(result, dims);
  return results;
}

Results average_pool(const Call& call) {
  return pool(call, call.input(0), call.flag("count_include_pad") ? Pooling::kPaddedMean : Pooling::kMean)[0];
}

template <bool kGlobal>
Results lp_pool(const Call& call) {
  const Ref x = widen(call.input(0, 3));
  const double p = call.count("p", 2);
  const Ref powers = map(Opcode::kPow, map(Opcode::kAbs, x), scalar(x, p));
  const Ref sums = kGlobal ? reduce(kernels::Reduction::kSum, powers, axes_between(2, x.rank()))
                           : pool(call, powers, Pooling::kWeighted)[0];
  return cast(map(Opcode::kPow, sums, scalar(x, 1 / p)), call.input(0).type());
}

template <kernels::Reduction kReduction>
Results global_pool(const Call& call) {
  return reduce(kReduction, call.input(0, 2), axes_between(2, call.input(0).rank()));
}

Results unpool(const Call& call) {
  const std::vector<Window> windows = read_windows(call, call.integers("kernel_shape"));
  const int rank = static_cast<int>(windows.size()) + 2;
  const Ref x = call.input(0, rank, rank);
  Dims dims = x.dims();
  for (int axis = 2; axis < rank; ++axis) {
    const Window& window = windows[axis - 2];
    dims[axis] = (dims[axis] - 1) * window.stride + window.kernel - window.pad - window.pad_end;
  }
  if (call.has_input(2)) dims = call.host(2);
  const Ref zeros = filled(call.graph, x.type(), 0, dims);
  const Ref places = merge_axes(with_dims(call.index_input(1), x.dims()), 0, rank);
  return reshape(scatter_elements(merge_axes(zeros, 0, zeros.rank()), places, merge_axes(x, 0, rank), 0), dims);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Conv", [](const Call& call) -> Results { return convolve(call, false); }},
    {"ConvTranspose", [](const Call& call) -> Results { return convolve(call, true); }},
    {"DeformConv", deformable_convolution},
    {"Col2Im", columns_to_image, 0b110},
    {"MaxPool", [](const Call& call) { return Results(pool(call, call.input(0), Pooling::kMax)); }, 0, pool_obstacle},
    {"AveragePool", average_pool, 0, pool_obstacle},
    {"LpPool", lp_pool<false>, 0, pool_obstacle},
    {"GlobalMaxPool", global_pool<kernels::Reduction::kMax>},
    {"GlobalAveragePool", global_pool<kernels::Reduction::kMean>},
    {"GlobalLpPool", lp_pool<true>},
    {"MaxUnpool", unpool, 0b100},
    {"com.microsoft::FusedConv", fused_convolution, 0, unknown_activation},
});

}  // namespace

Family convolution_operators() {
  return kOperators;
}

}  // namespace iw::ops
