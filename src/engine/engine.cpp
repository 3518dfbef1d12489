#include "engine/engine.hpp"

#include <random>
#include <ranges>

#include "cuda/stream.hpp"
#include "engine/profile.hpp"

namespace iw::engine {
namespace {

/// For each step: whether a fetched output needs it.
std::vector<bool> needed_steps(const Program& program, std::span<const Fetch> fetches) {
  std::vector<bool> steps(program.steps.size(), true);
  if (fetches.size() == program.outputs.size()) return steps;
  std::vector<bool> buffers(program.buffers.size());
  for (const Fetch& fetch : fetches) buffers[program.outputs[fetch.port].buffer] = true;
  for (std::size_t index = steps.size(); index-- > 0;) {
    const Step& step = program.steps[index];
    steps[index] =
        step.form == nullptr || std::ranges::any_of(step.outputs, [&](const Access& x) { return buffers[x.buffer]; });
    if (steps[index]) step.for_each_read([&](const Access& x) { buffers[x.buffer] = true; });
  }
  return steps;
}

void read_back(const Step& step, Planner& planner, ir::Evaluation& evaluation, cuda::NativeStream stream) {
  const auto [first, count] = std::get<ir::ReadBack>(step.op);
  const Access& x = step.inputs[0];
  ir::Constant values;
  values.own(std::string(static_cast<std::size_t>(count) * bytes_of(x.type), '\0'));
  if (evaluation(step.when) != 0) {
    cuda::synchronize(stream);  // else the driver waits inside the copy, where it holds up other threads
    cuda::copy(values.storage.data(), planner.tensor(x).data, values.storage.size(), stream);
    cuda::synchronize(stream);
  }
  for (int i = 0; i < count; ++i) evaluation.set(first + i, element_of(values, x.type, i));
}

}  // namespace

Engine::Engine(std::shared_ptr<Model> model, cuda::ContextPtr context, BlockPool& pool, cuda::NativeStream stream)
    : model_(std::move(model)),
      launcher_(std::move(context)),
      pool_(pool),
      weights_(pool),
      seed_(std::random_device()()) {
  if (const auto& program = model_->likely()) {
    weights_.load(*program, launcher_, stream);
    launcher_.preload(*program);
  }
  model_->detach();
}

Ran Engine::execute(const Run& run, const std::function<void(const Plan&, const Program&, Planner&)>& submit) {
  auto [held, evaluation] = model_->program_for(run.feeds);
  const Program& program = *held;
  Ran ran{held};
  Bindings bindings{.addresses = std::vector<std::byte*>(program.buffers.size()), .run = runs_, .seed = seed_};
  Planner planner(program, evaluation, launcher_.context()->capabilities(), bindings, run.arena);
  planner.check(0);
  if (!weights_.find(program, bindings)) {
    ran.wait_reason = "these inputs needed more weights on the device";
    weights_.load(program, launcher_, run.stream);
    pool_.release_idle();
    weights_.find(program, bindings);
  }
  if (program.can_fault) bindings.fault_word = run.fault_word(program);
  for (std::size_t i = 0; i < run.feeds.size(); ++i) bindings.addresses[i] = run.feeds[i].data;
  const auto note_shapes = [&, &evaluation = evaluation] {
    for (Fetch& fetch : run.fetches) fetch.shape = iw::Shape(evaluation(program.outputs[fetch.port].dims));
  };
  if (program.stages == 1) {
    note_shapes();
    if (run.on_shapes) run.on_shapes();
    for (const Fetch& fetch : run.fetches) bindings.addresses[program.outputs[fetch.port].buffer] = fetch.data;
  }

  const std::vector<bool> needed = needed_steps(program, run.fetches);
  std::vector<const Step*> steps;
  for (std::size_t next = 0, stage = 0; std::cmp_less(stage, program.stages); ++stage) {
    if (stage > 0) planner.check(static_cast<int>(stage));
    const Step* last = nullptr;
    steps.clear();
    for (; next < program.steps.size() && last == nullptr; ++next) {
      const Step& step = program.steps[next];
      if (step.form == nullptr) last = &step;
      if (needed[next] && evaluation(step.when) != 0) steps.push_back(&step);
    }
    planner.lay_out(steps, static_cast<int>(stage));
    plan_.launches.clear();
    plan_.arguments.clear();
    for (const Step* step : steps) {
      if (step != last) planner.emit(*step, plan_);
    }
    submit(plan_, program, planner);
    if (last == nullptr) continue;
    ran.wait_reason = "the model reads values from the device";
    read_back(*last, planner, evaluation, run.stream);
  }
  if (program.stages > 1) note_shapes();
  for (Fetch& fetch : run.fetches) fetch.data = bindings.addresses[program.outputs[fetch.port].buffer];
  return ran;
}

Ran Engine::run(const Run& run) {
  Ran ran = execute(run, [&](const Plan& plan, const Program&, Planner&) { launcher_.launch(plan, run.stream); });
  ++runs_;
  return ran;
}

std::unique_ptr<cuda::ExecutableGraph> Engine::record(const Run& run, std::size_t& nodes) {
  std::unique_ptr<cuda::ExecutableGraph> graph;
  execute(run, [&](const Plan& plan, const Program&, Planner&) {
    nodes = plan.launches.size();
    graph = launcher_.make_graph(plan, plan.launches);
  });
  return graph;
}

std::string Engine::profile(const Run& run) {
  Profile profile(launcher_, run.stream);
  execute(run,
          [&](const Plan& plan, const Program& program, Planner& planner) { profile.add(plan, program, planner); });
  return profile.json();
}

}  // namespace iw::engine
