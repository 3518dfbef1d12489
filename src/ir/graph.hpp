#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "core/error.hpp"
#include "ir/constant.hpp"
#include "ir/ops.hpp"
#include "ir/sizes.hpp"

namespace iw::ir {

class Graph;
struct Node;

/// Tensors of up to this many elements are computed on the host, where their inputs are known.
constexpr i64 kMostFolded = kernels::kMostLiterals;

struct Value {
  Graph* graph = nullptr;
  int id = 0;
  Type type = Type::kNone;
  Dims dims;
  /// Names what it computes, and is the same in each graph of one model.
  u64 key = 0;
  /// It is the same in every run, so it is computed once, at load.
  bool fixed = false;

  // Its origin is one of these, or it is an input.
  Node* producer = nullptr;
  std::shared_ptr<const Constant> constant{};
  std::optional<Dims> contents{};

  Dims read_back{};  // its elements, for the nodes after a `ReadBack` of it
  int readers = 0;   // outputs count too
  Value* replacement = nullptr;

  // While importing, of quantised integers.
  Value* as_floats = nullptr;  // the same numbers, made with less work than a cast of these
  bool has_four_bits = false;  // each in a byte of its own
};

/// A value, or none.
class Ref {
 public:
  Ref(Value* value = nullptr) noexcept : value_(value) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const noexcept { return value_ != nullptr; }
  Value* operator->() const noexcept { return value_; }
  bool operator==(const Ref&) const = default;

  [[nodiscard]] Graph& graph() const noexcept { return *value_->graph; }
  [[nodiscard]] Type type() const noexcept { return value_->type; }
  [[nodiscard]] const Dims& dims() const noexcept { return value_->dims; }
  [[nodiscard]] int rank() const noexcept { return static_cast<int>(value_->dims.size()); }
  /// A negative axis counts from the end.
  [[nodiscard]] Dim dim(int axis) const { return dims().at(axis < 0 ? axis + rank() : axis); }
  [[nodiscard]] Dim count() const { return product(dims()); }

  /// Its producer's operator, if that is a `Kind`.
  template <typename Kind>
  [[nodiscard]] const Kind* made_by() const;
  [[nodiscard]] Ref input(std::size_t index) const;

 private:
  Value* value_;
};

struct Node {
  Op op;
  std::vector<Ref> inputs;
  std::vector<Ref> outputs;
  /// It runs only if this holds: it is in a branch that data chooses.
  Dim when = 1;
  /// The model's nodes that it stands for, as indices into `Graph::origins`.
  std::vector<int> origins;
};

template <typename Kind>
const Kind* Ref::made_by() const {
  return value_ != nullptr && value_->producer != nullptr ? std::get_if<Kind>(&value_->producer->op) : nullptr;
}

inline Ref Ref::input(std::size_t index) const {
  return index < value_->producer->inputs.size() ? value_->producer->inputs[index] : Ref();
}

/// One of the model's own nodes.
struct Origin {
  std::string name;
  std::string operator_type;
  std::string output;

  [[nodiscard]] const std::string& identifier() const { return name.empty() ? output : name; }
  /// "node 'conv1' (Conv)".
  [[nodiscard]] std::string label() const;
};

/// What sizes must satisfy for the model to run. Without a `message`, `shown[0]` must be a tensor's dimensions.
struct Requirement {
  Dim condition;
  int origin = -1;
  int stage = 0;  // the number of read-backs before it
  const char* message = nullptr;
  std::vector<Dims> shown{};  // one for each {} of the message
};

struct Shape {
  Type type;
  Dims dims;
};

/// Nodes in the order in which they run. Build it with ir/build.hpp.
/// What is wrong with a model is thrown as INVALID_MODEL, and what the engine lacks as UNSUPPORTED.
class Graph {
 public:
  explicit Graph(bool has_hints) : sizes(std::make_shared<Sizes>(has_hints)) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Ref add_input(Shape shape);
  /// `identity` tells it from the model's other constants.
  Ref add_constant(Shape shape, std::shared_ptr<const Constant> constant, u64 identity);
  Ref add_literal(Shape shape, Dims contents);
  /// Gives an equal node's outputs if there is one.
  const std::vector<Ref>& add_node(Op op, std::vector<Ref> given, std::vector<Shape> shapes);
  Ref add(Op op, std::vector<Ref> given, Type type, Dims dims);

  /// Fails now if it never holds, and otherwise in the runs where it does not.
  void require(Dim condition, const char* message, std::vector<Dims> shown = {});
  void require_equal(Dim a, Dim b, const char* message, std::vector<Dims> shown = {});

  /// Offers each node to `rule` in order. A value that it returns replaces the node's first output. It may look back
  /// at producers and their `readers`, and add nodes.
  void rewrite(const std::function<Ref(const Node&)>& rule);
  /// Drops the nodes that no output needs, and counts readers.
  void sweep();
  [[nodiscard]] std::size_t value_count() const noexcept { return values_.size(); }

  std::shared_ptr<Sizes> sizes;
  std::vector<Ref> inputs;
  std::vector<Ref> outputs;
  std::vector<Node*> nodes;
  std::vector<Origin> origins;
  std::vector<Requirement> requirements;

  // What new nodes and requirements get.
  int origin = -1;
  Dim when = 1;
  int stage = 0;

 private:
  Ref add_value(Shape shape, u64 key);

  std::deque<Value> values_;
  std::deque<Node> storage_;
  std::unordered_multimap<u64, Node*> nodes_by_key_;
  std::unordered_set<u64> required_;
};

/// Whether the dimensions are not negative, and their product, less any zeros, is a size that a tensor can have.
bool is_possible(std::span<const i64> dims);
/// Fills each {} with a shape, or a number for a list of one.
std::string fill_in(const char* message, const std::vector<std::vector<i64>>& shown);
const char* name_of(Type type);

/// For tests: what is wrong with the graph's order or its counts of readers, or "".
std::string find_inconsistency(const Graph& graph);
/// A line for each node.
std::string dump(const Graph& graph);

template <typename... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> pattern, Args&&... arguments) {
  fail(INDWELL_ERROR_INVALID_MODEL, pattern, std::forward<Args>(arguments)...);
}

template <typename... Args>
[[noreturn]] void uncovered(fmt::format_string<Args...> pattern, Args&&... arguments) {
  fail(INDWELL_ERROR_UNSUPPORTED, pattern, std::forward<Args>(arguments)...);
}

}  // namespace iw::ir
