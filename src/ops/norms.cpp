#include <numeric>

#include <array>

#include "ops/levels.hpp"

namespace iw::ops {
namespace {

using kernels::Reduction;
using kernels::RowNorm;

Ref real_input(const Call& call, int least_rank) {
  const Ref x = call.input(0, least_rank);
  if (!is_real(x.type())) invalid("it cannot take {}", name_of(x.type()));
  return x;
}

/// With sums in floats at least.
Ref mean_of(Ref x, const Axes& axes) {
  return reduce(Reduction::kMean, x, axes, widen(scalar(x, 0)).type());
}

Ref variance_of(Ref x, const Axes& axes) {
  const Ref apart = widen(x) - mean_of(x, axes);
  return mean_of(apart * apart, axes);
}

Ref inverse_root(Ref x) {
  return scalar(x, 1) / map(Opcode::kSqrt, x);
}

Ref vector_input(const Call& call, std::size_t index, Dim length) {
  return with_dims(call.input(index), {length}, "a parameter has shape {}, and should have {}");
}

Results batch_norm(const Call& call) {
  const Ref x = real_input(call, 1);
  const Type wide = widen(scalar(x, 0)).type();
  const bool spatial = call.flag("spatial", true);
  const auto parameter = [&](std::size_t index) {
    if (!spatial) return cast(call.input(index), wide);
    return along_channels(cast(vector_input(call, index, x.rank() > 1 ? x.dim(1) : 1), wide), x.rank());
  };
  Ref mean = parameter(3);
  Ref variance = parameter(4);
  std::vector<Ref> results(3);
  if (call.flag("training_mode") || call.wants(1)) {
    Axes axes = axes_between(2, x.rank());
    axes.push_back(0);
    const double momentum = call.real("momentum", 0.9F);
    const auto track = [&](Ref& running, Ref current, std::size_t index) {
      const Ref moved = running * momentum + reshape(current, running.dims()) * (1 - momentum);
      running = current;
      return cast(reshape(moved, call.input(index).dims()), call.input(index).type());
    };
    results[1] = track(mean, mean_of(x, axes), 3);
    results[2] = track(variance, variance_of(x, axes), 4);
  }
  const Ref scale = parameter(1) * inverse_root(variance + call.real("epsilon", 1e-5F));
  results[0] = cast(widen(x) * scale + (parameter(2) - mean * scale), x.type());
  return Results(std::move(results));
}

const char* batch_norm_obstacle(const onnx::Node& node) {
  const bool odd = node.outputs.size() > 3 || (node.outputs.size() > 1 && node.find("spatial") != nullptr);
  return odd ? "the engine lacks the training outputs of old opsets" : nullptr;
}

/// `gains` and `biases` have an element for each channel.
Ref group_norm(Ref x, i64 groups, Ref gains, Ref biases, float epsilon) {
  Ref image = regroup(as_kernel_real(x), 1, 2, gains.dims());  // the kernel needs the channels as a number
  image = x.rank() < 4 ? regroup(image, 2, 2, Dims(4 - x.rank(), 1)) : merge_axes(image, 2, x.rank() - 1);
  if (const Dim each = quotient(image.dim(1), groups);
      each.known() && std::lcm(each.value(), 4) > kernels::kMostSlabChannels) {
    const Ref unit = normalise(RowNorm::kStandardise, regroup(widen(image), 1, 2, {groups, each}), 2, epsilon);
    const auto spread = [](Ref vector) { return along_channels(cast(vector, Type::kFloat), 4); };
    return cast(reshape(reshape(unit, image.dims()) * spread(gains) + spread(biases), x.dims()), x.type());
  }
  const Ref made =
      x.graph().add(GroupNorm{groups, epsilon}, {image, cast(gains, Type::kFloat), cast(biases, Type::kFloat)},
                    image.type(), image.dims());
  return cast(reshape(made, x.dims()), x.type());
}

Ref for_each_channel(Ref per_group, i64 channels) {
  const Dim groups = per_group.dim(0);
  return reshape(broadcast_to(unsqueeze(per_group, 1), {groups, quotient(channels, groups)}), {channels});
}

Results instance_norm(const Call& call) {
  const Ref x = real_input(call, 3);
  const i64 groups = call.graph.sizes->fix(call.input(1).count());
  const Ref gains = vector_input(call, 1, groups);
  const Ref biases = vector_input(call, 2, groups);
  call.graph.require_equal(groups, x.dim(1), "it has {} scales for {} channels", {{groups}, {x.dim(1)}});
  if (groups == 0) return x;
  // PyTorch spells a group norm so. On the image itself, it keeps the convolutions' layout.
  const Ref whole = x.made_by<Reshape>() ? x.input(0) : x;
  const bool grouped = whole.rank() >= 3 && call.graph.sizes->same(whole.dim(0), x.dim(0)) && whole.dim(1).known() &&
                       whole.dim(1).value() % groups == 0 && whole.dim(1) != 0;
  const i64 channels = grouped ? whole.dim(1).value() : groups;
  return reshape(group_norm(grouped ? whole : x, groups, for_each_channel(gains, channels),
                            for_each_channel(biases, channels), call.real("epsilon", 1e-5F)),
                 x.dims());
}

Results grouped_norm(const Call& call) {
  const Ref x = real_input(call, 2);
  const i64 groups = call.count("num_groups");
  const i64 channels = call.graph.sizes->fix(x.dim(1));
  if (channels % groups != 0) invalid("{} channels do not make {} groups", channels, groups);
  if (channels == 0) return x;
  const auto parameter = [&](std::size_t index) {
    return for_each_channel(vector_input(call, index, call.opset < 21 ? groups : channels), channels);
  };
  return group_norm(x, groups, parameter(1), parameter(2), call.real("epsilon", 1e-5F));
}

/// The result, the mean and the inverse of the deviation.
std::vector<Ref> layer_norm(RowNorm norm, Ref x, int first, Ref gain, Ref bias, float epsilon) {
  const Axes axes = axes_between(first, x.rank());
  const Ref wide = widen(x);
  const Ref inverse =
      inverse_root((norm == RowNorm::kStandardise ? variance_of(x, axes) : mean_of(wide * wide, axes)) + epsilon);
  Ref y = x.type() != Type::kDouble ? normalise(norm, x, first, epsilon)
                                    : (norm == RowNorm::kStandardise ? x - mean_of(x, axes) : x) * inverse;
  y = cast(y, gain.type()) * broadcast_to(gain, x.dims());
  return {bias ? y + broadcast_to(bias, x.dims()) : y, cast(mean_of(x, axes), Type::kFloat),
          cast(inverse, Type::kFloat)};
}

template <RowNorm kNorm>
Results plain_layer_norm(const Call& call) {
  const Ref x = real_input(call, 1);
  std::vector<Ref> results =
      layer_norm(kNorm, x, call.axis(x.rank(), -1), call.input(1), call.optional(2), call.real("epsilon", 1e-5F));
  if (kNorm == RowNorm::kRootMeanSquare) results.erase(results.begin() + 1);
  return Results(std::move(results));
}

template <RowNorm kNorm>
Results skip_layer_norm(const Call& call) {
  constexpr bool kShifts = kNorm == RowNorm::kStandardise;
  Ref sum = real_input(call, 1);
  if (const Ref bias = call.optional(kShifts ? 4 : 3)) sum = sum + bias;
  sum = sum + call.input(1);
  std::vector<Ref> results = layer_norm(kNorm, sum, sum.rank() - 1, call.input(2), kShifts ? call.optional(3) : Ref(),
                                        call.real("epsilon", 1e-12F));
  results.push_back(sum);
  return Results(std::move(results));
}

/// A quantised one has the scales of its inputs 2 to 6 from input 8 on, and then their zeros.
template <bool kQuantised>
Results embed_layer_norm(const Call& call) {
  const auto real = [&](Ref x, std::size_t index) {
    return kQuantised ? dequantise(x, checked_grid(x, call.input(index + 6), call.input(index + 11))) : x;
  };
  const auto rows = [&](std::size_t index, Ref chosen) {
    return real(gather(call.input(index, 2, 2), chosen, 0), index);
  };
  const Ref words = with_dims(call.index_input(0), call.input(0, 2, 2).dims());
  const Ref places = !kQuantised && call.has_input(8) ? call.index_input(8) : indices(call.graph, words.dim(1));
  Ref sum = rows(2, words) + rows(3, places);
  if (call.has_input(1) && call.has_input(4)) sum = sum + rows(4, call.index_input(1));
  const Ref mask = call.has_input(7) ? with_dims(call.index_input(7), words.dims())
                                     : filled(call.graph, Type::kInt32, 0, words.dims());
  const Ref lengths = reduce(Reduction::kSum, cast(map(Opcode::kEqual, mask, scalar(mask, 1)), Type::kInt32), {1});
  return {layer_norm(RowNorm::kStandardise, sum, 2, real(call.input(5), 5), real(call.input(6), 6),
                     call.real("epsilon", 1e-12F))[0],
          pick(lengths, 1, 0), sum};
}

template <RowNorm kNorm>
Results softmax(const Call& call) {
  const Ref x = real_input(call, 1);
  const int axis = call.axis(x.rank(), call.opset < 13 ? 1 : -1);
  if (x.type() != Type::kDouble) return call.opset < 13 ? normalise(kNorm, x, axis) : normalise_axis(kNorm, x, axis);
  const Axes axes = axes_between(axis, call.opset < 13 ? x.rank() : axis + 1);
  const Ref apart = x - reduce(Reduction::kMax, x, axes);
  const Ref total = reduce(Reduction::kSum, map(Opcode::kExp, apart), axes);
  return kNorm == RowNorm::kSoftmax ? map(Opcode::kExp, apart) / total : apart - map(Opcode::kLog, total);
}

Results lp_norm(const Call& call) {
  const Ref x = real_input(call, 1);
  const i64 p = call.integer("p", 2);
  if (p != 1 && p != 2) invalid("its p is {}, and must be 1 or 2", p);
  Ref size = reduce(p == 1 ? Reduction::kSumMagnitudes : Reduction::kSumSquares, x, {call.axis(x.rank(), -1)},
                    widen(scalar(x, 0)).type());
  if (p == 2) size = map(Opcode::kSqrt, size);
  return cast(where(map(Opcode::kEqual, size, scalar(size, 0)), size, widen(x) / size), x.type());
}

Results mean_variance_norm(const Call& call) {
  const Ref x = real_input(call, 1);
  const Axes axes =
      checked_axes(call.find("axes") != nullptr ? call.integers("axes") : std::vector<i64>{0, 2, 3}, x.rank());
  return cast((widen(x) - mean_of(x, axes)) / (map(Opcode::kSqrt, variance_of(x, axes)) + 1e-9), x.type());
}

Results local_response_norm(const Call& call) {
  const Ref x = cast(as_kernel_real(call.input(0, 2)), Type::kFloat);
  const int size = call.count("size");
  const Ref squares = unsqueeze(merge_axes(x * x, 2, x.rank()), 1);
  const Pool window{{{size, 1, 1, (size - 1) / 2, size / 2}, {}}, kernels::Pooling::kPaddedMean};
  const Ref means = reshape(call.graph.add(window, {squares}, Type::kFloat, squares.dims()), x.dims());
  const Ref damping =
      map(Opcode::kPow, means * call.real("alpha", 1e-4F) + call.real("bias", 1), scalar(x, -call.real("beta", 0.75F)));
  return cast(x * damping, call.input(0).type());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", batch_norm, 0, batch_norm_obstacle},
    {"InstanceNormalization", instance_norm},
    {"GroupNormalization", grouped_norm},
    {"LayerNormalization", plain_layer_norm<RowNorm::kStandardise>},
    {"RMSNormalization", plain_layer_norm<RowNorm::kRootMeanSquare>},
    {"SimplifiedLayerNormalization", plain_layer_norm<RowNorm::kRootMeanSquare>},
    {"Softmax", softmax<RowNorm::kSoftmax>},
    {"LogSoftmax", softmax<RowNorm::kLogSoftmax>},
    {"LpNormalization", lp_norm},
    {"MeanVarianceNormalization", mean_variance_norm},
    {"LRN", local_response_norm},
    {"com.microsoft::SkipLayerNormalization", skip_layer_norm<RowNorm::kStandardise>},
    {"com.microsoft::SkipSimplifiedLayerNormalization", skip_layer_norm<RowNorm::kRootMeanSquare>},
    {"com.microsoft::EmbedLayerNormalization", embed_layer_norm<false>},
    {"com.microsoft::QEmbedLayerNormalization", embed_layer_norm<true>},
});

}  // namespace

Family norm_operators() {
  return kOperators;
}

}  // namespace iw::ops
