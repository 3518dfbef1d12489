/* Running a session. */
#ifndef INDWELL_C_RUN_H
#define INDWELL_C_RUN_H

#include "indwell/c/base.h"
#include "indwell/c/tensor.h"
#include "indwell/c/value.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct indwell_input {
  const char* name; /* NULL: the model's input at this position */
  indwell_value_kind kind;
  int32_t reserved; /* must be 0 */
  indwell_tensor tensor;
  /* In place of `tensor`, for an input that is not a numeric tensor. `kind` may then be left 0. */
  indwell_value* value;
} indwell_input;

typedef int32_t indwell_place;
enum {
  /* A new buffer on the session's device, returned in tensor.buffer. The caller releases it. */
  INDWELL_PLACE_POOLED = 0,
  /* The caller's tensor, whose type and shape must be the output's. */
  INDWELL_PLACE_TENSOR = 1,
  /* The caller's memory, if it is large enough. tensor.type may be left undefined. */
  INDWELL_PLACE_BUFFER = 2
};

/* A run that succeeds writes the output's type, rank and shape into `tensor`. */
typedef struct indwell_output {
  const char* name; /* NULL: the model's output at this position */
  indwell_value_kind kind;
  indwell_place place;
  indwell_tensor tensor;
  /* Receives an output that is not a numeric tensor, whose place must be POOLED. The caller releases it. */
  indwell_value* value;
} indwell_output;

typedef struct indwell_run {
  uint64_t struct_size;
  /* NULL: wait for the work that indwell queued on the buffers, run, and block until the outputs are ready. */
  indwell_stream* stream;
  const indwell_input* inputs;
  uint64_t input_count;
  uint64_t input_stride; /* sizeof(indwell_input) */
  indwell_output* outputs;
  uint64_t output_count;
  uint64_t output_stride; /* sizeof(indwell_output) */
  indwell_switch trim;    /* ON: trim the device once the run is done */
  int32_t reserved;       /* must be 0 */
  indwell_state* state;   /* may be NULL */
} indwell_run;

typedef int32_t indwell_path;
enum {
  INDWELL_PATH_PLAIN = 0,           /* ONNX Runtime launched each operator */
  INDWELL_PATH_REPLAY = 1,          /* a graph, on the caller's own device addresses */
  INDWELL_PATH_REPLAY_VIA_SLOTS = 2 /* a graph, with device tensors copied to and from stable addresses */
};

typedef struct indwell_report {
  uint64_t struct_size;
  indwell_path path;
  int32_t captured; /* 1 if the call captured a graph for later runs */
  int32_t waited;   /* 1 if the call blocked on the device */
  int32_t reserved;
  uint64_t bytes_uploaded;
  uint64_t bytes_downloaded;
  uint64_t bytes_copied; /* within the device */
  /* Why the path is not REPLAY, and why the call waited; else "". Valid as long as the session. */
  const char* path_reason;
  const char* wait_reason;
} indwell_report;

/* Queues a run. Device and pinned memory is read and written in stream order. Pageable inputs are copied before the
 * call returns, and a pageable output makes it block. `report` may be NULL. */
INDWELL_API indwell_error* indwell_session_run(indwell_session* session, const indwell_run* run,
                                               indwell_report* report);

/* Plans and captures ahead of time, so that the first run with these arguments replays. Writes no output, and
 * blocks. An input with a type and shape but no memory is filled with zeros. With no outputs, all are meant. */
INDWELL_API indwell_error* indwell_session_warm_up(indwell_session* session, const indwell_run* run,
                                                   indwell_report* report);

/* Times each kernel of a run, with arguments as for indwell_session_warm_up. Writes no output, and blocks. Fails with
 * UNSUPPORTED unless the engine runs the model. JSON: `microseconds` in all, and `kernels` in launch order. */
INDWELL_API indwell_error* indwell_session_profile(indwell_session* session, const indwell_run* run,
                                                   indwell_text** json);

#ifdef __cplusplus
}
#endif

#endif
