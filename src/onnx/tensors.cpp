#include "onnx/tensors.hpp"

#include <charconv>

#include "core/shape.hpp"
#include "ir/graph.hpp"

namespace iw::onnx {
namespace {

using model::Field;
using model::for_each_field;
using model::last_field;
namespace fields = model::tensor_field;

/// The bytes of packed numbers, or of one of a fixed width.
std::string_view payload(const Field& field) {
  return field.fixed.empty() ? field.bytes : field.fixed;
}

std::uint64_t number_in(std::string_view text, const Tensor& tensor) {
  std::uint64_t number = 0;
  if (!text.empty() && std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    fail(INDWELL_ERROR_EXTERNAL_DATA, "the external data of tensor '{}' has an offset or length of '{}'", tensor.name,
         text);
  }
  return number;
}

}  // namespace

bool is_covered_type(std::int64_t type) {
  return (type >= INDWELL_TYPE_FLOAT32 && type <= INDWELL_TYPE_UINT64 && type != INDWELL_TYPE_STRING) ||
         type == INDWELL_TYPE_BFLOAT16;
}

bool has_four_bits(std::int64_t type) {
  return type == INDWELL_TYPE_INT4 || type == INDWELL_TYPE_UINT4;
}

void append_integers(const Field& field, std::vector<std::int64_t>& to) {
  if (field.bytes.data() == nullptr) to.push_back(static_cast<std::int64_t>(field.integer));
  const char* const end = field.bytes.data() + field.bytes.size();
  for (const char* next = field.bytes.data(); next != end;) {
    to.push_back(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
  }
}

void append_reals(const Field& field, std::vector<float>& to) {
  const std::string_view bytes = payload(field);
  for (std::size_t at = 0; at + sizeof(float) <= bytes.size(); at += sizeof(float)) {
    bytes.copy(reinterpret_cast<char*>(&to.emplace_back()), sizeof(float), at);
  }
}

Tensor read_tensor(std::string_view message, const std::function<std::string_view(std::string_view)>& weight_file) {
  Tensor tensor;
  std::optional<std::string_view> raw;
  std::string reals;
  std::vector<std::int64_t> integers;
  std::map<std::string_view, std::string_view> external;
  for_each_field(message, [&](const Field& field) {
    if (field.number == fields::kDimensions) append_integers(field, tensor.dims);
    if (field.number == fields::kType) tensor.type = static_cast<std::int32_t>(field.integer);
    if (field.number == fields::kName) tensor.name = field.bytes;
    if (field.number == fields::kRawData) raw = field.bytes;
    if (field.number == fields::kFloats || field.number == fields::kDoubles) reals += payload(field);
    if (field.number == fields::kInt32s || field.number == fields::kInt64s || field.number == fields::kUint64s) {
      append_integers(field, integers);
    }
    if (field.number == fields::kExternalData) {
      external[last_field(field.bytes, model::entry_field::kKey).bytes] =
          last_field(field.bytes, model::entry_field::kValue).bytes;
    }
  });
  if (!ir::is_possible(tensor.dims)) ir::invalid("tensor '{}' has the shape {}", tensor.name, to_text(tensor.dims));
  if (!is_covered_type(tensor.type) && !has_four_bits(tensor.type)) return tensor;

  const std::uint64_t size = byte_size(tensor.type, tensor.dims);
  ir::Constant& constant = *(tensor.constant = std::make_shared<ir::Constant>());
  if (last_field(message, fields::kDataLocation).integer == 1) {
    const std::string_view file = weight_file(external["location"]);
    const std::uint64_t length = number_in(external["length"], tensor);
    constant.bytes = file.substr(std::min<std::uint64_t>(number_in(external["offset"], tensor), file.size()),
                                 length != 0 ? length : size);
  } else if (raw) {
    constant.bytes = *raw;
  } else {
    const int width = has_four_bits(tensor.type) ? 1 : bytes_of(static_cast<ir::Type>(tensor.type));
    for (const std::int64_t& integer : integers) reals.append(reinterpret_cast<const char*>(&integer), width);
    constant.own(std::move(reals));
  }
  if (constant.bytes.size() != size) {
    ir::invalid("tensor '{}' is {} {} and needs {} bytes, but has {}", tensor.name,
                ir::name_of(static_cast<ir::Type>(tensor.type)), to_text(tensor.dims), size, constant.bytes.size());
  }
  return tensor;
}

}  // namespace iw::onnx
