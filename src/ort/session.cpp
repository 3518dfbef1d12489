#include "ort/session.hpp"

#include <array>
#include <utility>

#include "core/process.hpp"
#include "ort/element_types.hpp"
#include "ort/load_model.hpp"
#include "ort/region_operators.hpp"
#include "ort/rewrite_model.hpp"
#include "ort/runtime.hpp"
#include "ort/values.hpp"

namespace iw::ort {
namespace {

/// Stands for the data of an empty tensor, or of an input that nothing reads.
alignas(256) std::array<std::byte, 256> nothing{};

Owned<OrtRunOptions> make_run_options(bool wait) {
  OrtRunOptions* options = nullptr;
  check(api().CreateRunOptions(&options));
  Owned<OrtRunOptions> owner(options, api().ReleaseRunOptions);
  check(api().AddRunConfigEntry(options, "disable_synchronize_execution_providers", wait ? "0" : "1"));
  return owner;
}

void examine(const Port& port, Produced& produced) {
  if (port.takes_value()) {
    produced.shape = Shape(std::array<std::int64_t, 1>{0});
    return;
  }
  OrtValue* value = produced.value.get();
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api().GetTensorTypeAndShape(value, &info), INDWELL_ERROR_RUN_FAILED);
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api().ReleaseTensorTypeAndShapeInfo);
  std::size_t rank = 0;
  check(api().GetDimensionsCount(info, &rank));
  std::vector<std::int64_t> dimensions(rank);
  check(api().GetDimensions(info, dimensions.data(), rank));
  produced.shape = Shape(dimensions);
  produced.size = byte_size(port.type, dimensions);

  void* data = nullptr;
  check(api().GetTensorMutableData(value, &data));
  produced.data = static_cast<std::byte*>(data);
  const OrtMemoryInfo* place = nullptr;
  check(api().GetTensorMemoryInfo(value, &place));
  produced.on_device = is_device_memory(*place);
}

/// Each is switched off only where it can change a result, since it saves time elsewhere.
SessionOptions without_faulty_rewrites(SessionOptions options, const model::Survey& survey) {
  std::string names;
  // It has the pool skip the padding, where zeros should count.
  if (survey.operators.contains("Pad") && survey.operators.contains("MaxPool")) names += ";Pad_Fusion";
  // These fold a factor into weights, which can underflow or overflow in fp16.
  if (survey.has_fp16_convolution) names += ";ConvBNFusion;ConvMulFusion";
  if (survey.has_fp16_product) names += ";MatMul_BatchNormalization_Fusion";
  if (names.empty()) return options;
  std::string& disabled = options.config["optimization.disable_specified_optimizers"];
  disabled += names.substr(disabled.empty() ? 1 : 0);  // split at semicolons, though its header says commas
  return options;
}

/// Once it has changed the layout, ONNX Runtime lists only the nodes that it added. Replay must know of the others.
void add_unlisted_operators(const SessionOptions& options, const model::Survey& survey, ModelInfo& info) {
  const auto chosen = options.provider_options.find("prefer_nhwc");
  if (chosen == options.provider_options.end() ? options.nhwc != INDWELL_ON : chosen->second == "0") return;
  for (const auto& [name, count] : survey.operators) {
    const std::string type = name.substr(name.rfind(':') + 1);
    if (type != "Dropout" || survey.may_drop_out) info.operators.insert(type);
  }
}

/// A provider's compiled form of a model is read and written beside the model's file.
bool must_load_as_it_is(const model::Source& source, const SessionOptions& options) {
  const auto compiles = options.config.find("ep.context_enable");
  return source.survey().ort_format || source.survey().operators.contains("com.microsoft::EPContext") ||
         (compiles != options.config.end() && compiles->second == "1");
}

void refuse_cpu_nodes(const ModelInfo& info) {
  constexpr std::size_t kMostListed = 10;
  std::string list;
  for (std::size_t i = 0; i < std::min(info.cpu_nodes.size(), kMostListed); ++i) {
    list += format("{}{} '{}'", i > 0 ? ", " : "", info.cpu_nodes[i].operator_type, info.cpu_nodes[i].name);
  }
  fail(INDWELL_ERROR_CPU_NODES,
       "{} has {} compute node(s) that would run on the CPU: {}{}. Export it with operators and types that have CUDA "
       "kernels, or turn refuse_cpu_nodes off",
       info.label, info.cpu_nodes.size(), list, info.cpu_nodes.size() > kMostListed ? ", ..." : "");
}

}  // namespace

ValuePtr Produced::read_value() const {
  return from_native(value.get());
}

Session::Session(const model::Source& source, SessionOptions options, const Placement& placement,
                 std::vector<const Allocator*> allocators, const Variant& variant)
    : options_(without_faulty_rewrites(std::move(options), source.survey())),
      allocators_(std::move(allocators)),
      host_memory_(memory_info(HeapKind::kCpu, 0)),
      device_memory_(placement.context != nullptr ? memory_info(HeapKind::kCuda, placement.context->index())
                                                  : host_memory_),
      no_wait_(make_run_options(false)),
      wait_(make_run_options(true)),
      session_(nullptr, api().ReleaseSession) {
  environment();
  const DelaysExit busy;
  const LogScope logging(options_.log);
  const AllocatorScope allocating(allocators_);
  const Owned<OrtSessionOptions> native = make_session_options(options_, placement);
  const Partition* const partition = variant.regions != nullptr ? &variant.regions->partition() : nullptr;
  if (partition != nullptr) variant.regions->add_to(*native);
  const bool as_it_is = partition == nullptr && must_load_as_it_is(source, options_);
  const std::string rewritten = as_it_is ? "" : rewrite_model(source, partition);
  try {
    const Registration registration(allocators_, /*alone=*/options_.inter_op_threads > 1);
    session_.reset(create_session(environment(), *native, source, std::as_bytes(std::span(rewritten)),
                                  /*on_cpu=*/placement.context == nullptr));
  } catch (const Error& error) {
    rethrow_allocation_failure(error);
    throw;
  }
  info_ = read_model_info(*session_, source, placement.context != nullptr || variant.stands_in_for_gpu);
  if (placement.context != nullptr) add_unlisted_operators(options_, source.survey(), info_);
  restore_declared_shapes(info_.outputs, source);
  for (Port& input : info_.inputs) input.on_host = input.on_host || (variant.stands_in_for_gpu && !input.unread);
  if (partition != nullptr) {
    info_.fusion = partition->report;
    info_.fusion.active = true;
    for (std::size_t i = 0; i < partition->regions.size(); ++i) info_.operators.erase(region_operator(i));
    info_.operators.insert("Region");
  }
  if (options_.refuse_cpu_nodes && !info_.cpu_nodes.empty()) refuse_cpu_nodes(info_);
}

Session::~Session() {
  const LogScope logging(options_.log);
  try {
    const DelaysExit busy;
    session_.reset();
  } catch (const Error&) {
    static_cast<void>(session_.release());
  }
}

void Session::rethrow_allocation_failure(const Error& error) const {
  for (const Allocator* allocator : allocators_) allocator->rethrow_if_cause_of(error);
}

Owned<OrtValue> Session::wrap(const Port& port, std::byte* data, const Shape& shape) const {
  const std::uint64_t size = byte_size(port.type, shape.dimensions());
  // ONNX Runtime wants an unread input on the CPU, and would copy it there.
  const OrtMemoryInfo& place = port.on_host || port.unread ? host_memory_ : device_memory_;
  OrtValue* value = nullptr;
  check(api().CreateTensorWithDataAsOrtValue(&place, size == 0 || port.unread ? nothing.data() : data, size,
                                             shape.dimensions().data(), shape.rank(), to_accepted(port.type), &value),
        INDWELL_ERROR_UNSUPPORTED);
  return {value, api().ReleaseValue};
}

std::vector<Produced> Session::run(std::span<const Feed> feeds, std::span<const Fetch> fetches, bool clean_up) const {
  if (fetches.empty()) return {};
  const DelaysExit busy;
  const LogScope logging(options_.log);
  const AllocatorScope allocating(allocators_);
  try {
    return execute(feeds, fetches, clean_up);
  } catch (const Error& error) {
    rethrow_allocation_failure(error);
    throw;
  }
}

std::vector<Produced> Session::execute(std::span<const Feed> feeds, std::span<const Fetch> fetches,
                                       bool clean_up) const {
  const OrtApi& ort = api();
  OrtIoBinding* binding = nullptr;
  check(ort.CreateIoBinding(session_.get(), &binding));
  const Owned<OrtIoBinding> owner(binding, ort.ReleaseIoBinding);
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Port& port = info_.inputs[i];
    const Feed& feed = feeds[i];
    const auto value = feed.value != nullptr ? to_native(*feed.value, port.type) : wrap(port, feed.data, feed.shape);
    if (value) check(ort.BindInput(binding, port.name.c_str(), value.get()), INDWELL_ERROR_RUN_FAILED);
  }
  for (const Fetch& fetch : fetches) {
    const Port& port = info_.outputs[fetch.port];
    check(fetch.data != nullptr
              ? ort.BindOutput(binding, port.name.c_str(), wrap(port, fetch.data, fetch.shape).get())
              : ort.BindOutputToDevice(binding, port.name.c_str(), port.on_host ? &host_memory_ : &device_memory_));
  }
  check(ort.RunWithBinding(session_.get(), (clean_up ? wait_ : no_wait_).get(), binding), INDWELL_ERROR_RUN_FAILED);

  std::vector<Produced> produced(fetches.size());
  OrtAllocator* allocator = nullptr;
  check(ort.GetAllocatorWithDefaultOptions(&allocator));
  OrtValue** values = nullptr;
  std::size_t count = 0;
  check(ort.GetBoundOutputValues(binding, allocator, &values, &count));
  for (std::size_t i = 0; i < count; ++i) produced[i].value = {values[i], ort.ReleaseValue};
  allocator->Free(allocator, static_cast<void*>(values));
  for (std::size_t i = 0; i < count; ++i) examine(info_.outputs[fetches[i].port], produced[i]);
  return produced;
}

}  // namespace iw::ort
