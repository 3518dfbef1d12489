#pragma once

// Runs an fp32 model on halves, and redoes in fp32 each run in which one overflows. half_precision.cpp chooses the
// programs, and learns from redone runs. redo.cpp runs them.

#include "engine/engine.hpp"
#include "engine/overflow_watch.hpp"
#include "engine/profile.hpp"
#include "passes/narrowing.hpp"

namespace iw::engine {

class HalfPrecision {
 public:
  /// Narrows and loads the likely program, if that can be done. What it is given must outlive it.
  HalfPrecision(const Model& model, Launcher& launcher, Weights& weights, RedoMemory memory, cuda::NativeStream stream);
  HalfPrecision(const HalfPrecision&) = delete;
  HalfPrecision& operator=(const HalfPrecision&) = delete;
  ~HalfPrecision() = default;

  /// The program on halves that was loaded first, or null.
  [[nodiscard]] const Program* likely() const noexcept { return likely_.get(); }
  /// The twin of `wide` on halves, with its weights loaded. Nothing if the run is to be in fp32.
  std::optional<Choice> choose(const Choice& wide, const Run& run, Ran& ran);
  void run(Choice narrow, Choice wide, const Run& run, Draw draw, Ran& ran);
  /// The same, for a run of a decoder.
  void roll(RollingGraph& graph, Choice narrow, Choice wide, const Run& run, Draw draw);
  Recording record(Choice narrow, Choice wide, const Run& run, Draw draw);
  /// Runs the fp32 program, and waits. Call it after `choose`.
  std::vector<Peak> find_peaks(Choice wide, const Run& run, Draw draw);
  /// Follows every run, replays too. `fence` is after its work.
  void end_turn(FencePtr fence) noexcept;

  /// Rises whenever redone runs show that more must be wide. Older recordings stay right, but may be redone again.
  u64 revision();
  PrecisionReport report();

 private:
  struct Twin {
    std::shared_ptr<const Program> wide;
    std::shared_ptr<const Program> narrow;  // null if no product can work on halves
    std::shared_ptr<OverflowWatch> watch;
    u64 revision;
  };

  /// `examples` may be null for the likely program.
  Twin make_twin(const std::shared_ptr<const Program>& wide, const std::vector<ops::Example>* examples,
                 cuda::NativeStream stream, Ran& ran);
  void learn(const Twin& twin);

  /// Those of its nodes whose results it stores as halves.
  static std::set<std::string> stored_as_halves(const Program& program);

  /// Plans the narrow program's only stage, gives the plan to `submit`, and makes the graph that must follow it.
  Recording with_sequel(Choice narrow, Choice wide, const Run& run, Draw draw, const std::function<void()>& submit);
  /// Each takes an execution up to its only stage.
  void start_narrow(Execution& narrow);
  void start_wide(Execution& wide);
  /// What is appended to it runs only after an overflow.
  std::unique_ptr<cuda::KernelChain> chain_for_redo(Execution& narrow);
  /// Places the layout in `room`, and what does not fit there in pinned memory.
  std::shared_ptr<Loan> spill(Execution& wide, const Layout& layout, std::span<std::byte> room);
  void run_and_wait(Choice narrow, Choice wide, const Run& run, Draw draw);

  const Model& model_;
  Launcher& launcher_;
  Weights& weights_;
  RedoMemory memory_;
  std::shared_ptr<LastUse> last_use_ = std::make_shared<LastUse>();
  Weights spare_;  // the fp32 programs', in pinned memory
  Loan redone_;
  u32 redone_seen_ = 0;

  passes::Ranges ranges_;
  u64 revision_ = 0;
  /// Why every run is in fp32 from now on, or "".
  std::string obstacle_;
  PrecisionReport report_;
  std::shared_ptr<const Program> likely_;
  std::list<Twin> twins_;  // most recent first

  std::weak_ptr<Loan> spill_;
  std::shared_ptr<const cuda::ExecutableGraph> launched_;  // until the turn ends
  Plan plan_;
  Tilings tilings_;
};

}  // namespace iw::engine
