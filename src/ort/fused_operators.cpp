#include "ort/fused_operators.hpp"

#include <exception>
#include <new>

#include "core/error.hpp"
#include "cuda/conv/schedule.hpp"
#include "fuse/rewrite.hpp"
#include "ort/runtime.hpp"

namespace iw::ort {
namespace {

namespace conv = cuda::conv;

constexpr std::uint32_t kOperatorVersion = 18;  // of OrtCustomOp: the oldest with all that is used here

template <typename Work>
OrtStatus* as_status(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  }
}

/// Workspace is freed with its work still queued. The next user of those bytes is later on the same stream.
class StreamQueue final : public conv::Queue {
 public:
  StreamQueue(const conv::Launcher& launcher, OrtAllocator& allocator, cuda::NativeStream stream)
      : launcher_(launcher), allocator_(allocator), stream_(stream) {}
  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;
  ~StreamQueue() override {
    for (void* block : blocks_) {
      if (block != nullptr) allocator_.Free(&allocator_, block);
    }
  }

  [[nodiscard]] const cuda::Capabilities& capabilities() const override { return launcher_.capabilities(); }

  void* workspace(std::size_t bytes) override {
    void*& block = blocks_.emplace_back();
    check(api().AllocatorAlloc(&allocator_, bytes, &block), INDWELL_ERROR_OUT_OF_MEMORY);
    if (block == nullptr) throw std::bad_alloc();
    return block;
  }

  void launch(conv::Kernel kernel, const cuda::LaunchShape& shape, const void* arguments) override {
    launcher_.launch(kernel, shape, arguments, stream_);
  }

 private:
  const conv::Launcher& launcher_;
  OrtAllocator& allocator_;
  cuda::NativeStream stream_;
  std::vector<void*> blocks_;
};

const OrtValue* input_of(const OrtKernelContext* context, std::size_t index) {
  const OrtValue* value = nullptr;
  check(api().KernelContext_GetInput(context, index, &value));
  return value;
}

void* data_of(const OrtValue* value) {
  void* data = nullptr;
  check(api().GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return data;
}

std::span<const std::int64_t> shape_of(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  const std::int64_t* dimensions = nullptr;
  std::size_t rank = 0;
  check(api().GetTensorElementTypeAndShapeDataReference(value, &type, &dimensions, &rank));
  return {dimensions, rank};
}

}  // namespace

class FusedOperators::Node {
 public:
  Node(const FusedOperators& owner, const OrtKernelInfo* info)
      : launcher_(*owner.launcher_), allocator_(nullptr, api().ReleaseAllocator) {
    std::int64_t index = 0;
    check(api().KernelInfoGetAttribute_int64(info, fuse::kLayerAttribute, &index));
    layer_ = &owner.layers_.at(index);
    OrtAllocator* allocator = nullptr;
    check(api().KernelInfoGetAllocator(info, OrtMemTypeDefault, &allocator));
    allocator_.reset(allocator);
  }

  void run(OrtKernelContext* context) const {
    std::vector<const void*> inputs;
    std::vector<conv::Size> sizes;
    for (const conv::Format& format : layer_->inputs) {
      const OrtValue* input = input_of(context, inputs.size() + 1);
      sizes.push_back(size_of(*layer_, format, shape_of(input)));
      inputs.push_back(data_of(input));
    }
    const conv::Dimensions dimensions = dimensions_of(*layer_, layer_->output, output_size(*layer_, sizes));
    OrtValue* output = nullptr;
    check(api().KernelContext_GetOutput(context, 0, dimensions.data(), dimensions.size(), &output));
    void* stream = nullptr;
    check(api().KernelContext_GetGPUComputeStream(context, &stream));
    StreamQueue queue(launcher_, *allocator_, static_cast<cuda::NativeStream>(stream));
    enqueue(*layer_, {inputs, sizes, data_of(input_of(context, 0)), data_of(output)}, queue);
  }

 private:
  const conv::Launcher& launcher_;
  const conv::Layer* layer_ = nullptr;
  Owned<OrtAllocator> allocator_;
};

FusedOperators::Operator FusedOperators::make_operator(bool half) const {
  static constexpr auto self = [](const OrtCustomOp* op) { return static_cast<const Operator*>(op); };
  static constexpr auto tensor_type = [](const OrtCustomOp* op) {
    return self(op)->half ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  };
  Operator made{{}, this, half};
  made.version = kOperatorVersion;
  made.GetName = [](const OrtCustomOp* op) { return self(op)->half ? fuse::kHalfOperator : fuse::kFloatOperator; };
  made.GetExecutionProviderType = [](const OrtCustomOp* op) { return self(op)->owner->provider_; };
  made.GetInputTypeCount = [](const OrtCustomOp*) -> std::size_t { return 2; };
  made.GetInputType = [](const OrtCustomOp* op, std::size_t index) {
    return index == 0 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 : tensor_type(op);
  };
  made.GetInputCharacteristic = [](const OrtCustomOp*, std::size_t index) {
    return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_VARIADIC;
  };
  made.GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
  made.GetVariadicInputMinArity = made.GetVariadicInputHomogeneity = [](const OrtCustomOp*) { return 1; };
  made.GetOutputTypeCount = [](const OrtCustomOp*) -> std::size_t { return 1; };
  made.GetOutputType = [](const OrtCustomOp* op, std::size_t) { return tensor_type(op); };
  made.GetOutputCharacteristic = [](const OrtCustomOp*, std::size_t) { return INPUT_OUTPUT_REQUIRED; };
  made.GetVariadicOutputMinArity = made.GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 1; };
  made.CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo* info, void** node) {
    return as_status([&] { *node = new Node(*self(op)->owner, info); });
  };
  made.KernelComputeV2 = [](void* node, OrtKernelContext* context) {
    return as_status([&] { static_cast<const Node*>(node)->run(context); });
  };
  made.KernelDestroy = [](void* node) { delete static_cast<Node*>(node); };
  return made;
}

FusedOperators::FusedOperators(std::vector<conv::Layer> layers, std::unique_ptr<conv::Launcher> launcher,
                               const char* provider)
    : layers_(std::move(layers)),
      launcher_(std::move(launcher)),
      provider_(provider),
      operators_{make_operator(false), make_operator(true)},
      domain_(nullptr, api().ReleaseCustomOpDomain) {
  OrtCustomOpDomain* domain = nullptr;
  check(api().CreateCustomOpDomain(fuse::kFusedDomain, &domain));
  domain_.reset(domain);
  for (const Operator& op : operators_) check(api().CustomOpDomain_Add(domain, &op));
}

void FusedOperators::add_to(OrtSessionOptions& options) const {
  check(api().AddCustomOpDomain(&options, domain_.get()));
}

}  // namespace iw::ort
