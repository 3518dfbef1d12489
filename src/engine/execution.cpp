#include "engine/execution.hpp"

#include <algorithm>

#include "cuda/stream.hpp"

namespace iw::engine {
namespace {

/// For each step: whether a fetched output needs it.
std::vector<bool> needed_steps(const Program& program, std::span<const Fetch> fetches) {
  std::vector<bool> steps(program.steps.size(), true);
  const auto has_room = [](const Program::Input& input) { return static_cast<bool>(input.room); };
  if (std::ssize(fetches) + std::ranges::count_if(program.inputs, has_room) == std::ssize(program.outputs))
    return steps;
  std::vector<bool> buffers(program.buffers.size());
  std::transform(program.inputs.begin(), program.inputs.end(), buffers.begin(), has_room);
  for (const Fetch& fetch : fetches) buffers[program.outputs[fetch.port].buffer] = true;
  for (std::size_t index = steps.size(); index-- > 0;) {
    const Step& step = program.steps[index];
    steps[index] =
        step.form == nullptr || std::ranges::any_of(step.outputs, [&](const Access& x) { return buffers[x.buffer]; });
    if (steps[index]) step.for_each_read([&](const Access& x) { buffers[x.buffer] = true; });
  }
  return steps;
}

}  // namespace

Execution::Execution(Choice choice, const Run& of, Arena& arena, const Limits& gpu, Draw draw)
    : choice_(std::move(choice)),
      limits_(gpu),
      needed_(needed_steps(*program(), of.fetches)),
      run(of),
      bindings{.addresses = std::vector<std::byte*>(program()->buffers.size()), .run = draw.run, .seed = draw.seed},
      planner(*program(), choice_.sizes, gpu, bindings, arena) {
  check_requirements(*program(), choice_.sizes, 0);
}

void Execution::note_shapes() {
  for (Fetch& fetch : run.fetches) fetch.shape = iw::Shape(choice_.sizes(program()->outputs[fetch.port].dims));
}

void Execution::bind() {
  if (program()->can_fault) bindings.fault_word = run.fault_word(*program());
  for (std::size_t i = 0; i < run.feeds.size(); ++i) bindings.addresses[i] = run.feeds[i].data;
  if (program()->stages > 1) return;
  note_shapes();
  if (run.on_shapes) run.on_shapes();
  for (const Fetch& fetch : run.fetches) bindings.addresses[program()->outputs[fetch.port].buffer] = fetch.data;
}

void Execution::read_back() {
  const auto [first, count] = std::get<ir::ReadBack>(read_back_->op);
  const Access& x = read_back_->inputs[0];
  ir::Constant values;
  values.own(std::string(static_cast<std::size_t>(count) * bytes_of(x.type), '\0'));
  if (choice_.sizes(read_back_->when) != 0) {
    cuda::synchronize(run.stream);  // else the driver waits inside the copy, where it holds up other threads
    cuda::copy(values.storage.data(), planner.tensor(x).data, values.storage.size(), run.stream);
    cuda::synchronize(run.stream);
  }
  for (int i = 0; i < count; ++i) choice_.sizes.set(first + i, element_of(values, x.type, i));
}

bool Execution::next_stage() {
  if (is_last_stage()) {
    if (stage_ > 0) note_shapes();
    for (Fetch& fetch : run.fetches) fetch.data = bindings.addresses[program()->outputs[fetch.port].buffer];
    return false;
  }
  if (++stage_ > 0) {
    read_back();
    check_requirements(*program(), choice_.sizes, stage_);
  }
  steps_.clear();
  for (read_back_ = nullptr; next_ < program()->steps.size() && read_back_ == nullptr; ++next_) {
    const Step& step = program()->steps[next_];
    if (step.form == nullptr) read_back_ = &step;
    if (needed_[next_] && choice_.sizes(step.when) != 0) steps_.push_back(&step);
  }
  return true;
}

void Execution::plan(Plan& into, const std::function<void(const Step&)>& after) {
  planner.lay_out(steps_, stage_);
  into.launches.clear();
  into.arguments.clear();
  for (const Step* step : steps_) {
    if (step == read_back_) continue;
    planner.emit(*step, into);
    if (after) after(*step);
  }
}

}  // namespace iw::engine
