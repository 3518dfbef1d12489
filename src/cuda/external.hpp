#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cuda/context.hpp"
#include "indwell/c/image.h"

struct CUarray_st;
struct CUextMemory_st;
struct CUextSemaphore_st;
struct CUmipmappedArray_st;

// Objects of graphics APIs. The context must be current, but for the destructors, which never wait.
namespace iw::cuda {

indwell_graphics_support graphics_support(const Context& context);
/// These fail with NO_DEVICE.
int device_with_uuid(const std::uint8_t* uuid);
int device_with_luid(const std::uint8_t* luid);

struct TextureFormat {
  const char* name;
  indwell_pixel_format pixels;  // of an image that is this texture alone
  // A texel, as CUDA's arrays describe it.
  std::uint32_t channels;
  std::uint32_t channel_size;
  std::uint32_t array_format;
  std::uint32_t other_array_format;  // the same bits, as an array that somebody else made may have them
};

/// In the order of their numbers, from 1.
std::span<const TextureFormat> texture_formats() noexcept;
/// Fails with INVALID_ARGUMENT.
const TextureFormat& texture_format(indwell_texture_format format);

/// An imported allocation, mapped once: as bytes or as an image.
class ExternalMemory {
 public:
  ExternalMemory(ContextPtr context, const indwell_external_memory& memory);
  ExternalMemory(const ExternalMemory&) = delete;
  ExternalMemory& operator=(const ExternalMemory&) = delete;
  ~ExternalMemory();

  std::byte* map_bytes(std::uint64_t offset, std::uint64_t size);
  /// The first level of an image of optimal tiling.
  CUarray_st* map_image(std::uint64_t offset, const indwell_texture_info& info);
  /// The surface object of that level.
  [[nodiscard]] std::uint64_t surface() const noexcept { return surface_; }

 private:
  ContextPtr context_;
  CUextMemory_st* memory_ = nullptr;
  unsigned long long bytes_ = 0;
  CUmipmappedArray_st* image_ = nullptr;
  unsigned long long surface_ = 0;
};

/// The surface object by which kernels reach an array.
std::uint64_t create_surface(CUarray_st* array);

class ExternalSemaphore {
 public:
  ExternalSemaphore(ContextPtr context, const indwell_handle& handle);
  ExternalSemaphore(const ExternalSemaphore&) = delete;
  ExternalSemaphore& operator=(const ExternalSemaphore&) = delete;
  ~ExternalSemaphore();

  void wait(std::uint64_t value, NativeStream stream) const;
  void signal(std::uint64_t value, NativeStream stream) const;

 private:
  ContextPtr context_;
  CUextSemaphore_st* semaphore_ = nullptr;
};

/// One side of a copy of rows: an array, or else memory on the device or pinned.
struct Rows {
  CUarray_st* array = nullptr;
  std::byte* data = nullptr;
  std::uint64_t pitch = 0;
};
void copy_rows(const Rows& target, const Rows& source, std::uint64_t row_bytes, std::uint64_t count,
               NativeStream stream);

}  // namespace iw::cuda
