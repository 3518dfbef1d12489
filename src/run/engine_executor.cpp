#include "run/engine_executor.hpp"

#include <algorithm>

#include "cuda/pending_waits.hpp"
#include "engine/half_precision.hpp"

namespace iw {

EngineExecutor::EngineExecutor(Device& device, BlockPool& weights, const model::Source& source,
                               const std::shared_ptr<engine::Model>& model, const ort::SessionOptions& options)
    : info_(model->describe(source)),
      obstacle_(model->likely() ? model->likely()->obstacle : ""),
      log_(options.log),
      faults_(device) {
  const cuda::ContextScope scope(device.context().get());
  scope.check();
  const cuda::BlockingSection blocking(device.context().get(), "load a model");
  const cuda::OwnedStream stream(device.context(), false);
  std::optional<engine::RedoMemory> redo;
  if (options.precision == INDWELL_PRECISION_FP16)
    redo = {{std::shared_ptr<void>(), &device.memory().graph_constants()}, device.memory().make_pinned_pool()};
  device.memory().with_room([&] {
    if (model->likely() && model->likely()->can_fault) faults_.reserve();
    engine_.emplace(model, device.context(), weights, stream.native(), redo ? &*redo : nullptr);
  });
  if (const engine::HalfPrecision* const half = engine_->half_precision(); half != nullptr && half->likely()) {
    info_.fusion = {.active = true, .convolutions = info_.fusion.convolutions};
    describe_steps(*half->likely(), info_.fusion);
  }
}

engine::Run EngineExecutor::run_of(const Turn& turn) {
  return {turn.feeds,
          turn.fetches,
          turn.slots,
          turn.operation.native(),
          [this, &turn](const engine::Program& program) { return faults_.word_for(turn.lease.region(), program); },
          nullptr,
          turn.operation.id(),
          turn.operation.blocking(),
          turn.rolling_graph};
}

std::string EngineExecutor::run(const Turn& turn, const Delivery& delivery) {
  engine::Run run = run_of(turn);
  run.on_shapes = delivery.place;
  turn.operation.note_work();
  engine::Ran ran;
  try {
    ran = engine_->run(run);
  } catch (const Error& error) {
    if (error.code() == INDWELL_ERROR_RUN_FAILED) log_.write(INDWELL_LOG_ERROR, error.what());
    throw;
  }
  turn.operation.note_work();
  if (ran.wait_reason != nullptr) turn.operation.traffic().note_wait(ran.wait_reason);

  std::vector<Made> made;
  for (const Fetch& fetch : turn.fetches) {
    made.push_back(
        {{nullptr, fetch.data, byte_size(info_.outputs[fetch.port].type, fetch.shape.dimensions()), Space::kDevice},
         fetch.shape});
  }
  delivery.take(made);
  if (ran.rolled) return "a cache grows on each run, so one graph is updated for every size";
  if (engine::any_has_room(turn.feeds)) return "the state grows in place";
  if (std::string reason = judge_run({.host_input_bytes = host_input_bytes(info_.inputs, turn.feeds)}, {}, {});
      !reason.empty())
    return reason;
  const auto is_known = [&](const Fetch& fetch) { return ran.program->outputs[fetch.port].known_on_host; };
  if (!ran.program->obstacle.empty() || turn.fetches.empty() || !std::ranges::all_of(turn.fetches, is_known))
    return ran.program->obstacle;
  return format("output '{}' is made on the CPU", info_.outputs[turn.fetches.front().port].name);
}

std::string EngineExecutor::record(const Turn& turn, CapturedGraph& graph) {
  engine::Recording recording = engine_->record(run_of(turn));
  graph.executable = std::move(recording.graph);
  graph.sequel = std::move(recording.sequel);
  graph.nodes = recording.nodes;
  return {};
}

std::string EngineExecutor::profile(const Turn& turn) {
  turn.operation.note_work();
  engine::Run run = run_of(turn);
  // Steps are repeated on made-up inputs, so what they report is no run's fault.
  run.fault_word = [&](const engine::Program&) {
    return reinterpret_cast<std::uint32_t*>(turn.slots.allocate(sizeof(std::uint32_t)));
  };
  return engine_->profile(run);
}

void EngineExecutor::end_turn(const Operation& operation, const ScratchRegion& region, const FencePtr& fence) noexcept {
  faults_.assign(region, operation.id());
  if (engine::HalfPrecision* const half = engine_->half_precision()) half->end_turn(fence);
}

std::uint64_t EngineExecutor::revision() {
  return engine_->half_precision() != nullptr ? engine_->half_precision()->revision() : 0;
}

std::optional<PrecisionReport> EngineExecutor::precision() {
  return engine_->half_precision() != nullptr ? std::optional(engine_->half_precision()->report()) : std::nullopt;
}

}  // namespace iw
