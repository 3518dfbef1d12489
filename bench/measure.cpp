#include "measure.hpp"

#include <algorithm>
#include <cstring>

#include "gpu.hpp"

namespace bench {
namespace {

/// Relative L2 error, from a run with TF32 off. TF32 and fp16 convolutions stray by up to about a hundredth.
constexpr double kTolerance = 0.02;
constexpr unsigned char kPoison = 0xff;  // a NaN in every float type
constexpr int kWarmUpRuns = 3;           // ONNX Runtime captures a graph on its third run

using MakeEngine = std::function<std::unique_ptr<Engine>(const Slots&)>;

enum class Goal : std::uint8_t { kTime, kMemory, kReference };

class Runner {
 public:
  Runner(const Workload& workload, bool on_device, const MakeEngine& make) {
    slots_.on_device = on_device;
    if (on_device) slots_.stream = gpu::create_stream();
    std::vector<std::size_t> input_sizes;
    std::size_t output_size = 0;
    for (const auto* steps : {&workload.steps, &workload.other_shapes}) {
      for (const Step& step : *steps) {
        input_sizes.resize(std::max(input_sizes.size(), step.inputs.size()));
        for (std::size_t i = 0; i < step.inputs.size(); ++i)
          input_sizes[i] = std::max(input_sizes[i], step.inputs[i].bytes());
        output_size = std::max(output_size, step.output.bytes());
      }
    }
    for (const std::size_t size : input_sizes) slots_.inputs.push_back(allocate(size));
    slots_.output = allocate(output_size);
    engine_ = make(slots_);
  }

  Engine& engine() { return *engine_; }

  /// Writes new inputs, and poisons the output.
  void refresh(const Step& step, std::uint32_t seed) const {
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      const auto data = make_input(step.inputs[i], seed);
      slots_.on_device ? gpu::upload(slots_.inputs[i], data.data(), data.size())
                       : void(std::memcpy(slots_.inputs[i], data.data(), data.size()));
    }
    slots_.on_device ? gpu::fill(slots_.output, kPoison, step.output.bytes())
                     : void(std::memset(slots_.output, kPoison, step.output.bytes()));
  }

  void save(const Step& step, const std::filesystem::path& file) const {
    std::vector<std::byte> data(step.output.bytes());
    slots_.on_device ? gpu::download(data.data(), slots_.output, data.size())
                     : void(std::memcpy(data.data(), slots_.output, data.size()));
    append_output(file, step.output, data);
  }

  void run(const std::function<void()>& submit) {
    const auto start = Clock::now();
    submit();
    const auto submitted = Clock::now();
    if (slots_.on_device) BENCH_CUDA(cuStreamSynchronize, slots_.stream);
    total_ms_.push_back(milliseconds(Clock::now() - start));
    submit_ms_.push_back(milliseconds(submitted - start));
  }

  void forget_times() {
    total_ms_.clear();
    submit_ms_.clear();
  }

  Figures times(std::size_t steps) const {
    return {{"ms", typical(total_ms_, steps)}, {"submit_ms", typical(submit_ms_, steps)}, {"runs", total_ms_.size()}};
  }

 private:
  void* allocate(std::size_t size) { return slots_.on_device ? gpu::allocate(size) : host_.emplace_back(size).data(); }

  /// The median over the passes of each step, then the mean over the steps, so that every shape counts.
  static double typical(const std::vector<double>& times, std::size_t steps) {
    double sum = 0;
    for (std::size_t step = 0; step < steps; ++step) {
      std::vector<double> samples;
      for (std::size_t i = step; i < times.size(); i += steps) samples.push_back(times[i]);
      sum += median(std::move(samples));
    }
    return sum / static_cast<double>(steps);
  }

  Slots slots_;
  std::vector<std::vector<std::byte>> host_;
  std::unique_ptr<Engine> engine_;
  std::vector<double> total_ms_;
  std::vector<double> submit_ms_;
};

/// Leaves the outputs for fresh inputs in the file `outputs`, unless that is empty.
[[noreturn]] void measure(const Workload& workload, Goal goal, Runner& runner, const Turn& turn,
                          const std::filesystem::path& outputs) {
  const auto& steps = workload.steps;
  std::vector<std::function<void()>> submits;
  for (const Step& step : steps) submits.push_back(runner.engine().bind(step));
  const auto checked_pass = [&] {
    for (std::uint32_t i = 0; i < steps.size(); ++i) {
      runner.refresh(steps[i], 1 + i);
      runner.run(submits[i]);
      if (!outputs.empty()) runner.save(steps[i], outputs);
    }
  };
  if (goal != Goal::kTime) {
    checked_pass();
    turn.wait();
    finish(runner.engine().figures());
  }

  const bool first_sight = !workload.other_shapes.empty();
  const auto& warm_up = first_sight ? workload.other_shapes : steps;
  for (std::size_t i = 0; i < warm_up.size(); ++i) {
    const auto submit = first_sight ? runner.engine().bind(warm_up[i]) : submits[i];
    runner.refresh(warm_up[i], 0);
    for (int run = 0; run < kWarmUpRuns; ++run) runner.run(submit);
  }
  if (!first_sight && !outputs.empty()) checked_pass();
  turn.wait();
  runner.forget_times();
  if (first_sight) {
    checked_pass();
  } else {
    const auto end = Clock::now() + std::chrono::seconds(1);
    do {
      for (const auto& submit : submits) runner.run(submit);
    } while (Clock::now() < end);
  }
  Figures figures = runner.times(steps.size());
  figures.merge(runner.engine().figures());
  finish(figures);
}

Trial make_trial(const Workload& workload, const std::string& who, Goal goal, bool on_device, bool checked,
                 const MakeEngine& make) {
  const std::string name = workload.name + ": " + who;
  return {name, [=](const Turn& turn) -> Figures {
            Runner runner(workload, on_device, make);
            measure(workload, goal, runner, turn, checked ? turn.folder / name : "");
          }};
}

Trial stock_trial(const Workload& workload, const StockOptions& options, Goal goal) {
  const bool checked = goal == Goal::kReference;
  const char* const role = options.tf32 ? "stock with TF32" : "reference";
  return make_trial(workload, checked ? role : options.name(), goal, options.mode != Mode::kPlain, checked,
                    [options](const Slots& slots) { return make_stock(options, slots); });
}

/// A case whose first trial is indwell's. `weigh` fills in all of the verdict but whether it is correct.
Case checked_case(std::string id, double target, const Workload& workload, Goal goal, bool on_gpu,
                  const std::function<Verdict(const Figures& ours, const Results&)>& weigh) {
  const Trial ours = make_trial(workload, "indwell", goal, on_gpu, true, make_indwell);
  const Mode mode = on_gpu ? Mode::kBound : Mode::kPlain;
  const Trial reference = stock_trial(workload, {.mode = mode, .on_gpu = on_gpu, .tf32 = false}, Goal::kReference);
  const Trial with_tf32 = stock_trial(workload, {.mode = mode, .on_gpu = on_gpu}, Goal::kReference);
  const auto judge = [=](const Results& results) {
    Verdict verdict = weigh(results.trials.at(ours.name), results);
    // Stock's TF32 run is no reference: on some inputs it is itself past the tolerance.
    const auto error_of = [&](const Trial& trial) {
      return worst_error(workload, results.folder / trial.name, results.folder / reference.name);
    };
    const double error = error_of(ours);
    verdict.correct = error <= kTolerance;
    verdict.figures["relative_error"] = error;
    verdict.figures["baseline_relative_error"] = error_of(with_tf32);
    return verdict;
  };
  return {std::move(id), target, {ours, reference, with_tf32}, judge, on_gpu};
}

}  // namespace

Case speed_case(std::string id, double target, const Workload& workload, const std::vector<StockOptions>& baselines) {
  std::vector<Trial> rivals;
  for (const auto& options : baselines) {
    rivals.push_back(stock_trial(workload, options, Goal::kTime));
    rivals.back().alternative = rivals.size() > 1;
  }
  const auto weigh = [rivals](const Figures& ours, const Results& results) {
    std::string best = rivals.front().name;
    const auto& trials = results.trials;
    for (const Trial& rival : rivals) {
      if (trials.contains(rival.name) && trials.at(rival.name).at("ms") < trials.at(best).at("ms")) best = rival.name;
    }
    const Figures& theirs = trials.at(best);
    return Verdict{.ratio = theirs.at("ms") / ours.at("ms"),
                   .baseline = best,
                   .figures = {{"indwell_ms", ours.at("ms")},
                               {"indwell_submit_ms", ours.at("submit_ms")},
                               {"baseline_ms", theirs.at("ms")},
                               {"baseline_submit_ms", theirs.at("submit_ms")}}};
  };
  Case result = checked_case(std::move(id), target, workload, Goal::kTime, baselines.front().on_gpu, weigh);
  result.trials.insert(result.trials.end(), rivals.begin(), rivals.end());
  return result;
}

Case memory_case(std::string id, double target, const Workload& workload) {
  const Trial plain = stock_trial(workload, {.mode = Mode::kPlain}, Goal::kMemory);
  const Trial shrinking = stock_trial(workload, {.mode = Mode::kPlain, .shrink = true}, Goal::kMemory);
  const auto weigh = [=](const Figures& ours, const Results& results) {
    const double held = ours.at("process_mib") + ours.at("trim_freed_mib");
    const double theirs = results.trials.at(plain.name).at("process_mib");
    return Verdict{.ratio = theirs / held,
                   .baseline = plain.name,
                   .figures = {{"indwell_mib", held},
                               {"indwell_trimmed_mib", ours.at("process_mib")},
                               {"baseline_mib", theirs},
                               {"baseline_shrinking_mib", results.trials.at(shrinking.name).at("process_mib")}}};
  };
  Case result = checked_case(std::move(id), target, workload, Goal::kMemory, true, weigh);
  result.trials.insert(result.trials.end(), {plain, shrinking});
  return result;
}

}  // namespace bench
