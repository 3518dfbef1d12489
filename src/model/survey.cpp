#include "model/survey.hpp"

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "indwell/c/tensor.h"
#include "model/fields.hpp"

namespace iw::model {
namespace {

struct Node {
  std::string_view name, type, domain;
  std::vector<std::string_view> inputs, outputs, subgraphs;
  bool makes_fp16 = false;
};

bool is_fp16(std::string_view tensor) {
  return last_field(tensor, tensor_field::kType).integer == INDWELL_TYPE_FLOAT16;
}

bool is_open(std::string_view value) {
  const Field tensor = last_field(last_field(value, value_field::kType).bytes, type_field::kTensor);
  const Field shape = last_field(tensor.bytes, type_field::kTensorShape);
  bool open = shape.number == 0;
  for_each_field(shape.bytes, [&](const Field& dimension) {
    open |= static_cast<std::int64_t>(last_field(dimension.bytes, type_field::kDimensionValue).integer) <= 0;
  });
  return open;
}

std::string_view short_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

void read_attribute(std::string_view attribute, Node& node) {
  const bool is_cast_target = last_field(attribute, attribute_field::kName).bytes == "to";
  for_each_field(attribute, [&](const Field& field) {
    if (field.number == attribute_field::kGraph || field.number == attribute_field::kGraphs) {
      node.subgraphs.push_back(field.bytes);
    } else if (field.number == attribute_field::kTensor) {
      node.makes_fp16 = is_fp16(field.bytes);
    } else if (field.number == attribute_field::kInteger && is_cast_target) {
      node.makes_fp16 = field.integer == INDWELL_TYPE_FLOAT16;
    }
  });
}

Node read_node(std::string_view message) {
  Node node;
  for_each_field(message, [&](const Field& field) {
    if (field.number == node_field::kInput && !field.bytes.empty()) node.inputs.push_back(field.bytes);
    if (field.number == node_field::kOutput) node.outputs.push_back(field.bytes);
    if (field.number == node_field::kName) node.name = field.bytes;
    if (field.number == node_field::kOperator) node.type = field.bytes;
    if (field.number == node_field::kDomain) node.domain = short_domain(field.bytes);
    if (field.number == node_field::kAttribute) read_attribute(field.bytes, node);
  });
  return node;
}

class Surveyor {
 public:
  explicit Surveyor(Survey& survey) : survey_(survey) {}

  // NOLINTNEXTLINE(misc-no-recursion): subgraphs nest, to a checked depth
  void graph(std::string_view message, int depth) {
    check_depth(depth);
    std::vector<Node> nodes;
    for_each_field(message, [&](const Field& field) {
      if (field.number == graph_field::kNode) nodes.push_back(read_node(field.bytes));
      if (field.number == graph_field::kInitializer) {
        const std::string_view name = last_field(field.bytes, tensor_field::kName).bytes;
        known_.insert(name);
        if (is_fp16(field.bytes)) fp16_.insert(name);
      }
      const bool port = field.number == graph_field::kInput || field.number == graph_field::kOutput;
      if (field.number == graph_field::kInput && depth == 0) {
        survey_.has_open_input |= is_open(field.bytes);
        survey_.unread_inputs.emplace(last_field(field.bytes, value_field::kName).bytes);
      }
      if (field.number == graph_field::kOutput && depth > 0)
        note_read(last_field(field.bytes, value_field::kName).bytes);
      if (port || field.number == graph_field::kValueInfo) value(field.bytes);
    });
    for (const Node& each : nodes) node(each, depth);
  }

  /// A function's names are its own, so it needs a surveyor of its own.
  void function(std::string_view message) {
    for_each_field(message, [&](const Field& field) {
      if (field.number == function_field::kNode) node(read_node(field.bytes), 1);
    });
  }

 private:
  void note_read(std::string_view name) {
    if (!survey_.unread_inputs.empty()) survey_.unread_inputs.erase(std::string(name));
  }

  void value(std::string_view message) {
    const std::string_view name = last_field(message, value_field::kName).bytes;
    const Field tensor = last_field(last_field(message, value_field::kType).bytes, type_field::kTensor);
    if (last_field(tensor.bytes, type_field::kTensorElement).integer == INDWELL_TYPE_FLOAT16) fp16_.insert(name);
  }

  [[nodiscard]] bool computes_on_shapes(const Node& node) const {
    if (node.domain.empty() && (node.type == "Shape" || node.type == "Size")) return true;
    if (!node.subgraphs.empty() || node.type.starts_with("Random")) return false;
    return std::ranges::all_of(node.inputs, [&](std::string_view input) { return known_.contains(input); });
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  void node(const Node& node, int depth) {
    ++survey_.operators[node.domain.empty() ? std::string(node.type) : format("{}::{}", node.domain, node.type)];
    if (node.type == "Dropout" && node.inputs.size() > 2) survey_.may_drop_out = true;

    for (const std::string_view input : node.inputs) note_read(input);
    if (computes_on_shapes(node)) {
      known_.insert(node.outputs.begin(), node.outputs.end());
      if (!node.name.empty()) survey_.shape_nodes.emplace(node.name);
    } else if (node.name.empty()) {
      survey_.unnamed_compute_operators.emplace(node.type);
    }

    if (node.makes_fp16) fp16_.insert(node.outputs.begin(), node.outputs.end());
    const bool reads_fp16 =
        std::ranges::any_of(node.inputs, [&](std::string_view input) { return fp16_.contains(input); });
    survey_.has_fp16_convolution |= reads_fp16 && (node.type == "Conv" || node.type == "ConvTranspose");
    survey_.has_fp16_product |= reads_fp16 && node.type == "MatMul";
    for (const std::string_view subgraph : node.subgraphs) graph(subgraph, depth + 1);
  }

  Survey& survey_;
  std::unordered_set<std::string_view> known_;  // values that follow from shapes and constants
  std::unordered_set<std::string_view> fp16_;
};

}  // namespace

Survey survey_onnx(std::string_view model) {
  Survey survey;
  for_each_field(model, [&](const Field& field) {
    if (field.number == model_field::kIrVersion) survey.ir_version = static_cast<std::int64_t>(field.integer);
    if (field.number == model_field::kFunction) Surveyor(survey).function(field.bytes);
    if (field.number == model_field::kGraph) {
      survey.has_graph = true;
      Surveyor(survey).graph(field.bytes, 0);
    }
    if (field.number == model_field::kOpset) {
      const std::string domain(short_domain(last_field(field.bytes, opset_field::kDomain).bytes));
      survey.opsets[domain] = static_cast<std::int64_t>(last_field(field.bytes, opset_field::kVersion).integer);
    }
  });
  return survey;
}

}  // namespace iw::model
