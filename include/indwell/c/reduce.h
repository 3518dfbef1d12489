/* Reductions, which shrink a model's output on the device before it is read.
 *
 * Each call queues its work on `stream`, which may not be NULL, and runs on that stream's device. On a GPU, a pageable
 * input is copied before the call returns, and a pageable result makes it block.
 *
 * The input is float32, float16, bfloat16 or uint8. Indices are int64, int32 or uint8, and values are float32. A result
 * whose rank is INDWELL_RANK_UNKNOWN is just room to write in. A negative axis counts from the last. Of equal values
 * the first wins, and NaN is greater than any number. */
#ifndef INDWELL_C_REDUCE_H
#define INDWELL_C_REDUCE_H

#include "indwell/c/base.h"
#include "indwell/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The results have the input's shape, with `axis` left out or 1. Either may be NULL. */
INDWELL_API indwell_error* indwell_argmax(indwell_stream* stream, const indwell_tensor* input, int32_t axis,
                                          const indwell_tensor* indices, const indwell_tensor* values);

/* The `k` greatest along `axis`, greatest first, in results of the input's shape with `k` at that axis. Either may be
 * NULL. With `softmax` ON, the values are probabilities over the whole axis. The time grows with `k`. */
INDWELL_API indwell_error* indwell_top_k(indwell_stream* stream, const indwell_tensor* input, int32_t axis, uint32_t k,
                                         indwell_switch softmax, const indwell_tensor* indices,
                                         const indwell_tensor* values);

/* Writes 255 to a uint8 mask of the input's shape where the input is greater than `level`; elsewhere, NaN included, 0.
 */
INDWELL_API indwell_error* indwell_threshold(indwell_stream* stream, const indwell_tensor* input, float level,
                                             const indwell_tensor* mask);

#ifdef __cplusplus
}
#endif

#endif
