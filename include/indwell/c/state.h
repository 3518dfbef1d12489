/* State: outputs that feed inputs of the next run, and stay on the device in between. */
#ifndef INDWELL_C_STATE_H
#define INDWELL_C_STATE_H

#include "indwell/c/base.h"
#include "indwell/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct indwell_feedback {
  const char* output;
  const char* input;
  /* The input on the first run, and after a reset. With no memory it is zeros: of this tensor's shape if it has a
   * type, else of the input's declared shape. The output may have another shape, as a growing cache does. */
  indwell_tensor initial;
} indwell_feedback;

/* One sequence of runs, such as one camera's: a session can serve many. Copies the initial values, and blocks.
 *
 * Name it in indwell_run.state, and leave its inputs out of the run. Its outputs may be asked for like any other. Each
 * run that succeeds advances it once, and a warm-up does not. Runs on different streams follow each other. */
INDWELL_API indwell_error* indwell_state_create(indwell_session* session, const indwell_feedback* feedbacks,
                                                uint64_t feedback_count, uint64_t feedback_stride,
                                                indwell_state** state);
INDWELL_API void indwell_state_retain(indwell_state* state);
/* Never waits. */
INDWELL_API void indwell_state_release(indwell_state* state);

/* The next run starts from the initial values. Runs already queued are not affected. */
INDWELL_API void indwell_state_reset(indwell_state* state);

/* The calls below follow the state's earlier runs, on any stream. They only queue their work, or block if `stream` is
 * NULL. One that fails leaves the state as it was. */

/* Fills in `tensor` with a copy of what the next run would give that input. Release its `buffer`. */
INDWELL_API indwell_error* indwell_state_read(indwell_state* state, indwell_stream* stream, const char* input,
                                              indwell_tensor* tensor);
/* A state that goes on from the same values, on its own. A reset takes it to the same initial ones. */
INDWELL_API indwell_error* indwell_state_copy(indwell_state* state, indwell_stream* stream, indwell_state** copy);
/* Keeps the first `length` places along an axis of the named inputs, or of all if `input_count` is 0. A negative axis
 * counts from the end. */
INDWELL_API indwell_error* indwell_state_truncate(indwell_state* state, indwell_stream* stream,
                                                  const char* const* inputs, uint64_t input_count, int32_t axis,
                                                  int64_t length);
/* The same, but keeps the places at `indices`, in that order, as a beam search does. They are in host memory, and may
 * repeat, or be more or fewer than the axis has. */
INDWELL_API indwell_error* indwell_state_reorder(indwell_state* state, indwell_stream* stream,
                                                 const char* const* inputs, uint64_t input_count, int32_t axis,
                                                 const int64_t* indices, uint64_t index_count);

#ifdef __cplusplus
}
#endif

#endif
