#include "run/gpu_run.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/scope_exit.hpp"
#include "cuda/memory.hpp"
#include "cuda/pending_waits.hpp"

namespace iw {
namespace {

// Some of ONNX Runtime's kernels load four 8-byte elements at once without checking the address.
constexpr std::uintptr_t kKernelAlignment = 32;
// Twice what a capture of a large network costs.
constexpr std::chrono::milliseconds kSlowPlanning{20};

bool usable_in_place(const Buffer& memory) {
  return memory.space == Space::kDevice && memory.size > 0 &&
         reinterpret_cast<std::uintptr_t>(memory.data) % kKernelAlignment == 0;
}

Buffer on_device(std::byte* data, std::uint64_t size) {
  return {nullptr, data, size, Space::kDevice};
}

template <typename T>
void append(std::string& key, const T* values, std::size_t count) {
  if (count > 0) key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

}  // namespace

GpuRun::Slots::~Slots() {
  for (const std::byte* block : blocks_) region_.free(block);
}

GpuRun::ProviderRun::ProviderRun(GpuRun& run) : ProviderScope(run.session_), run_(run) {
  call.running = true;
  run.session_.device_heap_->begin_run(run.region_);
}

GpuRun::ProviderRun::~ProviderRun() {
  if (!finished_) finish();
}

bool GpuRun::ProviderRun::finish() {
  finished_ = true;
  GpuSession& session = run_.session_;
  run_.extent_ = std::max(run_.extent_, run_.region_.extent());
  const DeviceHeap::Changes changes = session.device_heap_->end_run();
  if (changes.kept) {  // every graph of the region was laid out without those blocks, and would write over them
    run_.lease_.make_private(session.counters_);
    session.device_->memory().graphs().evict_if(
        [this](const CachedGraph& graph) { return graph.region == &run_.region_; });
  }
  if (changes.dropped) run_.evict_own_graphs();
  return changes.kept || changes.dropped;
}

GpuRun::GpuRun(GpuSession& session, Operation& operation, Request& request, ScratchSet::Lease& lease,
               std::vector<Buffer>& targets, bool holds_lifecycle)
    : session_(session),
      operation_(operation),
      request_(request),
      lease_(lease),
      region_(lease.region()),
      targets_(targets),
      holds_lifecycle_(holds_lifecycle) {
  session_.last_region_ = &region_;
  targets_.clear();
  operation_.drop_temporaries();
  cuda::wait_for(operation_.native(), operation_.id(), session_.last_run_);
  if (region_.last_use() != session_.last_run_)
    cuda::wait_for(operation_.native(), operation_.id(), region_.last_use());
}

GpuRun::~GpuRun() {
  try {
    operation_.note_work();
    session_.last_run_ = operation_.mark();
  } catch (const Error&) {  // the context is lost, and no work will run
  }
  for (const auto& graph : used_graphs_) graph->last_use = session_.last_run_;
  session_.pinned_heap_.settle(session_.last_run_);
  session_.note_scratch(extent_);
  region_.finish_run(session_.last_run_, extent_);
}

const std::string& GpuRun::make_key() {
  std::string& key = session_.key_;
  key.clear();
  std::uint64_t keyed_bytes = 0;
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const BoundInput& input = request_.inputs[i];
    key.push_back(static_cast<char>(input.shape.rank()));
    append(key, input.shape.dimensions().data(), input.shape.rank());
    // What is read on the CPU ends up in kernels' arguments. Past the limit the run is not captured.
    if (!session_.info().inputs[i].on_host) continue;
    keyed_bytes += input.memory.size;
    if (keyed_bytes <= kMostKeyedBytes) append(key, input.memory.data, input.memory.size);
  }
  for (const BoundOutput& output : request_.outputs) append(key, &output.port, 1);
  return key;
}

bool GpuRun::is_on_device(std::size_t input) const {
  const Port& port = session_.info().inputs[input];
  return !port.on_host && !port.unread && request_.inputs[input].memory.size > 0;
}

const Port& GpuRun::port_of(std::size_t output) const {
  return session_.info().outputs[request_.outputs[output].port];
}

std::uint64_t GpuRun::size_of(std::size_t output) const {
  return byte_size(port_of(output).type, request_.outputs[output].shape.dimensions());
}

void GpuRun::choose_targets(const std::vector<Shape>& shapes) {
  targets_.resize(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    BoundOutput& output = request_.outputs[i];
    const std::uint64_t size = request_.check_fit(output, shapes[i]);
    output.shape = shapes[i];
    if (output.place != INDWELL_PLACE_POOLED && output.memory.space != Space::kPageable) {
      targets_[i] = output.memory.slice(0, size);
    } else if (output.place == INDWELL_PLACE_POOLED && output.memory.storage && output.memory.size == size) {
      targets_[i] = output.memory;
    } else if (!request_.warm_up && (!targets_[i].storage || targets_[i].size != size)) {
      targets_[i] = operation_.allocate(size);
    }
  }
}

Addresses GpuRun::own_addresses() const {
  Addresses addresses;
  addresses.reserve(request_.inputs.size() + targets_.size());
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const Buffer& memory = request_.inputs[i].memory;
    addresses.push_back(is_on_device(i) && usable_in_place(memory) ? memory.data : nullptr);
  }
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    addresses.push_back(!port_of(i).wired_to && usable_in_place(targets_[i]) ? targets_[i].data : nullptr);
  }
  return addresses;
}

void GpuRun::copy_wired_outputs() {
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (const auto& input = port_of(i).wired_to) operation_.copy(targets_[i], request_.inputs[*input].memory);
  }
}

std::shared_ptr<CapturedGraph> GpuRun::find_graph(const ReplayPlan& plan, const Addresses& addresses) {
  auto graph = std::static_pointer_cast<CapturedGraph>(plan.find(region_, addresses));
  const auto replaced = [](const auto& held) { return cuda::allocation_id(held.first) != held.second; };
  if (!graph || std::ranges::none_of(graph->allocations, replaced)) return graph;
  session_.device_->memory().graphs().evict_if([&graph](const CachedGraph& other) { return &other == graph.get(); });
  return nullptr;
}

Outcome GpuRun::execute() {
  ReplayPlan& plan = session_.plans_.get(make_key());
  bool addresses_recur = false;
  if (!plan.output_shapes.empty() && !request_.warm_up) {
    choose_targets(plan.output_shapes);
    const Addresses addresses = own_addresses();
    if (auto graph = find_graph(plan, addresses)) return replay(plan, std::move(graph));

    addresses_recur = plan.note_addresses(addresses);
    // A graph on these very addresses saves the copies, but is worth a plain run only where that plans nothing.
    const bool worth_capturing = addresses_recur && session_.model_->options().graphs == INDWELL_GRAPHS_AUTO &&
                                 plan.refusal == nullptr && (!plan.slow_to_plan || session_.last_planned_ == &plan) &&
                                 !cuda::wait_is_pending(*session_.device_->context());
    auto via_slots = find_graph(plan, Addresses(addresses.size()));
    if (via_slots && !worth_capturing) return replay(plan, std::move(via_slots));
  }

  const cuda::BlockingSection blocking(session_.device_->context().get(), "run a shape that has no graph yet");
  const bool shapes_known = !plan.output_shapes.empty();
  const RunFacts facts = run_plainly(plan);
  if (!shapes_known) addresses_recur = plan.note_addresses(own_addresses());
  const Outcome outcome = capture_after(plan, facts, addresses_recur);
  if (request_.warm_up) targets_.clear();
  return outcome;
}

Outcome GpuRun::replay(ReplayPlan& plan, std::shared_ptr<CapturedGraph> graph) {
  extent_ = graph->extent;
  const std::uint64_t copied_before = operation_.traffic().copied;
  const std::size_t inputs = request_.inputs.size();
  for (std::size_t i = 0; i < inputs; ++i) {
    const Buffer& memory = request_.inputs[i].memory;
    if (graph->slots[i] != nullptr) operation_.copy(on_device(graph->slots[i], memory.size), memory);
  }
  graph->executable->launch(operation_.native());
  const CapturedGraph& launched = *used_graphs_.emplace_back(std::move(graph));
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (std::byte* slot = launched.slots[inputs + i]) operation_.copy(targets_[i], on_device(slot, targets_[i].size));
  }
  const bool via_slots = operation_.traffic().copied != copied_before;
  copy_wired_outputs();

  session_.device_->memory().graphs().touch(*used_graphs_.back());
  plan.note_replay();
  offer_repeat(plan);
  session_.count(&RunCounters::replays);
  if (!via_slots) return {INDWELL_PATH_REPLAY, false, ""};
  return {INDWELL_PATH_REPLAY_VIA_SLOTS, false,
          "no graph holds these addresses: they are new, or not aligned to 32 bytes"};
}

void GpuRun::offer_repeat(ReplayPlan& plan) {
  const Traffic& traffic = operation_.traffic();
  if (request_.fingerprint.empty() || traffic.uploaded + traffic.downloaded + traffic.copied > 0) return;
  GpuSession::LastReplay& last = session_.last_replay_;
  last.fingerprint = request_.fingerprint;
  last.output_ports.clear();
  for (const BoundOutput& output : request_.outputs) last.output_ports.push_back(output.port);
  last.graph = used_graphs_.back();
  last.plan = &plan;
}

RunFacts GpuRun::run_plainly(ReplayPlan& plan) {
  if (session_.graphs_fragile_ && session_.last_planned_ != &plan) evict_own_graphs();
  region_.consolidate();
  RunFacts facts;
  Slots slots(region_);
  std::vector<ort::Feed> feeds;
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const BoundInput& input = request_.inputs[i];
    ort::Feed& feed = feeds.emplace_back(ort::Feed{input.memory.data, input.shape, input.value.get()});
    if (session_.info().inputs[i].on_host) facts.host_input_bytes += input.memory.size;
    if (!is_on_device(i) || usable_in_place(input.memory)) continue;
    feed.data = slots.add(input.memory.size);
    if (input.blank) {
      cuda::fill_with_zeros(feed.data, input.memory.size, operation_.native());
    } else {
      operation_.copy(on_device(feed.data, input.memory.size), input.memory);
    }
  }

  ProviderRun provider(*this);
  const std::vector<ort::Produced> produced = call_model(plan, provider.call, feeds);
  facts.read_back = provider.call.read_back;
  if (facts.read_back) operation_.traffic().note_wait("the model reads values from the device");
  if (provider.call.freed) operation_.traffic().note_wait("an operator freed memory of its own");

  std::vector<Shape> shapes;
  std::vector<Buffer> results(request_.outputs.size());
  const std::vector<const ort::Produced*> made = request_.by_output(produced);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const auto& wired_to = port_of(i).wired_to) {
      shapes.push_back(request_.inputs[*wired_to].shape);
      continue;
    }
    shapes.push_back(made[i]->shape);
    results[i] = {nullptr, made[i]->data, made[i]->size, made[i]->on_device ? Space::kDevice : Space::kPageable};
    if (!made[i]->on_device) facts.output_on_host = port_of(i).name;
  }
  if (facts.read_back && !facts.output_on_host.empty()) cuda::synchronize(session_.stream_->native());
  if (session_.info().has_value_ports) read_values(made);
  choose_targets(shapes);
  if (!request_.warm_up) {
    for (std::size_t i = 0; i < results.size(); ++i) operation_.copy(targets_[i], results[i]);
    copy_wired_outputs();
  }
  if (!session_.rehearsing_) session_.count(&RunCounters::plain_runs);
  return facts;
}

std::vector<ort::Produced> GpuRun::call_model(ReplayPlan& plan, ort::ProviderCall& call,
                                              const std::vector<ort::Feed>& feeds) {
  // Outputs are made in scratch, where their true shapes can be checked before anything is written to the caller.
  std::vector<ort::Fetch> fetches;
  for (std::size_t i = 0; i < request_.outputs.size(); ++i) {
    if (!port_of(i).wired_to) fetches.push_back({request_.outputs[i].port, nullptr, {}});
  }
  const bool clean_up = session_.pinned_heap_.take_clean_up_turn();
  call.skip_idle_waits = clean_up && !session_.reads_back_;
  if (clean_up && !session_.redirected_) operation_.traffic().note_wait("ONNX Runtime freed its pinned memory");

  operation_.note_work();
  cuda::wait_for(call.stream, session_.stream_id_, operation_.mark());
  const ScopeExit rejoin([&] {
    try {
      cuda::wait_for(operation_.native(), operation_.id(),
                     cuda::record_fence(session_.device_->context(), call.stream, session_.stream_id_));
    } catch (const Error&) {  // the context is lost, which the next call reports
    }
    operation_.note_work();
  });

  const bool plans_anew = std::exchange(session_.last_planned_, nullptr) != &plan;
  const auto start = std::chrono::steady_clock::now();
  try {
    std::vector<ort::Produced> produced = session_.model_->run(feeds, fetches, clean_up);
    if (plans_anew) plan.slow_to_plan = std::chrono::steady_clock::now() - start > kSlowPlanning;
    session_.last_planned_ = &plan;
    // A first run may wait for reasons of its own, such as to load a kernel.
    session_.reads_back_ = session_.reads_back_ || (call.read_back && session_.has_run_);
    return produced;
  } catch (const Error&) {
    cuda::check_not_lost(call.stream);
    throw;
  }
}

void GpuRun::read_values(const std::vector<const ort::Produced*>& made) {
  operation_.traffic().note_wait("the model has strings, sequences, maps or optional values");
  cuda::synchronize(session_.stream_->native());
  for (std::size_t i = 0; i < made.size(); ++i) {
    if (port_of(i).takes_value()) request_.outputs[i].value = made[i]->read_value();
  }
}

void GpuRun::evict_own_graphs() {
  session_.device_->memory().graphs().evict_if(
      [this](const CachedGraph& graph) { return graph.owner == &session_.counters_; });
}

}  // namespace iw
