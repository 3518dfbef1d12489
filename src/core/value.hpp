#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/port.hpp"
#include "core/shape.hpp"

namespace iw {

struct Value;
using ValuePtr = std::shared_ptr<const Value>;

/// What a port that is not a numeric tensor takes or gives. See indwell_value_info.
struct Value {
  indwell_value_kind kind = INDWELL_VALUE_OPTIONAL;
  indwell_type type = INDWELL_TYPE_UNDEFINED;
  std::uint64_t count = 0;
  Shape shape;
  std::vector<std::byte> data;
  std::vector<std::uint64_t> offsets;
  std::vector<ValuePtr> items;

  // Each of these checks its arguments.
  static ValuePtr tensor(indwell_type type, const Shape& shape, std::span<const std::byte> data);
  static ValuePtr strings(const Shape& shape, std::span<const std::string_view> texts);
  static ValuePtr sequence(std::vector<ValuePtr> items);
  static ValuePtr map(ValuePtr keys, ValuePtr values);
  static ValuePtr none() { return std::make_shared<Value>(); }

  [[nodiscard]] std::string_view text(std::uint64_t index) const {
    return {reinterpret_cast<const char*>(data.data()) + offsets[index], offsets[index + 1] - offsets[index]};
  }
};

/// "a sequence of float32" and so on.
std::string describe_kind(indwell_value_kind kind, indwell_type type);

/// Fails with TYPE_MISMATCH unless the input takes a value of this kind and type.
void check_accepts(const Port& input, const Value& value);

}  // namespace iw
