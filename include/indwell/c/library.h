/* The library itself: its version, and the libraries that it loads at run time. */
#ifndef INDWELL_C_LIBRARY_H
#define INDWELL_C_LIBRARY_H

#include "indwell/c/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* "MAJOR.MINOR.PATCH". */
INDWELL_API const char* indwell_get_version(void);

typedef struct indwell_library_options {
  uint64_t struct_size;
  /* ONNX Runtime's shared library, or the folder that holds it. */
  const char* onnxruntime_path;
  /* Folders to search first for cuBLAS, cuDNN and the like, separated as in PATH. */
  const char* library_path;
} indwell_library_options;

/* Optional. Fails if it names another ONNX Runtime than the one already loaded. */
INDWELL_API indwell_error* indwell_configure(const indwell_library_options* options);

/* JSON: the libraries found, their versions, the GPUs, and what is missing with how to get it. */
INDWELL_API indwell_error* indwell_diagnose(indwell_text** json);

#ifdef __cplusplus
}
#endif

#endif
