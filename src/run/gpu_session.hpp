#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>

#include "core/replay_plan.hpp"
#include "run/executor.hpp"
#include "run/session.hpp"

namespace iw {

/// A model on a GPU. It binds, orders runs one after another, and replays; its executor does the rest.
class GpuSession final : public Session {
 public:
  /// Is given the session's pool of weights, its counters and its options, which all outlive the executor.
  using MakeExecutor = std::function<std::unique_ptr<Executor>(BlockPool&, RunCounters&, const ort::SessionOptions&)>;

  GpuSession(DevicePtr device, ort::SessionOptions options, const MakeExecutor& make);
  ~GpuSession() override;

  [[nodiscard]] const ModelInfo& info() const noexcept override { return executor_->info(); }
  [[nodiscard]] const char* executor_name() const noexcept override { return executor_->name(); }
  [[nodiscard]] std::string replay_obstacle() const override { return obstacle_; }
  [[nodiscard]] bool uses_nhwc() const noexcept override { return executor_->uses_nhwc(); }
  [[nodiscard]] PrecisionReport precision() const override;
  std::vector<CacheGrowth> growths(const Request& request) override;
  Outcome run(Operation& operation, Request& request) override;
  std::string profile(Operation& operation, Request& request) override;
  bool repeat(Operation& operation, std::string_view fingerprint, const Repeated& on_output) override;

  /// One plain run on zeros, to see that it can run. Every input's shape must be fixed.
  void rehearse();

 private:
  friend class GpuRun;

  [[nodiscard]] FencePtr last_run() const noexcept override;
  /// Returns the host's copies of inputs, which the request then points at.
  std::vector<std::vector<std::byte>> prepare(Operation& operation, Request& request) const;
  ScratchSet::Lease lease_scratch(const Operation& operation);
  Outcome run_locked(Operation& operation, Request& request, std::vector<Buffer>& targets);
  /// A copy that lives as long as the session. Reasons come from a small set, so this stays small.
  const char* keep_reason(std::string reason) { return reasons_.insert(std::move(reason)).first->c_str(); }

  ort::SessionOptions options_;
  std::unique_ptr<Executor> executor_;
  std::string obstacle_;
  std::atomic<bool> has_run_{false};

  mutable std::mutex mutex_;  // held for a whole run, and guards the rest
  PlanTable plans_;
  std::string key_;
  struct LastReplay {
    std::string fingerprint;
    std::vector<std::size_t> output_ports;
    std::weak_ptr<CapturedGraph> graph;
    ReplayPlan* plan = nullptr;  // alive unless the graph is evicted
  } last_replay_;
  std::weak_ptr<CachedGraph> rolling_graph_;
  CaptureCredit credit_;
  const ScratchRegion* last_region_ = nullptr;
  FencePtr last_run_;
  bool rehearsing_ = false;
  std::set<std::string> reasons_;
};

}  // namespace iw
