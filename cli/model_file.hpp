// An .onnx file's nodes, and the same model with their values as more outputs.
#pragma once

#include <filesystem>
#include <indwell/indwell.hpp>
#include <set>
#include <string>
#include <vector>

namespace cli {

struct ModelNode {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;  // with those of its subgraphs' nodes
  std::vector<std::string> outputs;
};

struct ExtraOutput {
  std::string name;
  indwell::Type type = indwell::Type::kUndefined;  // which ONNX Runtime infers, and the engine does not
};

class ModelFile {
 public:
  /// Of a file that has loaded as a model. Throws std::runtime_error unless it is ONNX's protobuf.
  explicit ModelFile(const std::filesystem::path& path);

  /// The main graph's nodes that those values follow from, each after those that it reads.
  [[nodiscard]] std::vector<ModelNode> nodes_behind(const std::set<std::string>& values) const;
  [[nodiscard]] std::string with_outputs(const std::vector<ExtraOutput>& outputs) const;

 private:
  std::string bytes_;
  std::vector<ModelNode> nodes_;
};

}  // namespace cli
