/* Streams and events. On the CPU, work is done when the call that queues it returns. */
#ifndef INDWELL_C_STREAM_H
#define INDWELL_C_STREAM_H

#include "indwell/c/base.h"

#ifdef __cplusplus
extern "C" {
#endif

INDWELL_API indwell_error* indwell_stream_create(indwell_device* device, indwell_stream** stream);
/* Borrows a CUstream or cudaStream_t, which must stay alive while calls name it. NULL is the legacy default
 * stream, and CU_STREAM_PER_THREAD is that of whichever thread makes a call. The CPU accepts only NULL. */
INDWELL_API indwell_error* indwell_stream_wrap(indwell_device* device, void* native, indwell_stream** stream);
INDWELL_API void indwell_stream_retain(indwell_stream* stream);
INDWELL_API void indwell_stream_release(indwell_stream* stream);

INDWELL_API void* indwell_stream_get_native(const indwell_stream* stream);
/* Blocks until the work queued so far is done. */
INDWELL_API indwell_error* indwell_stream_synchronize(indwell_stream* stream);
/* Makes later work on the stream wait for the event. Does not block. */
INDWELL_API indwell_error* indwell_stream_wait_event(indwell_stream* stream, indwell_event* event);

/* An event that is done once the work queued on the stream so far is. */
INDWELL_API indwell_error* indwell_event_record(indwell_stream* stream, indwell_event** event);
INDWELL_API void indwell_event_retain(indwell_event* event);
INDWELL_API void indwell_event_release(indwell_event* event);

/* Sets `done` to 1 or 0. Does not block. */
INDWELL_API indwell_error* indwell_event_poll(indwell_event* event, int32_t* done);
INDWELL_API indwell_error* indwell_event_wait(indwell_event* event);

#ifdef __cplusplus
}
#endif

#endif
