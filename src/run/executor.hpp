#pragma once

#include <functional>
#include <shared_mutex>
#include <span>

#include "core/model_info.hpp"
#include "core/replay_plan.hpp"
#include "core/replay_safety.hpp"
#include "device/operation.hpp"
#include "engine/execution.hpp"
#include "run/captured_graph.hpp"

namespace iw {

/// Blocks of a scratch region, for one layout.
class Slots final : public engine::Arena {
 public:
  explicit Slots(ScratchRegion& region) noexcept : region_(region) { region.begin_layout(); }
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots() override {
    for (const std::byte* block : blocks_) region_.free(block);
  }

  std::byte* allocate(std::uint64_t size) override {
    std::byte*& block = blocks_.emplace_back();
    return block = region_.allocate(size);
  }
  void release(std::byte* block) override {
    std::erase(blocks_, block);
    region_.free(block);
  }

 private:
  ScratchRegion& region_;
  std::vector<std::byte*> blocks_;
};

/// What an executor has for one run: work goes on the operation's stream, and memory comes from the leased region.
struct Turn {
  Operation& operation;
  ScratchSet::Lease& lease;
  Slots& slots;
  ReplayPlan& plan;
  std::span<const Feed> feeds;
  std::span<Fetch> fetches;
  /// See `engine::Run`. Empty if the run may not use one.
  std::function<engine::RollingGraph*(std::size_t nodes)> rolling_graph{};
};

/// An output where the executor left it.
struct Made {
  Buffer memory;
  Shape shape;
  ValuePtr value{};
};

/// How a plain run hands its outputs over.
struct Delivery {
  /// For an executor that knows the fetches' shapes before it runs: gives them the caller's memory where it can.
  std::function<void()> place;
  /// One for each fetch. They are valid only during the call.
  std::function<void(const std::vector<Made>&)> take;
};

/// Runs one model on a GPU, for a session that binds, orders and replays. Calls never overlap.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  [[nodiscard]] virtual const char* name() const noexcept = 0;
  [[nodiscard]] virtual const ModelInfo& info() const noexcept = 0;
  /// Why no run can be replayed, or "".
  [[nodiscard]] virtual std::string obstacle() const = 0;
  [[nodiscard]] virtual bool uses_nhwc() const noexcept { return false; }

  /// Those that a run on these inputs can make in place, if it is given room.
  virtual std::vector<CacheGrowth> growths(std::span<const Feed> /*feeds*/) { return {}; }
  /// Launches each kernel. Returns why this run must not be replayed, or "".
  virtual std::string run(const Turn& turn, const Delivery& delivery) = 0;
  /// After a plain run of the same plan: fills in the graph, and runs nothing. Each fetch has its place and shape.
  /// Returns why a graph would be unsafe, or "". What it throws may not recur.
  virtual std::string record(const Turn& turn, CapturedGraph& graph) = 0;
  /// As indwell_session_profile gives it.
  virtual std::string profile(const Turn& turn) = 0;
  /// Follows every turn, replays too. `fence` is after its work.
  virtual void end_turn(const Operation& operation, const ScratchRegion& region, const FencePtr& fence) noexcept = 0;

  /// Rises when graphs that were recorded before, though still right, may be slower than new ones.
  virtual std::uint64_t revision() { return 0; }
  /// Nothing unless it was asked for fp16, and can give it.
  virtual std::optional<PrecisionReport> precision() { return std::nullopt; }
  /// Whether a plain run of that plan would be quick, now.
  [[nodiscard]] virtual bool is_ready_for(const ReplayPlan& /*plan*/) const { return true; }
  /// If it has one, first runs hold this alone, and `record` shares it.
  [[nodiscard]] virtual std::shared_mutex* lifecycle() const { return nullptr; }
};

}  // namespace iw
