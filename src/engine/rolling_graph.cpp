#include "engine/rolling_graph.hpp"

#include <algorithm>

namespace iw::engine {

bool CacheWatch::goes_on(Execution& execution) {
  const Program& program = *execution.program();
  if (program.growths.empty() || !program.obstacle.empty()) return false;
  const CacheGrowth& growth = program.growths.front();
  const i64 before = execution.size(program.inputs[growth.input].dims[growth.axis]);
  const i64 added = execution.size(program.outputs[growth.output].dims[growth.axis]) - before;
  // Without room, a shape that comes again can have a graph of its own.
  const bool differs = before != before_ || any_has_room(execution.run.feeds);
  const bool follows = program_.lock() == execution.program() && added == added_ && differs;
  program_ = execution.program();
  before_ = before;
  added_ = added;
  return follows;
}

void RollingGraph::lay_out(Execution& execution) {
  const std::vector<std::byte*>& addresses = execution.bindings.addresses;
  const auto is_placed = [](const std::byte* address) { return address != nullptr; };
  if (!std::ranges::equal(placed_, addresses, {}, {}, is_placed) || !execution.planner.fits(layout_)) {
    layout_ = execution.planner.arrange(steps_, 0, true);
    placed_.resize(addresses.size());
    std::transform(addresses.begin(), addresses.end(), placed_.begin(), is_placed);
  }
  execution.planner.place(layout_);
}

bool RollingGraph::update(Execution& execution, Launcher& launcher) {
  const auto is_alike = [](const Launch& a, const Launch& b) {
    return a.module == b.module && a.kernel == b.kernel && a.overlaps == b.overlaps;
  };
  bool takes_them = graph_ != nullptr;
  std::size_t node = 0;
  for (std::size_t i = 0; i < steps_.size(); node += entries_[i++].plan.launches.size()) {
    Entry& entry = entries_[i];
    if (graph_ && execution.planner.still_hold(entry.premises)) continue;
    spare_.launches.clear();
    spare_.arguments.clear();
    execution.planner.emit(*steps_[i], spare_, entry.premises);
    takes_them = takes_them && std::ranges::equal(spare_.launches, entry.plan.launches, is_alike);
    std::swap(spare_, entry.plan);
    for (std::size_t k = 0; takes_them && k < entry.plan.launches.size(); ++k)
      graph_->update(nodes_[node + k], launcher.call_of(entry.plan, entry.plan.launches[k]));
  }
  return takes_them;
}

void RollingGraph::build(Launcher& launcher) {
  graph_.reset();
  nodes_.clear();
  chain_.emplace();
  for (const Entry& entry : entries_) {
    for (const Launch& each : entry.plan.launches) nodes_.push_back(launcher.append(*chain_, entry.plan, each));
  }
  graph_ = chain_->instantiate(launcher.context());
}

void RollingGraph::launch(Execution& execution, Launcher& launcher) {
  if (std::exchange(program_, nullptr) != execution.program() || !std::ranges::equal(steps_, execution.steps())) {
    steps_.assign(execution.steps().begin(), execution.steps().end());
    entries_.resize(steps_.size());
    placed_.clear();
    graph_.reset();
  }
  lay_out(execution);
  if (!update(execution, launcher)) build(launcher);
  program_ = execution.program();
  graph_->launch(execution.run.stream);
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
    if (!execution.planner.fits(layout_)) return;
    program_ = nullptr;
    if (!update(execution, launcher)) build(launcher);
    program_ = execution.program();
  } catch (const Error& error) {  // such a run may never come
    if (error.code() != INDWELL_ERROR_RUN_FAILED && error.code() != INDWELL_ERROR_OUT_OF_MEMORY) throw;
  }
}

}  // namespace iw::engine
