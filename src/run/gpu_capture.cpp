#include <algorithm>
#include <utility>

#include "core/scope_exit.hpp"
#include "cuda/memory.hpp"
#include "cuda/pending_waits.hpp"
#include "cuda/trace.hpp"
#include "engine/rolling_graph.hpp"
#include "run/gpu_run.hpp"

namespace iw {
namespace {

// What the driver holds for a graph, which no allocator sees. Graphs of 400 nodes took 1.2 MiB each on an H200.
constexpr std::uint64_t kGraphBytesPerNode = 3072;

// Uploading takes work out of a graph's first launch, and a tiny graph has none worth taking.
constexpr std::size_t kMostNodesNotUploaded = 4;

constexpr const char* kInvalidated = "captures keep being invalidated, as by cudaDeviceSynchronize on another thread";

struct CachedRollingGraph final : CachedGraph {
  engine::RollingGraph graph;
};

}  // namespace

bool GpuRun::may_capture() const {
  return !session_.rehearsing_ && (request_.warm_up || session_.options_.graphs != INDWELL_GRAPHS_WARM_UP_ONLY);
}

Outcome GpuRun::capture_after(ReplayPlan& plan, std::string refusal, bool addresses_recur) {
  const bool required = session_.options_.graphs == INDWELL_GRAPHS_REQUIRED && !session_.rehearsing_;
  const auto refuse = [required](const char* reason) {
    if (required) fail(INDWELL_ERROR_GRAPH_REQUIRED, "graphs are required, but {}", reason);
    return Outcome{INDWELL_PATH_PLAIN, false, reason};
  };
  if (!session_.obstacle_.empty()) return refuse(session_.obstacle_.c_str());
  if (!refusal.empty()) return refuse(session_.keep_reason(std::move(refusal)));
  if (request_.warm_up && plan.refusal == kInvalidated) plan.refusal = nullptr;
  if (plan.refusal != nullptr) return refuse(plan.refusal);
  if (!may_capture()) return {INDWELL_PATH_PLAIN, false, "this shape was not warmed up"};

  // With nothing read back, the outputs' shapes follow from the key.
  Outcome outcome{INDWELL_PATH_PLAIN, false,
                  plan.output_shapes.empty() ? "this shape is new" : "this shape has no graph on these addresses yet"};
  plan.output_shapes.clear();
  for (const BoundOutput& output : request_.outputs) plan.output_shapes.push_back(output.shape);

  const bool at_once = required || request_.warm_up;
  if (!at_once && !plan.slow_to_plan && !session_.credit_.allows_capture()) {
    return {INDWELL_PATH_PLAIN, false, "few of this session's graphs were replayed, so it makes more only slowly"};
  }
  const Addresses own = own_addresses();
  const Addresses slots(own.size());
  const CaptureChoice choice = plan.after_plain_run(at_once, addresses_recur, find_graph(plan, slots) != nullptr);
  std::shared_lock<std::shared_mutex> lifecycle;
  if (std::shared_mutex* const mutex = session_.executor_->lifecycle())
    lifecycle = std::shared_lock(*mutex, std::defer_lock);
  if ((choice.in_place || choice.via_slots) && !holds_lifecycle_ && lifecycle.mutex() != nullptr &&
      !lifecycle.try_lock()) {
    return {INDWELL_PATH_PLAIN, false, "the capture is put off while another thread loads a model"};
  }
  for (const auto& [wanted, addresses] : {std::pair(choice.via_slots, &slots), std::pair(choice.in_place, &own)}) {
    if (wanted && !find_fresh_graph(plan, *addresses)) {
      if (const char* reason = try_capture(plan, *addresses)) {
        if (plan.refusal != nullptr) refuse(reason);
        outcome.reason = reason;
        break;
      }
      outcome.captured = true;
    }
    if (const auto graph = request_.warm_up ? find_graph(plan, *addresses) : nullptr) graph->pinned = true;
  }
  return outcome;
}

std::shared_ptr<CapturedGraph> GpuRun::find_fresh_graph(ReplayPlan& plan, const Addresses& addresses) {
  const cuda::Context& context = *session_.device_->context();
  auto old = find_graph(plan, addresses);
  if (!old || old->revision == session_.executor_->revision() || cuda::wait_is_pending(context)) return old;
  old->revision = session_.executor_->revision();  // it is tried once
  try {
    const cuda::BlockingSection blocking(&context, "record a graph again");
    if (capture(plan, addresses).empty()) {
      used_graphs_.back()->pinned = old->pinned.load();
      session_.device_->memory().graphs().evict_if([&old](const CachedGraph& other) { return &other == old.get(); });
    }
  } catch (const Error& error) {
    if (error.code() == INDWELL_ERROR_CONTEXT_LOST) throw;
    session_.options_.log.write(INDWELL_LOG_INFO, format("a graph was not recorded again: {}", error.what()).c_str());
  }
  return find_graph(plan, addresses);
}

engine::RollingGraph* GpuRun::rolling_graph(std::size_t nodes) {
  DeviceMemory& memory = session_.device_->memory();
  rolling_graph_ = session_.rolling_graph_.lock();
  if (!rolling_graph_ || rolling_graph_->evicted) {
    rolling_graph_ = std::make_shared<CachedRollingGraph>();
    rolling_graph_->owner = &session_.counters_;
    rolling_graph_->region = &region_;
    rolling_graph_->extent = 1;  // so that it goes when the region is trimmed
    try {
      rolling_graph_->charge = memory.budget().charge(Purpose::kGraphs, (nodes + 1) * kGraphBytesPerNode);
    } catch (const Error& error) {
      if (error.code() != INDWELL_ERROR_OUT_OF_MEMORY) throw;
      return nullptr;
    }
    memory.graphs().insert(rolling_graph_);
    session_.rolling_graph_ = rolling_graph_;
    session_.count(&RunCounters::captures);
  }
  memory.graphs().touch(*rolling_graph_);
  return &dynamic_cast<CachedRollingGraph&>(*rolling_graph_).graph;
}

const char* GpuRun::try_capture(ReplayPlan& plan, const Addresses& addresses) {
  while (true) {
    try {
      std::string unsafe = capture(plan, addresses);
      if (!unsafe.empty()) plan.refusal = session_.keep_reason(std::move(unsafe));
      return plan.refusal;
    } catch (const std::bad_alloc&) {
      return "there is no room for a graph";
    } catch (const Error& error) {
      if (error.code() == INDWELL_ERROR_CONTEXT_LOST) throw;
      // The plain run has done the caller's work, so none of this is an error.
      if (error.code() == INDWELL_ERROR_OUT_OF_MEMORY) return "there is no room for a graph";
      session_.options_.log.write(INDWELL_LOG_INFO, format("a capture failed: {}", error.what()).c_str());
      if (!plan.note_failed_capture()) return plan.refusal = kInvalidated;
      // Trying again in a later run would mean planning again.
      if (!plan.slow_to_plan && !request_.warm_up) return "the capture was invalidated, and will be tried again";
    }
  }
}

std::string GpuRun::capture(ReplayPlan& plan, const Addresses& addresses) {
  const cuda::TraceRange range("indwell capture");
  DeviceMemory& memory = session_.device_->memory();
  const auto graph = std::make_shared<CapturedGraph>(session_.device_->context(), memory.graph_constants());
  graph->owner = &session_.counters_;
  graph->region = &region_;
  graph->revision = session_.executor_->revision();
  graph->slots.resize(addresses.size());

  Slots slots(region_);
  const auto place = [&](std::size_t index, std::uint64_t size) {
    if (addresses[index] != nullptr) return static_cast<std::byte*>(const_cast<void*>(addresses[index]));
    return graph->slots[index] = size > 0 ? slots.allocate(size) : nullptr;
  };
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const BoundInput& input = request_.inputs[i];
    feeds.push_back({is_on_device(i) ? place(i, input.memory.size) : input.memory.data, input.shape});
  }
  std::vector<Fetch> fetches;
  for (std::size_t i = 0; i < request_.outputs.size(); ++i) {
    const BoundOutput& output = request_.outputs[i];
    if (!port_of(i).wired_to) fetches.push_back({output.port, place(feeds.size() + i, size_of(i)), output.shape});
  }

  const ScopeExit measure([this] { extent_ = std::max(extent_, region_.extent()); });
  used_graphs_.push_back(graph);  // its constants may be on their way
  if (std::string unsafe = session_.executor_->record({operation_, lease_, slots, plan, feeds, fetches}, *graph);
      !unsafe.empty())
    return unsafe;
  graph->extent = region_.extent();
  graph->charge = memory.budget().charge(Purpose::kGraphs, (graph->nodes + 1) * kGraphBytesPerNode);
  for (const void* address : addresses) {
    if (address != nullptr && graph->has_transfers)
      graph->allocations.emplace_back(address, cuda::allocation_id(address));
  }
  if (graph->nodes > kMostNodesNotUploaded) graph->executable->upload(operation_.native());
  if (graph->sequel) graph->sequel->upload(operation_.native());

  session_.credit_.note_capture();
  memory.graphs().insert(graph);
  plan.add(graph, addresses);
  session_.count(&RunCounters::captures);
  session_.options_.log.write(
      INDWELL_LOG_INFO, format("captured {} nodes, with {} bytes of scratch", graph->nodes, graph->extent).c_str());
  return {};
}

}  // namespace iw
