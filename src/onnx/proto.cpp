#include "onnx/proto.hpp"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph.hpp"
#include "model/file_kind.hpp"
#include "onnx/tensors.hpp"

namespace iw::onnx {
namespace {

using namespace model;  // NOLINT(google-build-using-namespace): the fields' numbers

std::string domain_in(const Field& field) {
  return std::string(field.bytes == "ai.onnx" ? "" : field.bytes);
}

void read_opset(std::string_view message, Opsets& opsets) {
  opsets[domain_in(last_field(message, opset_field::kDomain))] =
      static_cast<std::int64_t>(last_field(message, opset_field::kVersion).integer);
}

/// Keeps the file's order as far as it can, and returns the names that the graph takes from outside.
std::vector<std::string> sort_nodes(Graph& graph) {
  constexpr std::size_t kGiven = SIZE_MAX;
  std::unordered_map<std::string_view, std::size_t> makers;
  for (const Declaration& input : graph.inputs) {
    if (!makers.emplace(input.name, kGiven).second) ir::invalid("it has two inputs named '{}'", input.name);
  }
  for (const Tensor& tensor : graph.initializers) makers.emplace(tensor.name, kGiven);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty() && !makers.emplace(output, node.position).second) ir::invalid("'{}' is made twice", output);
    }
  }

  std::vector<std::string> outside;
  std::vector<std::vector<std::size_t>> followers(graph.nodes.size());
  std::vector<std::size_t> waits(graph.nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  const auto maker_of = [&](const std::string& name) {
    const auto [found, is_new] = makers.emplace(name, kGiven);
    if (is_new && !name.empty()) outside.push_back(name);
    return found->second;
  };
  for (const Node& node : graph.nodes) {
    for (const auto* names : {&node.inputs, &node.captures}) {
      for (const std::string& name : *names) {
        if (const std::size_t maker = maker_of(name); maker != kGiven) {
          followers[maker].push_back(node.position);
          ++waits[node.position];
        }
      }
    }
    if (waits[node.position] == 0) ready.push(node.position);
  }
  for (const Declaration& output : graph.outputs) maker_of(output.name);

  std::vector<Node> sorted;
  while (!ready.empty()) {
    const std::size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[next]));
    for (const std::size_t follower : followers[next]) {
      if (--waits[follower] == 0) ready.push(follower);
    }
  }
  if (sorted.size() != graph.nodes.size()) ir::invalid("its nodes form a cycle");
  graph.nodes = std::move(sorted);
  return outside;
}

class Reader {
 public:
  explicit Reader(const Source& source) : source_(source) {}

  Model read() {
    for_each_field(as_text(source_.bytes()), [&](const Field& field) {
      if (field.number == model_field::kIrVersion) model_.ir_version = static_cast<std::int64_t>(field.integer);
      if (field.number == model_field::kVersion) model_.version = static_cast<std::int64_t>(field.integer);
      if (field.number == model_field::kProducer) model_.producer = field.bytes;
      if (field.number == model_field::kDomain) model_.domain = field.bytes;
      if (field.number == model_field::kDescription) model_.description = field.bytes;
      if (field.number == model_field::kOpset) read_opset(field.bytes, model_.opsets);
      if (field.number == model_field::kGraph) model_.graph = graph(field.bytes, 0);
      if (field.number == model_field::kFunction) function(field.bytes);
      if (field.number == model_field::kMetadata) {
        model_.metadata[std::string(last_field(field.bytes, entry_field::kKey).bytes)] =
            last_field(field.bytes, entry_field::kValue).bytes;
      }
    });
    if (const auto outside = sort_nodes(model_.graph); !outside.empty()) {
      ir::invalid("'{}' is not an input, a weight or the output of a node", outside.front());
    }
    return std::move(model_);
  }

 private:
  std::string_view weight_file(std::string_view location) {
    const auto [found, is_new] = files_.try_emplace(std::string(location));
    if (!is_new) return found->second;
    const auto path = source_.weight_files().find(found->first);
    const auto file = path != source_.weight_files().end() ? platform::MappedFile::open(path->second) : std::nullopt;
    if (!file) fail(INDWELL_ERROR_EXTERNAL_DATA, "its weights in '{}' cannot be read", location);
    return found->second = as_text(model_.weight_files.emplace_back(*file).bytes());
  }

  Tensor tensor(std::string_view message) {
    Tensor read = read_tensor(message, [this](std::string_view location) { return weight_file(location); });
    read.identity = model_.constants.size();
    if (read.constant) model_.constants.push_back(read.constant);
    return read;
  }

  Attribute attribute(std::string_view message, int depth) {
    using namespace attribute_field;  // NOLINT(google-build-using-namespace)
    Attribute read;
    for_each_field(message, [&](const Field& field) {
      if (field.number == kName) read.name = field.bytes;
      if (field.number == kReference) read.reference = field.bytes;
      if (field.number == kInteger || field.number == kIntegers) append_integers(field, read.integers);
      if (field.number == kReal || field.number == kReals) append_reals(field, read.reals);
      if (field.number == kText || field.number == kTexts) read.texts.emplace_back(field.bytes);
      if (field.number == kTensor) read.tensor = tensor(field.bytes);
      if (field.number == kSparse) read.tensor.emplace();
      if (field.number == kGraph || field.number == kGraphs) read.graphs.push_back(graph(field.bytes, depth + 1));
    });
    return read;
  }

  void add_node(std::string_view message, int depth, Graph& graph) {
    Node node{.position = graph.nodes.size()};
    for_each_field(message, [&](const Field& field) {
      if (field.number == node_field::kInput) node.inputs.emplace_back(field.bytes);
      if (field.number == node_field::kOutput) node.outputs.emplace_back(field.bytes);
      if (field.number == node_field::kName) node.name = field.bytes;
      if (field.number == node_field::kOperator) node.type = field.bytes;
      if (field.number == node_field::kDomain) node.domain = domain_in(field);
      if (field.number == node_field::kOverload) node.overload = field.bytes;
      if (field.number != node_field::kAttribute) return;
      for (Graph& inner : node.attributes.emplace_back(attribute(field.bytes, depth)).graphs) {
        std::ranges::move(sort_nodes(inner), std::back_inserter(node.captures));
      }
    });
    graph.nodes.push_back(std::move(node));
  }

  Graph graph(std::string_view message, int depth) {
    check_depth(depth);
    Graph read;
    for_each_field(message, [&](const Field& field) {
      if (field.number == graph_field::kNode) add_node(field.bytes, depth, read);
      if (field.number == graph_field::kName) read.name = field.bytes;
      if (field.number == graph_field::kInitializer) read.initializers.push_back(tensor(field.bytes));
      if (field.number == graph_field::kInput) read.inputs.push_back(read_declaration(field.bytes));
      if (field.number == graph_field::kOutput) read.outputs.push_back(read_declaration(field.bytes));
      if (field.number == graph_field::kSparseInitializer) {
        read.initializers.push_back(
            {std::string(last_field(last_field(field.bytes, sparse_field::kValues).bytes, tensor_field::kName).bytes)});
      }
    });
    std::unordered_set<std::string_view> weights;
    for (const Tensor& each : read.initializers) weights.insert(each.name);
    std::erase_if(read.inputs, [&](const Declaration& input) { return weights.contains(input.name); });
    return read;
  }

  void function(std::string_view message) {
    Function read;
    Node call;
    for_each_field(message, [&](const Field& field) {
      if (field.number == function_field::kName) call.type = field.bytes;
      if (field.number == function_field::kDomain) call.domain = domain_in(field);
      if (field.number == function_field::kOverload) call.overload = field.bytes;
      if (field.number == function_field::kInput) read.body.inputs.push_back({std::string(field.bytes)});
      if (field.number == function_field::kOutput) read.body.outputs.push_back({std::string(field.bytes)});
      if (field.number == function_field::kNode) add_node(field.bytes, 1, read.body);
      if (field.number == function_field::kOpset) read_opset(field.bytes, read.opsets);
      if (field.number == function_field::kAttribute) read.defaults.push_back(attribute(field.bytes, 1));
    });
    sort_nodes(read.body);
    model_.functions[function_key(call)] = std::move(read);
  }

  const Source& source_;
  Model model_;
  std::map<std::string, std::string_view> files_;
};

}  // namespace

Declaration read_declaration(std::string_view message) {
  Declaration declared{std::string(last_field(message, value_field::kName).bytes)};
  const Field tensor = last_field(last_field(message, value_field::kType).bytes, type_field::kTensor);
  declared.type = static_cast<std::int32_t>(last_field(tensor.bytes, type_field::kTensorElement).integer);
  const Field shape = last_field(tensor.bytes, type_field::kTensorShape);
  declared.ranked = shape.number != 0;
  for_each_field(shape.bytes, [&](const Field& dimension) {
    const Field value = last_field(dimension.bytes, type_field::kDimensionValue);
    declared.dims.push_back(value.number == 0 ? -1
                                              : std::max<std::int64_t>(static_cast<std::int64_t>(value.integer), -1));
    declared.dim_names.emplace_back(last_field(dimension.bytes, type_field::kDimensionName).bytes);
  });
  return declared;
}

const Attribute* Node::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found != attributes.end() ? &*found : nullptr;
}

void Model::detach(const std::function<bool(const ir::Constant&)>& drops) {
  for (const auto& constant : constants) {
    constant->dropped = constant->dropped || drops(*constant);
    constant->own(constant->dropped ? std::string() : std::string(constant->bytes));
    constant->storage.shrink_to_fit();
    constant->bytes = constant->storage;
  }
  weight_files.clear();
}

std::string function_key(const Node& node) {
  return node.domain + '\0' + node.type + '\0' + node.overload;
}

Model read_model(const Source& source) {
  try {
    return Reader(source).read();
  } catch (const protozero::exception&) {
    ir::invalid("it is damaged. Download or export it again");
  }
}

}  // namespace iw::onnx
