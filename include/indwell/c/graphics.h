/* Memory, textures and semaphores of Vulkan, Direct3D, OpenGL and CUDA, imported into a GPU device. */
#ifndef INDWELL_C_GRAPHICS_H
#define INDWELL_C_GRAPHICS_H

#include "indwell/c/base.h"
#include "indwell/c/buffer.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct indwell_texture indwell_texture;
typedef struct indwell_semaphore indwell_semaphore;

typedef int32_t indwell_handle_kind;
enum {
  INDWELL_HANDLE_NONE = 0,
  INDWELL_HANDLE_VULKAN_MEMORY_FD = 1,
  INDWELL_HANDLE_VULKAN_MEMORY_WIN32 = 2,
  INDWELL_HANDLE_D3D12_RESOURCE = 3,
  INDWELL_HANDLE_D3D12_HEAP = 4,
  INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_FD = 5,
  INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_WIN32 = 6,
  INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_FD = 7,
  INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_WIN32 = 8,
  INDWELL_HANDLE_D3D12_FENCE = 9
};

/* A handle stays the caller's, whether an import succeeds or fails. Close it as soon as the import returns. */
typedef struct indwell_handle {
  indwell_handle_kind kind;
  int32_t fd;  /* for the _FD kinds */
  void* win32; /* an NT handle, for the others */
} indwell_handle;

typedef struct indwell_graphics_support {
  uint64_t struct_size;
  /* Bit (1 << kind) is set for each kind of handle that the device imports. None is for the CPU. */
  uint64_t handle_kinds;
  /* 1 if the GPU can share a queue of that API (CUDA in Graphics). */
  int32_t d3d12_queue;
  int32_t vulkan_queue;
  /* 1 if this device's context does. */
  int32_t shares_queue;
  /* The most shared memory that one block may use in this device's context. */
  uint32_t shared_memory_cap;
} indwell_graphics_support;

INDWELL_API indwell_error* indwell_device_get_graphics_support(indwell_device* device,
                                                               indwell_graphics_support* support);

/* The index of the GPU that a graphics API names by these 16 or 8 bytes. Makes no context. */
INDWELL_API indwell_error* indwell_find_device_by_uuid(const uint8_t* uuid, int32_t* index);
INDWELL_API indwell_error* indwell_find_device_by_luid(const uint8_t* luid, int32_t* index);

/* One allocation of the graphics API, and where a buffer or texture starts in it. */
typedef struct indwell_external_memory {
  uint64_t struct_size;
  indwell_handle handle;
  uint64_t allocation_size; /* of the whole allocation */
  uint64_t offset;
  /* ON for a dedicated Vulkan allocation. A D3D12 resource always is one. */
  indwell_switch dedicated;
  int32_t reserved; /* must be 0 */
} indwell_external_memory;

/* An ordinary buffer of device memory, outside the budget. A `size` of 0 means up to the allocation's end. */
INDWELL_API indwell_error* indwell_buffer_import(indwell_device* device, const indwell_external_memory* memory,
                                                 uint64_t size, indwell_buffer** buffer);

typedef int32_t indwell_texture_format;
enum {
  INDWELL_TEXTURE_RGBA8 = 1,
  INDWELL_TEXTURE_BGRA8 = 2,
  INDWELL_TEXTURE_R8 = 3,
  INDWELL_TEXTURE_RGBA16F = 4,
  INDWELL_TEXTURE_RGBA32F = 5,
  INDWELL_TEXTURE_RGBA16 = 6,
  INDWELL_TEXTURE_RGB10A2 = 7,
  INDWELL_TEXTURE_R16 = 8,
  INDWELL_TEXTURE_R16F = 9,
  INDWELL_TEXTURE_R32F = 10,
  INDWELL_TEXTURE_RG8 = 11, /* these two are for the UV planes of NV12 and P010 */
  INDWELL_TEXTURE_RG16 = 12
};

typedef int32_t indwell_tiling;
enum { INDWELL_TILING_OPTIMAL = 0, INDWELL_TILING_LINEAR = 1 };

/* A two-dimensional image of one layer and one sample, as the graphics API made it. */
typedef struct indwell_texture_info {
  uint64_t struct_size;
  uint32_t width;
  uint32_t height;
  indwell_texture_format format;
  indwell_tiling tiling;
  uint64_t row_pitch;  /* in bytes, for LINEAR alone. 0: rows follow each other directly */
  uint32_t mip_levels; /* 0 means 1. indwell uses the first */
  /* ON if it was made as a colour attachment or render target, which can change its layout in memory. */
  indwell_switch render_target;
} indwell_texture_info;

INDWELL_API indwell_error* indwell_texture_import(indwell_device* device, const indwell_external_memory* memory,
                                                  const indwell_texture_info* info, indwell_texture** texture);

/* Borrows a CUarray or cudaArray_t of two dimensions. A `format` of 0 takes the array's own, and four bytes for RGBA8.
 * `release` may be NULL, and is as for indwell_buffer_wrap. */
INDWELL_API indwell_error* indwell_texture_from_cuda_array(indwell_device* device, void* array,
                                                           indwell_texture_format format,
                                                           indwell_release_callback release, void* user_data,
                                                           indwell_texture** texture);

/* The next three register an object, which may block. Keep it alive, at its size, until the texture is released. Each
 * call that uses the texture follows the graphics API's earlier work and precedes its later work, with no semaphore.
 * Make such calls, and the last release, where the OpenGL context is current or the immediate context may be used. */

/* The first level of a GL_TEXTURE_2D (or 0), GL_TEXTURE_RECTANGLE or GL_RENDERBUFFER. `format` is as for an array. */
INDWELL_API indwell_error* indwell_texture_from_gl_texture(indwell_device* device, uint32_t name, uint32_t target,
                                                           indwell_texture_format format, indwell_texture** texture);
/* Rows of pixels in a buffer object, from `offset` on. Of `info`, the size, `format` and `row_pitch` are read. */
INDWELL_API indwell_error* indwell_texture_from_gl_buffer(indwell_device* device, uint32_t name, uint64_t offset,
                                                          const indwell_texture_info* info, indwell_texture** texture);
/* One layer of an ID3D11Texture2D. `format` must be given, since CUDA does not tell RGBA8 from BGRA8. */
INDWELL_API indwell_error* indwell_texture_from_d3d11(indwell_device* device, void* texture_2d, uint32_t layer,
                                                      indwell_texture_format format, indwell_texture** texture);

INDWELL_API void indwell_texture_retain(indwell_texture* texture);
/* Never waits, but for a texture of OpenGL or Direct3D 11. */
INDWELL_API void indwell_texture_release(indwell_texture* texture);
INDWELL_API indwell_error* indwell_texture_get_info(const indwell_texture* texture, indwell_texture_info* info);

/* Queue a copy of all pixels, unconverted. The buffer is in device or pinned memory, and its rows start `row_pitch`
 * bytes apart (0: they follow each other directly). */
INDWELL_API indwell_error* indwell_texture_copy_to_buffer(indwell_texture* texture, indwell_buffer* buffer,
                                                          uint64_t offset, uint64_t row_pitch, indwell_stream* stream);
INDWELL_API indwell_error* indwell_texture_copy_from_buffer(indwell_texture* texture, indwell_buffer* buffer,
                                                            uint64_t offset, uint64_t row_pitch,
                                                            indwell_stream* stream);

INDWELL_API indwell_error* indwell_semaphore_import(indwell_device* device, const indwell_handle* handle,
                                                    indwell_semaphore** semaphore);
INDWELL_API void indwell_semaphore_retain(indwell_semaphore* semaphore);
/* Never waits. */
INDWELL_API void indwell_semaphore_release(indwell_semaphore* semaphore);

typedef int32_t indwell_signalled;
enum {
  /* The work that signals has been submitted, or will be whatever this thread does. */
  INDWELL_SIGNALLED_ALREADY = 0,
  /* It is still to be submitted. Until the stream passes the wait, or indwell_semaphore_mark_submitted lifts it,
   * replays and copies go ahead, frees are put off, and each call on this context that might block fails with
   * INDWELL_ERROR_WOULD_BLOCK. The wait itself fails so while another thread is inside such a call. Not for binary
   * semaphores. */
  INDWELL_SIGNALLED_LATER = 1
};

/* Make the stream's later work wait until the semaphore reaches `value`, and set it to `value` after the stream's
 * earlier work. A binary semaphore takes 0. Neither blocks. A signal can be queued after any failed call, and must be
 * if the renderer waits for it. */
INDWELL_API indwell_error* indwell_stream_wait_semaphore(indwell_stream* stream, indwell_semaphore* semaphore,
                                                         uint64_t value, indwell_signalled signalled);
INDWELL_API indwell_error* indwell_stream_signal_semaphore(indwell_stream* stream, indwell_semaphore* semaphore,
                                                           uint64_t value);
/* Says that the signals up to `value` have now been submitted. */
INDWELL_API void indwell_semaphore_mark_submitted(indwell_semaphore* semaphore, uint64_t value);

#ifdef __cplusplus
}
#endif

#endif
