#include "fuse/constants.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/half.hpp"
#include "model/fields.hpp"

namespace iw::fuse {
namespace {

using namespace model;  // NOLINT(google-build-using-namespace)

constexpr std::uint32_t kFloatData = 4, kInt32Data = 5, kInt64Data = 7, kRawData = 9;
constexpr std::int64_t kMostElements = std::int64_t{1} << 28;
constexpr std::size_t kMostRank = 8;

bool is_real(ElementType type) {
  return type == ElementType::kFloat || type == ElementType::kHalf;
}

bool is_whole(ElementType type) {
  return type == ElementType::kInt32 || type == ElementType::kInt64;
}

ElementType element_type(std::uint64_t number) {
  return number <= 10 ? static_cast<ElementType>(number) : ElementType::kOther;
}

std::optional<std::size_t> count_of(const Integers& shape) {
  std::int64_t count = 1;
  for (const std::int64_t length : shape) {
    if (length < 0 || length > kMostElements || count * length > kMostElements) return std::nullopt;
    count *= length;
  }
  if (shape.size() > kMostRank) return std::nullopt;
  return count;
}

template <typename Stored, typename Result, typename Convert>
std::vector<Result> decode(std::string_view bytes, Convert convert) {
  std::vector<Result> values(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored value;
    std::memcpy(&value, bytes.data() + i * sizeof value, sizeof value);
    values[i] = convert(value);
  }
  return values;
}

std::optional<Integers> reshaped(const Integers& from, std::size_t count, Integers to) {
  for (std::size_t i = 0; i < to.size() && i < from.size(); ++i) {
    if (to[i] == 0) to[i] = from[i];
  }
  if (const auto open = std::ranges::find(to, -1); open != to.end()) {
    *open = 1;
    *open = static_cast<std::int64_t>(count / std::max<std::size_t>(count_of(to).value_or(1), 1));
  }
  return count != 0 && count_of(to) == count ? std::optional(to) : std::nullopt;
}

std::optional<Integers> unsqueezed(Integers shape, Integers axes) {
  const auto rank = static_cast<std::int64_t>(shape.size() + axes.size());
  if (shape.size() + axes.size() > kMostRank) return std::nullopt;
  for (std::int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) {
    if (axis < 0 || axis > std::ssize(shape)) return std::nullopt;
    shape.insert(shape.begin() + axis, 1);
  }
  return shape;
}

}  // namespace

ConstantTable::ConstantTable(const Graph& graph, WeightFiles files) : files_(std::move(files)) {
  for (const auto& [name, tensor] : graph.initializers) {
    if (auto entry = from_tensor(tensor); entry && !name.empty()) entries_.emplace(name, std::move(*entry));
  }
}

std::optional<ConstantTable::Entry> ConstantTable::from_tensor(std::string_view tensor) {
  Entry entry{.tensor = tensor, .shape = repeated_integers(tensor, tensor_field::kDimensions)};
  entry.stored = entry.type = element_type(last_field(tensor, tensor_field::kType).integer);
  const auto count = count_of(entry.shape);
  if (!count) return std::nullopt;
  entry.count = *count;
  return entry;
}

std::optional<ConstantTable::Entry> ConstantTable::from_node(const Node& node) {
  if (node.attributes.size() != 1) return std::nullopt;
  const auto& [name, attribute] = node.attributes.front();
  if (name == "value") return from_tensor(last_field(attribute, attribute_field::kTensor).bytes);
  const bool real = name == "value_float" || name == "value_floats";
  if (!real && name != "value_int" && name != "value_ints") return std::nullopt;
  Entry entry{.literal = &node, .count = 1};
  entry.stored = entry.type = real ? ElementType::kFloat : ElementType::kInt64;
  if (name.ends_with('s')) {
    entry.count = real ? node.numbers(name).size() : node.integers(name).size();
    entry.shape = {static_cast<std::int64_t>(entry.count)};
  }
  return entry;
}

std::optional<ConstantTable::Entry> ConstantTable::derive(const Node& node) const {
  const auto source = entries_.find(node.input(0));
  if (source == entries_.end()) return std::nullopt;
  Entry entry = source->second;
  std::optional<Integers> shape;
  if (node.is("Identity")) return entry;
  if (node.is("Cast")) {
    const ElementType to = element_type(node.integer("to", 0));
    if (!(is_real(entry.type) && is_real(to)) && !(is_whole(entry.type) && to == ElementType::kInt64)) return {};
    entry.type = to;
    entry.through_half |= to == ElementType::kHalf;
    return entry;
  }
  if (node.is("Reshape")) {
    if (const auto to = integers(node.input(1))) shape = reshaped(entry.shape, entry.count, *to);
  } else if (node.is("Unsqueeze")) {
    if (const auto axes = integers(node, "axes", 1)) shape = unsqueezed(entry.shape, *axes);
  }
  if (!shape) return std::nullopt;
  entry.shape = std::move(*shape);
  return entry;
}

bool ConstantTable::fold(const Node& node) {
  if (node.outputs.size() != 1 || node.outputs[0].empty()) return false;
  auto entry = node.is("Constant") ? from_node(node) : derive(node);
  if (entry) entries_.emplace(node.outputs[0], std::move(*entry));
  return entry.has_value();
}

const Integers* ConstantTable::shape(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second.shape;
}

/// Empty unless there are exactly `size` bytes.
std::string_view ConstantTable::raw_bytes(std::string_view tensor, std::size_t size) const {
  if (last_field(tensor, tensor_field::kDataLocation).integer == 0) {
    const std::string_view bytes = last_field(tensor, kRawData).bytes;
    return bytes.size() == size ? bytes : "";
  }
  std::string_view file;
  std::uint64_t offset = 0;
  std::uint64_t length = size;
  bool readable = true;
  for_each_field(tensor, [&](const Field& field) {
    if (field.number != tensor_field::kExternalData) return;
    const std::string_view key = last_field(field.bytes, entry_field::kKey).bytes;
    const std::string_view value = last_field(field.bytes, entry_field::kValue).bytes;
    if (key == "location" && files_) file = files_(value);
    if (key != "offset" && key != "length") return;
    const auto parsed = std::from_chars(value.data(), value.data() + value.size(), key == "offset" ? offset : length);
    readable &= parsed.ec == std::errc() && parsed.ptr == value.data() + value.size();
  });
  if (!readable || length != size || offset > file.size() || file.size() - offset < size) return "";
  return file.substr(offset, size);
}

std::optional<Numbers> ConstantTable::numbers(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end() || !is_real(found->second.type)) return std::nullopt;
  const Entry& entry = found->second;
  const bool half = entry.stored == ElementType::kHalf;
  std::vector<float> values;
  if (entry.literal != nullptr) {
    values = entry.literal->attribute("value_float") ? std::vector{entry.literal->number("value_float", 0)}
                                                     : entry.literal->numbers("value_floats");
  } else if (const std::string_view raw = raw_bytes(entry.tensor, entry.count * (half ? 2 : 4)); !raw.empty()) {
    values = half ? decode<std::uint16_t, float>(raw, [](auto bits) { return from_half(bits); })
                  : decode<float, float>(raw, std::identity());
  } else if (half) {
    for (const std::int64_t bits : repeated_integers(entry.tensor, kInt32Data)) {
      values.push_back(from_half(static_cast<std::uint16_t>(bits)));
    }
  } else {
    values = repeated_floats(entry.tensor, kFloatData);
  }
  if (values.size() != entry.count) return std::nullopt;
  if (entry.through_half) {
    for (float& value : values) value = from_half(to_half(value));
  }
  return Numbers{entry.type == ElementType::kHalf, entry.shape, std::move(values)};
}

std::optional<Integers> ConstantTable::integers(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end() || !is_whole(found->second.type)) return std::nullopt;
  const Entry& entry = found->second;
  const bool narrow = entry.stored == ElementType::kInt32;
  Integers values;
  if (entry.literal != nullptr) {
    values = entry.literal->integers("value_ints", {entry.literal->integer("value_int", 0)});
  } else if (const std::string_view raw = raw_bytes(entry.tensor, entry.count * (narrow ? 4 : 8)); !raw.empty()) {
    values = narrow ? decode<std::int32_t, std::int64_t>(raw, std::identity())
                    : decode<std::int64_t, std::int64_t>(raw, std::identity());
  } else {
    values = repeated_integers(entry.tensor, narrow ? kInt32Data : kInt64Data);
  }
  return values.size() == entry.count ? std::optional(values) : std::nullopt;
}

std::optional<Integers> ConstantTable::integers(const Node& node, std::string_view attribute, std::size_t input,
                                                Integers otherwise) const {
  return node.input(input).empty() ? node.integers(attribute, std::move(otherwise)) : integers(node.input(input));
}

}  // namespace iw::fuse
