#include "run/ort_executor.hpp"

#include <chrono>
#include <utility>

#include "core/scope_exit.hpp"
#include "cuda/memory.hpp"
#include "cuda/pending_waits.hpp"
#include "ort/libraries.hpp"

namespace iw {
namespace {

// Twice what a capture of a large network costs.
constexpr std::chrono::milliseconds kSlowPlanning{20};

/// What cuBLAS has by default, so that it chooses the same kernels as in a plain run.
std::uint64_t cublas_workspace_size(const cuda::Context& context) {
  return (context.capabilities().compute_capability >= 90 ? 32 : 4) * kMiB;
}

}  // namespace

OrtExecutor::ProviderScope::ProviderScope(OrtExecutor& owner) noexcept
    : call(owner.device_.context(), owner.stream_->native(), owner.provider_objects_), owner_(owner) {
  owner_.device_heap_->set_caller(std::this_thread::get_id());
  owner_.pinned_heap_.set_caller(std::this_thread::get_id());
}

OrtExecutor::ProviderScope::~ProviderScope() {
  owner_.device_heap_->set_caller({});
  owner_.pinned_heap_.set_caller({});
}

OrtExecutor::ProviderRun::ProviderRun(OrtExecutor& owner, ScratchSet::Lease& lease)
    : ProviderScope(owner), lease_(lease) {
  call.running = true;
  owner.device_heap_->begin_run(lease.region());
}

OrtExecutor::ProviderRun::~ProviderRun() {
  if (!finished_) finish();
}

bool OrtExecutor::ProviderRun::finish() {
  finished_ = true;
  const DeviceHeap::Changes changes = owner_.device_heap_->end_run();
  if (changes.kept) {  // every graph of the region was laid out without those blocks, and would write over them
    lease_.make_private(owner_.counters_);
    owner_.device_.memory().graphs().evict_if(
        [this](const CachedGraph& graph) { return graph.region == &lease_.region(); });
  }
  if (changes.dropped) owner_.evict_own_graphs();
  return changes.kept || changes.dropped;
}

OrtExecutor::OrtExecutor(Device& device, BlockPool& weights, RunCounters& counters, const model::Source& source,
                         const ort::SessionOptions& options, ort::Partition partition)
    : device_(device),
      counters_(counters),
      redirected_(!options.plugin && ort::install_redirects()),
      pinned_heap_(device.memory().kernel_staging()),
      pinned_allocator_(ort::HeapKind::kCudaPinned, device.context()->index(), pinned_heap_) {
  const cuda::ContextPtr& context = device.context();
  // As a plugin too, it needs its libraries, and would leave an adopted context.
  if (options.plugin && ort::is_cuda_provider(options.plugin.library)) ort::install_redirects();
  if (!redirected_ && !options.plugin && !context->is_primary()) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "this build of ONNX Runtime's CUDA provider links the CUDA runtime statically, so it cannot be kept inside "
         "any context but the primary one. Use that one, or another build (for Windows, version 1.26)");
  }
  const cuda::ContextScope scope(context.get());
  scope.check();
  const cuda::BlockingSection blocking(context.get(), "load a model");
  stream_.emplace(context, false);
  stream_id_ = cuda::stream_id(stream_->native());
  device_heap_.emplace(weights, stream_->native());
  device_allocator_.emplace(ort::HeapKind::kCuda, context->index(), *device_heap_);
  if (!partition.regions.empty())
    regions_.emplace(device, weights, *device_heap_, stream_->native(), std::move(partition));

  device.memory().with_room([&] {
    const std::lock_guard alone(ort::lifecycle_mutex());
    const ProviderScope provider(*this);
    try {
      model_.emplace(source, options, ort::Placement{context.get(), stream_->native(), device.plain_allocation()},
                     std::vector<const ort::Allocator*>{&*device_allocator_, &pinned_allocator_},
                     ort::Variant{.regions = regions_ ? &regions_->operators() : nullptr});
      cuda::synchronize(stream_->native());
    } catch (const Error&) {
      model_.reset();
      provider_objects_ = {};
      cuda::check_not_lost(stream_->native());
      throw;
    }
  });
  pinned_heap_.settle(nullptr);
  for (const NodeName& node : info().cpu_nodes) cpu_operators_.insert(node.operator_type);
}

OrtExecutor::~OrtExecutor() {
  const cuda::ContextScope scope(device_.context().get());
  const std::lock_guard alone(ort::lifecycle_mutex());
  const ProviderScope provider(*this);
  device_.memory().scratch().end_session(counters_, [this] { model_.reset(); });
}

std::string OrtExecutor::obstacle() const {
  if (info().has_value_ports) return "the model has strings, sequences, maps or optional values";
  return model_->options().plugin ? "graphs are left to the plugin provider" : judge_model(info().operators);
}

std::string OrtExecutor::run(const Turn& turn, const Delivery& delivery) {
  if (graphs_fragile_ && last_planned_ != &turn.plan) evict_own_graphs();
  Traffic& traffic = turn.operation.traffic();
  ProviderRun provider(*this, turn.lease);
  // Outputs are made in scratch, where their true shapes can be checked before anything is written to the caller.
  const std::vector<ort::Produced> produced = call_model(turn, provider.call);
  // Without the redirects nothing is seen, so the operators must tell.
  const bool unseen = !redirected_ && (sizes_by_data(info().operators) != nullptr || !cpu_operators_.empty());
  RunFacts facts{.read_back = provider.call.read_back || unseen};
  if (facts.read_back) traffic.note_wait("the model reads values from the device");
  if (provider.call.freed) traffic.note_wait("an operator freed memory of its own");
  if (regions_ && regions_->notes().wait_reason != nullptr) traffic.note_wait(regions_->notes().wait_reason);

  std::vector<Made> made;
  for (const ort::Produced& each : produced) {
    if (!each.on_device) facts.output_on_host = info().outputs[turn.fetches[made.size()].port].name;
    made.push_back({{nullptr, each.data, each.size, each.on_device ? Space::kDevice : Space::kPageable}, each.shape});
  }
  if (info().has_value_ports) traffic.note_wait("the model has strings, sequences, maps or optional values");
  if (info().has_value_ports || (facts.read_back && !facts.output_on_host.empty()))
    cuda::synchronize(stream_->native());
  for (std::size_t i = 0; i < made.size(); ++i) {
    if (info().outputs[turn.fetches[i].port].takes_value()) made[i].value = produced[i].read_value();
  }
  delivery.take(made);
  has_run_ = true;
  facts.host_input_bytes = host_input_bytes(info().inputs, turn.feeds);
  if (regions_ && !regions_->notes().obstacle.empty()) return regions_->notes().obstacle;
  return judge_run(facts, info().operators, cpu_operators_);
}

std::vector<ort::Produced> OrtExecutor::run_model(const Turn& turn, bool clean_up) {
  if (regions_) regions_->begin(turn.lease.region());
  try {
    return model_->run(turn.feeds, turn.fetches, clean_up);
  } catch (const Error& error) {
    if (regions_ && regions_->notes().failure && error.code() != INDWELL_ERROR_OUT_OF_MEMORY)
      throw Error(*regions_->notes().failure);
    throw;
  }
}

std::vector<ort::Produced> OrtExecutor::call_model(const Turn& turn, ort::ProviderCall& call) {
  Operation& operation = turn.operation;
  const bool clean_up = pinned_heap_.take_clean_up_turn();
  call.skip_idle_waits = clean_up && !reads_back_;
  if (clean_up && !redirected_) operation.traffic().note_wait("ONNX Runtime freed its pinned memory");

  operation.note_work();
  cuda::wait_for(call.stream, stream_id_, operation.mark());
  const ScopeExit rejoin([&] {
    try {
      cuda::wait_for(operation.native(), operation.id(),
                     cuda::record_fence(device_.context(), call.stream, stream_id_));
    } catch (const Error&) {  // the context is lost, which the next call reports
    }
    operation.note_work();
  });

  const bool plans_anew = std::exchange(last_planned_, nullptr) != &turn.plan;
  const auto start = std::chrono::steady_clock::now();
  try {
    std::vector<ort::Produced> produced = run_model(turn, clean_up);
    if (plans_anew) turn.plan.slow_to_plan = std::chrono::steady_clock::now() - start > kSlowPlanning;
    last_planned_ = &turn.plan;
    // A first run may wait for reasons of its own, such as to load a kernel.
    reads_back_ = reads_back_ || (call.read_back && has_run_);
    return produced;
  } catch (const Error&) {
    cuda::check_not_lost(call.stream);
    throw;
  }
}

std::string OrtExecutor::record(const Turn& turn, CapturedGraph& graph) {
  try {
    const bool had_workspace = needs_cublas_workspace_;
    std::string unsafe = capture(turn, graph);
    return needs_cublas_workspace_ == had_workspace ? unsafe : capture(turn, graph);
  } catch (const Error&) {
    ort::clear_provider_error();
    cuda::check_not_lost(stream_->native());
    throw;
  }
}

std::string OrtExecutor::capture(const Turn& turn, CapturedGraph& graph) {
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> constants;
  bool out_of_room = false;
  ProviderRun provider(*this, turn.lease);
  if (needs_cublas_workspace_) {
    const std::uint64_t size = cublas_workspace_size(*provider.call.context);
    provider.call.set_cublas_workspace({turn.slots.allocate(size), size});
  }
  provider.call.keep_bytes = [&](const void* bytes, std::size_t size) -> const void* {
    try {
      const auto* const first = static_cast<const std::byte*>(bytes);
      return constants
          .emplace_back(graph.constants.emplace_back(graph.constants_pool.allocate(size)).data,
                        std::vector(first, first + size))
          .first;
    } catch (const Error&) {
      out_of_room = true;
      return nullptr;
    }
  };
  cuda::Capture recording(provider.call.stream);
  {
    const std::vector<ort::Produced> produced = run_model(turn, false);
    for (std::size_t i = 0; i < produced.size(); ++i) {
      const Fetch& fetch = turn.fetches[i];
      if (!(produced[i].shape == fetch.shape)) return "an output's shape changes from run to run";
      if (produced[i].data != fetch.data)
        cuda::copy(fetch.data, produced[i].data, produced[i].size, provider.call.stream);
    }
  }
  if (out_of_room) fail(INDWELL_ERROR_OUT_OF_MEMORY, "there is no room for a graph's constants");
  if (!recording.end()) fail(INDWELL_ERROR_DRIVER, "the capture was invalidated");
  const bool kept_memory = provider.finish() || provider.call.allocated;
  const GraphContents contents = recording.contents();
  // Most models never make cuBLAS want a workspace, so it is set aside only once one has.
  if (contents.allocations > 0) needs_cublas_workspace_ = true;
  if (std::string unsafe = judge_capture(contents, kept_memory); !unsafe.empty()) return unsafe;

  // With no plan seen, cuDNN was reached past the redirects.
  const bool plans_unseen = provider.call.plans.empty() && runs_cudnn_plans(info().operators);
  graphs_fragile_ = graphs_fragile_ || !redirected_ || plans_unseen;
  graph.holds = std::move(provider.call.plans);
  for (void* block : provider_objects_.blocks) graph.holds.push_back(ort::hold(block));
  graph.nodes = contents.nodes;
  graph.has_transfers = contents.transfers > 0;
  graph.executable = recording.instantiate(device_.context());
  const Traffic callers_traffic = turn.operation.traffic();
  for (auto& [kept, values] : constants) {
    turn.operation.copy({nullptr, kept, values.size(), Space::kDevice},
                        {nullptr, values.data(), values.size(), Space::kPageable});
  }
  turn.operation.traffic().uploaded = callers_traffic.uploaded;
  return {};
}

std::string OrtExecutor::profile(const Turn& /*turn*/) {
  fail(INDWELL_ERROR_UNSUPPORTED,
       "only the engine profiles, and ONNX Runtime runs this model. Load it with the executor 'engine' to see what "
       "stands in the way");
}

void OrtExecutor::end_turn(const Operation& operation, const ScratchRegion& region, const FencePtr& fence) noexcept {
  if (regions_) regions_->assign_faults(region, operation.id());
  pinned_heap_.settle(fence);
}

void OrtExecutor::evict_own_graphs() {
  device_.memory().graphs().evict_if([this](const CachedGraph& graph) { return graph.owner == &counters_; });
}

}  // namespace iw
