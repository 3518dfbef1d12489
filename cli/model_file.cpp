#include "model_file.hpp"

#include <fstream>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace cli {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;

constexpr auto kMessage = protozero::pbf_wire_type::length_delimited;
// Field numbers from onnx.proto.
constexpr std::uint32_t kModelGraph = 7, kGraphNode = 1, kGraphOutput = 12, kAttributeGraph = 6;
constexpr std::uint32_t kNodeInput = 1, kNodeOutput = 2, kNodeName = 3, kNodeType = 4, kNodeAttribute = 5;
constexpr std::uint32_t kValueName = 1, kValueType = 2, kTypeTensor = 1, kTensorElement = 1;

std::vector<ModelNode> read_nodes(pbf_reader graph);

ModelNode read_node(pbf_reader message) {
  ModelNode node;
  while (message.next()) {
    if (message.wire_type() != kMessage) {
      message.skip();
      continue;
    }
    const std::uint32_t field = message.tag();
    const protozero::data_view bytes = message.get_view();
    if (field == kNodeInput) node.inputs.push_back(bytes.to_string());
    if (field == kNodeOutput && !bytes.empty()) node.outputs.push_back(bytes.to_string());
    if (field == kNodeName) node.name = bytes.to_string();
    if (field == kNodeType) node.type = bytes.to_string();
    for (pbf_reader attribute(bytes); field == kNodeAttribute && attribute.next(kAttributeGraph, kMessage);) {
      for (const ModelNode& inner : read_nodes(attribute.get_message()))
        node.inputs.insert(node.inputs.end(), inner.inputs.begin(), inner.inputs.end());
    }
  }
  return node;
}

std::vector<ModelNode> read_nodes(pbf_reader graph) {
  std::vector<ModelNode> nodes;
  while (graph.next(kGraphNode, kMessage)) nodes.push_back(read_node(graph.get_message()));
  return nodes;
}

}  // namespace

ModelFile::ModelFile(const std::filesystem::path& path) : bytes_(file_size(path), '\0') {
  if (!std::ifstream(path, std::ios::binary).read(bytes_.data(), std::ssize(bytes_)))
    throw std::runtime_error("the model cannot be read again");
  if (bytes_.find("ORTM") == 4) throw std::runtime_error("an .ort file cannot be given more outputs");
  for (pbf_reader model(bytes_); model.next(kModelGraph, kMessage);) nodes_ = read_nodes(model.get_message());
}

std::vector<ModelNode> ModelFile::nodes_behind(const std::set<std::string>& values) const {
  std::map<std::string_view, std::size_t> makers;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    for (const std::string& output : nodes_[i].outputs) makers[output] = i;
  }
  // Files are not always in order. A node is listed once the search has come back from all of its inputs.
  std::vector<ModelNode> ordered;
  std::vector<bool> seen(nodes_.size());
  std::vector<std::pair<const ModelNode*, std::size_t>> path;
  const auto enter = [&](const std::string& value) {
    const auto maker = makers.find(value);
    if (maker == makers.end() || seen[maker->second]) return;
    seen[maker->second] = true;
    path.emplace_back(&nodes_[maker->second], 0);
  };
  for (const std::string& value : values) {
    for (enter(value); !path.empty();) {
      const ModelNode& node = *path.back().first;
      if (const std::size_t next = path.back().second++; next < node.inputs.size()) {
        enter(node.inputs[next]);
      } else {
        ordered.push_back(node);
        path.pop_back();
      }
    }
  }
  return ordered;
}

std::string ModelFile::with_outputs(const std::vector<ExtraOutput>& outputs) const {
  std::string declared;
  for (const ExtraOutput& output : outputs) {
    pbf_writer graph(declared);
    pbf_writer value(graph, kGraphOutput);
    value.add_string(kValueName, output.name);
    if (output.type == indwell::Type::kUndefined) continue;
    pbf_writer type(value, kValueType);
    pbf_writer(type, kTypeTensor).add_int32(kTensorElement, static_cast<std::int32_t>(output.type));
  }
  std::string changed;
  pbf_reader model(bytes_);
  for (const char* start = bytes_.data(); model.next(); start = model.data().data()) {
    if (model.tag() == kModelGraph && model.wire_type() == kMessage) {
      pbf_writer(changed).add_bytes_vectored(kModelGraph, model.get_view(), declared);
    } else {
      model.skip();
      changed.append(start, model.data().data());
    }
  }
  return changed;
}

}  // namespace cli
