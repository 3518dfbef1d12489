#pragma once

// A read-only view of an ONNX model's main graph. Everything borrows the model's bytes.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace iw::fuse {

/// Thrown when the whole model is best left to ONNX Runtime, with the reason.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Integers = std::vector<std::int64_t>;

Integers repeated_integers(std::string_view message, std::uint32_t number);
std::vector<float> repeated_floats(std::string_view message, std::uint32_t number);

struct Node {
  std::string_view encoded;  // with its key
  std::string_view op;
  std::string_view domain;  // empty for ONNX's own
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<std::string_view> captures;  // every name that its subgraphs read
  std::vector<std::pair<std::string_view, std::string_view>> attributes;

  [[nodiscard]] bool is(std::string_view name) const { return domain.empty() && op == name; }
  /// Empty if absent.
  [[nodiscard]] std::string_view input(std::size_t index) const { return index < inputs.size() ? inputs[index] : ""; }
  [[nodiscard]] std::optional<std::string_view> attribute(std::string_view name) const;
  [[nodiscard]] std::int64_t integer(std::string_view name, std::int64_t otherwise) const;
  [[nodiscard]] float number(std::string_view name, float otherwise) const;
  [[nodiscard]] std::string_view text(std::string_view name, std::string_view otherwise) const;
  [[nodiscard]] Integers integers(std::string_view name, Integers otherwise = {}) const;
  [[nodiscard]] std::vector<float> numbers(std::string_view name) const;
};

struct Graph {
  /// Throws Declined, or a protozero::exception for damaged bytes.
  explicit Graph(std::string_view model_bytes);

  std::string_view model;
  std::string_view body;
  std::int64_t opset = 0;
  std::vector<Node> nodes;  // each after those that it reads
  std::unordered_map<std::string_view, std::size_t> producers;
  std::unordered_map<std::string_view, std::string_view> initializers;
  std::unordered_map<std::string_view, std::string_view> declared_types;
  std::vector<std::string_view> outputs;

  [[nodiscard]] const Node* producer(std::string_view name) const;
  /// Empty if none is declared. An open dimension is 0 or less.
  [[nodiscard]] Integers declared_shape(std::string_view name) const;
};

}  // namespace iw::fuse
