#include "ort/region_operators.hpp"

#include "ort/element_types.hpp"
#include "ort/rewrite_model.hpp"
#include "ort/runtime.hpp"

namespace iw::ort {
namespace {

constexpr std::uint32_t kOperatorVersion = 16;  // of OrtCustomOp: the oldest with all that is used here

std::byte* data_of(const OrtValue* value) {
  void* data = nullptr;
  check(api().GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return static_cast<std::byte*>(data);
}

}  // namespace

RegionOperators::Operator::Operator(const RegionOperators& all, std::size_t region)
    : OrtCustomOp{},
      owner(all),
      index(region),
      name(region_operator(region)),
      graph(all.partition_.regions[region]->proto().graph) {
  static constexpr auto self = [](const OrtCustomOp* op) { return static_cast<const Operator*>(op); };
  version = kOperatorVersion;
  GetName = [](const OrtCustomOp* op) { return self(op)->name.c_str(); };
  GetExecutionProviderType = [](const OrtCustomOp*) { return "CUDAExecutionProvider"; };
  GetInputTypeCount = [](const OrtCustomOp* op) { return self(op)->graph.inputs.size(); };
  GetOutputTypeCount = [](const OrtCustomOp* op) { return self(op)->graph.outputs.size(); };
  GetInputType = [](const OrtCustomOp* op, std::size_t i) { return to_accepted(self(op)->graph.inputs[i].type); };
  GetOutputType = [](const OrtCustomOp* op, std::size_t i) { return to_accepted(self(op)->graph.outputs[i].type); };
  GetInputCharacteristic =
      GetOutputCharacteristic = [](const OrtCustomOp*, std::size_t) { return INPUT_OUTPUT_REQUIRED; };
  GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
  CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo*, void** kernel) -> OrtStatus* {
    *kernel = const_cast<Operator*>(self(op));
    return nullptr;
  };
  KernelComputeV2 = [](void* kernel, OrtKernelContext* context) -> OrtStatus* {
    try {
      static_cast<const Operator*>(kernel)->compute(context);
      return nullptr;
    } catch (const std::exception& error) {
      return api().CreateStatus(ORT_FAIL, error.what());
    }
  };
  KernelDestroy = [](void*) {};
}

void RegionOperators::Operator::compute(OrtKernelContext* context) const {
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const OrtValue* value = nullptr;
    check(api().KernelContext_GetInput(context, i, &value));
    ONNXTensorElementDataType type{};
    const std::int64_t* dimensions = nullptr;
    std::size_t rank = 0;
    check(api().GetTensorElementTypeAndShapeDataReference(value, &type, &dimensions, &rank));
    feeds.push_back({data_of(value), Shape(std::span(dimensions, rank))});
  }
  owner.compute_(index, feeds, [&](const Fetch& fetch) {
    OrtValue* value = nullptr;
    check(api().KernelContext_GetOutput(context, fetch.port, fetch.shape.dimensions().data(), fetch.shape.rank(),
                                        &value));
    return data_of(value);
  });
}

RegionOperators::RegionOperators(Partition partition, Compute compute)
    : partition_(std::move(partition)), compute_(std::move(compute)), domain_(nullptr, api().ReleaseCustomOpDomain) {
  OrtCustomOpDomain* domain = nullptr;
  check(api().CreateCustomOpDomain(kRegionDomain, &domain));
  domain_.reset(domain);
  for (std::size_t i = 0; i < partition_.regions.size(); ++i)
    check(api().CustomOpDomain_Add(domain, &operators_.emplace_back(*this, i)));
}

void RegionOperators::add_to(OrtSessionOptions& options) const {
  check(api().AddCustomOpDomain(&options, domain_.get()));
}

}  // namespace iw::ort
