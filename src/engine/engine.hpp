#pragma once

#include "engine/rolling_graph.hpp"
#include "engine/weights.hpp"

namespace iw::engine {

class HalfPrecision;
struct RedoMemory;

constexpr const char* kNeededWeights = "these inputs needed more weights on the device";
constexpr const char* kReadsBack = "the model reads values from the device";

struct Ran {
  std::shared_ptr<const Program> program;
  /// Why it waited for the device, or null.
  const char* wait_reason = nullptr;
  bool rolled = false;
};

/// A run as graphs.
struct Recording {
  std::unique_ptr<cuda::ExecutableGraph> graph;
  /// If there is one, it must follow each launch of the first. It redoes the run after an overflow.
  std::shared_ptr<const cuda::ExecutableGraph> sequel;
  std::size_t nodes = 0;
};

/// A covered model in one context. It needs the driver alone, knows nothing of sessions, and takes one call at a time,
/// with the context current.
class Engine {
 public:
  /// Loads the likely program's kernels and weights, and waits for them. The pool must outlive it. With `redo`, fp32
  /// products run on halves, and the runs must be ordered one after another on the device.
  Engine(std::shared_ptr<Model> model, cuda::ContextPtr context, BlockPool& pool, cuda::NativeStream stream,
         const RedoMemory* redo = nullptr);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  [[nodiscard]] const Model& model() const noexcept { return *model_; }
  /// Null unless it was asked for.
  [[nodiscard]] HalfPrecision* half_precision() const noexcept { return half_.get(); }

  /// Those that a run on these inputs can make in place, if it is given room.
  std::vector<CacheGrowth> growths(std::span<const Feed> feeds) { return model_->growths(feeds); }
  /// Plans, and launches each kernel.
  Ran run(const Run& run);
  /// Plans, and makes a graph of the kernels, for a program with no obstacle.
  Recording record(const Run& run);
  /// Runs, and times each kernel. Gives the JSON of indwell_session_profile.
  std::string profile(const Run& run);

 private:
  /// Calls `submit` to plan and run each stage.
  void execute(Choice choice, const Run& run, Ran& ran, const std::function<void(Execution&)>& submit);

  std::shared_ptr<Model> model_;
  Launcher launcher_;
  Weights weights_;
  std::unique_ptr<HalfPrecision> half_;
  Plan plan_;  // kept for its capacity
  Tilings tilings_;
  CacheWatch cache_watch_;
  Draw draw_;
};

}  // namespace iw::engine
