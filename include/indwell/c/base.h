/* Handles, errors and text. */
#ifndef INDWELL_C_BASE_H
#define INDWELL_C_BASE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if !defined(_WIN32)
#define INDWELL_API __attribute__((visibility("default")))
#elif defined(INDWELL_BUILDING)
#define INDWELL_API __declspec(dllexport)
#else
#define INDWELL_API __declspec(dllimport)
#endif

typedef struct indwell_error indwell_error;
typedef struct indwell_text indwell_text;
typedef struct indwell_device indwell_device;
typedef struct indwell_stream indwell_stream;
typedef struct indwell_event indwell_event;
typedef struct indwell_buffer indwell_buffer;
typedef struct indwell_session indwell_session;
typedef struct indwell_state indwell_state;

typedef int32_t indwell_switch;
enum { INDWELL_DEFAULT = 0, INDWELL_OFF = 1, INDWELL_ON = 2 };

typedef struct indwell_key_value {
  const char* key;
  const char* value;
} indwell_key_value;

typedef int32_t indwell_error_code;
enum {
  INDWELL_OK = 0,
  INDWELL_ERROR_INVALID_ARGUMENT = 1,
  INDWELL_ERROR_UNSUPPORTED = 2,
  INDWELL_ERROR_INTERNAL = 3,
  INDWELL_ERROR_UNKNOWN_OPTION = 4,

  INDWELL_ERROR_MISSING_LIBRARY = 10,
  INDWELL_ERROR_LIBRARY_TOO_OLD = 11,
  INDWELL_ERROR_NO_DEVICE = 12,
  INDWELL_ERROR_WRONG_DEVICE = 13, /* an object of one device was given to another */
  INDWELL_ERROR_DRIVER = 14,
  INDWELL_ERROR_CONTEXT_LOST = 15, /* the CUDA context can do no more work */
  INDWELL_ERROR_STREAM_CAPTURING = 16,
  INDWELL_ERROR_WOULD_BLOCK = 17,

  INDWELL_ERROR_FILE_NOT_FOUND = 20,
  INDWELL_ERROR_FILE_UNREADABLE = 21,
  INDWELL_ERROR_INVALID_MODEL = 22,
  INDWELL_ERROR_MODEL_TOO_NEW = 23,
  INDWELL_ERROR_EXTERNAL_DATA = 24,
  INDWELL_ERROR_CPU_NODES = 25, /* see indwell_session_options.refuse_cpu_nodes */

  INDWELL_ERROR_OUT_OF_MEMORY = 30,
  INDWELL_ERROR_OUT_OF_BOUNDS = 31,
  INDWELL_ERROR_INVALID_POINTER = 32,
  INDWELL_ERROR_BUFFER_TOO_SMALL = 33,
  INDWELL_ERROR_OVERLAP = 34,
  INDWELL_ERROR_INVALID_HANDLE = 35, /* of a graphics API */

  INDWELL_ERROR_UNKNOWN_NAME = 40,
  INDWELL_ERROR_DUPLICATE_NAME = 41,
  INDWELL_ERROR_MISSING_INPUT = 42,
  INDWELL_ERROR_TYPE_MISMATCH = 43,
  INDWELL_ERROR_SHAPE_MISMATCH = 44,
  INDWELL_ERROR_RUN_FAILED = 45, /* an operator refused its inputs */
  INDWELL_ERROR_GRAPH_REQUIRED = 46
};

/* INDWELL_OK for NULL. */
INDWELL_API indwell_error_code indwell_error_get_code(const indwell_error* error);
/* Valid until the error is released. */
INDWELL_API const char* indwell_error_get_message(const indwell_error* error);
/* For OUT_OF_MEMORY and BUFFER_TOO_SMALL: the bytes asked for, and those held or offered. Otherwise 0. */
INDWELL_API uint64_t indwell_error_get_bytes_needed(const indwell_error* error);
INDWELL_API uint64_t indwell_error_get_bytes_held(const indwell_error* error);
/* Like every release, accepts NULL. */
INDWELL_API void indwell_error_release(indwell_error* error);

/* Zero-terminated, and valid until the text is released. */
INDWELL_API const char* indwell_text_get_data(const indwell_text* text);
INDWELL_API uint64_t indwell_text_get_size(const indwell_text* text);
INDWELL_API void indwell_text_release(indwell_text* text);

#ifdef __cplusplus
}
#endif

#endif
