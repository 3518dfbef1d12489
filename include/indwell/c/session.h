/* Sessions: loaded models. */
#ifndef INDWELL_C_SESSION_H
#define INDWELL_C_SESSION_H

#include "indwell/c/base.h"
#include "indwell/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t indwell_optimization;
enum {
  INDWELL_OPTIMIZATION_ALL = 0,
  INDWELL_OPTIMIZATION_NONE = 1,
  INDWELL_OPTIMIZATION_BASIC = 2,
  INDWELL_OPTIMIZATION_EXTENDED = 3
};

typedef int32_t indwell_conv_search;
enum {
  INDWELL_CONV_SEARCH_HEURISTIC = 0,
  INDWELL_CONV_SEARCH_EXHAUSTIVE = 1,
  INDWELL_CONV_SEARCH_FALLBACK = 2 /* what ONNX Runtime calls DEFAULT */
};

typedef int32_t indwell_graphs;
enum {
  INDWELL_GRAPHS_AUTO = 0,
  INDWELL_GRAPHS_OFF = 1,
  /* Capture each shape on its first run, and fail where that is not safe. */
  INDWELL_GRAPHS_REQUIRED = 2,
  /* Capture only in indwell_session_warm_up. For applications that call cudaDeviceSynchronize on other threads,
   * which CUDA refuses during any capture. */
  INDWELL_GRAPHS_WARM_UP_ONLY = 3
};

typedef int32_t indwell_executor;
enum {
  /* On a GPU, the engine where it covers the model, and otherwise ONNX Runtime. There, the environment variable
   * INDWELL_EXECUTOR (auto, engine or onnxruntime) may choose instead. */
  INDWELL_EXECUTOR_AUTO = 0,
  /* indwell's own engine, which needs only the NVIDIA driver. Loading fails if it does not cover the model. */
  INDWELL_EXECUTOR_ENGINE = 1,
  /* On a GPU, the engine still runs the regions that it covers, unless `fusion` is off. */
  INDWELL_EXECUTOR_ONNXRUNTIME = 2
};

typedef int32_t indwell_precision;
enum {
  INDWELL_PRECISION_MODEL = 0,
  /* The engine runs an fp32 model's products in fp16. Inputs and outputs keep their types. A run in which a value
   * overflows is redone in fp32, in stream order. indwell_session_describe says what was left in fp32. */
  INDWELL_PRECISION_FP16 = 1
};

typedef int32_t indwell_log_level;
enum {
  INDWELL_LOG_DEFAULT = 0, /* warnings and errors */
  INDWELL_LOG_VERBOSE = 1,
  INDWELL_LOG_INFO = 2,
  INDWELL_LOG_WARNING = 3,
  INDWELL_LOG_ERROR = 4
};

/* May run on any thread until the model is unloaded. It must not call indwell. */
typedef void (*indwell_log_callback)(void* user_data, indwell_log_level level, const char* message);

typedef struct indwell_session_options {
  uint64_t struct_size;
  int32_t intra_op_threads;
  int32_t inter_op_threads; /* above 1, independent branches run in parallel on the CPU device */
  indwell_optimization optimization;
  indwell_switch tf32; /* default: on */
  indwell_conv_search conv_search;
  indwell_switch conv_max_workspace; /* default: off */
  indwell_switch nhwc;               /* for cuDNN; default: on for fp16 convolutional models of fixed shape */
  indwell_switch fusion;             /* OFF: the engine runs nothing. Default: on. ON on a CPU only describes it */
  indwell_graphs graphs;
  /* ON: loading on a GPU fails if any node but shape arithmetic would run on the CPU. */
  indwell_switch refuse_cpu_nodes;
  /* ONNX Runtime's session configuration entries, and its CUDA provider's options. */
  const indwell_key_value* config;
  uint64_t config_count;
  const indwell_key_value* provider_options;
  uint64_t provider_option_count;
  indwell_log_callback log;
  void* log_user_data;
  /* Called with log_user_data after the last message. Not called if loading fails. */
  indwell_release_callback log_release;
  indwell_log_level log_level;
  int32_t reserved; /* must be 0 */
  /* Added to the error when the model's file is missing: how your users can get it. */
  const char* missing_hint;
  /* Where a model given as bytes keeps its external weights. */
  const char* base_folder;
  /* A plugin provider to use in place of the CPU's or CUDA's, which gets `provider_options`: the path of its library,
   * and its name if the library has several. A name alone means one that the application has registered. */
  const char* plugin_library;
  const char* plugin_name;
  indwell_executor executor;
  int32_t reserved2; /* must be 0 */
  /* The paths of libraries of custom operators, written for ONNX Runtime, which runs their nodes. */
  const char* const* operator_libraries;
  uint64_t operator_library_count;
  indwell_precision precision;
  int32_t reserved3; /* must be 0 */
} indwell_session_options;

/* Loads an .onnx or .ort file. Blocks, and may wait for work already queued on the GPU. */
INDWELL_API indwell_error* indwell_session_load(indwell_device* device, const char* path,
                                                const indwell_session_options* options, indwell_session** session);
/* The bytes are not needed once the call returns. */
INDWELL_API indwell_error* indwell_session_load_bytes(indwell_device* device, const void* data, uint64_t size,
                                                      const indwell_session_options* options,
                                                      indwell_session** session);
INDWELL_API void indwell_session_retain(indwell_session* session);
/* With runs in flight, returns at once and unloads the model when they are done. */
INDWELL_API void indwell_session_release(indwell_session* session);

/* An input or output as the model declares it. The pointers are valid as long as the session. */
typedef struct indwell_port {
  uint64_t struct_size;
  const char* name;
  indwell_value_kind kind;
  indwell_type type;
  int32_t rank; /* INDWELL_RANK_UNKNOWN if the model does not say */
  /* 1 for an input that ONNX Runtime reads on the CPU, which is best given in host memory, or an output made there. */
  int32_t on_host;
  const int64_t* shape;               /* -1 for an open dimension */
  const char* const* dimension_names; /* "" for one without a name */
} indwell_port;

/* Weights that the model lists as inputs are not counted. */
INDWELL_API uint32_t indwell_session_get_input_count(const indwell_session* session);
INDWELL_API uint32_t indwell_session_get_output_count(const indwell_session* session);
INDWELL_API indwell_error* indwell_session_get_input(const indwell_session* session, uint32_t index,
                                                     indwell_port* port);
INDWELL_API indwell_error* indwell_session_get_output(const indwell_session* session, uint32_t index,
                                                      indwell_port* port);

/* The model's own key-value metadata. Sets `value` to NULL where the key is absent. */
INDWELL_API indwell_error* indwell_session_get_metadata(const indwell_session* session, const char* key,
                                                        indwell_text** value);
/* JSON: inputs, outputs, producer, metadata, the compute nodes left on the CPU, and whether runs can replay. */
INDWELL_API indwell_error* indwell_session_describe(const indwell_session* session, indwell_text** json);
/* JSON: the keys "engine" and "fusion" of that description, for a model file under the default options. It needs no
 * device, no driver and no ONNX Runtime. It lists steps only where the engine covers the whole model. */
INDWELL_API indwell_error* indwell_examine_model(const char* path, indwell_text** json);

#ifdef __cplusplus
}
#endif

#endif
