#include "api/graphics_handles.hpp"
#include "api/handles.hpp"

using iw::api::check_choice;
using iw::api::guarded;
using iw::api::required;
using iw::api::result;

namespace {

indwell_external_memory read_memory(const indwell_external_memory* given) {
  const auto memory = iw::api::read_options(&required(given, "memory"), "memory");
  check_choice(memory.dedicated, INDWELL_ON, "dedicated");
  check_choice(memory.reserved, 0, "reserved");
  return memory;
}

indwell_error* copy(decltype(&iw::Texture::copy_to) direction, indwell_texture* texture, indwell_buffer* buffer,
                    uint64_t offset, uint64_t row_pitch, indwell_stream* stream) {
  return guarded([&] {
    const iw::Texture& pixels = required(texture, "texture").object;
    const iw::Buffer& whole = required(buffer, "buffer").object;
    iw::Operation operation(pixels.device(), iw::api::optional_stream(stream));
    (pixels.*direction)(operation, whole.slice(offset, whole.size - std::min(offset, whole.size)), row_pitch);
    operation.finish();
  });
}

}  // namespace

indwell_error* indwell_device_get_graphics_support(indwell_device* device, indwell_graphics_support* support) {
  return guarded([&] {
    const auto& context = required(device, "device").object->context();
    iw::api::write_struct(support, context ? iw::cuda::graphics_support(*context) : indwell_graphics_support{},
                          "support");
  });
}

indwell_error* indwell_find_device_by_uuid(const uint8_t* uuid, int32_t* index) {
  return guarded([&] { required(index, "index") = iw::cuda::device_with_uuid(&required(uuid, "uuid")); });
}

indwell_error* indwell_find_device_by_luid(const uint8_t* luid, int32_t* index) {
  return guarded([&] { required(index, "index") = iw::cuda::device_with_luid(&required(luid, "luid")); });
}

indwell_error* indwell_buffer_import(indwell_device* device, const indwell_external_memory* memory, uint64_t size,
                                     indwell_buffer** buffer) {
  return guarded([&] {
    auto& made = result(buffer, "buffer");
    made = new indwell_buffer(iw::import_buffer(required(device, "device").object, read_memory(memory), size));
  });
}

indwell_error* indwell_texture_import(indwell_device* device, const indwell_external_memory* memory,
                                      const indwell_texture_info* info, indwell_texture** texture) {
  return guarded([&] {
    auto& made = result(texture, "texture");
    const auto described = iw::api::read_options(&required(info, "info"), "info");
    check_choice(described.tiling, INDWELL_TILING_LINEAR, "tiling");
    check_choice(described.render_target, INDWELL_ON, "render_target");
    made = new indwell_texture(iw::Texture(required(device, "device").object, read_memory(memory), described));
  });
}

indwell_error* indwell_texture_from_cuda_array(indwell_device* device, void* array, indwell_texture_format format,
                                               indwell_release_callback release, void* user_data,
                                               indwell_texture** texture) {
  return guarded([&] {
    auto& made = result(texture, "texture");
    required(static_cast<std::byte*>(array), "array");
    std::function<void()> on_release;
    if (release != nullptr) on_release = [release, user_data] { release(user_data); };
    made = new indwell_texture(
        iw::Texture(required(device, "device").object, static_cast<CUarray_st*>(array), format, std::move(on_release)));
  });
}

indwell_error* indwell_texture_from_gl_texture(indwell_device* device, uint32_t name, uint32_t target,
                                               indwell_texture_format format, indwell_texture** texture) {
  return guarded([&] {
    auto& made = result(texture, "texture");
    made =
        new indwell_texture(iw::Texture(required(device, "device").object, iw::cuda::GlTexture{name, target}, format));
  });
}

indwell_error* indwell_texture_from_gl_buffer(indwell_device* device, uint32_t name, uint64_t offset,
                                              const indwell_texture_info* info, indwell_texture** texture) {
  return guarded([&] {
    auto& made = result(texture, "texture");
    const auto described = iw::api::read_options(&required(info, "info"), "info");
    made = new indwell_texture(iw::Texture(required(device, "device").object, name, offset, described));
  });
}

indwell_error* indwell_texture_from_d3d11(indwell_device* device, void* texture_2d, uint32_t layer,
                                          indwell_texture_format format, indwell_texture** texture) {
  return guarded([&] {
    auto& made = result(texture, "texture");
    required(static_cast<std::byte*>(texture_2d), "texture_2d");
    made = new indwell_texture(
        iw::Texture(required(device, "device").object, iw::cuda::D3d11Texture{texture_2d, layer}, format));
  });
}

void indwell_texture_retain(indwell_texture* texture) {
  iw::api::retain(texture);
}

void indwell_texture_release(indwell_texture* texture) {
  iw::api::release(texture);
}

indwell_error* indwell_texture_get_info(const indwell_texture* texture, indwell_texture_info* info) {
  return guarded([&] { iw::api::write_struct(info, required(texture, "texture").object.info(), "info"); });
}

indwell_error* indwell_texture_copy_to_buffer(indwell_texture* texture, indwell_buffer* buffer, uint64_t offset,
                                              uint64_t row_pitch, indwell_stream* stream) {
  return copy(&iw::Texture::copy_to, texture, buffer, offset, row_pitch, stream);
}

indwell_error* indwell_texture_copy_from_buffer(indwell_texture* texture, indwell_buffer* buffer, uint64_t offset,
                                                uint64_t row_pitch, indwell_stream* stream) {
  return copy(&iw::Texture::copy_from, texture, buffer, offset, row_pitch, stream);
}

indwell_error* indwell_semaphore_import(indwell_device* device, const indwell_handle* handle,
                                        indwell_semaphore** semaphore) {
  return guarded([&] {
    auto& made = result(semaphore, "semaphore");
    made = new indwell_semaphore(iw::Semaphore(required(device, "device").object, required(handle, "handle")));
  });
}

void indwell_semaphore_retain(indwell_semaphore* semaphore) {
  iw::api::retain(semaphore);
}

void indwell_semaphore_release(indwell_semaphore* semaphore) {
  iw::api::release(semaphore);
}

indwell_error* indwell_stream_wait_semaphore(indwell_stream* stream, indwell_semaphore* semaphore, uint64_t value,
                                             indwell_signalled signalled) {
  return guarded([&] {
    check_choice(signalled, INDWELL_SIGNALLED_LATER, "signalled");
    required(semaphore, "semaphore")
        .object.wait(*required(stream, "stream").object, value, signalled == INDWELL_SIGNALLED_LATER);
  });
}

indwell_error* indwell_stream_signal_semaphore(indwell_stream* stream, indwell_semaphore* semaphore, uint64_t value) {
  return guarded([&] { required(semaphore, "semaphore").object.signal(*required(stream, "stream").object, value); });
}

void indwell_semaphore_mark_submitted(indwell_semaphore* semaphore, uint64_t value) {
  if (semaphore != nullptr) semaphore->object.mark_submitted(value);
}
