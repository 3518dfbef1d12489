#include <utility>

#include "api/handles.hpp"
#include "device/operation.hpp"

using iw::api::guarded;
using iw::api::required;
using iw::api::result;

namespace {

iw::Buffer allocate(const iw::DevicePtr& device, indwell_memory_kind memory, uint64_t size) {
  device->memory().tick();
  return device->memory().with_room([&] { return iw::allocate_buffer(device, memory, size); });
}

iw::Buffer host_memory(const iw::Buffer& other_side, const void* data, uint64_t size) {
  const iw::Device& device = *other_side.storage->device();
  const iw::cuda::ContextScope scope(device.context().get());
  scope.check();
  return iw::checked_pointer(device, INDWELL_MEMORY_HOST, const_cast<void*>(data), size);
}

/// A copy runs on a GPU if either side needs one.
const iw::DevicePtr& device_for(const iw::Buffer& target, const iw::Buffer& source, const iw::Stream* stream) {
  if (target.space != iw::Space::kPageable) return target.storage->device();
  if (source.space != iw::Space::kPageable) return source.storage->device();
  return stream != nullptr ? stream->device() : (target.storage ? target : source).storage->device();
}

void copy(const iw::Buffer& target, const iw::Buffer& source, const indwell_stream* handle) {
  if (target.overlaps(source)) iw::fail(INDWELL_ERROR_OVERLAP, "the source and the target of a copy overlap");
  const iw::Stream* stream = iw::api::optional_stream(handle);
  iw::Operation operation(device_for(target, source, stream), stream);
  operation.use(target);
  operation.use(source);
  if (target.space == iw::Space::kPageable) {
    operation.copy(target, source);  // allocates nothing, and may block for long
  } else {
    operation.device()->memory().with_room([&] { operation.copy(target, source); });
  }
  operation.finish();
}

}  // namespace

indwell_error* indwell_buffer_allocate(indwell_device* device, indwell_memory_kind memory, uint64_t size,
                                       indwell_buffer** buffer) {
  return guarded([&] {
    auto& made = result(buffer, "buffer");
    made = new indwell_buffer(allocate(required(device, "device").object, memory, size));
  });
}

indwell_error* indwell_buffer_allocate_on_stream(indwell_stream* stream, uint64_t size, indwell_buffer** buffer) {
  return guarded([&] {
    auto& made = result(buffer, "buffer");
    const iw::Stream& queue = *required(stream, "stream").object;
    iw::Operation operation(queue.device(), &queue);
    queue.device()->memory().tick();
    iw::Buffer allocated = queue.device()->memory().with_room([&] { return operation.allocate(size); });
    operation.finish();
    made = new indwell_buffer(std::move(allocated));
  });
}

indwell_error* indwell_buffer_create(indwell_device* device, indwell_memory_kind memory, const void* data,
                                     uint64_t size, indwell_buffer** buffer) {
  return guarded([&] {
    auto& made = result(buffer, "buffer");
    iw::Buffer created = allocate(required(device, "device").object, memory, size);
    copy(created, host_memory(created, data, size), nullptr);
    made = new indwell_buffer(std::move(created));
  });
}

indwell_error* indwell_buffer_wrap(indwell_device* device, indwell_memory_kind memory, void* data, uint64_t size,
                                   indwell_release_callback release, void* user_data, indwell_buffer** buffer) {
  return guarded([&] {
    auto& made = result(buffer, "buffer");
    const iw::DevicePtr& owner = required(device, "device").object;
    const iw::cuda::ContextScope scope(owner->context().get());
    scope.check();
    auto wrapped = std::make_unique<indwell_buffer>(iw::checked_pointer(*owner, memory, data, size));
    std::function<void()> on_release;
    if (release != nullptr) on_release = [release, user_data] { release(user_data); };
    wrapped->object.storage = std::make_shared<iw::Storage>(owner, memory, std::move(on_release));
    made = wrapped.release();
  });
}

indwell_error* indwell_buffer_slice(indwell_buffer* buffer, uint64_t offset, uint64_t size, indwell_buffer** slice) {
  return guarded([&] {
    auto& made = result(slice, "slice");
    made = new indwell_buffer(required(buffer, "buffer").object.slice(offset, size));
  });
}

void indwell_buffer_retain(indwell_buffer* buffer) {
  iw::api::retain(buffer);
}

void indwell_buffer_release(indwell_buffer* buffer) {
  iw::api::release(buffer);
}

indwell_error* indwell_buffer_get_info(const indwell_buffer* buffer, indwell_buffer_info* info) {
  return guarded([&] {
    const iw::Buffer& bytes = required(buffer, "buffer").object;
    const indwell_device_kind kind = bytes.storage->device()->is_gpu() ? INDWELL_DEVICE_CUDA : INDWELL_DEVICE_CPU;
    iw::api::write_struct(info, indwell_buffer_info{0, bytes.data, bytes.size, bytes.storage->kind(), kind}, "info");
  });
}

indwell_error* indwell_buffer_write(indwell_buffer* buffer, indwell_stream* stream, uint64_t offset, const void* data,
                                    uint64_t size) {
  return guarded([&] {
    const iw::Buffer target = required(buffer, "buffer").object.slice(offset, size);
    copy(target, host_memory(target, data, size), stream);
  });
}

indwell_error* indwell_buffer_read(indwell_buffer* buffer, indwell_stream* stream, uint64_t offset, void* data,
                                   uint64_t size) {
  return guarded([&] {
    const iw::Buffer source = required(buffer, "buffer").object.slice(offset, size);
    copy(host_memory(source, data, size), source, stream);
  });
}

indwell_error* indwell_buffer_copy(indwell_buffer* target, uint64_t target_offset, indwell_buffer* source,
                                   uint64_t source_offset, uint64_t size, indwell_stream* stream) {
  return guarded([&] {
    copy(required(target, "target").object.slice(target_offset, size),
         required(source, "source").object.slice(source_offset, size), stream);
  });
}

indwell_error* indwell_buffer_record_use(indwell_buffer* buffer, indwell_stream* stream) {
  return guarded([&] {
    const iw::Stream& queue = *required(stream, "stream").object;
    iw::Operation operation(queue.device(), &queue);
    operation.use(required(buffer, "buffer").object);
    operation.finish();
  });
}
