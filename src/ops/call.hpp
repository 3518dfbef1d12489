#pragma once

// What an operator's import sees of its node. Each file of this folder imports one family, and lists it in a table.

#include <initializer_list>
#include <string_view>

#include "ir/build.hpp"
#include "onnx/proto.hpp"

namespace iw::ops {

using namespace ir;  // NOLINT(google-build-using-namespace): imports are written in its terms

class Call {
 public:
  Call(Graph& into, const onnx::Node& node, std::vector<const onnx::Attribute*> attributes, std::vector<Ref> given,
       i64 version)
      : graph(into), inputs(std::move(given)), opset(version), node_(node), attributes_(std::move(attributes)) {}

  /// This node with other inputs, for another operator's import.
  [[nodiscard]] Call with(std::vector<Ref> given, i64 version) const {
    return {graph, node_, attributes_, std::move(given), version};
  }

  [[nodiscard]] bool has_input(std::size_t index) const { return index < inputs.size() && inputs[index]; }
  [[nodiscard]] Ref optional(std::size_t index) const { return has_input(index) ? inputs[index] : Ref(); }
  [[nodiscard]] Ref optional(std::size_t index, int rank) const {
    return has_input(index) ? input(index, rank, rank) : Ref();
  }
  [[nodiscard]] Ref input(std::size_t index) const;
  [[nodiscard]] Ref input(std::size_t index, int least_rank, int most_rank = kernels::kMostAxes) const;
  /// It must have the first input's type.
  [[nodiscard]] Ref alike(std::size_t index, int least_rank = 0, int most_rank = kernels::kMostAxes) const;
  /// An input of int32 or int64.
  [[nodiscard]] Ref index_input(std::size_t index) const;
  /// All of them: at least one, and none left out.
  [[nodiscard]] const std::vector<Ref>& all_inputs() const;
  [[nodiscard]] std::size_t output_count() const { return node_.outputs.size(); }
  [[nodiscard]] bool wants(std::size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }

  /// An input's elements on the host, as that type.
  [[nodiscard]] Dims host(std::size_t index, Type type = Type::kInt64) const;
  [[nodiscard]] Dim host_scalar(std::size_t index, Type type = Type::kInt64) const;
  /// Integers that older opsets have as an attribute, and newer ones as an input. Empty if it has neither.
  [[nodiscard]] Dims list(std::string_view attribute, std::size_t index) const;
  /// For what decides ranks or kernels. The graph holds only for these values.
  [[nodiscard]] std::vector<i64> fixed(const Dims& values) const;

  // Attributes. One with no fallback is required.
  [[nodiscard]] const onnx::Attribute* find(std::string_view name) const;
  [[nodiscard]] i64 integer(std::string_view name, std::optional<i64> fallback = {}) const;
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  /// From 1 to `kLargestAttribute`.
  [[nodiscard]] int count(std::string_view name, std::optional<i64> fallback = {}) const;
  [[nodiscard]] float real(std::string_view name, float fallback) const;
  [[nodiscard]] std::vector<i64> integers(std::string_view name) const;
  [[nodiscard]] std::vector<float> reals(std::string_view name) const;
  [[nodiscard]] Type type(std::string_view name, std::optional<Type> fallback = {}) const;
  /// The place of its text among `choices`. The first is the default.
  template <typename Enum = int>
  [[nodiscard]] Enum choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
    return static_cast<Enum>(index_of(name, choices));
  }
  [[nodiscard]] int axis(int rank, std::optional<i64> fallback = {}) const;

  Graph& graph;
  const std::vector<Ref> inputs;
  const i64 opset;

 private:
  [[nodiscard]] int index_of(std::string_view name, std::initializer_list<std::string_view> choices) const;

  const onnx::Node& node_;
  std::vector<const onnx::Attribute*> attributes_;
};

constexpr i64 kLargestAttribute = 1 << 24;

/// A negative axis counts from the end.
int checked_axis(i64 axis, int rank);
/// None twice.
Axes checked_axes(const std::vector<i64>& given, int rank);
Type checked_type(i64 type);
Ref import_tensor(Graph& graph, const onnx::Tensor& tensor);
/// Fails unless it has just those dimensions. `what` is a message with two {}.
Ref with_dims(Ref x, const Dims& dims, const char* what = "an input has shape {}, and should have {}");

// For an operator's obstacle.
/// Whether any input or output from `first` on has a name.
bool has_any(const std::vector<std::string>& names, std::size_t first);
bool is_set(const onnx::Node& node, const char* name);

struct Results {
  Results(Ref one) : values{one} {}  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<Ref> several) : values(several) {}
  explicit Results(std::vector<Ref> several) : values(std::move(several)) {}

  std::vector<Ref> values;
};

struct Operator {
  std::string_view name;  // "Conv", or "com.microsoft::Gelu"
  Results (*import)(const Call&);
  /// A bit for each input that is read on the host.
  unsigned host_inputs = 0;
  /// Why the engine lacks this form of it, judged with no shapes; or null.
  const char* (*obstacle)(const onnx::Node&) = nullptr;
};

using Family = std::span<const Operator>;
Family attention_operators();
Family convolution_operators();
Family elementwise_operators();
Family grouped_query_operators();
Family index_operators();
Family matrix_operators();
Family norm_operators();
Family quantisation_operators();
Family quantised_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family resample_operators();
Family rotary_operators();
Family shape_operators();
Family signal_operators();

// What one family takes from another.
Ref gelu(Ref x, bool by_tanh);
/// The grid is [batch][position]...[axis].
Ref sampled(Ref x, Ref grid, const GridSample& op);
/// The fused operators' `activation`, with its parameters.
Ref activate(Ref x, const Call& call, std::vector<float> parameters);
const char* unknown_activation(const onnx::Node& node);

}  // namespace iw::ops
