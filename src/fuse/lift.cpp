#include <algorithm>
#include <unordered_map>

#include "cuda/conv/schedule.hpp"
#include "fuse/activations.hpp"
#include "fuse/network.hpp"
#include "fuse/windows.hpp"

namespace iw::fuse {
namespace {

// Packed weights go inside the rewritten model, which protobuf limits to 2 GiB. Convolutions past this stay put.
constexpr double kMostPackedBytes = 1 << 30;

/// Which channels a Slice or one output of a Split keeps.
struct Range {
  std::int64_t begin;
  std::int64_t end;
};

class Lifter {
 public:
  Lifter(const Graph& graph, ConstantTable& constants)
      : graph_(graph), constants_(constants), fates_(graph.nodes.size(), Fate::kKept) {}

  Network run() {
    for (position_ = 0; position_ < graph_.nodes.size(); ++position_) {
      const Node& node = graph_.nodes[position_];
      if (constants_.fold(node)) {
        fates_[position_] = Fate::kKeptIfRead;
      } else if (lift(node)) {
        fates_[position_] = Fate::kLifted;
      }
    }
    drop_unread();
    return std::move(network_);
  }

 private:
  enum class Fate : std::uint8_t { kKept, kKeptIfRead, kLifted };

  /// A value as a formula of an earlier one.
  struct Derivation {
    int base;
    Formula formula;
    std::vector<float> slopes;
  };

  bool lift(const Node& node) {
    if (node.outputs.empty() || std::ranges::count(node.outputs, "") != 0) return false;
    // Only convolutions start a run of fused layers: anything else would pay for two changes of layout.
    if (is_convolution(node)) return node.outputs.size() == 1 && lift_convolution(node);
    const auto ours = std::ranges::find_if(node.inputs, [&](std::string_view name) {
      const int id = find(name);
      return id >= 0 && (value(id).step >= 0 || derivations_.contains(id));
    });
    if (ours == node.inputs.end()) return false;
    const int input = find(*ours);
    const bool first = ours == node.inputs.begin();
    if (node.is("Split")) return first && lift_split(node, input);
    if (node.outputs.size() != 1) return false;
    if (node.is("Concat")) return lift_concat(node, input);
    if (node.is("Slice")) return first && lift_slice(node, input);
    if (node.inputs.size() == 2 && find(node.inputs[0]) >= 0 && find(node.inputs[1]) >= 0) return lift_pair(node);
    if (const Unary unary = read_unary(node, value(input), constants_); unary && lift_unary(node, input, unary)) {
      return value(find(node.outputs[0])).step >= 0;
    }
    return lift_per_channel(node, input) || (first && lift_window(node, input));
  }

  [[nodiscard]] int find(std::string_view name) const {
    const auto found = ids_.find(name);
    return found == ids_.end() ? -1 : found->second;
  }

  Value& value(int id) { return network_.values[id]; }

  int add_value(const Value& fresh) {
    network_.values.push_back(fresh);
    return ids_[fresh.name] = static_cast<int>(network_.values.size()) - 1;
  }

  Term whole(int id) { return {.value = {id}, .channels = value(id).channels}; }

  Step map_of(int id) { return {.layer = {.terms = {whole(id)}}}; }

  int add_step(Step step, std::string_view output) {
    Layer& layer = step.layer;
    layer.half = value(layer.terms.front().value.input).half;
    if (layer.output.channels == 0) {
      for (const Term& term : layer.terms) layer.output.channels += term.channels;
    }
    bool pooled = layer.kind == Kind::kMap && !layer.terms.front().upsampled();
    step.for_each_operand([&](const Operand& operand) { pooled &= value(operand.input).pooled; });
    pooled |= layer.kind == Kind::kMean || layer.kind == Kind::kPooledConvolution;
    step.output =
        add_value({output, layer.output.channels, layer.half, pooled, static_cast<int>(network_.steps.size())});
    step.position = position_;
    network_.steps.push_back(std::move(step));
    return network_.steps.back().output;
  }

  bool lift_convolution(const Node& node) {
    std::string_view name = node.input(0);
    if (name.empty() || constants_.contains(name)) return false;
    auto step = read_convolution(node, constants_);
    if (!step) return false;
    Layer& layer = step->layer;
    const Node* pad = graph_.producer(name);
    if (pad != nullptr && !pad->input(0).empty() && !constants_.contains(pad->input(0)) &&
        take_padding(layer, *pad, constants_)) {
      fates_[pad - graph_.nodes.data()] = Fate::kKeptIfRead;
      name = pad->input(0);
    }
    if (!afford(*step)) return false;
    const int channels = layer.terms.front().channels;
    int input = find(name);
    if (input < 0) input = add_value({name, channels, layer.half});
    if (value(input).channels != channels || value(input).half != layer.half) return false;

    const auto pointwise = [](const cuda::conv::Axis& axis) {
      return axis.kernel == 1 && axis.pad_begin + axis.pad_end == 0;
    };
    if (value(input).pooled && layer.groups == 1 && !layer.transposed && pointwise(layer.y) && pointwise(layer.x) &&
        channels <= cuda::conv::kMostPooledChannels) {
      layer.kind = Kind::kPooledConvolution;
      const Layer& before = network_.steps[value(input).step].layer;
      if (before.kind == Kind::kMean) input = before.terms.front().value.input;
    }
    layer.terms.front().value.input = input;
    add_step(std::move(*step), node.outputs[0]);
    return true;
  }

  /// Merged groups and spread-out transposed kernels are mostly zeros. Too many of those and cuDNN does better.
  bool afford(const Step& step) {
    const double given = static_cast<double>(step.constants.weights.size() * sizeof(float));
    const double packed = step.layer.kind == Kind::kConvolution ? cuda::conv::GemmLayout(step.layer).bytes() : given;
    if (packed > 64 * given + (1 << 20) || packed_bytes_ + packed > kMostPackedBytes) return false;
    packed_bytes_ += packed;
    return true;
  }

  [[nodiscard]] Derivation derivation(int id) const {
    const auto found = derivations_.find(id);
    return found == derivations_.end() ? Derivation{id} : found->second;
  }

  void add_formula(const Derivation& from, std::string_view output) {
    Step step = map_of(from.base);
    step.formula = from.formula;
    step.constants.slopes = from.slopes;
    derivations_[add_step(std::move(step), output)] = from;
  }

  bool lift_unary(const Node& node, int input, const Unary& unary) {
    Derivation deep = derivation(input);
    const auto composed = unary(deep.formula);
    if (composed) deep.formula = *composed;
    const auto alone = unary({});
    if (composed && composed->is_activation()) {
      add_formula(deep, node.outputs[0]);
    } else if (alone && alone->is_activation()) {
      add_formula({input, *alone}, node.outputs[0]);
      if (composed) derivations_[find(node.outputs[0])] = deep;
    } else if (composed) {
      // A power: it has no step of its own, but a later formula may swallow it.
      derivations_[add_value({node.outputs[0], value(input).channels, value(input).half})] = deep;
      fates_[position_] = Fate::kKeptIfRead;
    }
    return find(node.outputs[0]) >= 0;
  }

  [[nodiscard]] std::optional<Derivation> combine(int a, int b, bool product) const {
    Derivation left = derivation(a);
    Derivation right = derivation(b);
    if (right.base == a) left = {a};
    if (left.base == b) right = {b};
    if (left.base != right.base) return {};
    const auto formula = product ? left.formula.times(right.formula) : left.formula.plus(right.formula);
    if (!formula) return {};
    return Derivation{left.base, *formula, left.slopes.empty() ? right.slopes : left.slopes};
  }

  bool lift_pair(const Node& node) {
    const int a = find(node.inputs[0]);
    const int b = find(node.inputs[1]);
    const bool product = node.is("Mul");
    if (!product && !node.is("Add") && !node.is("Sum")) return false;
    if (value(a).channels != value(b).channels || value(a).half != value(b).half) return false;
    const auto combined = combine(a, b, product);
    if (combined && combined->formula.is_activation()) {
      add_formula(*combined, node.outputs[0]);
      return true;
    }
    Step step = map_of(a);
    if (product) {
      step.layer.terms.front().gate = {b};
    } else {
      step.layer.residual = whole(b);
    }
    const int output = add_step(std::move(step), node.outputs[0]);
    if (combined) derivations_[output] = *combined;
    return true;
  }

  bool lift_per_channel(const Node& node, int input) {
    auto constants = read_per_channel(node, value(input), constants_);
    if (!constants) return false;
    if (!constants->slopes.empty()) {
      add_formula({input, *Formula().through(Curve::kLeaky), std::move(constants->slopes)}, node.outputs[0]);
      return true;
    }
    Step step = map_of(input);
    step.constants = std::move(*constants);
    add_step(std::move(step), node.outputs[0]);
    return true;
  }

  bool lift_window(const Node& node, int input) {
    auto layer = node.is("Resize") || node.is("Upsample") ? read_resize(node, graph_.opset, constants_)
                                                          : read_pool(node, constants_);
    if (!layer) return false;
    layer->terms.front().value = {input};
    layer->terms.front().channels = value(input).channels;
    add_step({.layer = std::move(*layer)}, node.outputs[0]);
    return true;
  }

  static bool is_channel_axis(std::int64_t axis) { return axis == 1 || axis == -3; }

  bool on_chunk(std::int64_t channel, int like) {
    return channel % Layer{.half = value(like).half}.chunk_elements() == 0;
  }

  bool lift_concat(const Node& node, int like) {
    if (!is_channel_axis(node.integer("axis", 0))) return false;
    Step step;
    int channels = 0;
    for (const std::string_view name : node.inputs) {
      const int id = find(name);
      if (id < 0 || value(id).half != value(like).half || !on_chunk(channels, like)) return false;
      channels += value(id).channels;
      if (channels > kMostChannels) return false;
      step.layer.terms.push_back(whole(id));
    }
    add_step(std::move(step), node.outputs[0]);
    return true;
  }

  bool lift_ranges(const Node& node, int input, const std::vector<Range>& ranges) {
    const int channels = value(input).channels;
    for (const auto& [begin, end] : ranges) {
      if (begin >= end || !on_chunk(begin, input) || (end != channels && !on_chunk(end, input))) return false;
    }
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      Step step = map_of(input);
      step.layer.terms.front().value.first_channel = static_cast<int>(ranges[i].begin);
      step.layer.terms.front().channels = static_cast<int>(ranges[i].end - ranges[i].begin);
      add_step(std::move(step), node.outputs[i]);
    }
    return true;
  }

  bool lift_split(const Node& node, int input) {
    const std::int64_t channels = value(input).channels;
    const auto parts = std::ssize(node.outputs);
    const auto lengths = constants_.integers(node, "split", 1, Integers(parts, channels / parts));
    if (!is_channel_axis(node.integer("axis", 0)) || !lengths || std::ssize(*lengths) != parts) return false;
    std::vector<Range> ranges;
    std::int64_t at = 0;
    for (const std::int64_t length : *lengths) {
      if (length < 1 || length > channels) return false;
      ranges.push_back({at, at + length});
      at += length;
    }
    return at == channels && lift_ranges(node, input, ranges);
  }

  bool lift_slice(const Node& node, int input) {
    const auto begin = constants_.integers(node, "starts", 1).value_or(Integers{});
    const auto end = constants_.integers(node, "ends", 2).value_or(Integers{});
    const auto axes = constants_.integers(node, "axes", 3).value_or(Integers{});
    if (begin.size() != 1 || end.size() != 1 || axes.size() != 1 || !is_channel_axis(axes[0])) return false;
    if (constants_.integers(node, "steps", 4, {1}) != Integers{1}) return false;
    const std::int64_t channels = value(input).channels;
    const auto bound = [&](std::int64_t i) { return std::clamp<std::int64_t>(i < 0 ? i + channels : i, 0, channels); };
    return lift_ranges(node, input, {{bound(begin[0]), bound(end[0])}});
  }

  void drop_unread() {
    auto& wanted = network_.wanted;
    wanted.insert(graph_.outputs.begin(), graph_.outputs.end());
    network_.kept_nodes.resize(graph_.nodes.size());
    const auto read = [&](std::string_view name) {
      return wanted.contains(name) || (find(name) >= 0 && value(find(name)).reads > 0);
    };
    auto step = network_.steps.rbegin();
    for (std::size_t position = graph_.nodes.size(); position-- > 0;) {
      for (; step != network_.steps.rend() && step->position == position; ++step) {
        Value& output = value(step->output);
        output.exported = wanted.contains(output.name);
        step->live = read(output.name);
        if (step->live) step->for_each_operand([&](const Operand& operand) { ++value(operand.input).reads; });
      }
      const Node& node = graph_.nodes[position];
      const Fate fate = fates_[position];
      if (fate == Fate::kLifted || (fate == Fate::kKeptIfRead && std::ranges::none_of(node.outputs, read))) continue;
      network_.kept_nodes[position] = true;
      wanted.insert(node.inputs.begin(), node.inputs.end());
      wanted.insert(node.captures.begin(), node.captures.end());
    }
    for (const Value& each : network_.values) {
      if (each.step < 0 && each.reads > 0) wanted.insert(each.name);
    }
  }

  const Graph& graph_;
  ConstantTable& constants_;
  Network network_;
  std::vector<Fate> fates_;
  std::unordered_map<std::string_view, int> ids_;
  std::unordered_map<int, Derivation> derivations_;
  std::size_t position_ = 0;
  double packed_bytes_ = 0;
};

}  // namespace

Network lift(const Graph& graph, ConstantTable& constants) {
  return Lifter(graph, constants).run();
}

}  // namespace iw::fuse
