/* A library of custom operators, as ONNX Runtime's users write them. It has one: example::Triple. */
#include <onnxruntime_c_api.h>

#define RETURN_IF_FAILED(call)           \
  do {                                   \
    OrtStatus* failure = (call);         \
    if (failure != NULL) return failure; \
  } while (0)

static const OrtApi* ort;

static OrtStatus* write_tripled(OrtKernelContext* context, const OrtValue* x, const OrtTensorTypeAndShapeInfo* info) {
  size_t count = 0;
  RETURN_IF_FAILED(ort->GetTensorShapeElementCount(info, &count));
  const int64_t length = (int64_t)count;
  OrtValue* y = NULL;
  RETURN_IF_FAILED(ort->KernelContext_GetOutput(context, 0, &length, 1, &y));
  float* from = NULL;
  float* to = NULL;
  RETURN_IF_FAILED(ort->GetTensorMutableData((OrtValue*)x, (void**)&from));
  RETURN_IF_FAILED(ort->GetTensorMutableData(y, (void**)&to));
  for (size_t i = 0; i < count; ++i) to[i] = 3 * from[i];
  return NULL;
}

static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  (void)kernel;
  const OrtValue* x = NULL;
  OrtTensorTypeAndShapeInfo* info = NULL;
  RETURN_IF_FAILED(ort->KernelContext_GetInput(context, 0, &x));
  RETURN_IF_FAILED(ort->GetTensorTypeAndShape(x, &info));
  OrtStatus* status = write_tripled(context, x, info);
  ort->ReleaseTensorTypeAndShapeInfo(info);
  return status;
}

static OrtStatus* create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info, void** kernel) {
  (void)op, (void)api, (void)info;
  *kernel = NULL;
  return NULL;
}

static void destroy(void* kernel) {
  (void)kernel;
}

static const char* name(const OrtCustomOp* op) {
  (void)op;
  return "Triple";
}

static const char* provider(const OrtCustomOp* op) {
  (void)op;
  return "CPUExecutionProvider";
}

static size_t one(const OrtCustomOp* op) {
  (void)op;
  return 1;
}

static ONNXTensorElementDataType floats(const OrtCustomOp* op, size_t index) {
  (void)op, (void)index;
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp* op, size_t index) {
  (void)op, (void)index;
  return INPUT_OUTPUT_REQUIRED;
}

static OrtMemType anywhere(const OrtCustomOp* op, size_t index) {
  (void)op, (void)index;
  return OrtMemTypeDefault;
}

static const OrtCustomOp triple = {.version = 16,
                                   .GetName = name,
                                   .GetExecutionProviderType = provider,
                                   .GetInputType = floats,
                                   .GetInputTypeCount = one,
                                   .GetOutputType = floats,
                                   .GetOutputTypeCount = one,
                                   .KernelDestroy = destroy,
                                   .GetInputCharacteristic = required,
                                   .GetOutputCharacteristic = required,
                                   .GetInputMemoryType = anywhere,
                                   .CreateKernelV2 = create,
                                   .KernelComputeV2 = compute};

__attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(  // NOLINT(readability-identifier-naming)
    OrtSessionOptions* options, const OrtApiBase* base) {
  ort = base->GetApi(triple.version);
  OrtCustomOpDomain* domain = NULL; /* never released: sessions refer to it */
  RETURN_IF_FAILED(ort->CreateCustomOpDomain("example", &domain));
  RETURN_IF_FAILED(ort->CustomOpDomain_Add(domain, &triple));
  return ort->AddCustomOpDomain(options, domain);
}
