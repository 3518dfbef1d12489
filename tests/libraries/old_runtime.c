/* ONNX Runtime 1.17 as far as its version goes. Like the real one, it prints when asked for a newer API. */
#include <stdint.h>
#include <stdio.h>

static const void* get_api(uint32_t version) {
  fprintf(stderr, "The requested API version [%u] is not available\n", version);
  return NULL;
}

static const char* get_version(void) {
  return "1.17.3";
}

const void* OrtGetApiBase(void) {
  static const struct {
    const void* (*get_api)(uint32_t);
    const char* (*get_version)(void);
  } base = {get_api, get_version};
  return &base;
}
