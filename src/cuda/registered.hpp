#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "cuda/external.hpp"

struct CUgraphicsResource_st;

// Pixels that have no handle to import: CUDA's own arrays, and objects of OpenGL and Direct3D 11. The context must be
// current, but for the destructors.
namespace iw::cuda {

/// Its size and format. A `format` that is not 0 is checked, and tells apart those that CUDA describes alike.
indwell_texture_info describe_array(CUarray_st* array, indwell_texture_format format);

/// The caller's array, with a surface object if it was made for one.
class BorrowedArray {
 public:
  BorrowedArray(ContextPtr context, CUarray_st* array);
  BorrowedArray(const BorrowedArray&) = delete;
  BorrowedArray& operator=(const BorrowedArray&) = delete;
  ~BorrowedArray();

  [[nodiscard]] std::uint64_t surface() const noexcept { return surface_; }
  /// It is called in the background, once nothing of ours names the array.
  void on_release(std::function<void()> release) noexcept { release_ = std::move(release); }

 private:
  ContextPtr context_;
  std::uint64_t surface_ = 0;
  std::function<void()> release_;
};

struct GlTexture {
  std::uint32_t name;
  std::uint32_t target;
};

struct GlBuffer {
  std::uint32_t name;
  std::uint64_t offset;
  std::uint64_t size;
  std::uint64_t pitch;
};

struct D3d11Texture {
  void* texture;
  std::uint32_t layer;
};

/// An object that its graphics API lends only while it is mapped.
class Registration {
 public:
  Registration(ContextPtr context, const GlTexture& texture);
  Registration(ContextPtr context, const GlBuffer& buffer);
  Registration(ContextPtr context, const D3d11Texture& texture);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  /// What `use` queues on the stream follows the graphics API's earlier work, and precedes its later work.
  void while_mapped(NativeStream stream, const std::function<void(const Rows&)>& use) const;

 private:
  [[nodiscard]] Rows mapped_rows() const;

  ContextPtr context_;
  CUgraphicsResource_st* resource_ = nullptr;
  GlBuffer buffer_{};  // with no size for a texture
  std::uint32_t layer_ = 0;
  mutable std::mutex mutex_;
};

}  // namespace iw::cuda
