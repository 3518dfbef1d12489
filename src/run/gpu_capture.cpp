#include <algorithm>
#include <utility>

#include "cuda/memory.hpp"
#include "cuda/trace.hpp"
#include "run/gpu_run.hpp"

namespace iw {
namespace {

// What the driver holds for a graph, which no allocator sees. Graphs of 400 nodes took 1.2 MiB each on an H200.
constexpr std::uint64_t kGraphBytesPerNode = 3072;

// Uploading takes work out of a graph's first launch, and a tiny graph has none worth taking.
constexpr std::size_t kMostNodesNotUploaded = 4;

/// What cuBLAS has by default, so that it chooses the same kernels as in a plain run.
std::uint64_t cublas_workspace_size(const cuda::Context& context) {
  return (context.capabilities().compute_capability >= 90 ? 32 : 4) * kMiB;
}

constexpr const char* kInvalidated = "captures keep being invalidated, as by cudaDeviceSynchronize on another thread";

}  // namespace

bool GpuRun::may_capture() const {
  return !session_.rehearsing_ &&
         (request_.warm_up || session_.model_->options().graphs != INDWELL_GRAPHS_WARM_UP_ONLY);
}

Outcome GpuRun::capture_after(ReplayPlan& plan, const RunFacts& facts, bool addresses_recur) {
  const bool required = session_.model_->options().graphs == INDWELL_GRAPHS_REQUIRED && !session_.rehearsing_;
  const auto refuse = [required](const char* reason) {
    if (required) fail(INDWELL_ERROR_GRAPH_REQUIRED, "graphs are required, but {}", reason);
    return Outcome{INDWELL_PATH_PLAIN, false, reason};
  };
  if (!session_.obstacle_.empty()) return refuse(session_.obstacle_.c_str());
  if (std::string reason = judge_run(facts, session_.info().operators, session_.cpu_operators_); !reason.empty()) {
    return refuse(session_.keep_reason(std::move(reason)));
  }
  if (request_.warm_up && plan.refusal == kInvalidated) plan.refusal = nullptr;
  if (plan.refusal != nullptr) return refuse(plan.refusal);
  if (!may_capture()) return {INDWELL_PATH_PLAIN, false, "this shape was not warmed up"};

  // With nothing read back, the outputs' shapes follow from the key.
  Outcome outcome{INDWELL_PATH_PLAIN, false,
                  plan.output_shapes.empty() ? "this shape is new" : "this shape has no graph on these addresses yet"};
  plan.output_shapes.clear();
  for (const BoundOutput& output : request_.outputs) plan.output_shapes.push_back(output.shape);

  const Addresses own = own_addresses();
  const Addresses slots(own.size());
  const CaptureChoice choice =
      plan.after_plain_run(required || request_.warm_up, addresses_recur, find_graph(plan, slots) != nullptr);
  std::shared_lock lifecycle(ort::lifecycle_mutex(), std::defer_lock);
  if ((choice.in_place || choice.via_slots) && !holds_lifecycle_ && !lifecycle.try_lock()) {
    return {INDWELL_PATH_PLAIN, false, "the capture is put off while another thread loads a model"};
  }
  for (const auto& [wanted, addresses] : {std::pair(choice.via_slots, &slots), std::pair(choice.in_place, &own)}) {
    if (wanted && !find_graph(plan, *addresses)) {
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

const char* GpuRun::try_capture(ReplayPlan& plan, const Addresses& addresses) {
  while (true) {
    try {
      const bool had_workspace = session_.needs_cublas_workspace_;
      std::string unsafe = capture(plan, addresses);
      if (session_.needs_cublas_workspace_ != had_workspace) continue;
      if (!unsafe.empty()) plan.refusal = session_.keep_reason(std::move(unsafe));
      return plan.refusal;
    } catch (const Error& error) {
      ort::clear_provider_error();
      cuda::check_not_lost(session_.stream_->native());
      // The plain run has done the caller's work, so none of this is an error.
      if (error.code() == INDWELL_ERROR_OUT_OF_MEMORY) return "there is no room for a graph";
      session_.model_->options().log.write(INDWELL_LOG_INFO, format("a capture failed: {}", error.what()).c_str());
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
  graph->slots.resize(addresses.size());

  Slots slots(region_);
  const auto place = [&](std::size_t index, std::uint64_t size) {
    if (addresses[index] != nullptr) return static_cast<std::byte*>(const_cast<void*>(addresses[index]));
    return graph->slots[index] = size > 0 ? slots.add(size) : nullptr;
  };
  std::vector<ort::Feed> feeds;
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const BoundInput& input = request_.inputs[i];
    feeds.push_back({is_on_device(i) ? place(i, input.memory.size) : input.memory.data, input.shape});
  }
  std::vector<ort::Fetch> fetches;
  for (std::size_t i = 0; i < request_.outputs.size(); ++i) {
    const BoundOutput& output = request_.outputs[i];
    if (!port_of(i).wired_to) fetches.push_back({output.port, place(feeds.size() + i, size_of(i)), output.shape});
  }

  std::vector<std::vector<std::byte>> constant_values;
  bool out_of_room = false;
  ProviderRun provider(*this);
  if (session_.needs_cublas_workspace_) {
    const std::uint64_t size = cublas_workspace_size(*provider.call.context);
    provider.call.set_cublas_workspace({slots.add(size), size});
  }
  provider.call.keep_bytes = [&](const void* bytes, std::size_t size) -> const void* {
    try {
      const std::byte* kept = graph->constants.emplace_back(memory.graph_constants().allocate(size)).data;
      constant_values.emplace_back(static_cast<const std::byte*>(bytes), static_cast<const std::byte*>(bytes) + size);
      return kept;
    } catch (const Error&) {
      out_of_room = true;
      return nullptr;
    }
  };
  cuda::Capture recording(provider.call.stream);
  {
    const std::vector<ort::Produced> produced = session_.model_->run(feeds, fetches);
    for (std::size_t i = 0; i < produced.size(); ++i) {
      if (!(produced[i].shape == fetches[i].shape)) return "an output's shape changes from run to run";
      if (produced[i].data != fetches[i].data)
        cuda::copy(fetches[i].data, produced[i].data, produced[i].size, provider.call.stream);
    }
  }
  if (out_of_room) fail(INDWELL_ERROR_OUT_OF_MEMORY, "there is no room for a graph's constants");
  if (!recording.end()) fail(INDWELL_ERROR_DRIVER, "the capture was invalidated");
  const bool kept_memory = provider.finish() || provider.call.allocated;
  const GraphContents contents = recording.contents();
  // Most models never make cuBLAS want a workspace, so it is set aside only once one has.
  if (contents.allocations > 0) session_.needs_cublas_workspace_ = true;
  if (std::string unsafe = judge_capture(contents, kept_memory); !unsafe.empty()) return unsafe;

  // With no plan seen, cuDNN was reached past the redirects.
  const bool plans_unseen = provider.call.plans.empty() && runs_cudnn_plans(session_.info().operators);
  session_.graphs_fragile_ = session_.graphs_fragile_ || !session_.redirected_ || plans_unseen;
  graph->holds = std::move(provider.call.plans);
  for (void* block : session_.provider_objects_.blocks) graph->holds.push_back(ort::hold(block));
  graph->extent = region_.extent();
  graph->charge = memory.budget().charge(Purpose::kGraphs, (contents.nodes + 1) * kGraphBytesPerNode);
  graph->executable = recording.instantiate(session_.device_->context());
  for (const void* address : addresses) {
    if (address != nullptr && contents.transfers > 0)
      graph->allocations.emplace_back(address, cuda::allocation_id(address));
  }
  used_graphs_.push_back(graph);
  const Traffic callers_traffic = operation_.traffic();
  for (std::size_t i = 0; i < constant_values.size(); ++i) {
    std::vector<std::byte>& values = constant_values[i];
    operation_.copy({nullptr, graph->constants[i].data, values.size(), Space::kDevice},
                    {nullptr, values.data(), values.size(), Space::kPageable});
  }
  operation_.traffic().uploaded = callers_traffic.uploaded;
  if (contents.nodes > kMostNodesNotUploaded) graph->executable->upload(operation_.native());

  memory.graphs().insert(graph);
  plan.add(graph, addresses);
  session_.count(&RunCounters::captures);
  session_.model_->options().log.write(
      INDWELL_LOG_INFO, format("captured {} nodes, with {} bytes of scratch", contents.nodes, graph->extent).c_str());
  return {};
}

}  // namespace iw
