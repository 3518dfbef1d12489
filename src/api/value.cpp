#include "api/handles.hpp"

using iw::Value;
using iw::api::guarded;
using iw::api::required;

namespace {

template <typename Make>
indwell_error* create(indwell_value** value, const Make& make) {
  return guarded([&] {
    indwell_value*& result = iw::api::result(value, "value");
    result = new indwell_value(make());
  });
}

template <typename T>
std::span<const T> array(const T* first, uint64_t count, const char* name) {
  return {count == 0 ? nullptr : &required(first, name), count};
}

iw::Shape read_shape(const int64_t* shape, int32_t rank) {
  iw::api::check_choice(rank, INDWELL_MAX_RANK, "rank");
  return iw::Shape(array(shape, static_cast<uint64_t>(rank), "shape"));
}

}  // namespace

indwell_error* indwell_value_create_tensor(indwell_type type, const int64_t* shape, int32_t rank, const void* data,
                                           uint64_t size, indwell_value** value) {
  return create(value, [&] {
    return Value::tensor(type, read_shape(shape, rank), array(static_cast<const std::byte*>(data), size, "data"));
  });
}

indwell_error* indwell_value_create_strings(const int64_t* shape, int32_t rank, const char* const* strings,
                                            const uint64_t* sizes, uint64_t count, indwell_value** value) {
  return create(value, [&] {
    std::vector<std::string_view> texts;
    for (const char* text : array(strings, count, "strings")) {
      const uint64_t size = sizes != nullptr ? sizes[texts.size()] : std::strlen(&required(text, "a string"));
      texts.emplace_back(array(text, size, "a string").data(), size);
    }
    return Value::strings(read_shape(shape, rank), texts);
  });
}

indwell_error* indwell_value_create_sequence(indwell_value* const* items, uint64_t count, indwell_value** value) {
  return create(value, [&] {
    std::vector<iw::ValuePtr> parts;
    for (const indwell_value* item : array(items, count, "items")) parts.push_back(required(item, "an item").object);
    return Value::sequence(std::move(parts));
  });
}

indwell_error* indwell_value_create_map(indwell_value* keys, indwell_value* values, indwell_value** value) {
  return create(value, [&] { return Value::map(required(keys, "keys").object, required(values, "values").object); });
}

indwell_error* indwell_value_create_none(indwell_value** value) {
  return create(value, Value::none);
}

void indwell_value_retain(indwell_value* value) {
  iw::api::retain(value);
}

void indwell_value_release(indwell_value* value) {
  iw::api::release(value);
}

indwell_error* indwell_value_get_info(const indwell_value* value, indwell_value_info* info) {
  return guarded([&] {
    const Value& held = *required(value, "value").object;
    iw::api::write_struct(
        info,
        indwell_value_info{0, held.kind, held.type, held.count, static_cast<int32_t>(held.shape.rank()), 0,
                           held.shape.dimensions().data(), held.data.data(), held.data.size(), held.offsets.data()},
        "info");
  });
}

indwell_error* indwell_value_get_item(const indwell_value* value, uint64_t index, indwell_value** item) {
  return create(item, [&] {
    const auto& items = required(value, "value").object->items;
    if (index >= items.size())
      iw::fail(INDWELL_ERROR_OUT_OF_BOUNDS, "item {} was asked of a value that has {}", index, items.size());
    return items[index];
  });
}
