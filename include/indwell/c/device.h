/* Devices: the CPU, or a GPU with one CUDA context. */
#ifndef INDWELL_C_DEVICE_H
#define INDWELL_C_DEVICE_H

#include "indwell/c/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t indwell_device_kind;
enum {
  INDWELL_DEVICE_AUTO = 0, /* a GPU if models can run on it, else the CPU */
  INDWELL_DEVICE_CPU = 1,
  INDWELL_DEVICE_CUDA = 2
};

typedef int32_t indwell_context_kind;
enum {
  INDWELL_CONTEXT_PRIMARY = 0, /* the one that the CUDA runtime uses */
  INDWELL_CONTEXT_CURRENT = 1, /* the calling thread's */
  INDWELL_CONTEXT_GIVEN = 2,   /* indwell_device_options.context */
  /* A new context on GPU `index`, whose work runs beside a graphics queue's (CUDA in Graphics). `context` is the
   * ID3D12CommandQueue, or the data from vkGetExternalComputeQueueDataNV. The queue must outlive all that is made from
   * the device. */
  INDWELL_CONTEXT_D3D12_QUEUE = 3,
  INDWELL_CONTEXT_VULKAN_QUEUE = 4
};

typedef int32_t indwell_growth;
enum {
  INDWELL_GROWTH_AUTO = 0, /* exact, but doubling for scratch that cannot grow in place */
  INDWELL_GROWTH_EXACT = 1,
  INDWELL_GROWTH_DOUBLING = 2
};

typedef struct indwell_device_options {
  uint64_t struct_size;
  indwell_device_kind kind;
  /* The CUDA device's number. An adopted context decides this itself. */
  int32_t index;
  /* An adopted context must outlive the device and all that was made from it. */
  indwell_context_kind context_kind;
  indwell_growth growth;
  void* context; /* a CUcontext, or a queue */
  /* The most that all sessions and buffers of this device may hold together. 0: no limit. */
  uint64_t budget;
  /* The pinned ring that pageable inputs pass through. 0: 64 MiB, or an eighth of the budget if that is less. */
  uint64_t staging_size;
  /* The most CUDA graphs to keep. 0: 256. */
  uint32_t max_graphs;
  /* ON: use cuMemAlloc alone, never virtual memory. */
  indwell_switch plain_allocation;
} indwell_device_options;

typedef struct indwell_device_info {
  uint64_t struct_size;
  indwell_device_kind kind;
  int32_t index;
  char name[256];
  uint8_t uuid[16];           /* zeros for the CPU */
  int32_t compute_capability; /* 90 for sm_90 */
  int32_t multiprocessors;    /* for the CPU, hardware threads */
  uint64_t total_memory;
  uint64_t free_memory;
} indwell_device_info;

/* The CPU and each GPU. A machine with no driver has the CPU alone. */
INDWELL_API indwell_error* indwell_count_devices(uint32_t* count);
/* Position 0 is the CPU, and position N + 1 is GPU N. To read free memory, makes a context for a moment on a GPU
 * that has none. */
INDWELL_API indwell_error* indwell_describe_device(uint32_t position, indwell_device_info* info);

/* Each call makes a device of its own, with its own budget. */
INDWELL_API indwell_error* indwell_device_open(const indwell_device_options* options, indwell_device** device);
INDWELL_API void indwell_device_retain(indwell_device* device);
INDWELL_API void indwell_device_release(indwell_device* device);

INDWELL_API indwell_error* indwell_device_get_info(indwell_device* device, indwell_device_info* info);
INDWELL_API indwell_device_kind indwell_device_get_kind(const indwell_device* device);
/* Why AUTO chose the CPU, else "". Valid as long as the device. */
INDWELL_API const char* indwell_device_get_fallback_reason(const indwell_device* device);
/* The CUcontext. NULL for the CPU. */
INDWELL_API void* indwell_device_get_context(const indwell_device* device);

#ifdef __cplusplus
}
#endif

#endif
