#include "engine/rolling_graph.hpp"

#include <algorithm>

#include "engine/overflow_watch.hpp"

namespace iw::engine {

bool CacheWatch::goes_on(Choice& choice, std::span<const Feed> feeds) {
  const Program& program = *choice.program;
  if (program.growths.empty() || !program.obstacle.empty()) return false;
  const CacheGrowth& growth = program.growths.front();
  const i64 before = choice.sizes(program.inputs[growth.input].dims[growth.axis]);
  const i64 added = choice.sizes(program.outputs[growth.output].dims[growth.axis]) - before;
  // Without room, a shape that comes again can have a graph of its own.
  const bool differs = before != before_ || any_has_room(feeds);
  const bool follows = program_.lock() == choice.program && added == added_ && differs;
  program_ = choice.program;
  before_ = before;
  added_ = added;
  return follows;
}

const Layout& RollingGraph::arrange(Execution& execution) {
  if (program_ != execution.program() || !std::ranges::equal(steps_, execution.steps())) {
    is_sound_ = false;
    program_ = nullptr;
    placed_.clear();
    entries_.resize(execution.steps().size() + 1);
    steps_.assign(execution.steps().begin(), execution.steps().end());
    program_ = execution.program();
  }
  const std::vector<std::byte*>& addresses = execution.bindings.addresses;
  const auto is_placed = [](const std::byte* address) { return address != nullptr; };
  if (!std::ranges::equal(placed_, addresses, {}, {}, is_placed) || !execution.planner.fits(layout_)) {
    placed_.clear();
    layout_ = execution.planner.arrange(steps_, 0, true);
    placed_.resize(addresses.size());
    std::transform(addresses.begin(), addresses.end(), placed_.begin(), is_placed);
  }
  return layout_;
}

bool RollingGraph::update(Execution& execution, Launcher& launcher, const OverflowWatch* redo) {
  const auto is_alike = [](const Launch& a, const Launch& b) {
    return a.module == b.module && a.kernel == b.kernel && a.overlaps == b.overlaps;
  };
  const bool was_sound = std::exchange(is_sound_, false);
  bool takes_them = was_sound;
  std::size_t node = 0;
  for (std::size_t i = 0; i < entries_.size(); node += entries_[i++].plan.launches.size()) {
    Entry& entry = entries_[i];
    const Step* const step = i < steps_.size() ? steps_[i] : nullptr;
    if (was_sound && step != nullptr && execution.planner.still_hold(entry.premises)) continue;
    spare_.launches.clear();
    spare_.arguments.clear();
    execution.planner.note(entry.premises, [&] {
      if (step != nullptr) execution.planner.emit(*step, spare_);
      if (redo != nullptr)
        step != nullptr ? redo->measure_step(execution, *step, spare_) : redo->end_redo(execution, spare_);
    });
    takes_them = takes_them && std::ranges::equal(spare_.launches, entry.plan.launches, is_alike);
    std::swap(spare_, entry.plan);
    for (std::size_t k = 0; takes_them && k < entry.plan.launches.size(); ++k)
      graph_->update(nodes_[node + k], launcher.call_of(entry.plan, entry.plan.launches[k]));
  }
  return is_sound_ = takes_them;
}

void RollingGraph::build(Launcher& launcher, std::unique_ptr<cuda::KernelChain> chain) {
  graph_.reset();
  nodes_.clear();
  chain_ = std::move(chain);
  for (const Entry& entry : entries_) {
    for (const Launch& each : entry.plan.launches) nodes_.push_back(launcher.append(*chain_, entry.plan, each));
  }
  graph_ = chain_->instantiate(launcher.context());
  is_sound_ = true;
}

void RollingGraph::update_or_build(Execution& execution, Launcher& launcher) {
  if (!update(execution, launcher)) build(launcher, std::make_unique<cuda::KernelChain>());
}

std::span<std::byte> RollingGraph::launch(Execution& execution, Launcher& launcher) {
  const std::span<std::byte> scratch = execution.planner.place(arrange(execution));
  update_or_build(execution, launcher);
  graph_->launch(execution.run.stream);
  return scratch;
}

void RollingGraph::anticipate(Execution& execution, Launcher& launcher, std::vector<ops::Example> inputs) {
  std::vector<ops::Example> next = std::exchange(last_inputs_, std::move(inputs));
  if (next.size() != last_inputs_.size()) return;
  const auto extend = [](std::vector<i64>& before, const std::vector<i64>& now) {
    before.resize(now.size());
    std::ranges::transform(before, now, before.begin(), [](Dim a, Dim b) { return (b + b - a).value(); });
  };
  for (std::size_t i = 0; i < next.size(); ++i) {
    extend(next[i].dims, last_inputs_[i].dims);
    extend(next[i].elements, last_inputs_[i].elements);
    next[i].room = last_inputs_[i].room;
  }
  auto sizes = bind_sizes(*program_, next);
  try {
    if (!sizes) return;
    check_requirements(*program_, *sizes, 0);
    execution.suppose(std::move(*sizes));
    if (execution.planner.fits(layout_)) update_or_build(execution, launcher);
  } catch (const Error& error) {  // such a run may never come
    if (error.code() != INDWELL_ERROR_RUN_FAILED && error.code() != INDWELL_ERROR_OUT_OF_MEMORY) throw;
  }
}

}  // namespace iw::engine
