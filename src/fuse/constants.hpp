#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fuse/graph.hpp"

namespace iw::fuse {

/// The bytes of the file of external weights at a location, or nothing. They must last as long as the rewrite.
using WeightFiles = std::function<std::string_view(std::string_view location)>;

enum class ElementType : std::uint8_t { kOther = 0, kFloat = 1, kUint8 = 2, kInt32 = 6, kInt64 = 7, kHalf = 10 };

struct Numbers {
  bool half = false;
  Integers shape;
  std::vector<float> values;
};

/// Initializers and Constant nodes, followed through the reshapes and casts that exporters leave on them.
class ConstantTable {
 public:
  ConstantTable(const Graph& graph, WeightFiles files);

  /// True if the node makes a constant, which is then known. Offer the nodes in order.
  bool fold(const Node& node);

  [[nodiscard]] bool contains(std::string_view name) const { return entries_.contains(name); }
  /// Null unless it is a constant.
  [[nodiscard]] const Integers* shape(std::string_view name) const;
  // Nothing unless it is a whole constant of such a type.
  [[nodiscard]] std::optional<Numbers> numbers(std::string_view name) const;
  [[nodiscard]] std::optional<Integers> integers(std::string_view name) const;
  /// An attribute in older opsets, an input in newer ones; `otherwise` if the node has neither.
  [[nodiscard]] std::optional<Integers> integers(const Node& node, std::string_view attribute, std::size_t input,
                                                 Integers otherwise = {}) const;

 private:
  struct Entry {
    std::string_view tensor;
    const Node* literal = nullptr;  // a Constant node that holds a list in place of a tensor
    ElementType stored = ElementType::kOther;
    ElementType type = ElementType::kOther;
    bool through_half = false;
    Integers shape;
    std::size_t count = 0;
  };

  static std::optional<Entry> from_tensor(std::string_view tensor);
  static std::optional<Entry> from_node(const Node& node);
  [[nodiscard]] std::optional<Entry> derive(const Node& node) const;
  [[nodiscard]] std::string_view raw_bytes(std::string_view tensor, std::size_t size) const;

  WeightFiles files_;
  std::unordered_map<std::string_view, Entry> entries_;
};

}  // namespace iw::fuse
