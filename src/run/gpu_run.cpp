#include "run/gpu_run.hpp"

#include <algorithm>
#include <utility>

#include "core/scope_exit.hpp"
#include "cuda/memory.hpp"
#include "cuda/pending_waits.hpp"

namespace iw {
namespace {

// Some of ONNX Runtime's kernels load four 8-byte elements at once without checking the address.
constexpr std::uintptr_t kKernelAlignment = 32;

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
  operation_.note_work();
  session_.last_run_ = operation_.mark_or_wait();
  for (const auto& graph : used_graphs_) graph->last_use = session_.last_run_;
  session_.executor_->end_turn(operation_, region_, session_.last_run_);
  session_.note_scratch(request_.scratch = extent_);
  region_.finish_run(session_.last_run_, extent_);
}

const std::string& GpuRun::make_key() {
  std::string& key = session_.key_;
  key.clear();
  std::uint64_t keyed_bytes = 0;
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const BoundInput& input = request_.inputs[i];
    key.push_back(static_cast<char>(input.shape.rank()));
    key.push_back(static_cast<char>(input.room.axis));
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
    if (auto graph = find_fresh_graph(plan, addresses)) return replay(plan, std::move(graph));

    addresses_recur = plan.note_addresses(addresses);
    // A graph on these very addresses saves the copies, but is worth a plain run only where that plans nothing.
    const bool worth_capturing = addresses_recur && session_.options_.graphs == INDWELL_GRAPHS_AUTO &&
                                 plan.refusal == nullptr && session_.executor_->is_ready_for(plan) &&
                                 session_.credit_.allows_capture() &&
                                 !cuda::wait_is_pending(*session_.device_->context());
    auto via_slots = find_fresh_graph(plan, Addresses(addresses.size()));
    if (via_slots && !worth_capturing) return replay(plan, std::move(via_slots));
  }

  const cuda::BlockingSection blocking(session_.device_->context().get(), "run a shape that has no graph yet");
  const bool shapes_known = !plan.output_shapes.empty();
  std::string refusal = run_plainly(plan);
  if (!shapes_known) addresses_recur = plan.note_addresses(own_addresses());
  const Outcome outcome = capture_after(plan, std::move(refusal), addresses_recur);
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
  if (graph->sequel) graph->sequel->launch(operation_.native());
  const CapturedGraph& launched = *used_graphs_.emplace_back(std::move(graph));
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (std::byte* slot = launched.slots[inputs + i]) operation_.copy(targets_[i], on_device(slot, targets_[i].size));
  }
  const bool via_slots = operation_.traffic().copied != copied_before;
  copy_wired_outputs();

  session_.device_->memory().graphs().touch(*used_graphs_.back());
  plan.note_replay();
  session_.credit_.note_replay();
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

std::vector<Feed> GpuRun::make_feeds(Slots& slots) {
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const BoundInput& input = request_.inputs[i];
    Feed& feed = feeds.emplace_back(Feed{input.memory.data, input.shape, input.value.get(), input.room});
    if (!is_on_device(i) || (!input.blank && usable_in_place(input.memory))) continue;
    feed.data = slots.allocate(input.memory.size);
    if (input.blank) {
      cuda::fill_with_zeros(feed.data, input.memory.size, operation_.native());
    } else {
      operation_.copy(on_device(feed.data, input.memory.size), input.memory);
    }
  }
  return feeds;
}

std::vector<Fetch> GpuRun::make_fetches() const {
  std::vector<Fetch> fetches;
  for (std::size_t i = 0; i < request_.outputs.size(); ++i) {
    if (!port_of(i).wired_to) fetches.push_back({request_.outputs[i].port, nullptr, {}});
  }
  return fetches;
}

template <typename Result>
std::vector<const Result*> GpuRun::fit(const std::vector<Result>& results) {
  const std::vector<const Result*> each = request_.by_output(results);
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < each.size(); ++i)
    shapes.push_back(each[i] != nullptr ? each[i]->shape : request_.inputs[*port_of(i).wired_to].shape);
  choose_targets(shapes);
  return each;
}

std::string GpuRun::run_plainly(ReplayPlan& plan) {
  region_.consolidate();
  Slots slots(region_);
  const ScopeExit measure([this] { extent_ = std::max(extent_, region_.extent()); });
  const std::vector<Feed> feeds = make_feeds(slots);
  std::vector<Fetch> fetches = make_fetches();
  const auto place = [&] {
    const std::vector<const Fetch*> each = fit(fetches);
    for (std::size_t i = 0; i < each.size() && !request_.warm_up; ++i) {
      if (each[i] != nullptr && usable_in_place(targets_[i])) fetches[each[i] - fetches.data()].data = targets_[i].data;
    }
  };
  const auto take = [&](const std::vector<Made>& made) {
    const std::vector<const Made*> each = fit(made);
    for (std::size_t i = 0; i < each.size(); ++i) {
      if (each[i] == nullptr) continue;
      request_.outputs[i].value = each[i]->value;
      if (!request_.warm_up && each[i]->memory.data != targets_[i].data) operation_.copy(targets_[i], each[i]->memory);
    }
    if (!request_.warm_up) copy_wired_outputs();
  };
  Turn turn{operation_, lease_, slots, plan, feeds, fetches};
  if (session_.options_.graphs == INDWELL_GRAPHS_AUTO && !request_.warm_up)
    turn.rolling_graph = [this](std::size_t nodes) { return rolling_graph(nodes); };
  std::string refusal = session_.executor_->run(turn, {place, take});
  if (!session_.rehearsing_) session_.count(&RunCounters::plain_runs);
  session_.credit_.note_plain_run();
  return refusal;
}

std::string GpuRun::profile() {
  Slots slots(region_);
  const ScopeExit measure([this] { extent_ = region_.extent(); });
  const std::vector<Feed> feeds = make_feeds(slots);
  std::vector<Fetch> fetches = make_fetches();
  return session_.executor_->profile({operation_, lease_, slots, session_.plans_.get(make_key()), feeds, fetches});
}

}  // namespace iw
