#include "run/gpu_session.hpp"

#include <utility>

#include "core/process.hpp"
#include "core/replay_safety.hpp"
#include "core/scope_exit.hpp"
#include "cuda/pending_waits.hpp"
#include "run/gpu_run.hpp"

namespace iw {
namespace {

constexpr std::size_t kMostPlans = 2048;

/// Brings the inputs that ONNX Runtime reads on the CPU into pageable memory, which `copies` owns.
void bring_to_host(Operation& operation, Request& request, const std::vector<Port>& ports,
                   std::vector<std::vector<std::byte>>& copies) {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    BoundInput& input = request.inputs[i];
    if (!ports[i].on_host) continue;
    const bool aligned = reinterpret_cast<std::uintptr_t>(input.memory.data) % sizeof(std::uint64_t) == 0;
    if (!input.blank && input.memory.space == Space::kPageable && aligned) continue;
    // Keeps the storage, so that its release callback cannot run under our locks.
    const Buffer copy{input.memory.storage, copies.emplace_back(input.memory.size).data(), input.memory.size,
                      Space::kPageable};
    if (!input.blank) {
      if (input.memory.space != Space::kPageable)
        operation.traffic().note_wait("an input that is read on the CPU was not in host memory");
      operation.copy(copy, input.memory);
    }
    input.memory = copy;
    input.blank = false;
  }
}

}  // namespace

GpuSession::ProviderScope::ProviderScope(GpuSession& session) noexcept
    : call(session.device_->context(), session.stream_->native(), session.provider_objects_), session_(session) {
  session_.device_heap_->set_caller(std::this_thread::get_id());
  session_.pinned_heap_.set_caller(std::this_thread::get_id());
}

GpuSession::ProviderScope::~ProviderScope() {
  session_.device_heap_->set_caller({});
  session_.pinned_heap_.set_caller({});
}

GpuSession::GpuSession(DevicePtr device, const model::Source& source, const ort::SessionOptions& options)
    : Session(std::move(device)),
      redirected_(!options.plugin && ort::install_redirects()),
      pinned_heap_(device_->memory().kernel_staging()),
      pinned_allocator_(ort::HeapKind::kCudaPinned, device_->context()->index(), pinned_heap_),
      plans_(device_->memory().graphs(), kMostPlans) {
  const cuda::ContextPtr& context = device_->context();
  if (!redirected_ && !options.plugin && !context->is_primary()) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "this build of ONNX Runtime's CUDA provider links the CUDA runtime statically, so it cannot be kept inside "
         "any context but the primary one. Use that one, or another build (for Windows, version 1.26)");
  }
  const cuda::ContextScope scope(context.get());
  const cuda::BlockingSection blocking(context.get(), "load a model");
  stream_.emplace(context, false);
  stream_id_ = cuda::stream_id(stream_->native());
  device_heap_.emplace(*weights_, stream_->native());
  device_allocator_.emplace(ort::HeapKind::kCuda, context->index(), *device_heap_);

  device_->memory().with_room([&] {
    const std::lock_guard alone(ort::lifecycle_mutex());
    const ProviderScope provider(*this);
    try {
      model_.emplace(source, options, ort::Placement{context.get(), stream_->native(), device_->plain_allocation()},
                     std::vector<const ort::Allocator*>{&*device_allocator_, &pinned_allocator_});
      cuda::synchronize(stream_->native());
      obstacle_ = options.graphs == INDWELL_GRAPHS_OFF ? "graphs are turned off" : judge_model(info().operators);
      if (options.plugin) obstacle_ = "graphs are left to the plugin provider";
      if (info().has_value_ports) obstacle_ = "the model has strings, sequences, maps or optional values";
      if (options.graphs == INDWELL_GRAPHS_REQUIRED && !obstacle_.empty())
        fail(INDWELL_ERROR_GRAPH_REQUIRED, "graphs are required, but {}", obstacle_);
    } catch (const Error&) {
      model_.reset();
      provider_objects_ = {};
      cuda::check_not_lost(stream_->native());
      throw;
    }
  });
  pinned_heap_.settle(nullptr);
  for (const ort::NodeName& node : info().cpu_nodes) cpu_operators_.insert(node.operator_type);
}

GpuSession::~GpuSession() {
  const cuda::ContextScope scope(device_->context().get());
  DeviceMemory& memory = device_->memory();
  memory.graphs().forget(counters_);
  const std::lock_guard alone(ort::lifecycle_mutex());
  const ProviderScope provider(*this);
  memory.scratch().end_session(counters_, [this] { model_.reset(); });
}

FencePtr GpuSession::last_run() const noexcept {
  const std::lock_guard lock(mutex_);
  return last_run_;
}

void GpuSession::rehearse() {
  Request request(info().inputs, info().outputs);
  request.warm_up = true;
  for (std::size_t i = 0; i < info().inputs.size(); ++i) {
    const Port& port = info().inputs[i];
    request.add_input(i, {{nullptr, nullptr, byte_size(port.type, port.shape)}, port.type, Shape(port.shape)}, true);
  }
  for (std::size_t i = 0; i < info().outputs.size(); ++i) request.add_output(i, INDWELL_PLACE_POOLED, {});

  Operation operation(device_, nullptr, Operation::Kind::kRun);
  rehearsing_ = true;
  const ScopeExit finish([&] {
    rehearsing_ = false;
    wait_until([this] { return precedes(last_run_, kNoStream); }, 60'000);  // a failed session is unloaded at once
  });
  run(operation, request);
  operation.finish();
}

Outcome GpuSession::run(Operation& operation, Request& request) {
  for (const BoundInput& input : request.inputs) operation.use(input.memory);
  for (const BoundOutput& output : request.outputs) operation.use(output.memory);
  std::vector<std::vector<std::byte>> host_copies;
  bring_to_host(operation, request, info().inputs, host_copies);
  if (operation.blocking()) {  // on the host, so that the device's own stream never stalls behind one of the caller's
    if (const FencePtr last = last_run(); !precedes(last, operation.id())) last->wait();
  }

  std::vector<Buffer> targets;
  const Outcome outcome = device_->memory().with_room([&] { return run_locked(operation, request, targets); });
  // Waits come last, with no lock held.
  for (std::size_t i = 0; i < targets.size(); ++i) {
    BoundOutput& output = request.outputs[i];
    if (output.place == INDWELL_PLACE_POOLED) {
      output.memory = std::move(targets[i]);
    } else if (output.memory.space == Space::kPageable) {
      operation.copy(output.memory, targets[i]);
    }
  }
  return outcome;
}

ScratchSet::Lease GpuSession::lease_scratch(const Operation& operation) {
  return device_->memory().scratch().lease(
      {operation.id(), operation.stream_life(), &counters_, last_region_, last_run_.get()});
}

bool GpuSession::repeat(Operation& operation, std::string_view fingerprint, const Repeated& on_output) {
  return device_->memory().with_room([&] {
    const std::lock_guard lock(mutex_);
    if (fingerprint != last_replay_.fingerprint) return false;
    ScratchSet::Lease lease = lease_scratch(operation);
    auto graph = last_replay_.graph.lock();
    if (!graph || graph->evicted || graph->region != &lease.region()) return false;

    // The graph holds every address itself, so the run has nothing to copy.
    static const std::vector<Port> kNoPorts;
    Request nothing(kNoPorts, kNoPorts);
    std::vector<Buffer> no_targets;
    GpuRun run(*this, operation, nothing, lease, no_targets, false);
    run.replay(*last_replay_.plan, std::move(graph));
    for (std::size_t i = 0; i < last_replay_.output_ports.size(); ++i) {
      on_output(i, last_replay_.output_ports[i], last_replay_.plan->output_shapes[i]);
    }
    return true;
  });
}

Outcome GpuSession::run_locked(Operation& operation, Request& request, std::vector<Buffer>& targets) {
  std::optional<cuda::BlockingSection> blocking;
  std::unique_lock alone(ort::lifecycle_mutex(), std::defer_lock);
  if (!has_run_ || request.warm_up) {
    blocking.emplace(device_->context().get(), "run a model for the first time, or warm it up");
    alone.lock();
  }
  const std::lock_guard lock(mutex_);
  ScratchSet::Lease lease = lease_scratch(operation);
  const Outcome outcome = GpuRun(*this, operation, request, lease, targets, alone.owns_lock()).execute();
  if (!has_run_ && !has_run_.exchange(true)) watch_for_exit();
  return outcome;
}

}  // namespace iw
