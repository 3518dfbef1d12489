/* Buffers: bytes in host, pinned or device memory, owned or borrowed. */
#ifndef INDWELL_C_BUFFER_H
#define INDWELL_C_BUFFER_H

#include "indwell/c/base.h"
#include "indwell/c/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* On the CPU device all three kinds are ordinary memory, so one program serves both devices. */
typedef int32_t indwell_memory_kind;
enum {
  INDWELL_MEMORY_DEVICE = 0,
  INDWELL_MEMORY_HOST = 1,  /* pageable */
  INDWELL_MEMORY_PINNED = 2 /* page-locked host memory, read and written in stream order */
};

/* Called once, after the last handle is released and the work that indwell queued on the memory is done. It may
 * run on any thread and may call CUDA or indwell. It is not called if wrapping fails, or during process exit. */
typedef void (*indwell_release_callback)(void* user_data);

typedef struct indwell_buffer_info {
  uint64_t struct_size;
  void* data; /* a device address for INDWELL_MEMORY_DEVICE on a GPU */
  uint64_t size;
  indwell_memory_kind memory;
  indwell_device_kind device_kind;
} indwell_buffer_info;

/* The contents are undefined. Aligned to 256 bytes. */
INDWELL_API indwell_error* indwell_buffer_allocate(indwell_device* device, indwell_memory_kind memory, uint64_t size,
                                                   indwell_buffer** buffer);
/* Device memory that is ready in this stream's order, so it can be memory that queued work has only just released.
 * Another stream must wait for this one before it uses the buffer. */
INDWELL_API indwell_error* indwell_buffer_allocate_on_stream(indwell_stream* stream, uint64_t size,
                                                             indwell_buffer** buffer);
/* A copy of `data`, which is in host memory. Blocks until it is made. */
INDWELL_API indwell_error* indwell_buffer_create(indwell_device* device, indwell_memory_kind memory, const void* data,
                                                 uint64_t size, indwell_buffer** buffer);
/* Borrows memory, after checking that it is of that kind and size. `release` may be NULL. */
INDWELL_API indwell_error* indwell_buffer_wrap(indwell_device* device, indwell_memory_kind memory, void* data,
                                               uint64_t size, indwell_release_callback release, void* user_data,
                                               indwell_buffer** buffer);
/* A part of the same memory, which it keeps alive. */
INDWELL_API indwell_error* indwell_buffer_slice(indwell_buffer* buffer, uint64_t offset, uint64_t size,
                                                indwell_buffer** slice);
INDWELL_API void indwell_buffer_retain(indwell_buffer* buffer);
/* Never waits: the memory is reused only after the work queued on it is done. */
INDWELL_API void indwell_buffer_release(indwell_buffer* buffer);

INDWELL_API indwell_error* indwell_buffer_get_info(const indwell_buffer* buffer, indwell_buffer_info* info);

/* In the next three calls, a NULL stream means: wait for the work that indwell queued on these buffers, on any
 * stream, then copy and block until done. */

/* Queues a copy from host memory. `data` may be reused as soon as the call returns. */
INDWELL_API indwell_error* indwell_buffer_write(indwell_buffer* buffer, indwell_stream* stream, uint64_t offset,
                                                const void* data, uint64_t size);
/* Copies to host memory after the stream's earlier work, and blocks until done. */
INDWELL_API indwell_error* indwell_buffer_read(indwell_buffer* buffer, indwell_stream* stream, uint64_t offset,
                                               void* data, uint64_t size);
/* Queues a copy between buffers of any kinds, which must not overlap. Blocks if the target is pageable. */
INDWELL_API indwell_error* indwell_buffer_copy(indwell_buffer* target, uint64_t target_offset, indwell_buffer* source,
                                               uint64_t source_offset, uint64_t size, indwell_stream* stream);

/* Says that your own work, queued on the stream so far, uses the buffer's pointer. The buffer can then be released
 * without waiting for that work. */
INDWELL_API indwell_error* indwell_buffer_record_use(indwell_buffer* buffer, indwell_stream* stream);

#ifdef __cplusplus
}
#endif

#endif
