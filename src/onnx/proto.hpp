#pragma once

// An ONNX file as plain structs. They own their text, and only tensors' elements still lie in the file.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/constant.hpp"
#include "model/source.hpp"

namespace iw::onnx {

struct Graph;

struct Tensor {
  std::string name;
  std::int32_t type = 0;
  std::vector<std::int64_t> dims;
  /// Null if the engine has no such element type, or the tensor is sparse.
  std::shared_ptr<ir::Constant> constant;
  /// Its number among the model's tensors.
  std::uint64_t identity = 0;
};

struct Attribute {
  std::string name;
  std::string reference;  // to an attribute of the function that the node is in
  std::vector<std::int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  std::optional<Tensor> tensor;
  std::vector<Graph> graphs;
};

struct Node {
  std::string name;
  std::string type;
  std::string domain;  // ONNX's own is ""
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  /// The names that its subgraphs take from outside themselves.
  std::vector<std::string> captures;
  /// Its place among its graph's nodes in the file.
  std::size_t position = 0;

  [[nodiscard]] const Attribute* find(std::string_view attribute) const;
};

struct Declaration {
  std::string name;
  std::int32_t type = 0;  // 0 unless it is a tensor
  bool ranked = false;
  std::vector<std::int64_t> dims;  // -1 where open
  std::vector<std::string> dim_names;
};

struct Graph {
  std::string name;
  std::vector<Node> nodes;  // each after those that it reads
  std::vector<Tensor> initializers;
  std::vector<Declaration> inputs;  // less those that are initializers
  std::vector<Declaration> outputs;
};

using Opsets = std::map<std::string, std::int64_t>;

struct Function {
  Graph body;
  Opsets opsets;
  std::vector<Attribute> defaults;
};

struct Model {
  std::int64_t ir_version = 0;
  std::optional<std::int64_t> version;
  std::string producer;
  std::string domain;
  std::string description;
  std::map<std::string, std::string> metadata;
  Opsets opsets;
  Graph graph;
  std::map<std::string, Function> functions;  // by `function_key`

  std::vector<std::shared_ptr<ir::Constant>> constants;
  std::vector<platform::MappedFile> weight_files;

  /// Ends its need for the files: the constants that are not to be dropped are copied.
  void detach(const std::function<bool(const ir::Constant&)>& drops);
};

std::string function_key(const Node& node);

/// The source must outlive the result, until `Model::detach`. Fails with INVALID_MODEL.
Model read_model(const model::Source& source);

/// Whether the engine has that element type.
bool is_covered_type(std::int64_t type);
/// int4 and uint4, which the engine has only as weights of the operators of quantisation.
bool has_four_bits(std::int64_t type);

}  // namespace iw::onnx
