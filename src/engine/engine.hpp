#pragma once

#include <functional>

#include "engine/model.hpp"
#include "engine/weights.hpp"

namespace iw::engine {

/// One run's arguments. Device addresses are aligned to 32 bytes.
struct Run {
  std::span<const Feed> feeds;
  /// Afterwards each has its shape, and where it was written: in the arena if it was given no place.
  std::span<Fetch> fetches;
  Arena& arena;
  cuda::NativeStream stream;
  /// Gives a program that can meet an index out of range a word that the device can write, for `fail_with_fault`.
  std::function<u32*(const Program&)> fault_word;
  /// Called once the fetches have their shapes, if that is before anything is launched. It may give them places.
  std::function<void()> on_shapes{};
};

struct Ran {
  std::shared_ptr<const Program> program;
  /// Why it waited for the device, or null.
  const char* wait_reason = nullptr;
};

/// A covered model in one context. It needs the driver alone, knows nothing of sessions, and takes one call at a time,
/// with the context current.
class Engine {
 public:
  /// Loads the likely program's kernels and weights, and waits for them. The pool must outlive it.
  Engine(std::shared_ptr<Model> model, cuda::ContextPtr context, BlockPool& pool, cuda::NativeStream stream);

  [[nodiscard]] const Model& model() const noexcept { return *model_; }

  /// Plans, and launches each kernel.
  Ran run(const Run& run);
  /// Plans, and makes a graph of the kernels, for a program with no obstacle. `nodes` receives their number.
  std::unique_ptr<cuda::ExecutableGraph> record(const Run& run, std::size_t& nodes);
  /// Runs, and times each kernel. Gives the JSON of indwell_session_profile.
  std::string profile(const Run& run);

 private:
  /// Calls `submit` with each stage's plan.
  Ran execute(const Run& run, const std::function<void(const Plan&, const Program&, Planner&)>& submit);

  std::shared_ptr<Model> model_;
  Launcher launcher_;
  BlockPool& pool_;
  Weights weights_;
  Plan plan_;  // kept for its capacity
  u64 runs_ = 0;
  u64 seed_;
};

}  // namespace iw::engine
