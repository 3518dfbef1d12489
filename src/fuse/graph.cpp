#include "fuse/graph.hpp"

#include <cstring>
#include <queue>

#include "fuse/rewrite.hpp"
#include "model/fields.hpp"

namespace iw::fuse {
namespace {

using namespace model;  // NOLINT(google-build-using-namespace)

constexpr std::uint32_t kAttributeFloat = 2, kAttributeText = 4, kAttributeFloats = 7, kAttributeIntegers = 8;
constexpr std::int64_t kOldestOpset = 7;   // broadcasting took its present form
constexpr std::int64_t kNewestOpset = 26;  // later ones may change what an operator means

protozero::pbf_wire_type wire_type(const Field& field) {
  return static_cast<protozero::pbf_wire_type>(field.encoded.front() & 7);
}

void refuse_our_names(std::string_view name) {
  if (name.starts_with(kFusedDomain)) throw Declined("the model uses names that fusion reserves");
}

Node read_node(const Field& encoded, int depth);

void collect_captures(std::string_view subgraph, int depth, std::vector<std::string_view>& names) {
  check_depth(depth);
  for_each_field(subgraph, [&](const Field& field) {
    if (field.number == graph_field::kOutput) names.push_back(last_field(field.bytes, value_field::kName).bytes);
    if (field.number != graph_field::kNode) return;
    const Node node = read_node(field, depth);
    names.insert(names.end(), node.inputs.begin(), node.inputs.end());
    names.insert(names.end(), node.captures.begin(), node.captures.end());
  });
}

Node read_node(const Field& encoded, int depth) {
  Node node{.encoded = encoded.encoded};
  for_each_field(encoded.bytes, [&](const Field& field) {
    if (field.number == node_field::kInput) node.inputs.push_back(field.bytes);
    if (field.number == node_field::kOutput) node.outputs.push_back(field.bytes);
    if (field.number == node_field::kOperator) node.op = field.bytes;
    if (field.number == node_field::kDomain) node.domain = field.bytes == "ai.onnx" ? "" : field.bytes;
    if (field.number != node_field::kAttribute) return refuse_our_names(field.bytes);
    node.attributes.emplace_back(last_field(field.bytes, attribute_field::kName).bytes, field.bytes);
    for_each_field(field.bytes, [&](const Field& part) {
      if (part.number == attribute_field::kGraph || part.number == attribute_field::kGraphs) {
        collect_captures(part.bytes, depth + 1, node.captures);
      }
    });
  });
  return node;
}

std::unordered_map<std::string_view, std::size_t> index_producers(const std::vector<Node>& nodes) {
  std::unordered_map<std::string_view, std::size_t> producers;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) throw Declined("two nodes make the same tensor");
    }
  }
  return producers;
}

/// ONNX asks for this order, but converters break it and ONNX Runtime does not mind.
std::vector<Node> sorted(std::vector<Node> nodes) {
  const auto producers = index_producers(nodes);
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<std::size_t> waits(nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const auto* names : {&nodes[i].inputs, &nodes[i].captures}) {
      for (const std::string_view name : *names) {
        if (const auto found = producers.find(name); found != producers.end()) {
          readers[found->second].push_back(i);
          ++waits[i];
        }
      }
    }
    if (waits[i] == 0) ready.push(i);
  }
  std::vector<Node> result;
  while (!ready.empty()) {
    const std::size_t next = ready.top();
    ready.pop();
    result.push_back(std::move(nodes[next]));
    for (const std::size_t reader : readers[next]) {
      if (--waits[reader] == 0) ready.push(reader);
    }
  }
  if (result.size() != nodes.size()) throw Declined("the graph has a cycle");
  return result;
}

}  // namespace

Integers repeated_integers(std::string_view message, std::uint32_t number) {
  Integers values;
  for_each_field(message, [&](const Field& field) {
    if (field.number != number) return;
    if (wire_type(field) == protozero::pbf_wire_type::varint)
      values.push_back(static_cast<std::int64_t>(field.integer));
    const char* const end = field.bytes.data() + field.bytes.size();
    for (const char* at = field.bytes.data(); at != end;) {
      values.push_back(static_cast<std::int64_t>(protozero::decode_varint(&at, end)));
    }
  });
  return values;
}

std::vector<float> repeated_floats(std::string_view message, std::uint32_t number) {
  std::vector<float> values;
  for_each_field(message, [&](const Field& field) {
    if (field.number != number) return;
    const bool single = wire_type(field) == protozero::pbf_wire_type::fixed32;
    const std::string_view bytes = single ? field.encoded.substr(field.encoded.size() - sizeof(float)) : field.bytes;
    const std::size_t count = bytes.size() / sizeof(float);
    if (count == 0) return;
    values.resize(values.size() + count);
    std::memcpy(&values[values.size() - count], bytes.data(), count * sizeof(float));
  });
  return values;
}

std::optional<std::string_view> Node::attribute(std::string_view name) const {
  for (auto it = attributes.rbegin(); it != attributes.rend(); ++it) {
    if (it->first == name) return it->second;
  }
  return std::nullopt;
}

std::int64_t Node::integer(std::string_view name, std::int64_t otherwise) const {
  const auto found = attribute(name);
  return found ? static_cast<std::int64_t>(last_field(*found, attribute_field::kInteger).integer) : otherwise;
}

float Node::number(std::string_view name, float otherwise) const {
  const auto found = attribute(name);
  if (!found) return otherwise;
  const std::vector<float> values = repeated_floats(*found, kAttributeFloat);
  return values.empty() ? 0 : values.back();
}

std::string_view Node::text(std::string_view name, std::string_view otherwise) const {
  const auto found = attribute(name);
  return found ? last_field(*found, kAttributeText).bytes : otherwise;
}

Integers Node::integers(std::string_view name, Integers otherwise) const {
  Integers values = repeated_integers(attribute(name).value_or(""), kAttributeIntegers);
  return values.empty() ? std::move(otherwise) : std::move(values);
}

std::vector<float> Node::numbers(std::string_view name) const {
  return repeated_floats(attribute(name).value_or(""), kAttributeFloats);
}

Graph::Graph(std::string_view model_bytes) : model(model_bytes) {
  int graphs = 0;
  for_each_field(model, [&](const Field& field) {
    if (field.number == model_field::kGraph) {
      body = field.bytes;
      ++graphs;
    } else if (field.number == model_field::kOpset) {
      const std::string_view domain = last_field(field.bytes, opset_field::kDomain).bytes;
      refuse_our_names(domain);
      if (domain.empty() || domain == "ai.onnx") {
        opset = static_cast<std::int64_t>(last_field(field.bytes, opset_field::kVersion).integer);
      }
    }
  });
  if (graphs != 1) throw Declined("the model is not one ONNX graph");
  if (opset < kOldestOpset || opset > kNewestOpset) {
    throw Declined(format("fusion knows opsets {} to {}, not {}", kOldestOpset, kNewestOpset, opset));
  }

  std::vector<std::string_view> given;
  for_each_field(body, [&](const Field& field) {
    if (field.number == graph_field::kNode) {
      nodes.push_back(read_node(field, 0));
    } else if (field.number == graph_field::kInitializer) {
      given.push_back(last_field(field.bytes, tensor_field::kName).bytes);
      initializers[given.back()] = field.bytes;
    } else if (field.number >= graph_field::kInput && field.number <= graph_field::kValueInfo) {
      const std::string_view name = last_field(field.bytes, value_field::kName).bytes;
      refuse_our_names(name);
      declared_types.emplace(name, last_field(field.bytes, value_field::kType).bytes);
      if (field.number == graph_field::kInput) given.push_back(name);
      if (field.number == graph_field::kOutput) outputs.push_back(name);
    }
  });
  nodes = sorted(std::move(nodes));
  producers = index_producers(nodes);
  for (const std::string_view name : given) {
    refuse_our_names(name);
    if (producers.contains(name)) throw Declined("a node makes a tensor that is also given");
  }
}

const Node* Graph::producer(std::string_view name) const {
  const auto found = producers.find(name);
  return found == producers.end() ? nullptr : &nodes[found->second];
}

Integers Graph::declared_shape(std::string_view name) const {
  Integers shape;
  const auto found = declared_types.find(name);
  if (found == declared_types.end()) return shape;
  const std::string_view tensor = last_field(found->second, type_field::kTensor).bytes;
  for_each_field(last_field(tensor, type_field::kTensorShape).bytes, [&](const Field& dimension) {
    shape.push_back(static_cast<std::int64_t>(last_field(dimension.bytes, 1).integer));
  });
  return shape;
}

}  // namespace iw::fuse
