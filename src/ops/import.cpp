#include "ops/import.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ops/coverage.hpp"

namespace iw::ops {
namespace {

constexpr int kDeepestNesting = 100;
// Functions that call each other can expand without bound.
constexpr std::size_t kMostNodes = 2'000'000;
constexpr double kLargestSize = 0x1p48;

/// The names and attributes that nodes see.
struct Scope {
  const Scope* outer = nullptr;
  const onnx::Opsets* opsets = nullptr;
  const Call* caller = nullptr;  // of the function that this is in
  const onnx::Function* function = nullptr;
  int depth = 0;
  std::unordered_map<std::string_view, Ref> values{};
  std::unordered_map<std::string_view, const onnx::Tensor*> weights{};
};

class Importer {
 public:
  Importer(const onnx::Model& model, const std::vector<Example>* examples)
      : model_(model),
        examples_(examples),
        result_{std::make_unique<Graph>(examples != nullptr)},
        graph_(*result_.graph) {}

  Imported run(const std::vector<bool>& on_host) {
    Scope scope{.opsets = &model_.opsets};
    for (std::size_t i = 0; i < model_.graph.inputs.size(); ++i)
      scope.values[model_.graph.inputs[i].name] = input(i, on_host[i]);
    graph_.outputs = body(model_.graph, scope);
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const onnx::Declaration& declared = model_.graph.outputs[i];
      if (checked_type(declared.type) == graph_.outputs[i].type()) continue;
      invalid("output '{}' is declared as {}, and computed as {}", declared.name, name_of(checked_type(declared.type)),
              name_of(graph_.outputs[i].type()));
    }
    graph_.origin = -1;
    graph_.sweep();
    return std::move(result_);
  }

 private:
  /// Axes of one name are taken to be equal, unless the examples differ.
  Dim open_dim(const std::string& name, i64 hint) {
    const auto key = std::pair(name, hint);
    if (const auto found = named_.find(key); found != named_.end()) return found->second;
    const Dim symbol = graph_.sizes->add_symbol(std::min<double>(static_cast<double>(hint), 1), kLargestSize, hint);
    if (!name.empty() && name != "?") named_.emplace(key, symbol);
    return symbol;
  }

  Ref input(std::size_t index, bool on_host) {
    const onnx::Declaration& declared = model_.graph.inputs[index];
    const Example* const example = examples_ != nullptr ? &(*examples_)[index] : nullptr;
    if (!declared.ranked && example == nullptr) throw NeedsInputs();
    Dims dims;
    for (std::size_t axis = 0; axis < (declared.ranked ? declared.dims.size() : example->dims.size()); ++axis) {
      const bool open = !declared.ranked || declared.dims[axis] < 0;
      if (open && on_host && example == nullptr) throw NeedsInputs();
      const i64 hint = example != nullptr ? example->dims[axis] : 1;
      dims.push_back(!open     ? declared.dims[axis]
                     : on_host ? hint
                               : open_dim(declared.ranked ? declared.dim_names[axis] : "", hint));
    }
    const Type type = checked_type(declared.type);
    const Ref value = graph_.add_input({type, dims});
    Dims& elements = result_.elements.emplace_back();
    if (!on_host) return value;
    if (value.count().value() > kMostFolded)
      invalid("input '{}' has {} parameters, above {}", declared.name, value.count().value(), kMostFolded);
    const bool truth = type == Type::kBool;
    for (i64 i = 0; i < value.count().value(); ++i) {
      elements.push_back(
          graph_.sizes->add_symbol(truth ? 0 : -1e19, truth ? 1 : 1e19, example != nullptr ? example->elements[i] : 0));
    }
    return host_inputs_.emplace_back(graph_.add_literal({type, dims}, elements));
  }

  Ref look_up(const Scope& scope, const std::string& name) {
    if (name.empty()) return {};
    for (const Scope* level = &scope; level != nullptr; level = level->outer) {
      if (const auto found = level->values.find(name); found != level->values.end()) return found->second;
      const auto weight = level->weights.find(name);
      if (weight == level->weights.end()) continue;
      Ref& value = weights_[weight->second];
      return value ? value : value = import_tensor(graph_, *weight->second);
    }
    invalid("'{}' is not an input, a weight or the output of a node", name);
  }

  std::vector<Ref> body(const onnx::Graph& proto, Scope& scope) {
    if (scope.depth > kDeepestNesting) invalid("its functions or branches nest more than {} deep", kDeepestNesting);
    for (const onnx::Tensor& tensor : proto.initializers) scope.weights[tensor.name] = &tensor;
    for (const onnx::Node& node : proto.nodes) {
      if (graph_.origins.size() > kMostNodes) uncovered("it expands to more than {} nodes", kMostNodes);
      const auto origin = static_cast<int>(graph_.origins.size());
      graph_.origins.push_back(origin_of(node));
      graph_.origin = origin;
      try {
        import_node(node, scope);
      } catch (const NodeError&) {
        throw;
      } catch (const Error& error) {
        throw NodeError(error, graph_.origins[origin]);
      }
    }
    std::vector<Ref> outputs;
    for (const onnx::Declaration& output : proto.outputs) {
      if (!outputs.emplace_back(look_up(scope, output.name)) && scope.function == nullptr)
        invalid("an output has no name");
    }
    return outputs;
  }

  static const onnx::Attribute* resolve(const onnx::Attribute& attribute, const Scope& scope) {
    if (attribute.reference.empty() || scope.caller == nullptr) return &attribute;
    if (const onnx::Attribute* given = scope.caller->find(attribute.reference)) return given;
    const auto found = std::ranges::find(scope.function->defaults, attribute.reference, &onnx::Attribute::name);
    return found != scope.function->defaults.end() ? &*found : nullptr;
  }

  void import_node(const onnx::Node& node, Scope& scope) {
    std::vector<Ref> inputs;
    for (const std::string& name : node.inputs) inputs.push_back(look_up(scope, name));
    std::vector<const onnx::Attribute*> attributes;
    for (const onnx::Attribute& attribute : node.attributes) attributes.push_back(resolve(attribute, scope));
    const auto opset = scope.opsets->find(node.domain);
    const Call call(graph_, node, std::move(attributes), std::move(inputs),
                    opset != scope.opsets->end() ? opset->second : 0);

    const int stage = graph_.stage;
    std::vector<Ref> results;
    if (const auto function = model_.functions.find(function_key(node)); function != model_.functions.end()) {
      results = expand(function->second, call, scope);
    } else if (node.domain.empty() && opset == scope.opsets->end()) {
      invalid("the model names no opset of ai.onnx");
    } else if (is_branch(node)) {
      results = branch(call, scope);
    } else if (const Operator* op = find_operator(node)) {
      results = op->import(call).values;
    } else {
      uncovered("the engine lacks this operator");
    }
    if (graph_.stage != stage) note_obstacle(format("{} makes a shape that depends on data", node.type));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!call.wants(i)) continue;
      if (i >= results.size() || !results[i]) invalid("it has no output {}", i);
      scope.values[node.outputs[i]] = results[i];
    }
  }

  std::vector<Ref> expand(const onnx::Function& function, const Call& call, const Scope& scope) {
    onnx::Opsets opsets = function.opsets;
    opsets.insert(scope.opsets->begin(), scope.opsets->end());
    Scope inner{nullptr, &opsets, &call, &function, scope.depth + 1};
    for (std::size_t i = 0; i < function.body.inputs.size(); ++i)
      inner.values[function.body.inputs[i].name] = call.optional(i);
    return body(function.body, inner);
  }

  std::vector<Ref> branch(const Call& call, const Scope& scope) {
    const auto take = [&](const char* name) {
      const onnx::Attribute* const attribute = call.find(name);
      if (attribute == nullptr || attribute->graphs.size() != 1) invalid("its attribute '{}' is missing", name);
      Scope inner{&scope, scope.opsets, scope.caller, scope.function, scope.depth + 1};
      return body(attribute->graphs.front(), inner);
    };
    const Dim condition = call.host_scalar(0, Type::kBool);
    const bool is_callers_flag = std::ranges::count(host_inputs_, call.input(0)) > 0;
    if (is_callers_flag || condition.depends_on_data()) note_obstacle("If decides on the host what to run");
    if (!condition.depends_on_data()) return take(graph_.sizes->fix(condition) != 0 ? "then_branch" : "else_branch");

    const Dim outer = graph_.when;
    const int origin = graph_.origin;
    graph_.when = outer * condition;
    std::vector<Ref> results = take("then_branch");
    graph_.when = outer * (1 - condition);
    const std::vector<Ref> others = take("else_branch");
    graph_.when = outer;
    graph_.origin = origin;
    if (results.size() != others.size()) invalid("its branches have {} and {} outputs", results.size(), others.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i] || !others[i] || results[i].type() != others[i].type())
        invalid("its branches give different types");
      if (results[i].rank() != others[i].rank()) uncovered("data chooses between branches that give different ranks");
      Dims dims;
      for (int axis = 0; axis < results[i].rank(); ++axis)
        dims.push_back(select(condition, results[i].dim(axis), others[i].dim(axis)));
      results[i] = graph_.add(Choose{condition}, {results[i], others[i]}, results[i].type(), std::move(dims));
    }
    return results;
  }

  void note_obstacle(std::string reason) {
    if (result_.obstacle.empty()) result_.obstacle = std::move(reason);
  }

  const onnx::Model& model_;
  const std::vector<Example>* examples_;
  Imported result_;
  Graph& graph_;
  std::map<std::pair<std::string, i64>, Dim> named_;
  std::unordered_map<const onnx::Tensor*, Ref> weights_;
  std::vector<Ref> host_inputs_;
};

/// Whether the model is sound when each open size, and each value that is read on the host, is `size`.
bool imports_with(const onnx::Model& model, const std::vector<bool>& on_host, i64 size) {
  std::vector<Example> examples;
  for (const onnx::Declaration& input : model.graph.inputs) {
    const i64 element =
        onnx::is_covered_type(input.type) ? kernels::cast(size, Type::kInt64, static_cast<Type>(input.type)) : 0;
    examples.push_back({input.dims, std::vector<i64>(kMostFolded, element)});
    std::ranges::replace(examples.back().dims, -1, size);
  }
  try {
    return Importer(model, &examples).run(on_host).graph != nullptr;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Imported import_model(const onnx::Model& model, const std::vector<bool>& on_host,
                      const std::vector<Example>* examples) {
  try {
    return Importer(model, examples).run(on_host);
  } catch (const NodeError& error) {
    // The fault may lie in a guess about the sizes, such as that a slice's end is inside its axis.
    const bool guessed = examples == nullptr && error.code() == INDWELL_ERROR_INVALID_MODEL;
    if (guessed && (imports_with(model, on_host, 1) || imports_with(model, on_host, 0))) throw NeedsInputs();
    throw;
  }
}

}  // namespace iw::ops
