/* The memory budget of a device, and its statistics. */
#ifndef INDWELL_C_MEMORY_H
#define INDWELL_C_MEMORY_H

#include "indwell/c/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct indwell_memory_stats {
  uint64_t struct_size;
  uint64_t budget;   /* 0: no limit */
  uint64_t in_use;   /* of `reserved`, what holds live data, graphs, or work in flight */
  uint64_t reserved; /* taken from the driver or the system: the sum of the next five */
  uint64_t weights;
  uint64_t scratch;
  uint64_t graphs; /* an estimate: the driver does not tell */
  uint64_t staging;
  uint64_t buffers;
  uint64_t peak; /* the most that `reserved` has been */
  uint64_t graphs_held;
  uint64_t plain_runs;
  uint64_t replays;
  uint64_t captures;
  uint64_t evictions;
  uint64_t driver_free; /* for the CPU, the system's */
  uint64_t driver_total;
} indwell_memory_stats;

/* 0 lifts the limit. Gives back what it can to get under a lower one, and fails, keeping the old one, if it cannot. */
INDWELL_API indwell_error* indwell_device_set_budget(indwell_device* device, uint64_t budget);
/* Gives back idle memory, scratch and graphs. Memory that queued work still uses follows once that work is done. */
INDWELL_API indwell_error* indwell_device_trim(indwell_device* device);
/* Blocks until every release that was put off by work in flight is complete, callbacks included. Call it before you
 * destroy an adopted context, or unload the code of a release callback. */
INDWELL_API void indwell_finish_releases(void);

INDWELL_API indwell_error* indwell_device_get_stats(indwell_device* device, indwell_memory_stats* stats);
/* One session's part. Its `scratch` is the most that a run of it has needed, and is shared with other sessions. */
INDWELL_API indwell_error* indwell_session_get_stats(indwell_session* session, indwell_memory_stats* stats);
/* The same as JSON. The device's lists its sessions, and what the budget cannot see. */
INDWELL_API indwell_error* indwell_device_get_stats_json(indwell_device* device, indwell_text** json);
INDWELL_API indwell_error* indwell_session_get_stats_json(indwell_session* session, indwell_text** json);

#ifdef __cplusplus
}
#endif

#endif
