#include "core/value.hpp"

#include <utility>

#include "core/element_type.hpp"
#include "core/error.hpp"

namespace iw {
namespace {

std::uint64_t element_count(const Shape& shape) {
  return byte_size(INDWELL_TYPE_UINT8, shape.dimensions());
}

bool is_list(const Value& value) {
  return value.kind == INDWELL_VALUE_TENSOR && value.shape.rank() == 1;
}

}  // namespace

ValuePtr Value::tensor(indwell_type type, const Shape& shape, std::span<const std::byte> data) {
  if (type_bits(type) == 0) fail(INDWELL_ERROR_INVALID_ARGUMENT, "type {} is not numeric", type);
  if (const std::uint64_t size = byte_size(type, shape.dimensions()); size != data.size()) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "{} {} takes {} bytes, and {} were given", type_name(type),
         to_text(shape.dimensions()), size, data.size());
  }
  return std::make_shared<Value>(
      Value{INDWELL_VALUE_TENSOR, type, element_count(shape), shape, {data.begin(), data.end()}});
}

ValuePtr Value::strings(const Shape& shape, std::span<const std::string_view> texts) {
  if (element_count(shape) != texts.size()) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "{} strings do not make shape {}", texts.size(), to_text(shape.dimensions()));
  }
  Value value{INDWELL_VALUE_TENSOR, INDWELL_TYPE_STRING, texts.size(), shape, {}, {0}};
  for (const std::string_view text : texts) {
    const auto bytes = std::as_bytes(std::span(text));
    value.data.insert(value.data.end(), bytes.begin(), bytes.end());
    value.offsets.push_back(value.data.size());
  }
  return std::make_shared<Value>(std::move(value));
}

ValuePtr Value::sequence(std::vector<ValuePtr> items) {
  for (const ValuePtr& item : items) {
    if (item->kind != INDWELL_VALUE_TENSOR && item->kind != INDWELL_VALUE_MAP) {
      fail(INDWELL_ERROR_UNSUPPORTED, "a sequence holds tensors or maps, not {}",
           describe_kind(item->kind, item->type));
    }
    const Value& first = *items.front();
    const bool same_keys =
        item->kind == first.kind && (item->items.empty() || item->items[0]->type == first.items[0]->type);
    if (!same_keys || item->type != first.type) {
      fail(INDWELL_ERROR_TYPE_MISMATCH, "a sequence's items must be alike, and it has both {} and {}",
           describe_kind(first.kind, first.type), describe_kind(item->kind, item->type));
    }
  }
  const indwell_type type = items.empty() ? INDWELL_TYPE_UNDEFINED : items.front()->type;
  return std::make_shared<Value>(
      Value{.kind = INDWELL_VALUE_SEQUENCE, .type = type, .count = items.size(), .items = std::move(items)});
}

ValuePtr Value::map(ValuePtr keys, ValuePtr values) {
  if (!is_list(*keys) || !is_list(*values) || keys->count != values->count) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "a map's keys and values must be tensors of rank 1 and of equal length");
  }
  if (keys->type != INDWELL_TYPE_INT64 && keys->type != INDWELL_TYPE_STRING) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "a map's keys are int64 or strings, not {}", type_name(keys->type));
  }
  return std::make_shared<Value>(Value{.kind = INDWELL_VALUE_MAP,
                                       .type = values->type,
                                       .count = keys->count,
                                       .items = {std::move(keys), std::move(values)}});
}

std::string describe_kind(indwell_value_kind kind, indwell_type type) {
  const char* noun = kind == INDWELL_VALUE_TENSOR     ? "a tensor"
                     : kind == INDWELL_VALUE_SEQUENCE ? "a sequence"
                     : kind == INDWELL_VALUE_MAP      ? "a map"
                                                      : "an optional value";
  return type == INDWELL_TYPE_UNDEFINED ? noun : format("{} of {}", noun, type_name(type));
}

void check_accepts(const Port& input, const Value& value) {
  const bool same_type = value.type == input.type || value.type == INDWELL_TYPE_UNDEFINED;
  if (input.takes_value() && same_type && (value.kind == input.kind || input.kind == INDWELL_VALUE_OPTIONAL)) return;
  fail(INDWELL_ERROR_TYPE_MISMATCH, "input '{}' is {}, and was given a value that is {}{}", input.name,
       describe_kind(input.kind, input.type), describe_kind(value.kind, value.type),
       input.takes_value() ? "" : ". Give it as a tensor");
}

}  // namespace iw
