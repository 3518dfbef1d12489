/* Values: the inputs and outputs that are not numeric tensors. A value is a constant copy in host memory. A model that
 * has such ports always runs plainly. */
#ifndef INDWELL_C_VALUE_H
#define INDWELL_C_VALUE_H

#include "indwell/c/base.h"
#include "indwell/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct indwell_value indwell_value;

typedef struct indwell_value_info {
  uint64_t struct_size;
  /* OPTIONAL is an absent value. One that is present is just its contents. */
  indwell_value_kind kind;
  /* Of a tensor's elements, a map's values or a sequence's items. Undefined if there are none to tell by. */
  indwell_type type;
  /* A tensor's elements, a sequence's items or a map's entries. */
  uint64_t count;
  /* The rest is a tensor's, and is valid as long as the value. */
  int32_t rank;
  int32_t reserved;
  const int64_t* shape;
  const void* data; /* for strings, their bytes end to end */
  uint64_t size;
  const uint64_t* offsets; /* for strings: count + 1 positions in `data`. String N lies between N and N + 1 */
} indwell_value_info;

/* A numeric tensor, as a part of another value or for an optional input. `size` must be just what the shape needs. */
INDWELL_API indwell_error* indwell_value_create_tensor(indwell_type type, const int64_t* shape, int32_t rank,
                                                       const void* data, uint64_t size, indwell_value** value);
/* A tensor of `count` strings. With NULL `sizes` they are zero-terminated. */
INDWELL_API indwell_error* indwell_value_create_strings(const int64_t* shape, int32_t rank, const char* const* strings,
                                                        const uint64_t* sizes, uint64_t count, indwell_value** value);
/* Of tensors or of maps, all of one type. It may be empty. */
INDWELL_API indwell_error* indwell_value_create_sequence(indwell_value* const* items, uint64_t count,
                                                         indwell_value** value);
/* From two tensors of rank 1 and equal length. Keys are int64 or strings. */
INDWELL_API indwell_error* indwell_value_create_map(indwell_value* keys, indwell_value* values, indwell_value** value);
/* For an optional input. Leaving the input out means the same. */
INDWELL_API indwell_error* indwell_value_create_none(indwell_value** value);
INDWELL_API void indwell_value_retain(indwell_value* value);
INDWELL_API void indwell_value_release(indwell_value* value);

INDWELL_API indwell_error* indwell_value_get_info(const indwell_value* value, indwell_value_info* info);
/* An item of a sequence. For a map, 0 is the keys and 1 the values. The caller releases it. */
INDWELL_API indwell_error* indwell_value_get_item(const indwell_value* value, uint64_t index, indwell_value** item);

#ifdef __cplusplus
}
#endif

#endif
