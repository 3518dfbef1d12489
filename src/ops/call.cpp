#include "ops/call.hpp"

#include <algorithm>

#include "core/element_type.hpp"
#include "ops/levels.hpp"

namespace iw::ops {

Ref Call::input(std::size_t index) const {
  if (!has_input(index)) invalid("its input {} is missing", index);
  return inputs[index];
}

Ref Call::input(std::size_t index, int least_rank, int most_rank) const {
  const Ref x = input(index);
  if (x.rank() < least_rank || x.rank() > most_rank) {
    const bool low = x.rank() < least_rank;
    invalid("its input {} has rank {}, and needs rank {}{}", index, x.rank(), low ? least_rank : most_rank,
            least_rank == most_rank ? ""
            : low                   ? " or more"
                                    : " or less");
  }
  return x;
}

Ref Call::alike(std::size_t index, int least_rank, int most_rank) const {
  const Ref x = input(index, least_rank, most_rank);
  if (x.type() != input(0).type())
    invalid("its inputs are {} and {}, and must be alike", name_of(input(0).type()), name_of(x.type()));
  return x;
}

Ref Call::index_input(std::size_t index) const {
  const Ref x = input(index);
  if (x.type() != Type::kInt32 && x.type() != Type::kInt64)
    invalid("its indices are {}, not integers", name_of(x.type()));
  return x;
}

const std::vector<Ref>& Call::all_inputs() const {
  for (std::size_t i = 0; i == 0 || i < inputs.size(); ++i) static_cast<void>(input(i));
  return inputs;
}

Dims Call::host(std::size_t index, Type type) const {
  const Ref x = input(index);
  Dims values = host_elements(x);
  if (x.type() == type) return values;
  for (Dim& value : values) value = apply(Opcode::kCast, x.type(), type, value);
  return values;
}

Dim Call::host_scalar(std::size_t index, Type type) const {
  const Dims values = host(index, type);
  if (values.size() != 1) invalid("its input {} has {} elements, and needs one", index, values.size());
  return values.front();
}

Dims Call::list(std::string_view attribute, std::size_t index) const {
  if (has_input(index)) return host(index);
  const std::vector<i64> given = integers(attribute);
  return {given.begin(), given.end()};
}

std::vector<i64> Call::fixed(const Dims& values) const {
  std::vector<i64> numbers;
  for (const Dim value : values) numbers.push_back(graph.sizes->fix(value));
  return numbers;
}

const onnx::Attribute* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(node_.attributes, name, &onnx::Attribute::name);
  return found != node_.attributes.end() ? attributes_[found - node_.attributes.begin()] : nullptr;
}

i64 Call::integer(std::string_view name, std::optional<i64> fallback) const {
  const onnx::Attribute* const given = find(name);
  if (given == nullptr && !fallback) invalid("its attribute '{}' is missing", name);
  if (given == nullptr) return *fallback;
  if (given->integers.size() > 1 || !given->reals.empty() || !given->texts.empty())
    invalid("its '{}' is not an integer", name);
  return given->integers.empty() ? 0 : given->integers.front();  // some writers leave out a zero
}

int Call::count(std::string_view name, std::optional<i64> fallback) const {
  const i64 value = integer(name, fallback);
  if (value < 1 || value > kLargestAttribute)
    invalid("its '{}' is {}, and must be from 1 to {}", name, value, kLargestAttribute);
  return static_cast<int>(value);
}

float Call::real(std::string_view name, float fallback) const {
  const onnx::Attribute* const given = find(name);
  if (given == nullptr) return fallback;
  if (given->reals.size() > 1 || !given->integers.empty() || !given->texts.empty())
    invalid("its '{}' is not a float", name);
  return given->reals.empty() ? 0 : given->reals.front();
}

std::vector<i64> Call::integers(std::string_view name) const {
  return find(name) != nullptr ? find(name)->integers : std::vector<i64>();
}

std::vector<float> Call::reals(std::string_view name) const {
  return find(name) != nullptr ? find(name)->reals : std::vector<float>();
}

Type Call::type(std::string_view name, std::optional<Type> fallback) const {
  return find(name) == nullptr && fallback ? *fallback : checked_type(integer(name));
}

int Call::index_of(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const onnx::Attribute* const given = find(name);
  if (given == nullptr || given->texts.empty() || given->texts.front().empty()) return 0;
  const auto* const found = std::ranges::find(choices, given->texts.front());
  if (found == choices.end()) invalid("its '{}' cannot be '{}'", name, given->texts.front());
  return static_cast<int>(found - choices.begin());
}

int Call::axis(int rank, std::optional<i64> fallback) const {
  return checked_axis(integer("axis", fallback), rank);
}

int checked_axis(i64 axis, int rank) {
  if (axis < -rank || axis >= rank) invalid("axis {} is outside a rank of {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes checked_axes(const std::vector<i64>& given, int rank) {
  Axes axes;
  for (const i64 each : given) {
    const int axis = checked_axis(each, rank);
    if (std::ranges::count(axes, axis) > 0) invalid("it names axis {} twice", axis);
    axes.push_back(axis);
  }
  return axes;
}

Type checked_type(i64 type) {
  if (!onnx::is_covered_type(type))
    uncovered("the engine has no {} tensors", type_name(static_cast<indwell_type>(type)));
  return static_cast<Type>(type);
}

Ref import_tensor(Graph& graph, const onnx::Tensor& tensor) {
  if (tensor.type == 0) uncovered("the engine has no sparse tensors");
  if (onnx::has_four_bits(tensor.type)) return import_four_bits(graph, tensor);
  return graph.add_constant({checked_type(tensor.type), {tensor.dims.begin(), tensor.dims.end()}}, tensor.constant,
                            tensor.identity);
}

Ref with_dims(Ref x, const Dims& dims, const char* what) {
  if (std::cmp_not_equal(x.rank(), dims.size())) x.graph().require(0, what, {x.dims(), dims});
  if (std::cmp_not_equal(x.rank(), dims.size())) uncovered("a branch has a tensor of the wrong rank");
  for (int axis = 0; axis < x.rank(); ++axis) x.graph().require_equal(dims[axis], x.dim(axis), what, {x.dims(), dims});
  return reshape(x, dims);
}

bool has_any(const std::vector<std::string>& names, std::size_t first) {
  return first < names.size() && std::any_of(
                                     names.begin() + static_cast<i64>(first), names.end(),
                                     [](const std::string& name) { return !name.empty(); });
}

bool is_set(const onnx::Node& node, const char* name) {
  return node.find(name) != nullptr && std::ranges::count(node.find(name)->integers, 1) > 0;
}

}  // namespace iw::ops
