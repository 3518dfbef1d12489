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

#ifdef __cplusplus
}
#endif

#endif
