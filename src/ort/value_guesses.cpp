#include "ort/value_guesses.hpp"

#include <algorithm>

#include "ops/coverage.hpp"

namespace iw::ort {
namespace {

bool is_one_of(const onnx::Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.type) != types.end();
}

std::int32_t type_in(const onnx::Node& node, std::string_view name, std::int32_t fallback) {
  const onnx::Attribute* const attribute = node.find(name);
  if (attribute != nullptr && attribute->tensor) return attribute->tensor->type;
  const bool given = attribute != nullptr && !attribute->integers.empty() && attribute->integers.front() != 0;
  return given ? static_cast<std::int32_t>(attribute->integers.front()) : fallback;
}

std::int32_t type_from_subgraph(const onnx::Node& node, std::size_t output) {
  const onnx::Attribute* const body = node.find(node.type == "If" ? "then_branch" : "body");
  if (body == nullptr || body->graphs.empty()) return 0;
  const std::vector<onnx::Declaration>& outputs = body->graphs.front().outputs;
  const std::size_t index = output + (node.type == "Loop" ? 1 : 0);
  return index < outputs.size() ? outputs[index].type : 0;
}

std::int32_t type_of(const onnx::Node& node, std::size_t output, const Values& values) {
  const auto input = [&](std::size_t index, std::int32_t absent = 0) {
    return index < node.inputs.size() && !node.inputs[index].empty() ? values.at(node.inputs[index]).type : absent;
  };
  const bool first = output == 0;
  if (is_one_of(node, {"Shape", "Size", "NonZero", "ArgMax", "ArgMin", "NonMaxSuppression", "SequenceLength"}))
    return INDWELL_TYPE_INT64;
  if (is_one_of(node, {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "IsNaN", "IsInf"}))
    return INDWELL_TYPE_BOOL;
  if (is_one_of(node, {"TopK", "MaxPool", "Unique"})) return first ? input(0) : INDWELL_TYPE_INT64;
  if (is_one_of(node, {"Cast", "BitCast"})) return type_in(node, "to", 0);
  if (is_one_of(node, {"CastLike", "Where", "RMSNormalization"})) return input(1);
  if (is_one_of(node, {"If", "Loop", "Scan"})) return type_from_subgraph(node, output);
  if (is_one_of(node, {"EyeLike", "Bernoulli", "RandomUniformLike", "RandomNormalLike"}))
    return type_in(node, "dtype", input(0));
  if (is_one_of(node, {"RandomUniform", "RandomNormal"})) return type_in(node, "dtype", INDWELL_TYPE_FLOAT32);
  if (node.type == "Multinomial") return type_in(node, "dtype", INDWELL_TYPE_INT32);
  if (node.type == "OneHot") return input(2);
  if (node.type == "Dropout" && !first) return 0;  // it depends on the opset
  if (is_one_of(node, {"Constant", "ConstantOfShape"})) {
    if (node.find("value_int") != nullptr || node.find("value_ints") != nullptr) return INDWELL_TYPE_INT64;
    const bool real =
        node.attributes.empty() || node.find("value_float") != nullptr || node.find("value_floats") != nullptr;
    return type_in(node, "value", real ? INDWELL_TYPE_FLOAT32 : 0);
  }
  if (is_one_of(node, {"HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix"})) {
    return type_in(node, "output_datatype", INDWELL_TYPE_FLOAT32);
  }
  if (node.type == "EmbedLayerNormalization") return output == 1 ? INDWELL_TYPE_INT32 : input(2);
  if (node.type == "QEmbedLayerNormalization") return output == 1 ? INDWELL_TYPE_INT32 : INDWELL_TYPE_FLOAT32;
  if (node.type.ends_with("LayerNormalization") && (output == 1 || output == 2)) return INDWELL_TYPE_FLOAT32;
  if (node.type == "QuantizeLinear") return input(2, type_in(node, "output_dtype", INDWELL_TYPE_UINT8));
  if (node.type == "DequantizeLinear") return type_in(node, "output_dtype", input(1));
  if (node.type == "DynamicQuantizeLinear") return output == 1 ? INDWELL_TYPE_FLOAT32 : INDWELL_TYPE_UINT8;
  if (is_one_of(node, {"MatMulInteger", "ConvInteger"})) return INDWELL_TYPE_INT32;
  if (is_one_of(node, {"QLinearConv", "QLinearMatMul"})) return input(7);
  if (is_one_of(node, {"QLinearConcat", "QLinearWhere"})) return input(1);
  if (is_one_of(node, {"MatMulIntegerToFloat", "GatherBlockQuantized", "QAttention"})) return input(2);
  if (node.type == "QGemm") return input(8, INDWELL_TYPE_FLOAT32);
  // A sequence is given its elements' type, which so reaches those that are taken out.
  const bool keeps = is_one_of(node, {"Det", "MaxRoiPool", "Inverse", "SplitToSequence", "SequenceConstruct",
                                      "SequenceInsert", "SequenceAt", "ConcatFromSequence"});
  return keeps || ops::find_operator(node) != nullptr ? input(0) : 0;
}

}  // namespace

Values guess_types(const onnx::Model& model, const Values& declared) {
  Values values;
  for (const onnx::Declaration& input : model.graph.inputs) values[input.name] = input;
  for (const onnx::Tensor& weight : model.graph.initializers) {
    values[weight.name] = {weight.name, weight.type, true, weight.dims, std::vector<std::string>(weight.dims.size())};
  }
  for (const onnx::Node& node : model.graph.nodes) {
    // What a custom operator makes is often known only from its readers.
    const bool alike =
        is_one_of(node, {"Conv", "ConvTranspose", "MatMul", "Gemm", "Add", "Sub", "Mul", "Div", "LayerNormalization"});
    if (alike && node.domain.empty() && node.inputs.size() > 1 && !node.inputs[0].empty() && !node.inputs[1].empty()) {
      std::int32_t& a = values.at(node.inputs[0]).type;
      std::int32_t& b = values.at(node.inputs[1]).type;
      if (a == 0 || b == 0) a = b = std::max(a, b);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      const auto said = declared.find(name);
      if (!name.empty())
        values[name] = {
            name, said != declared.end() && said->second.type != 0 ? said->second.type : type_of(node, i, values)};
    }
  }
  return values;
}

void guess_shapes(const onnx::Node& node, const Values& declared, Values& values) {
  std::optional<std::size_t> rank;
  const onnx::Declaration* const first =
      node.inputs.empty() || node.inputs[0].empty() ? nullptr : &values.at(node.inputs[0]);
  const bool changes_rank = node.type.starts_with("Reduce") || node.type.starts_with("Gather") ||
                            node.type.find("Sequence") != std::string::npos ||
                            is_one_of(node, {"Reshape",
                                             "Squeeze",
                                             "Unsqueeze",
                                             "Flatten",
                                             "Expand",
                                             "ConstantOfShape",
                                             "Range",
                                             "Shape",
                                             "Size",
                                             "NonZero",
                                             "NonMaxSuppression",
                                             "Compress",
                                             "Unique",
                                             "Det",
                                             "Einsum",
                                             "OneHot",
                                             "ArgMax",
                                             "ArgMin",
                                             "If",
                                             "Scan"});
  for (const std::string& name : node.inputs) {
    if (changes_rank || name.empty() || first == nullptr || (!first->ranked && node.type != "Loop")) continue;
    if (values.at(name).ranked) rank = std::max(rank.value_or(0), values.at(name).dims.size());
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    onnx::Declaration& value = values.at(node.outputs[i]);
    const auto said = declared.find(value.name);
    const onnx::Attribute* const literal = node.type == "Constant" ? node.find("value") : nullptr;
    if (literal != nullptr && literal->tensor) {
      open_to_rank(value, literal->tensor->dims.size());
      value.dims = literal->tensor->dims;
    } else if (node.type == "DynamicQuantizeLinear" && i > 0) {
      open_to_rank(value, 0);
    } else if (first != nullptr && first->ranked &&
               is_one_of(node, {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Identity", "Cast",
                                "Dropout", "Relu"})) {
      value = {value.name, value.type, true, first->dims, first->dim_names};
    } else if (said != declared.end() && said->second.ranked) {
      open_to_rank(value, said->second.dims.size());
    } else if (rank) {
      open_to_rank(value, *rank);
    }
  }
}

void open_to_rank(onnx::Declaration& value, std::size_t rank) {
  value.ranked = true;
  value.dims.assign(rank, -1);
  value.dim_names.assign(rank, "");
}

}  // namespace iw::ort
