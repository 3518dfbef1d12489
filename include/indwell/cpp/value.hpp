// Values: strings, sequences, maps and optional values, in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "indwell/c/value.h"
#include "indwell/cpp/tensor.hpp"

namespace indwell {

enum class ValueKind : std::int32_t {
  kTensor = INDWELL_VALUE_TENSOR,
  kSequence = INDWELL_VALUE_SEQUENCE,
  kMap = INDWELL_VALUE_MAP,
  kOptional = INDWELL_VALUE_OPTIONAL
};

class Value : public detail::Handle<indwell_value, indwell_value_retain, indwell_value_release> {
 public:
  using Handle::Handle;

  static Value tensor(Type type, Dimensions shape, std::span<const std::byte> data) {
    return make(indwell_value_create_tensor, static_cast<indwell_type>(type), shape.data(), rank_of(shape), data.data(),
                data.size());
  }
  template <ElementRange Range>
  static Value tensor(const Range& values, Dimensions shape) {
    return tensor(kTypeOf<std::ranges::range_value_t<Range>>, shape, std::as_bytes(std::span(values)));
  }
  static Value strings(List<std::string> texts, Dimensions shape) {
    std::vector<const char*> pointers;
    std::vector<std::uint64_t> sizes;
    for (const std::string& text : texts) {
      pointers.push_back(text.data());
      sizes.push_back(text.size());
    }
    return make(indwell_value_create_strings, shape.data(), rank_of(shape), pointers.data(), sizes.data(),
                texts.size());
  }
  static Value sequence(List<Value> items) {
    std::vector<indwell_value*> handles;
    for (const Value& item : items) handles.push_back(item.handle());
    return make(indwell_value_create_sequence, handles.data(), handles.size());
  }
  static Value map(const Value& keys, const Value& values) {
    return make(indwell_value_create_map, keys.handle(), values.handle());
  }
  static Value none() { return make(indwell_value_create_none); }

  /// kOptional for an absent value.
  [[nodiscard]] ValueKind kind() const { return static_cast<ValueKind>(info().kind); }
  [[nodiscard]] Type type() const { return static_cast<Type>(info().type); }
  [[nodiscard]] Shape shape() const {
    const indwell_value_info about = info();
    return {about.shape, about.shape + about.rank};
  }
  /// Valid as long as the value.
  [[nodiscard]] std::span<const std::byte> bytes() const {
    const indwell_value_info about = info();
    return {static_cast<const std::byte*>(about.data), static_cast<std::size_t>(about.size)};
  }
  template <Element T>
  [[nodiscard]] std::vector<T> read() const {
    const indwell_value_info about = tensor_info(kTypeOf<T>);
    const auto* first = static_cast<const T*>(about.data);
    return std::vector<T>(first, first + about.count);
  }
  [[nodiscard]] std::vector<std::string> read_strings() const {
    const indwell_value_info about = tensor_info(Type::kString);
    const auto* data = static_cast<const char*>(about.data);
    std::vector<std::string> texts;
    for (std::uint64_t i = 0; i < about.count; ++i)
      texts.emplace_back(data + about.offsets[i], data + about.offsets[i + 1]);
    return texts;
  }
  /// A sequence's items, or a map's keys and its values.
  [[nodiscard]] std::vector<Value> items() const {
    const indwell_value_info about = info();
    const std::uint64_t count = about.kind == INDWELL_VALUE_MAP        ? 2
                                : about.kind == INDWELL_VALUE_SEQUENCE ? about.count
                                                                       : 0;
    std::vector<Value> result;
    for (std::uint64_t i = 0; i < count; ++i) result.push_back(make(indwell_value_get_item, handle(), i));
    return result;
  }

 private:
  template <typename Function, typename... Args>
  static Value make(Function function, Args... arguments) {
    return Value(detail::make<indwell_value>(function, arguments...));
  }
  static std::int32_t rank_of(Dimensions shape) noexcept { return static_cast<std::int32_t>(shape.size()); }
  [[nodiscard]] indwell_value_info info() const {
    return detail::query<indwell_value_info>(indwell_value_get_info, handle());
  }
  [[nodiscard]] indwell_value_info tensor_info(Type wanted) const {
    const indwell_value_info about = info();
    if (about.kind == INDWELL_VALUE_TENSOR && static_cast<Type>(about.type) == wanted) return about;
    throw Error(INDWELL_ERROR_TYPE_MISMATCH, std::string("the value is not a tensor of ") + name_of(wanted));
  }
};

}  // namespace indwell
