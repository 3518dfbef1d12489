#pragma once

#include "engine/execution.hpp"
#include "engine/launcher.hpp"
#include "engine/redo_memory.hpp"
#include "kernels/overflow/arguments.hpp"

namespace iw::engine {

/// What redone runs have found so far.
struct Findings {
  struct Result {
    const Step* step;  // of the fp32 program
    float peak;
  };

  /// Steps on halves that overflowed. Those after the first mostly meet its infinities, and cannot tell.
  std::vector<const Step*> flagged;
  /// What came near a half's limit in the redo, or passed it.
  std::vector<Result> large_results;
  std::vector<std::size_t> large_inputs;
};

/// Plans a stage, with launches that raise a word for each step to the bits of its largest finite result.
void plan_with_peaks(Execution& execution, Plan& plan, u32* peaks);

/// The words through which a program on halves, and its fp32 twin, tell of overflows; and the launches that use them.
class OverflowWatch {
 public:
  /// Queues the clearing of its words. `redone` is a count in pinned memory.
  OverflowWatch(std::shared_ptr<const Program> narrow, std::shared_ptr<const Program> wide, const RedoMemory& memory,
                const std::shared_ptr<LastUse>& last_use, u32* redone, cuda::NativeStream stream);

  static void preload(Launcher& launcher);

  [[nodiscard]] const Program& narrow() const noexcept { return *narrow_; }
  [[nodiscard]] const Program& wide() const noexcept { return *wide_; }

  /// Has the narrow program's kernels report here. Call it after `Execution::bind`.
  void attach(Execution& narrow);
  /// Adds the launch that sets a graph's condition if any step has overflowed, or with none, `verdict`.
  void judge(Execution& narrow, Plan& plan, std::optional<u64> condition) const;
  [[nodiscard]] bool verdict() const;
  /// Plans a stage of the redo, which measures each result, and at its end tells the host.
  void plan_redo(Execution& wide, Plan& plan) const;
  /// Its parts: what follows each step, and what follows the last.
  void measure_step(Execution& wide, const Step& step, Plan& plan) const;
  void end_redo(Execution& wide, Plan& plan) const;
  /// Where the latest run wants an index out of range reported.
  [[nodiscard]] const u32* fault_word() const noexcept { return fault_word_; }
  [[nodiscard]] Findings findings() const;

 private:
  // The device has a `RunWords`, and the host a verdict. Then each has a flag for each narrow step, and a peak for each
  // wide step and each input.
  [[nodiscard]] std::size_t first_step_peak() const noexcept { return narrow_->steps.size(); }
  [[nodiscard]] std::size_t first_input_peak() const noexcept { return first_step_peak() + wide_->steps.size(); }
  [[nodiscard]] std::size_t word_count() const noexcept { return first_input_peak() + wide_->inputs.size(); }
  [[nodiscard]] kernels::RunWords* run_words() const noexcept { return device_.as<kernels::RunWords>(); }
  [[nodiscard]] u32* device_words() const noexcept { return reinterpret_cast<u32*>(run_words() + 1); }
  [[nodiscard]] u32* host_words() const noexcept { return host_.as<u32>() + 1; }

  std::shared_ptr<const Program> narrow_;
  std::shared_ptr<const Program> wide_;
  Loan device_;
  Loan host_;
  u32* redone_;
  u32* fault_word_ = nullptr;  // the latest run's own
};

}  // namespace iw::engine
