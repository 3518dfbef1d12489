#include "run/gpu_session.hpp"

#include <utility>

#include "core/process.hpp"
#include "core/scope_exit.hpp"
#include "cuda/pending_waits.hpp"
#include "run/gpu_run.hpp"

namespace iw {
namespace {

constexpr std::size_t kMostPlans = 2048;

/// Brings the inputs that are read on the CPU into pageable memory, which `copies` owns.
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

GpuSession::GpuSession(DevicePtr device, ort::SessionOptions options, const MakeExecutor& make)
    : Session(std::move(device)),
      options_(std::move(options)),
      executor_(make(*weights_, counters_, options_)),
      obstacle_(executor_->obstacle()),
      plans_(device_->memory().graphs(), kMostPlans) {
  if (options_.graphs == INDWELL_GRAPHS_OFF && !options_.plugin && !info().has_value_ports)
    obstacle_ = "graphs are turned off";
  if (options_.graphs == INDWELL_GRAPHS_REQUIRED && !obstacle_.empty())
    fail(INDWELL_ERROR_GRAPH_REQUIRED, "graphs are required, but {}", obstacle_);
}

GpuSession::~GpuSession() {
  const cuda::ContextScope scope(device_->context().get());
  device_->memory().graphs().forget(counters_);
  executor_.reset();
}

FencePtr GpuSession::last_run() const noexcept {
  const std::lock_guard lock(mutex_);
  return last_run_;
}

PrecisionReport GpuSession::precision() const {
  if (options_.precision == INDWELL_PRECISION_MODEL) return Session::precision();
  const std::lock_guard lock(mutex_);
  return executor_->precision().value_or(Session::precision());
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

std::vector<std::vector<std::byte>> GpuSession::prepare(Operation& operation, Request& request) const {
  for (const BoundInput& input : request.inputs) operation.use(input.memory);
  for (const BoundOutput& output : request.outputs) operation.use(output.memory);
  std::vector<std::vector<std::byte>> host_copies;
  bring_to_host(operation, request, info().inputs, host_copies);
  if (operation.blocking()) {  // on the host, so that the device's own stream never stalls behind one of the caller's
    if (const FencePtr last = last_run(); !precedes(last, operation.id())) last->wait();
  }
  return host_copies;
}

std::string GpuSession::profile(Operation& operation, Request& request) {
  const auto host_copies = prepare(operation, request);
  const cuda::BlockingSection blocking(device_->context().get(), "profile a model");
  return device_->memory().with_room([&] {
    const std::lock_guard lock(mutex_);
    ScratchSet::Lease lease = lease_scratch(operation);
    std::vector<Buffer> targets;
    return GpuRun(*this, operation, request, lease, targets, false).profile();
  });
}

std::vector<CacheGrowth> GpuSession::growths(const Request& request) {
  // The other modes promise a replay of each shape that was warmed up.
  if (options_.graphs != INDWELL_GRAPHS_AUTO && options_.graphs != INDWELL_GRAPHS_OFF) return {};
  std::vector<Feed> feeds;
  feeds.reserve(request.inputs.size());
  for (const BoundInput& input : request.inputs) {
    if (info().inputs[feeds.size()].on_host && (input.blank || input.memory.space != Space::kPageable)) return {};
    feeds.push_back({input.memory.data, input.shape, nullptr, input.room});
  }
  const std::lock_guard lock(mutex_);
  return executor_->growths(feeds);
}

Outcome GpuSession::run(Operation& operation, Request& request) {
  const auto host_copies = prepare(operation, request);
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
    if (!graph || graph->evicted || graph->region != &lease.region() || graph->revision != executor_->revision())
      return false;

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
  std::unique_lock<std::shared_mutex> alone;
  if (!has_run_ || request.warm_up) {
    blocking.emplace(device_->context().get(), "run a model for the first time, or warm it up");
    if (std::shared_mutex* const lifecycle = executor_->lifecycle()) alone = std::unique_lock(*lifecycle);
  }
  const std::lock_guard lock(mutex_);
  ScratchSet::Lease lease = lease_scratch(operation);
  const Outcome outcome = GpuRun(*this, operation, request, lease, targets, alone.owns_lock()).execute();
  if (!has_run_ && !has_run_.exchange(true)) watch_for_exit();
  return outcome;
}

}  // namespace iw
