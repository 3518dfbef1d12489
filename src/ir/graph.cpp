#include "ir/graph.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/element_type.hpp"
#include "core/shape.hpp"

namespace iw::ir {
namespace {

constexpr double kMostElements = 0x1p56;

/// Hashes an operator's fields, and notes whether any is an expression.
struct Hasher {
  u64 hash = 0;
  bool known = true;

  void add(Dim dim) {
    hash = mixed(hash, dim.hash());
    known = known && dim.known();
  }
  template <typename T>
  void add(const T& field) {
    if constexpr (requires { field.fields(); }) {
      std::apply([this](const auto&... each) { (add(each), ...); }, field.fields());
    } else if constexpr (std::ranges::range<T>) {
      add(field.size());
      for (const auto& each : field) add(each);
    } else if constexpr (requires { field.has_value(); }) {
      add(field ? static_cast<u64>(*field) + 1 : 0);
    } else if constexpr (std::is_same_v<T, float>) {
      add(kernels::scalar_of(field));
    } else {
      hash = mixed(hash, static_cast<u64>(field));
    }
  }
};

Ref followed(Ref value) {
  while (value && value->replacement != nullptr) value = value->replacement;
  return value;
}

void add_origins(Node& heir, const Node& from) {
  // A long chain that folds into one node would otherwise copy all its origins at each link.
  constexpr std::size_t kMostOrigins = 64;
  for (const int origin : from.origins) {
    const auto place = std::ranges::lower_bound(heir.origins, origin);
    if (place == heir.origins.end() || *place != origin) heir.origins.insert(place, origin);
  }
  if (heir.origins.size() > kMostOrigins) heir.origins.resize(kMostOrigins);
}

/// Passes a replaced node's origins on, with those of the nodes that only it read.
void bequeath(const Node& replaced, Node& heir, std::span<Node* const> made) {
  constexpr std::size_t kLargestPattern = 16;
  std::vector<const Node*> gone{&replaced};
  for (std::size_t i = 0; i < std::min(gone.size(), kLargestPattern); ++i) {
    add_origins(heir, *gone[i]);
    for (const Ref input : gone[i]->inputs) {
      const auto reads = [input](const Node* node) { return std::ranges::count(node->inputs, input) > 0; };
      if (input && input->producer != nullptr && !input->fixed && input->readers == 1 &&
          std::ranges::none_of(made, reads)) {
        gone.push_back(input->producer);
      }
    }
  }
}

}  // namespace

std::string Origin::label() const {
  return name.empty() ? format("the {} node that makes '{}'", operator_type, output)
                      : format("node '{}' ({})", name, operator_type);
}

bool is_possible(std::span<const i64> dims) {
  double elements = 1;
  for (const i64 dim : dims) {
    if (dim < 0) return false;
    elements *= static_cast<double>(std::max<i64>(dim, 1));
  }
  return elements < kMostElements;
}

std::string fill_in(const char* message, const std::vector<std::vector<i64>>& shown) {
  std::string text = message;
  for (const std::vector<i64>& numbers : shown) {
    text.replace(text.find("{}"), 2,
                 numbers.size() == 1 && numbers[0] != -1 ? std::to_string(numbers[0]) : iw::to_text(numbers));
  }
  return text;
}

const char* name_of(Type type) {
  return type_name(static_cast<indwell_type>(type));
}

Ref Graph::add_value(Shape shape, u64 key) {
  if (shape.dims.size() > kernels::kMostAxes) uncovered("it needs a tensor of rank {}, above 16", shape.dims.size());
  Hasher hasher;
  hasher.add(shape.dims);
  std::vector<i64> numbers;
  for (const Dim dim : shape.dims) numbers.push_back(dim.known() ? dim.value() : 1);
  if (!is_possible(numbers) && when == 1) invalid("no tensor can have the shape {}", to_text(shape.dims));
  if ((!hasher.known || when != 1) && required_.insert(mixed(hasher.hash, when.hash())).second) {
    requirements.push_back({when, origin, stage, nullptr, {shape.dims}});
  }
  hasher.add(shape.type);
  return &values_.emplace_back(Value{this, static_cast<int>(values_.size()), shape.type, std::move(shape.dims),
                                     mixed(key, hasher.hash), hasher.known});
}

Ref Graph::add_input(Shape shape) {
  const Ref input = add_value(std::move(shape), mixed(1, inputs.size()));
  input->fixed = false;
  return inputs.emplace_back(input);
}

Ref Graph::add_constant(Shape shape, std::shared_ptr<const Constant> constant, u64 identity) {
  const Dim count = product(shape.dims);
  if (count.value() <= kMostFolded) {
    Dims contents;
    for (i64 i = 0; i < count.value(); ++i) contents.emplace_back(element_of(*constant, shape.type, i));
    return add_literal(std::move(shape), std::move(contents));
  }
  const Ref value = add_value(std::move(shape), mixed(2, identity));
  value->constant = std::move(constant);
  return value;
}

Ref Graph::add_literal(Shape shape, Dims contents) {
  Hasher hasher{3};
  hasher.add(contents);
  const Ref value = add_value(std::move(shape), hasher.hash);
  value->fixed = hasher.known;
  value->contents = std::move(contents);
  return value;
}

const std::vector<Ref>& Graph::add_node(Op op, std::vector<Ref> given, std::vector<Shape> shapes) {
  Hasher hasher{4 + op.index()};
  std::visit([&](const auto& each) { hasher.add(each); }, op);
  hasher.add(when);
  for (const Ref input : given) {
    hasher.add(input ? input->key : 0);
    hasher.known = hasher.known && (!input || input->fixed);
  }
  for (const Shape& shape : shapes) {
    hasher.add(shape.type);
    hasher.add(shape.dims);
  }
  const auto alike = [](Ref a, Ref b) {
    return a == b ||
           (a && b && a->contents && a->contents == b->contents && a.dims() == b.dims() && a.type() == b.type());
  };
  const auto has_shape = [](Ref value, const Shape& shape) {
    return value.type() == shape.type && value.dims() == shape.dims;
  };
  for (auto [found, end] = nodes_by_key_.equal_range(hasher.hash); found != end; ++found) {
    const Node& other = *found->second;
    if (other.op == op && other.when == when && std::ranges::equal(other.inputs, given, alike) &&
        std::ranges::equal(other.outputs, shapes, has_shape)) {
      return other.outputs;
    }
  }

  const auto* generate = std::get_if<Generate>(&op);
  const bool varies = (generate != nullptr && generate->sequence != kernels::Sequence::kIndices) ||
                      std::holds_alternative<ReadBack>(op);
  Node& node = storage_.emplace_back(Node{std::move(op), std::move(given), {}, when, {}});
  if (origin >= 0) node.origins.push_back(origin);
  for (Shape& shape : shapes) {
    const Ref output = node.outputs.emplace_back(add_value(std::move(shape), mixed(hasher.hash, node.outputs.size())));
    output->producer = &node;
    output->fixed = hasher.known && !varies;
  }
  nodes.push_back(&node);
  nodes_by_key_.emplace(hasher.hash, &node);
  return node.outputs;
}

Ref Graph::add(Op op, std::vector<Ref> given, Type type, Dims dims) {
  return add_node(std::move(op), std::move(given), {{type, std::move(dims)}}).front();
}

void Graph::require(Dim condition, const char* message, std::vector<Dims> shown) {
  condition = select(when, condition, 1);
  if (condition == 0) {
    std::vector<std::vector<i64>> numbers;
    for (const Dims& dims : shown) {
      numbers.emplace_back();
      for (const Dim dim : dims) numbers.back().push_back(sizes->shown(dim));
    }
    invalid("{}", fill_in(message, numbers));
  }
  if (condition.known() || !required_.insert(condition.hash()).second) return;
  requirements.push_back({condition, origin, stage, message, std::move(shown)});
}

void Graph::require_equal(Dim a, Dim b, const char* message, std::vector<Dims> shown) {
  require(equal(a, b), message, std::move(shown));
  if (when == 1) sizes->unify(a, b);
}

void Graph::rewrite(const std::function<Ref(const Node&)>& rule) {
  nodes_by_key_.clear();
  stage = 0;
  for (Node* node : std::exchange(nodes, {})) {
    for (Ref& input : node->inputs) input = followed(input);
    when = node->when;
    origin = node->origins.empty() ? -1 : node->origins.front();
    const std::size_t before = nodes.size();
    const Ref better = rule(*node);
    if (std::holds_alternative<ReadBack>(node->op)) ++stage;
    if (!better) {
      nodes.push_back(node);
      continue;
    }
    const Ref old = node->outputs.front();
    old->replacement = better.operator->();
    better->readers += old->readers;
    const auto made = std::span(nodes).subspan(before);
    // The last node that does work is the one that the rule is about.
    const auto works = [](const Node* each) { return !each->outputs.front()->fixed && !is_view(each->op); };
    if (const auto heir = std::find_if(made.rbegin(), made.rend(), works); heir != made.rend())
      bequeath(*node, **heir, made);
  }
  when = 1;
  for (Ref& output : outputs) output = followed(output);
  sweep();
}

void Graph::sweep() {
  nodes_by_key_.clear();
  for (Value& value : values_) {
    value.readers = 0;
    value.as_floats = nullptr;
  }
  for (const Ref output : outputs) ++output->readers;
  for (Node*& node : std::views::reverse(nodes)) {
    const auto is_read = [](Ref output) { return output->readers > 0; };
    if (!node->outputs.empty() && std::ranges::none_of(node->outputs, is_read)) {
      node = nullptr;
      continue;
    }
    for (const Ref input : node->inputs) {
      if (input) ++input->readers;
    }
  }
  std::erase(nodes, nullptr);
}

std::string find_inconsistency(const Graph& graph) {
  std::vector<int> reads(graph.value_count());
  std::vector<bool> made(graph.value_count());
  const auto read = [&](Ref value) {
    ++reads[value->id];
    return value->replacement == nullptr && (value->producer == nullptr || made[value->id]);
  };
  for (const Node* node : graph.nodes) {
    for (const Ref input : node->inputs) {
      if (input && !read(input)) return format("%{} is read before it is made", input->id);
    }
    for (const Ref output : node->outputs) made[output->id] = true;
  }
  if (!std::ranges::all_of(graph.outputs, read)) return "an output is never made";
  for (const Node* node : graph.nodes) {
    for (const Ref output : node->outputs) {
      if (output->readers != reads[output->id]) return format("%{} has the wrong count of readers", output->id);
    }
  }
  return {};
}

std::string dump(const Graph& graph) {
  constexpr std::array<const char*, std::variant_size_v<Op>> kNames{
      "Reshape",  "Expand", "Transpose", "Slice",      "Concat",          "Elementwise",    "Generate", "Pad",
      "Index",    "Reduce", "Scan",      "Sort",       "Normalise",       "GroupNorm",      "Conv",     "Pool",
      "Linear",   "MatMul", "Attention", "Resize",     "GridSample",      "RoiAlign",       "Fourier",  "Recurrent",
      "Suppress", "Choose", "ReadBack",  "Dequantise", "DynamicQuantise", "QuantisedLinear"};
  std::string text;
  for (const Node* node : graph.nodes) {
    for (const Ref output : node->outputs)
      text += format("%{} {} {} ", output->id, name_of(output.type()), to_text(output.dims()));
    text += format("= {}", kNames.at(node->op.index()));
    for (const Ref input : node->inputs) text += input ? format(" {}{}", input->fixed ? '$' : '%', input->id) : " -";
    for (const int origin : node->origins) text += format(" <{}>", graph.origins[origin].operator_type);
    text += '\n';
  }
  return text;
}

}  // namespace iw::ir
