#include "engine/engine.hpp"

#include <random>

#include "cuda/stream.hpp"
#include "engine/half_precision.hpp"
#include "engine/profile.hpp"

namespace iw::engine {

Engine::Engine(std::shared_ptr<Model> model, cuda::ContextPtr context, BlockPool& pool, cuda::NativeStream stream,
               const RedoMemory* redo)
    : model_(std::move(model)), launcher_(std::move(context)), weights_(pool, pool), draw_{0, std::random_device()()} {
  if (redo != nullptr) half_ = std::make_unique<HalfPrecision>(*model_, launcher_, weights_, *redo, stream);
  if (const auto& program = model_->likely()) {
    if (!half_ || !half_->likely()) weights_.load(*program, launcher_, stream);
    launcher_.preload(*program);
  }
  if (half_) cuda::synchronize(stream);
  model_->detach();
}

Engine::~Engine() = default;

void Engine::execute(Choice choice, const Run& run, Ran& ran, const std::function<void(Execution&)>& submit) {
  Execution execution(std::move(choice), run, run.arena, launcher_.context()->capabilities(), draw_);
  execution.bindings.tilings = &tilings_;
  ran.program = execution.program();
  if (!weights_.find(*ran.program, execution.bindings)) {
    if (weights_.load(*ran.program, launcher_, run.stream).waited) {
      ran.wait_reason = kNeededWeights;
      weights_.pool().release_idle();
    }
    weights_.find(*ran.program, execution.bindings);
  }
  if (ran.program->stages > 1) ran.wait_reason = kReadsBack;
  for (execution.bind(); execution.next_stage();) submit(execution);
}

Ran Engine::run(const Run& run) {
  Ran ran;
  Choice wide = model_->program_for(run.feeds);
  auto narrow = half_ ? half_->choose(wide, run, ran) : std::nullopt;
  // A redo has a step of its own after each.
  const std::size_t nodes = wide.program->steps.size() * (narrow ? 3 : 1);
  RollingGraph* const graph =
      run.rolling_graph && cache_watch_.goes_on(wide, run.feeds) ? run.rolling_graph(nodes) : nullptr;
  ran.rolled = graph != nullptr;
  if (narrow && graph != nullptr) {
    ran.program = narrow->program;
    half_->roll(*graph, std::move(*narrow), std::move(wide), run, draw_);
  } else if (narrow) {
    half_->run(std::move(*narrow), std::move(wide), run, draw_, ran);
  } else {
    execute(std::move(wide), run, ran, [&](Execution& execution) {
      if (graph != nullptr) {
        graph->launch(execution, launcher_);
        // Without room, the cache has other addresses each time.
        if (any_has_room(run.feeds)) graph->anticipate(execution, launcher_, model_->examples_of(run.feeds));
        return;
      }
      // Step by step, so that the GPU works while the rest is planned.
      execution.plan(plan_, [&](const Step& /*step*/) {
        launcher_.launch(plan_, run.stream);
        plan_.launches.clear();
        plan_.arguments.clear();
      });
    });
  }
  ++draw_.run;
  return ran;
}

Recording Engine::record(const Run& run) {
  Ran ran;
  Choice wide = model_->program_for(run.feeds);
  if (auto narrow = half_ ? half_->choose(wide, run, ran) : std::nullopt)
    return half_->record(std::move(*narrow), std::move(wide), run, draw_);
  Recording recording;
  execute(std::move(wide), run, ran, [&](Execution& execution) {
    execution.plan(plan_);
    recording = {launcher_.make_graph(plan_, plan_.launches), nullptr, plan_.launches.size()};
  });
  return recording;
}

std::string Engine::profile(const Run& run) {
  Ran ran;
  Choice wide = model_->program_for(run.feeds);
  auto narrow = half_ ? half_->choose(wide, run, ran) : std::nullopt;
  const std::vector<Peak> peaks = narrow ? half_->find_peaks(wide, run, draw_) : std::vector<Peak>();
  Profile profile(launcher_, run.stream);
  execute(narrow ? std::move(*narrow) : std::move(wide), run, ran, [&](Execution& execution) {
    execution.plan(plan_);
    profile.add(plan_, *execution.program(), execution.planner);
  });
  return profile.json(peaks);
}

}  // namespace iw::engine
