// Optional: Direct3D 12 objects that indwell shares. Make heaps and committed resources with D3D12_HEAP_FLAG_SHARED,
// and fences with D3D12_FENCE_FLAG_SHARED. A resource passes between the two sides in the COMMON state.
#pragma once

// Without this, MinGW calls the methods that return a struct by the wrong convention. If you include <d3d12.h> first,
// define it yourself.
#if defined(__MINGW32__) && !defined(WIDL_EXPLICIT_AGGREGATE_RETURNS)
#ifdef __d3d12_h__
#error "Define WIDL_EXPLICIT_AGGREGATE_RETURNS before including <d3d12.h>"
#endif
#define WIDL_EXPLICIT_AGGREGATE_RETURNS
#endif

#include <d3d12.h>
#include <wrl/client.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <string>

#include "indwell/indwell.hpp"

#ifdef INDWELL_CPP_USABLE  // else that header has said why not
#pragma push_macro("check")
#undef check

namespace indwell::d3d12 {

/// Throws a failed HRESULT. `action` completes "could not ...".
inline void check(HRESULT result, const char* action) {
  if (SUCCEEDED(result)) return;
  std::array<char, 16> code{};
  std::snprintf(code.data(), code.size(), "0x%08lx", static_cast<unsigned long>(result));
  throw Error(result == E_OUTOFMEMORY ? INDWELL_ERROR_OUT_OF_MEMORY : INDWELL_ERROR_DRIVER,
              std::string("Direct3D 12 could not ") + action + ": HRESULT " + code.data());
}

namespace detail {

inline Microsoft::WRL::ComPtr<ID3D12Device> device_of(ID3D12DeviceChild* object) {
  if (object == nullptr) throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "the Direct3D 12 object is null");
  Microsoft::WRL::ComPtr<ID3D12Device> device;
  check(object->GetDevice(IID_PPV_ARGS(&device)), "find an object's device");
  return device;
}

inline std::uint64_t allocation_size(ID3D12Resource* resource) {
  const auto device = device_of(resource);
  const D3D12_RESOURCE_DESC description = resource->GetDesc();
  return device->GetResourceAllocationInfo(0, 1, &description).SizeInBytes;
}

}  // namespace detail

/// An NT handle for a shared object, closed with this.
class Exported {
 public:
  Exported(ID3D12DeviceChild* object, indwell_handle_kind kind) {
    check(detail::device_of(object)->CreateSharedHandle(object, nullptr, GENERIC_ALL, nullptr, &handle_.win32),
          "share an object, which must be made with the SHARED flag");
    handle_.kind = kind;
  }
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported() { CloseHandle(handle_.win32); }

  [[nodiscard]] const indwell_handle& handle() const noexcept { return handle_; }

 private:
  indwell_handle handle_{};
};

/// The index of the same GPU, to give `Device::cuda`.
inline int find_device(ID3D12Device* device) {
  return find_device_by_luid(std::bit_cast<std::array<std::uint8_t, sizeof(LUID)>>(device->GetAdapterLuid()));
}

/// A device whose work runs beside the queue's (CUDA in Graphics). The queue must outlive all that is made from it.
inline Device share_queue(ID3D12CommandQueue* queue, const DeviceOptions& options = {}) {
  return indwell::share_queue(INDWELL_CONTEXT_D3D12_QUEUE, queue, find_device(detail::device_of(queue).Get()), options);
}

inline TextureFormat to_texture_format(DXGI_FORMAT format) {
  if (format == DXGI_FORMAT_R8G8B8A8_UNORM || format == DXGI_FORMAT_R8G8B8A8_UNORM_SRGB) return TextureFormat::kRgba8;
  if (format == DXGI_FORMAT_B8G8R8A8_UNORM || format == DXGI_FORMAT_B8G8R8A8_UNORM_SRGB) return TextureFormat::kBgra8;
  if (format == DXGI_FORMAT_R8_UNORM) return TextureFormat::kR8;
  if (format == DXGI_FORMAT_R16G16B16A16_FLOAT) return TextureFormat::kRgba16f;
  if (format == DXGI_FORMAT_R16G16B16A16_UNORM) return TextureFormat::kRgba16;
  if (format == DXGI_FORMAT_R10G10B10A2_UNORM) return TextureFormat::kRgb10a2;
  if (format == DXGI_FORMAT_R16_UNORM) return TextureFormat::kR16;
  if (format == DXGI_FORMAT_R16_FLOAT) return TextureFormat::kR16f;
  if (format == DXGI_FORMAT_R32_FLOAT) return TextureFormat::kR32f;
  if (format == DXGI_FORMAT_R8G8_UNORM) return TextureFormat::kRg8;
  if (format == DXGI_FORMAT_R16G16_UNORM) return TextureFormat::kRg16;
  if (format == DXGI_FORMAT_R32G32B32A32_FLOAT) return TextureFormat::kRgba32f;
  throw Error(INDWELL_ERROR_UNSUPPORTED, "DXGI_FORMAT " + std::to_string(format) +
                                             " cannot be imported: use one that TextureFormat lists. "
                                             "For a typeless one, give the format to read it in");
}

/// Whether a texture in that format, which may be typeless, can be read as `wanted`.
inline bool can_read_as(DXGI_FORMAT format, TextureFormat wanted) {
  if (format == DXGI_FORMAT_R8G8B8A8_TYPELESS) return wanted == TextureFormat::kRgba8;
  if (format == DXGI_FORMAT_B8G8R8A8_TYPELESS) return wanted == TextureFormat::kBgra8;
  if (format == DXGI_FORMAT_R10G10B10A2_TYPELESS) return wanted == TextureFormat::kRgb10a2;
  if (format == DXGI_FORMAT_R8_TYPELESS) return wanted == TextureFormat::kR8;
  if (format == DXGI_FORMAT_R8G8_TYPELESS) return wanted == TextureFormat::kRg8;
  if (format == DXGI_FORMAT_R16_TYPELESS) return wanted == TextureFormat::kR16 || wanted == TextureFormat::kR16f;
  if (format == DXGI_FORMAT_R16G16_TYPELESS) return wanted == TextureFormat::kRg16;
  if (format == DXGI_FORMAT_R32_TYPELESS) return wanted == TextureFormat::kR32f;
  if (format == DXGI_FORMAT_R16G16B16A16_TYPELESS)
    return wanted == TextureFormat::kRgba16 || wanted == TextureFormat::kRgba16f;
  if (format == DXGI_FORMAT_R32G32B32A32_TYPELESS) return wanted == TextureFormat::kRgba32f;
  return wanted == to_texture_format(format);
}

/// A committed buffer.
template <Plain T = std::byte>
Buffer<T> import_buffer(const Device& device, ID3D12Resource* resource) {
  const Exported exported(resource, INDWELL_HANDLE_D3D12_RESOURCE);
  const D3D12_RESOURCE_DESC description = resource->GetDesc();
  if (description.Dimension != D3D12_RESOURCE_DIMENSION_BUFFER) {
    throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "the resource is a texture: use import_texture");
  }
  return indwell::import_buffer(device, {exported.handle(), detail::allocation_size(resource)}, description.Width)
      .template as<T>();
}

/// A part of a heap. `offset` is in bytes, and a `count` of 0 means up to the heap's end.
template <Plain T = std::byte>
Buffer<T> import_buffer(const Device& device, ID3D12Heap* heap, std::uint64_t offset = 0, std::uint64_t count = 0) {
  const Exported exported(heap, INDWELL_HANDLE_D3D12_HEAP);
  return indwell::import_buffer<T>(device, {exported.handle(), heap->GetDesc().SizeInBytes, offset}, count);
}

/// A committed texture, read in the given format. A typeless one, as engines share them, has none of its own.
inline Texture import_texture(const Device& device, ID3D12Resource* resource, TextureFormat format) {
  const Exported exported(resource, INDWELL_HANDLE_D3D12_RESOURCE);
  const D3D12_RESOURCE_DESC description = resource->GetDesc();
  if (description.Dimension != D3D12_RESOURCE_DIMENSION_TEXTURE2D || description.DepthOrArraySize != 1 ||
      description.SampleDesc.Count != 1 || description.Layout != D3D12_TEXTURE_LAYOUT_UNKNOWN) {
    throw Error(INDWELL_ERROR_UNSUPPORTED,
                "only a 2D texture of one layer, one sample and the UNKNOWN layout can be imported");
  }
  if (!can_read_as(description.Format, format)) {
    throw Error(INDWELL_ERROR_INVALID_ARGUMENT,
                "a texture of DXGI_FORMAT " + std::to_string(description.Format) + " cannot be read in that format");
  }
  return indwell::import_texture(
      device, {exported.handle(), detail::allocation_size(resource)},
      {static_cast<std::uint32_t>(description.Width), description.Height, format, Tiling::kOptimal, 0,
       description.MipLevels, (description.Flags & D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET) != 0});
}

/// A committed texture, in its own format.
inline Texture import_texture(const Device& device, ID3D12Resource* resource) {
  detail::device_of(resource);  // refuses null
  return import_texture(device, resource, to_texture_format(resource->GetDesc().Format));
}

inline Semaphore import_fence(const Device& device, ID3D12Fence* fence) {
  return import_semaphore(device, Exported(fence, INDWELL_HANDLE_D3D12_FENCE).handle());
}

/// Nothing else may signal `done`.
inline Handover make_handover(const Device& device, const Stream& stream, ID3D12Fence* ready, ID3D12Fence* done) {
  const auto signal_on_host = [fence = Microsoft::WRL::ComPtr<ID3D12Fence>(done)](std::uint64_t value) {
    if (fence->GetCompletedValue() < value) static_cast<void>(fence->Signal(value));
  };
  return {stream, import_fence(device, ready), import_fence(device, done), signal_on_host};
}

}  // namespace indwell::d3d12

#pragma pop_macro("check")
#endif
