#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace iw::model {

/// What a model says of itself, subgraphs and functions included. Of an .ort model, only that it is one.
struct Survey {
  bool ort_format = false;
  bool has_graph = false;
  bool has_fp16_convolution = false;
  bool has_fp16_product = false;
  /// Some input has an open dimension, or no rank.
  bool has_open_input = false;
  bool may_drop_out = false;  // a Dropout has the input that can turn it on
  std::int64_t ir_version = 0;
  std::map<std::string, std::int64_t> opsets;      // by domain; ONNX's own is ""
  std::map<std::string, std::uint64_t> operators;  // counts, by "Conv" or "com.microsoft::Attention"
  /// Inputs that no node reads.
  std::set<std::string> unread_inputs;
  /// The nodes that compute only on shapes and constants.
  std::set<std::string> shape_nodes;
  /// Operators of which some node has no name and is no shape node.
  std::set<std::string> unnamed_compute_operators;

  /// Also answers for a node without a name, which many exporters write.
  [[nodiscard]] bool is_shape_node(const std::string& name, const std::string& operator_type) const {
    return name.empty() ? !ort_format && !unnamed_compute_operators.contains(operator_type)
                        : shape_nodes.contains(name);
  }
};

/// Throws a protozero::exception if the protobuf is damaged.
Survey survey_onnx(std::string_view model);

}  // namespace iw::model
