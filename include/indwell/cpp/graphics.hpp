// Imported memory, textures and semaphores. <indwell/vulkan.hpp> and <indwell/d3d12.hpp> make them from native objects.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "indwell/c/graphics.h"
#include "indwell/cpp/device.hpp"

namespace indwell {

struct GraphicsSupport : indwell_graphics_support {
  [[nodiscard]] bool imports(indwell_handle_kind kind) const noexcept {
    return kind >= 0 && kind < 64 && ((handle_kinds >> kind) & 1U) != 0;
  }
};

inline GraphicsSupport graphics_support(const Device& device) {
  return {detail::query<indwell_graphics_support>(indwell_device_get_graphics_support, device.handle())};
}

/// The index to give `Device::cuda`.
inline int find_device_by_uuid(std::span<const std::uint8_t, 16> uuid) {
  std::int32_t index = 0;
  check(indwell_find_device_by_uuid(uuid.data(), &index));
  return index;
}
inline int find_device_by_luid(std::span<const std::uint8_t, 8> luid) {
  std::int32_t index = 0;
  check(indwell_find_device_by_luid(luid.data(), &index));
  return index;
}

/// A device whose work runs beside a graphics queue's (CUDA in Graphics). `kind` is INDWELL_CONTEXT_D3D12_QUEUE or
/// INDWELL_CONTEXT_VULKAN_QUEUE.
inline Device share_queue(indwell_context_kind kind, void* queue, int index, const DeviceOptions& options = {}) {
  indwell_device_options native = detail::to_native(DeviceKind::kCuda, index, options);
  native.context_kind = kind;
  native.context = queue;
  return Device::open(native);
}

/// One allocation of the graphics API, and where a buffer or texture starts in it. The handle stays yours.
struct ExternalMemory {
  indwell_handle handle{};
  std::uint64_t allocation_size = 0;
  std::uint64_t offset = 0;
  bool dedicated = false;
};

namespace detail {

inline indwell_external_memory to_native(const ExternalMemory& memory) noexcept {
  return {sizeof(indwell_external_memory), memory.handle,
          memory.allocation_size,          memory.offset,
          to_switch(memory.dedicated),     0};
}

}  // namespace detail

/// A `count` of 0 means up to the allocation's end.
template <Plain T = std::byte>
Buffer<T> import_buffer(const Device& device, const ExternalMemory& memory, std::uint64_t count = 0) {
  const indwell_external_memory native = detail::to_native(memory);
  return Buffer<T>(
      detail::make<indwell_buffer>(indwell_buffer_import, device.handle(), &native, detail::bytes_of<T>(count)));
}

enum class TextureFormat : std::int32_t {
  kRgba8 = INDWELL_TEXTURE_RGBA8,
  kBgra8 = INDWELL_TEXTURE_BGRA8,
  kR8 = INDWELL_TEXTURE_R8,
  kRgba16f = INDWELL_TEXTURE_RGBA16F,
  kRgba32f = INDWELL_TEXTURE_RGBA32F,
  kRgba16 = INDWELL_TEXTURE_RGBA16,
  kRgb10a2 = INDWELL_TEXTURE_RGB10A2,
  kR16 = INDWELL_TEXTURE_R16,
  kR16f = INDWELL_TEXTURE_R16F,
  kR32f = INDWELL_TEXTURE_R32F,
  kRg8 = INDWELL_TEXTURE_RG8,
  kRg16 = INDWELL_TEXTURE_RG16
};

enum class Tiling : std::int32_t { kOptimal = INDWELL_TILING_OPTIMAL, kLinear = INDWELL_TILING_LINEAR };

/// See indwell_texture_info.
struct TextureInfo {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  TextureFormat format = TextureFormat::kRgba8;
  Tiling tiling = Tiling::kOptimal;
  std::uint64_t row_pitch = 0;
  std::uint32_t mip_levels = 1;
  bool render_target = false;
};

class Texture : public detail::Handle<indwell_texture, indwell_texture_retain, indwell_texture_release> {
 public:
  using Handle::Handle;

  [[nodiscard]] TextureInfo info() const {
    const auto native = detail::query<indwell_texture_info>(indwell_texture_get_info, handle());
    return {native.width,
            native.height,
            static_cast<TextureFormat>(native.format),
            static_cast<Tiling>(native.tiling),
            native.row_pitch,
            native.mip_levels,
            native.render_target == INDWELL_ON};
  }

  /// These queue a copy of all pixels. `row_pitch` is in bytes; with 0, rows follow each other directly.
  template <typename T>
  void copy_to(const Stream& stream, const Buffer<T>& target, std::uint64_t row_pitch = 0) const {
    check(indwell_texture_copy_to_buffer(handle(), target.handle(), 0, row_pitch, stream.handle()));
  }
  template <typename T>
  void copy_from(const Stream& stream, const Buffer<T>& source, std::uint64_t row_pitch = 0) const {
    check(indwell_texture_copy_from_buffer(handle(), source.handle(), 0, row_pitch, stream.handle()));
  }
};

namespace detail {

inline indwell_texture_format to_native(std::optional<TextureFormat> format) noexcept {
  return format ? static_cast<indwell_texture_format>(*format) : 0;
}

inline indwell_texture_info to_native(const TextureInfo& info) noexcept {
  return {sizeof(indwell_texture_info),
          info.width,
          info.height,
          static_cast<indwell_texture_format>(info.format),
          static_cast<indwell_tiling>(info.tiling),
          info.row_pitch,
          info.mip_levels,
          to_switch(info.render_target)};
}

}  // namespace detail

inline Texture import_texture(const Device& device, const ExternalMemory& memory, const TextureInfo& info) {
  const indwell_external_memory native = detail::to_native(memory);
  const indwell_texture_info described = detail::to_native(info);
  return Texture(detail::make<indwell_texture>(indwell_texture_import, device.handle(), &native, &described));
}

/// Borrows a CUarray or cudaArray_t. `release` is as for `Device::wrap`.
inline Texture texture_from_cuda_array(const Device& device, void* array, std::optional<TextureFormat> format = {},
                                       std::function<void()> release = {}) {
  auto callback = std::make_unique<std::function<void()>>(std::move(release));
  const indwell_release_callback call = [](void* function) noexcept {
    const std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(function));
    if (*owned) (*owned)();
  };
  Texture texture(detail::make<indwell_texture>(indwell_texture_from_cuda_array, device.handle(), array,
                                                detail::to_native(format), call, static_cast<void*>(callback.get())));
  static_cast<void>(callback.release());  // the texture owns it now
  return texture;
}

/// Use and release these three on the graphics API's own thread: see indwell_texture_from_gl_texture. A `target` of 0
/// means GL_TEXTURE_2D.
inline Texture texture_from_gl_texture(const Device& device, std::uint32_t name, std::uint32_t target = 0,
                                       std::optional<TextureFormat> format = {}) {
  return Texture(detail::make<indwell_texture>(indwell_texture_from_gl_texture, device.handle(), name, target,
                                               detail::to_native(format)));
}
inline Texture texture_from_gl_buffer(const Device& device, std::uint32_t name, const TextureInfo& info,
                                      std::uint64_t offset = 0) {
  const indwell_texture_info described = detail::to_native(info);
  return Texture(
      detail::make<indwell_texture>(indwell_texture_from_gl_buffer, device.handle(), name, offset, &described));
}
/// `texture` is an ID3D11Texture2D.
inline Texture texture_from_d3d11(const Device& device, void* texture, TextureFormat format, std::uint32_t layer = 0) {
  return Texture(detail::make<indwell_texture>(indwell_texture_from_d3d11, device.handle(), texture, layer,
                                               static_cast<indwell_texture_format>(format)));
}

/// See indwell_signalled.
enum class Signalled : std::int32_t { kAlready = INDWELL_SIGNALLED_ALREADY, kLater = INDWELL_SIGNALLED_LATER };

class Semaphore : public detail::Handle<indwell_semaphore, indwell_semaphore_retain, indwell_semaphore_release> {
 public:
  using Handle::Handle;

  /// These queue the wait or the signal, and do not block. A binary semaphore takes 0.
  void wait(const Stream& stream, std::uint64_t value = 0, Signalled signalled = Signalled::kAlready) const {
    check(indwell_stream_wait_semaphore(stream.handle(), handle(), value, static_cast<indwell_signalled>(signalled)));
  }
  void signal(const Stream& stream, std::uint64_t value = 0) const {
    check(indwell_stream_signal_semaphore(stream.handle(), handle(), value));
  }
  void mark_submitted(std::uint64_t value) const noexcept { indwell_semaphore_mark_submitted(handle(), value); }
};

inline Semaphore import_semaphore(const Device& device, const indwell_handle& handle) {
  return Semaphore(detail::make<indwell_semaphore>(indwell_semaphore_import, device.handle(), &handle));
}

/// Passes frames from a renderer to a stream and back, so that no failure leaves the renderer waiting. The renderer
/// sets the timeline `ready` to a frame's number, counted from 1, and waits for `done` to reach it. For one thread at a
/// time.
class Handover {
 public:
  /// `signal_done_on_host` raises `done` through the graphics API, for when CUDA no longer can. It must not throw.
  Handover(Stream stream, Semaphore ready, Semaphore done, std::function<void(std::uint64_t)> signal_done_on_host)
      : stream_(std::move(stream)),
        ready_(std::move(ready)),
        done_(std::move(done)),
        signal_done_on_host_(std::move(signal_done_on_host)) {}

  /// Queues the wait, what `work` queues on the stream, and the signal. The signal comes even if `work` throws. Only
  /// where the wait itself is refused as WOULD_BLOCK is nothing queued, and `promised()` left as it was.
  template <typename Work>
  void process(std::uint64_t frame, Signalled signalled, Work&& work) {
    try {
      ready_.wait(stream_, frame, signalled);
    } catch (const Error& error) {
      if (error.code() != INDWELL_ERROR_WOULD_BLOCK) signal_done_on_host_(promised_ = frame);
      throw;
    }
    promised_ = frame;
    try {
      std::forward<Work>(work)();
    } catch (...) {
      indwell_error_release(signal(frame));
      throw;
    }
    check(signal(frame));
  }
  template <typename Work>
  void process(std::uint64_t frame, Work&& work) {
    process(frame, Signalled::kAlready, std::forward<Work>(work));
  }

  /// After `Signalled::kLater`, once the renderer has submitted that frame.
  void mark_submitted(std::uint64_t frame) const noexcept { ready_.mark_submitted(frame); }
  /// The last frame for which `done` will be signalled.
  [[nodiscard]] std::uint64_t promised() const noexcept { return promised_; }

  /// A lost context drops the signals that were queued. Call this when a wait of the renderer's times out: if the
  /// context is lost, it signals them from the host and throws.
  void release_renderer_if_lost() const {
    try {
      static_cast<void>(stream_.record().done());
    } catch (const Error&) {
      signal_done_on_host_(promised_);
      throw;
    }
  }

 private:
  [[nodiscard]] indwell_error* signal(std::uint64_t frame) const {
    indwell_error* error = indwell_stream_signal_semaphore(stream_.handle(), done_.handle(), frame);
    if (error != nullptr) signal_done_on_host_(frame);
    return error;
  }

  Stream stream_;
  Semaphore ready_;
  Semaphore done_;
  std::function<void(std::uint64_t)> signal_done_on_host_;
  std::uint64_t promised_ = 0;
};

}  // namespace indwell
