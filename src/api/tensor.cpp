#include "api/tensor.hpp"

#include "api/handles.hpp"
#include "core/element_type.hpp"

namespace iw::api {
namespace {

void check_dense(const Shape& shape, const std::int64_t* strides) {
  const auto dimensions = shape.dimensions();
  if (strides == nullptr || std::ranges::find(dimensions, 0) != dimensions.end()) return;
  std::int64_t dense = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0; dense *= dimensions[axis]) {
    if (dimensions[axis] > 1 && strides[axis] != dense) {
      fail(INDWELL_ERROR_UNSUPPORTED, "strides {} are not those of a dense {}. Make the tensor contiguous",
           to_text({strides, shape.rank()}), to_text(dimensions));
    }
  }
}

}  // namespace

std::optional<Shape> read_shape(const indwell_tensor& tensor) {
  if (tensor.reserved != 0) fail(INDWELL_ERROR_INVALID_ARGUMENT, "a reserved field is set: zero the struct first");
  if (tensor.rank == INDWELL_RANK_UNKNOWN) return std::nullopt;
  if (tensor.rank < 0 || tensor.rank > INDWELL_MAX_RANK) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the rank is {}, and must be from 0 to {}", tensor.rank,
         int{INDWELL_MAX_RANK});
  }
  if (type_bits(tensor.type) == 0)
    fail(INDWELL_ERROR_TYPE_MISMATCH, "{} is no numeric element type", type_name(tensor.type));
  const Shape shape({tensor.shape, static_cast<std::size_t>(tensor.rank)});
  byte_size(tensor.type, shape.dimensions());
  check_dense(shape, tensor.strides);
  return shape;
}

Tensor read_tensor(const Device& device, const indwell_tensor& tensor, indwell_error_code too_small) {
  Tensor result{{}, tensor.type, read_shape(tensor)};
  const std::uint64_t needed = result.shape ? byte_size(tensor.type, result.shape->dimensions()) : 0;
  if (tensor.buffer != nullptr) {
    if (tensor.data != nullptr) fail(INDWELL_ERROR_INVALID_ARGUMENT, "both `buffer` and `data` are set");
    const Buffer& whole = tensor.buffer->object;
    whole.check_usable_on(device);
    result.memory =
        whole.slice(tensor.offset, tensor.size != 0 ? tensor.size : whole.size - std::min(tensor.offset, whole.size));
  } else {
    const std::uint64_t size = tensor.size != 0 ? tensor.size : needed;
    if (size > ~tensor.offset) fail(INDWELL_ERROR_OUT_OF_BOUNDS, "offset {} and size {} overflow", tensor.offset, size);
    result.memory =
        checked_pointer(device, tensor.memory, tensor.data, tensor.offset + size).slice(tensor.offset, size);
  }
  if (!result.shape) return result;
  if (needed > result.memory.size) {
    throw Error(too_small,
                format("{} {} takes {} bytes, and its memory has {}", type_name(tensor.type),
                       to_text(result.shape->dimensions()), needed, result.memory.size),
                needed, result.memory.size);
  }
  result.memory.size = needed;
  return result;
}

}  // namespace iw::api
