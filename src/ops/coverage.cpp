#include "ops/coverage.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "core/element_type.hpp"

namespace iw::ops {
namespace {

const std::unordered_map<std::string_view, const Operator*>& operators() {
  static const auto* const table = [] {
    auto* made = new std::unordered_map<std::string_view, const Operator*>;
    for (const Family family :
         {attention_operators(), convolution_operators(), elementwise_operators(), grouped_query_operators(),
          index_operators(), matrix_operators(), norm_operators(), quantisation_operators(), quantised_operators(),
          random_operators(), recurrent_operators(), reduction_operators(), resample_operators(), rotary_operators(),
          shape_operators(), signal_operators()}) {
      for (const Operator& op : family) made->emplace(op.name, &op);
    }
    return made;
  }();
  return *table;
}

template <typename Visit>
void for_each_graph(const onnx::Graph& graph, const Visit& visit) {
  visit(graph);
  for (const onnx::Node& node : graph.nodes) {
    for (const onnx::Attribute& attribute : node.attributes) {
      for (const onnx::Graph& inner : attribute.graphs) for_each_graph(inner, visit);
    }
  }
}

template <typename Visit>
void for_each_graph(const onnx::Model& model, const Visit& visit) {
  for_each_graph(model.graph, visit);
  for (const auto& [key, function] : model.functions) for_each_graph(function.body, visit);
}

std::string type_obstacle(i64 type) {
  if (onnx::is_covered_type(type)) return {};
  if (type == 0) return "the engine has no sequences, maps, optional values or sparse tensors";
  return format("the engine has no {} tensors", type_name(static_cast<indwell_type>(type)));
}

std::optional<i64> type_in(const onnx::Attribute& attribute) {
  if (attribute.tensor) return attribute.tensor->type;
  const bool names_type = attribute.name == "to" || attribute.name == "dtype" || attribute.name == "output_datatype";
  return names_type && !attribute.integers.empty() ? std::optional(attribute.integers.front()) : std::nullopt;
}

bool takes_four_bits(const onnx::Node& node) {
  return node.type == "QuantizeLinear" || node.type == "DequantizeLinear" || node.type == "GatherBlockQuantized";
}

class Judge {
 public:
  explicit Judge(const onnx::Model& model) : model_(model) {}

  std::string obstacle(const onnx::Node& node, int depth = 0) {
    for (const onnx::Attribute& attribute : node.attributes) {
      if (const auto type = type_in(attribute); type && !onnx::is_covered_type(*type)) return type_obstacle(*type);
    }
    if (const auto function = model_.functions.find(function_key(node)); function != model_.functions.end()) {
      // Importing refuses one that calls itself, or nests too deeply.
      const auto [verdict, is_new] = verdicts_.try_emplace(&function->second);
      if (is_new && depth < 100) verdict->second = obstacle(function->second.body, depth + 1);
      return verdict->second;
    }
    const auto opset = model_.opsets.find(node.domain);
    if (node.domain.empty() && opset != model_.opsets.end() &&
        (opset->second < kOldestOpset || opset->second > kNewestOpset)) {
      return format("the engine covers opsets {} to {}, not {}", kOldestOpset, kNewestOpset, opset->second);
    }
    if (is_branch(node)) {
      for (const onnx::Attribute& attribute : node.attributes) {
        for (const onnx::Graph& inner : attribute.graphs) {
          if (std::string reason = obstacle(inner, depth + 1); !reason.empty()) return reason;
        }
      }
      return {};
    }
    const Operator* const op = find_operator(node);
    if (op == nullptr) return "the engine lacks this operator";
    const char* const reason = op->obstacle != nullptr ? op->obstacle(node) : nullptr;
    return reason != nullptr ? reason : "";
  }

 private:
  std::string obstacle(const onnx::Graph& graph, int depth) {
    for (const onnx::Tensor& tensor : graph.initializers) {
      if (!tensor.constant) return type_obstacle(tensor.type);
    }
    for (const onnx::Node& node : graph.nodes) {
      if (std::string reason = obstacle(node, depth); !reason.empty())
        return format("{}: {}", origin_of(node).label(), reason);
    }
    return {};
  }

  const onnx::Model& model_;
  std::map<const onnx::Function*, std::string> verdicts_;
};

/// Operators that fold on the host when their inputs are known there.
bool passes_demand_on(const onnx::Node& node) {
  static const std::unordered_set<std::string_view> kFolded{
      "Identity", "Cast",  "Reshape", "Squeeze", "Unsqueeze", "Concat", "Gather", "Slice", "Split",
      "Add",      "Sub",   "Mul",     "Div",     "Mod",       "Neg",    "Floor",  "Ceil",  "Min",
      "Max",      "Equal", "Less",    "Greater", "Not",       "And",    "Or",     "Where"};
  return node.domain.empty() && kFolded.contains(node.type);
}

/// For each name that is read on the host: whether directly. A graph's names and its branches' count as one, which at
/// worst has an input read on the host that need not be.
using Demands = std::unordered_map<std::string_view, bool>;

void pass_on(const Demands& known, const std::string& from, Demands& demands, const std::string& to) {
  const auto found = known.find(from);
  if (found == known.end() || to.empty()) return;
  const bool direct = found->second;
  demands[to] |= direct;
}

/// `calls` is how many more calls of functions to follow, since they can expand without bound.
void find_demands(const onnx::Model& model, const onnx::Graph& graph, Demands& demands, int& calls, int depth = 0) {
  for (const onnx::Node& node : std::views::reverse(graph.nodes)) {
    const auto follow = [&](const onnx::Graph& inner, Demands& own) {
      for (std::size_t i = 0; i < std::min(node.outputs.size(), inner.outputs.size()); ++i)
        pass_on(demands, node.outputs[i], own, inner.outputs[i].name);
      find_demands(model, inner, own, calls, depth + 1);
      for (std::size_t i = 0; i < std::min(node.inputs.size(), inner.inputs.size()); ++i)
        pass_on(own, inner.inputs[i].name, demands, node.inputs[i]);
    };
    for (const onnx::Attribute& attribute : node.attributes) {
      for (const onnx::Graph& inner : attribute.graphs) follow(inner, demands);
    }
    const auto function = model.functions.find(function_key(node));
    if (Demands own; function != model.functions.end() && depth < 100 && --calls >= 0)
      follow(function->second.body, own);
    const Operator* const op = find_operator(node);
    const unsigned direct = is_branch(node) ? 1 : op != nullptr ? op->host_inputs : 0;
    const bool passes = passes_demand_on(node) &&
                        std::ranges::any_of(node.outputs, [&](const auto& name) { return demands.contains(name); });
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i].empty()) continue;
      if (i < 8 && (direct >> i & 1U) != 0) demands[node.inputs[i]] = true;
      if (passes) demands.try_emplace(node.inputs[i], false);
    }
  }
}

}  // namespace

const Operator* find_operator(const onnx::Node& node) {
  const auto found = operators().find(node.domain.empty() ? node.type : node.domain + "::" + node.type);
  return found != operators().end() ? found->second : nullptr;
}

bool is_branch(const onnx::Node& node) {
  return node.domain.empty() && node.type == "If";
}

Origin origin_of(const onnx::Node& node) {
  return {node.name, node.type, node.outputs.empty() ? "" : node.outputs.front()};
}

std::string obstacle_in(const onnx::Model& model, const onnx::Node& node) {
  return Judge(model).obstacle(node);
}

std::vector<Uncovered> find_uncovered(const onnx::Model& model) {
  std::vector<Uncovered> found;
  std::unordered_map<std::string_view, std::int32_t> strange;  // weights, with their types
  for (const onnx::Tensor& tensor : model.graph.initializers) {
    if (!onnx::is_covered_type(tensor.type)) strange[tensor.name] = tensor.type;
  }
  Judge judge(model);
  for (const onnx::Node& node : model.graph.nodes) {
    std::string reason = judge.obstacle(node);
    for (const std::string& input : node.inputs) {
      if (reason.empty() && strange.contains(input) && !(onnx::has_four_bits(strange[input]) && takes_four_bits(node)))
        reason = type_obstacle(strange[input]);
    }
    if (!reason.empty()) found.push_back({origin_of(node).identifier(), node.type, std::move(reason)});
  }
  for (const auto& [ports, noun] :
       {std::pair(&model.graph.inputs, "input"), std::pair(&model.graph.outputs, "output")}) {
    for (const onnx::Declaration& port : *ports) {
      if (!onnx::is_covered_type(port.type)) found.push_back({port.name, noun, type_obstacle(port.type)});
    }
  }
  return found;
}

std::vector<const onnx::Node*> find_nodes_that_may_lack_types(const onnx::Model& model) {
  static const std::unordered_set<std::string_view> kNarrowOnly{"Conv",
                                                                "ConvTranspose",
                                                                "DeformConv",
                                                                "MaxPool",
                                                                "AveragePool",
                                                                "LpPool",
                                                                "LRN",
                                                                "InstanceNormalization",
                                                                "GroupNormalization",
                                                                "Resize",
                                                                "Upsample",
                                                                "GridSample",
                                                                "RoiAlign",
                                                                "DFT",
                                                                "STFT",
                                                                "RNN",
                                                                "LSTM",
                                                                "GRU",
                                                                "Attention"};
  std::vector<const onnx::Node*> nodes;
  const auto number = static_cast<std::int32_t>(Type::kDouble);
  bool found = std::ranges::count(model.graph.inputs, number, &onnx::Declaration::type) > 0;
  for_each_graph(model, [&](const onnx::Graph& graph) {
    found = found || std::ranges::count(graph.initializers, number, &onnx::Tensor::type) > 0;
    for (const onnx::Node& node : graph.nodes) {
      found = found || std::ranges::count(node.attributes, std::optional<i64>(number), type_in) > 0;
      if (kNarrowOnly.contains(node.type)) nodes.push_back(&node);
    }
  });
  return found ? nodes : std::vector<const onnx::Node*>();
}

std::size_t count_convolutions(const onnx::Model& model) {
  std::size_t count = 0;
  for_each_graph(model, [&](const onnx::Graph& graph) {
    count += std::ranges::count_if(
        graph.nodes, [](const onnx::Node& node) { return node.type == "Conv" || node.type == "ConvTranspose"; });
  });
  return count;
}

std::set<std::string> operators_in(const onnx::Model& model) {
  std::set<std::string> names;
  for_each_graph(model, [&](const onnx::Graph& graph) {
    for (const onnx::Node& node : graph.nodes) {
      if (node.type != "Constant" && !model.functions.contains(function_key(node))) names.insert(node.type);
    }
  });
  return names;
}

std::vector<bool> find_host_inputs(const onnx::Model& model) {
  Demands demands;
  int calls = 10'000;
  find_demands(model, model.graph, demands, calls);
  std::vector<bool> on_host;
  for (const onnx::Declaration& input : model.graph.inputs) {
    const auto demand = demands.find(input.name);
    double count = input.ranked ? 1 : INFINITY;
    for (const i64 dim : input.dims) count *= dim < 0 ? INFINITY : static_cast<double>(dim);
    // Reals that only lead to a size are more likely data, with other readers on the device.
    const bool integral = onnx::is_covered_type(input.type) && !is_real(static_cast<Type>(input.type));
    const bool small = count <= (integral ? kMostFolded : kernels::kMostAxes);
    on_host.push_back(demand != demands.end() && (small || (demand->second && !std::isfinite(count))));
  }
  return on_host;
}

void check_windows(const onnx::Model& model) {
  for_each_graph(model, [](const onnx::Graph& graph) {
    for (const onnx::Node& node : graph.nodes) {
      const bool slides =
          node.type.find("Conv") != std::string::npos || node.type.ends_with("Pool") || node.type == "MaxUnpool";
      if (!slides || (!node.domain.empty() && node.domain != "com.microsoft")) continue;
      for (const onnx::Attribute& attribute : node.attributes) {
        const std::string& name = attribute.name;
        const bool positive = name == "group" || name == "strides" || name == "dilations" || name == "kernel_shape";
        if (!positive && name != "pads" && name != "output_padding") continue;
        for (const i64 value : attribute.integers) {
          if (value >= (positive ? 1 : -kLargestAttribute) && value <= kLargestAttribute) continue;
          invalid("{}: its '{}' has {}, and takes {} to {}", origin_of(node).label(), name, value, positive ? 1 : 0,
                  kLargestAttribute);
        }
      }
    }
  });
}

}  // namespace iw::ops
