/* Tensors: typed, shaped views of memory. */
#ifndef INDWELL_C_TENSOR_H
#define INDWELL_C_TENSOR_H

#include "indwell/c/base.h"
#include "indwell/c/buffer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers are ONNX's own. Types under 8 bits are packed, lowest bits first. */
typedef int32_t indwell_type;
enum {
  INDWELL_TYPE_UNDEFINED = 0,
  INDWELL_TYPE_FLOAT32 = 1,
  INDWELL_TYPE_UINT8 = 2,
  INDWELL_TYPE_INT8 = 3,
  INDWELL_TYPE_UINT16 = 4,
  INDWELL_TYPE_INT16 = 5,
  INDWELL_TYPE_INT32 = 6,
  INDWELL_TYPE_INT64 = 7,
  INDWELL_TYPE_STRING = 8,
  INDWELL_TYPE_BOOL = 9,
  INDWELL_TYPE_FLOAT16 = 10,
  INDWELL_TYPE_FLOAT64 = 11,
  INDWELL_TYPE_UINT32 = 12,
  INDWELL_TYPE_UINT64 = 13,
  INDWELL_TYPE_COMPLEX64 = 14,
  INDWELL_TYPE_COMPLEX128 = 15,
  INDWELL_TYPE_BFLOAT16 = 16,
  INDWELL_TYPE_FLOAT8_E4M3FN = 17,
  INDWELL_TYPE_FLOAT8_E4M3FNUZ = 18,
  INDWELL_TYPE_FLOAT8_E5M2 = 19,
  INDWELL_TYPE_FLOAT8_E5M2FNUZ = 20,
  INDWELL_TYPE_UINT4 = 21,
  INDWELL_TYPE_INT4 = 22,
  INDWELL_TYPE_FLOAT4_E2M1 = 23,
  INDWELL_TYPE_FLOAT8_E8M0 = 24,
  INDWELL_TYPE_UINT2 = 25,
  INDWELL_TYPE_INT2 = 26
};

/* "float32" and so on; "undefined" for an unknown number. */
INDWELL_API const char* indwell_type_get_name(indwell_type type);
/* 0 for strings and unknown numbers. */
INDWELL_API uint32_t indwell_type_get_bits(indwell_type type);

enum {
  INDWELL_MAX_RANK = 16,
  /* As an input's rank: take the model's declared shape, and work out its one open dimension from the size. */
  INDWELL_RANK_UNKNOWN = -1
};

typedef int32_t indwell_value_kind;
enum { INDWELL_VALUE_TENSOR = 0, INDWELL_VALUE_SEQUENCE = 1, INDWELL_VALUE_MAP = 2, INDWELL_VALUE_OPTIONAL = 3 };

/* Row-major elements, in a buffer or at a raw pointer. Owns nothing. */
typedef struct indwell_tensor {
  indwell_buffer* buffer;
  /* Where `buffer` is NULL: memory of kind `memory`, which stays alive until the work queued on it is done. */
  void* data;
  /* From the start of the buffer, or from `data`. */
  uint64_t offset;
  /* The bytes that may be used from there. 0: the rest of the buffer, or for `data` just what the shape needs. */
  uint64_t size;
  indwell_memory_kind memory;
  indwell_type type;
  int32_t rank;
  int32_t reserved; /* must be 0 */
  int64_t shape[INDWELL_MAX_RANK];
  /* In elements. NULL means dense, and other strides are refused unless they say the same. */
  const int64_t* strides;
} indwell_tensor;

#ifdef __cplusplus
}
#endif

#endif
