#include "engine/overflow_watch.hpp"

#include <atomic>

#include "cuda/stream.hpp"
#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/overflow/list.hpp"
#include "passes/magnitudes.hpp"

namespace iw::cuda::kernels {
extern const KernelImage overflow;
}

namespace iw::engine {
namespace {

IW_MODULE(overflow, IW_OVERFLOW_KERNELS, false);

// What comes this near in one frame would pass the limit in another, and cost another redo.
constexpr double kNearTheLimit = passes::kLargestHalf / 2;

const Step kNoStep;

template <typename Arguments>
void add_launch(Execution& execution, Plan& plan, Kernel kernel, const cuda::LaunchShape& shape, const Arguments& a) {
  Emitter(execution.planner, kNoStep, plan).launch(kModule, kernel, shape, a);
}

void measure(Execution& execution, Plan& plan, const Tensor& x, u32* peak, u32* nonfinite) {
  if (x.data == nullptr || x.type != Type::kFloat || x.count() == 0) return;
  Iteration<1> work;
  for (int axis = 0; axis < x.rank; ++axis) work.add(x.dims[axis], {x.strides[axis]});
  work.simplify();
  add_launch(execution, plan, Kernel::find_peak, striding(divide_up<i64>(x.count(), 8)),
             kernels::PeakArguments{x.data, x.type, peak, nonfinite, work.finish()});
}

Tensor whole_buffer(Execution& execution, int index) {
  const Buffer& buffer = execution.program()->buffers[index];
  return execution.planner.tensor({.buffer = index, .type = buffer.type, .dims = {buffer.count}, .strides = {1}});
}

void measure_results(Execution& execution, const Step& step, Plan& plan, u32* peaks) {
  if (step.form == &kMapForm && step.formula.terms.size() == 1) return;  // a copy, which stands for its reader
  u32* const peak = peaks + (&step - execution.program()->steps.data());
  for (const Access& y : step.outputs) measure(execution, plan, execution.planner.tensor(y), peak, nullptr);
}

}  // namespace

void plan_with_peaks(Execution& execution, Plan& plan, u32* peaks) {
  execution.plan(plan, [&](const Step& step) { measure_results(execution, step, plan, peaks); });
}

OverflowWatch::OverflowWatch(std::shared_ptr<const Program> narrow, std::shared_ptr<const Program> wide,
                             const RedoMemory& memory, const std::shared_ptr<LastUse>& last_use, u32* redone,
                             cuda::NativeStream stream)
    : narrow_(std::move(narrow)),
      wide_(std::move(wide)),
      device_(memory.words, sizeof(kernels::RunWords) + word_count() * sizeof(u32), last_use),
      host_(memory.pinned, (1 + word_count()) * sizeof(u32), last_use),
      redone_(redone) {
  cuda::fill_with_zeros(run_words(), device_.size(), stream);
  std::fill_n(host_words(), word_count(), 0);
}

void OverflowWatch::preload(Launcher& launcher) {
  for (int kernel = 0; kernel < std::ssize(kNames); ++kernel) launcher.function(kModule, kernel);
}

void OverflowWatch::attach(Execution& narrow) {
  narrow.bindings.overflow_words = device_words();
  fault_word_ = std::exchange(narrow.bindings.fault_word, &run_words()->fault);
}

void OverflowWatch::judge(Execution& narrow, Plan& plan, std::optional<u64> condition) const {
  add_launch(narrow, plan, condition ? Kernel::judge_for_graph : Kernel::judge_for_host, blocks_for(1),
             kernels::JudgeArguments{run_words(), device_words(), static_cast<u32>(narrow_->steps.size()),
                                     narrow.is_last_stage(), fault_word_, host_.as<u32>(), condition.value_or(0)});
}

bool OverflowWatch::verdict() const {
  return std::atomic_ref(*host_.as<u32>()).load() != 0;
}

void OverflowWatch::plan_redo(Execution& wide, Plan& plan) const {
  plan_with_peaks(wide, plan, device_words() + first_step_peak());
  if (wide.is_last_stage()) end_redo(wide, plan);
}

void OverflowWatch::measure_step(Execution& wide, const Step& step, Plan& plan) const {
  measure_results(wide, step, plan, device_words() + first_step_peak());
}

void OverflowWatch::end_redo(Execution& wide, Plan& plan) const {
  std::vector<bool> is_read(wide_->buffers.size());  // those that are not may lie on the host
  for (const Step& step : wide_->steps) step.for_each_read([&](const Access& x) { is_read[x.buffer] = true; });
  for (int input = 0; input < std::ssize(wide_->inputs); ++input) {
    if (is_read[input] && !wide_->inputs[input].room)  // the rest of a room holds anything
      measure(wide, plan, whole_buffer(wide, input), device_words() + first_input_peak() + input, nullptr);
  }
  for (const Fetch& fetch : wide.run.fetches)
    measure(wide, plan, whole_buffer(wide, wide_->outputs[fetch.port].buffer), nullptr, &run_words()->nonfinite);
  add_launch(
      wide, plan, Kernel::publish_overflow, blocks_for(1),
      kernels::PublishArguments{run_words(), device_words(), host_words(), static_cast<u32>(word_count()), redone_});
}

Findings OverflowWatch::findings() const {
  const auto word = [this](std::size_t index) { return std::atomic_ref(host_words()[index]).load(); };
  const auto peak = [&](std::size_t index) { return kernels::same_bits<float>(word(index)); };
  Findings found;
  for (std::size_t i = 0; i < narrow_->steps.size(); ++i) {
    if (word(i) != 0) found.flagged.push_back(&narrow_->steps[i]);
  }
  for (std::size_t i = 0; i < wide_->steps.size(); ++i) {
    if (const float most = peak(first_step_peak() + i); most > kNearTheLimit)
      found.large_results.push_back({&wide_->steps[i], most});
  }
  for (std::size_t i = 0; i < wide_->inputs.size(); ++i) {
    if (peak(first_input_peak() + i) > kNearTheLimit) found.large_inputs.push_back(i);
  }
  return found;
}

}  // namespace iw::engine
