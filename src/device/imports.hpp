#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "cuda/external.hpp"
#include "cuda/registered.hpp"
#include "device/buffer.hpp"
#include "device/operation.hpp"
#include "indwell/c/graphics.h"

// What a graphics API lends to a device. Each import lasts until its last handle is released and its work is done.
namespace iw {

Buffer import_buffer(const DevicePtr& device, const indwell_external_memory& memory, std::uint64_t size);

class Texture {
 public:
  Texture(const DevicePtr& device, const indwell_external_memory& memory, const indwell_texture_info& info);
  /// `release` is called once the array is no longer needed, unless this fails.
  Texture(const DevicePtr& device, CUarray_st* array, indwell_texture_format format, std::function<void()> release);
  Texture(const DevicePtr& device, const cuda::GlTexture& texture, indwell_texture_format format);
  Texture(const DevicePtr& device, const cuda::D3d11Texture& texture, indwell_texture_format format);
  Texture(const DevicePtr& device, std::uint32_t gl_buffer, std::uint64_t offset, const indwell_texture_info& info);

  [[nodiscard]] const DevicePtr& device() const noexcept { return memory_.storage->device(); }
  /// With the defaults filled in.
  [[nodiscard]] const indwell_texture_info& info() const noexcept { return info_; }
  [[nodiscard]] std::uint64_t row_bytes() const;
  /// The pixels of an imported linear texture. Empty for any other.
  [[nodiscard]] const Buffer& memory() const noexcept { return memory_; }
  /// The surface object by which kernels reach the pixels of any other, or 0 if they can only be copied.
  [[nodiscard]] std::uint64_t texels() const noexcept { return texels_; }
  void check_usable_on(const Device& user) const;

  /// `buffer` starts at the first pixel. A `pitch` of 0 means `row_bytes()`.
  void copy_to(Operation& operation, const Buffer& buffer, std::uint64_t pitch) const;
  void copy_from(Operation& operation, const Buffer& buffer, std::uint64_t pitch) const;

 private:
  template <typename Object>
  void register_object(const DevicePtr& device, const Object& object, indwell_texture_format format);
  void with_rows(Operation& operation, const std::function<void(const cuda::Rows&)>& use) const;
  cuda::Rows begin_copy(Operation& operation, const Buffer& buffer, std::uint64_t pitch) const;

  indwell_texture_info info_{};
  Buffer memory_;
  cuda::Rows rows_;
  std::uint64_t texels_ = 0;
  std::unique_ptr<const cuda::Registration> registration_;
};

class Semaphore {
 public:
  Semaphore(const DevicePtr& device, const indwell_handle& handle);

  void wait(const Stream& stream, std::uint64_t value, bool signalled_later) const;
  void signal(const Stream& stream, std::uint64_t value) const;
  void mark_submitted(std::uint64_t value) const noexcept;

 private:
  void check_use(const Stream& stream, std::uint64_t value) const;

  bool binary_;
  const cuda::ExternalSemaphore* native_ = nullptr;
  Buffer life_;  // holds no bytes: it owns `native_`, and tracks the work that uses it
};

}  // namespace iw
