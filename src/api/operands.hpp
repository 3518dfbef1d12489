#pragma once

#include <cstddef>
#include <vector>

#include "api/handles.hpp"
#include "device/operation.hpp"
#include "image/views.hpp"

// Reading the arguments of the calls that work on a stream. An error says which argument it is about.
namespace iw::api {

template <typename Body>
indwell_error* on_stream(const indwell_stream* stream, const Body& body) noexcept {
  return guarded([&] {
    const Stream& queue = *required(stream, "stream").object;
    Operation operation(queue.device(), &queue);
    body(operation);
    operation.finish();
  });
}

template <typename T>
std::vector<T> read_array(const T* items, std::uint64_t count, std::uint64_t stride, const char* name) {
  std::vector<T> copies;
  if (count == 0) return copies;
  check_struct_size(stride, name);
  const auto* next = reinterpret_cast<const std::byte*>(&required(items, name));
  for (copies.reserve(count); copies.size() < count; next += stride) {
    read_struct(&copies.emplace_back(), sizeof(T), next, stride, name);
  }
  return copies;
}

Tensor read_source(const Operation& operation, const indwell_tensor* tensor, const char* name);
Tensor read_target(const Operation& operation, const indwell_tensor* tensor, const char* name);

indwell_image_options read_image_options(const indwell_image_options* given);
image::Pictures read_image(const Operation& operation, const indwell_image* given, indwell_error_code too_small,
                           const char* name = "image");
std::vector<image::Pictures> read_images(const Operation& operation, const indwell_image* images, std::uint64_t count,
                                         std::uint64_t stride);

}  // namespace iw::api
