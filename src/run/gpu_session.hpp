#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>

#include "core/replay_plan.hpp"
#include "ort/redirects.hpp"
#include "ort/session.hpp"
#include "run/captured_graph.hpp"
#include "run/gpu_heaps.hpp"
#include "run/session.hpp"

namespace iw {

/// A model on a GPU. Its runs are ordered one after another, because they share cuDNN's and cuBLAS's state.
class GpuSession final : public Session {
 public:
  GpuSession(DevicePtr device, const model::Source& source, const ort::SessionOptions& options);
  ~GpuSession() override;

  [[nodiscard]] const ort::ModelInfo& info() const noexcept override { return model_->info(); }
  [[nodiscard]] std::string replay_obstacle() const override { return obstacle_; }
  [[nodiscard]] bool uses_nhwc() const noexcept override { return model_->options().nhwc == INDWELL_ON; }
  Outcome run(Operation& operation, Request& request) override;
  bool repeat(Operation& operation, std::string_view fingerprint, const Repeated& on_output) override;

  /// One plain run on zeros, to see that it can run. Every input's shape must be fixed.
  void rehearse();

 private:
  friend class GpuRun;

  /// Surrounds each call of ONNX Runtime, and the release of what it returned.
  class ProviderScope {
   public:
    explicit ProviderScope(GpuSession& session) noexcept;
    ProviderScope(const ProviderScope&) = delete;
    ProviderScope& operator=(const ProviderScope&) = delete;
    ~ProviderScope();

    ort::ProviderCall call;

   private:
    GpuSession& session_;
  };

  [[nodiscard]] FencePtr last_run() const noexcept override;
  ScratchSet::Lease lease_scratch(const Operation& operation);
  Outcome run_locked(Operation& operation, Request& request, std::vector<Buffer>& targets);
  /// A copy that lives as long as the session. Reasons come from a small set, so this stays small.
  const char* keep_reason(std::string reason) { return reasons_.insert(std::move(reason)).first->c_str(); }

  bool redirected_;
  ort::ProviderObjects provider_objects_;
  std::optional<cuda::OwnedStream> stream_;
  StreamId stream_id_ = kNoStream;
  std::optional<DeviceHeap> device_heap_;
  PinnedHeap pinned_heap_;
  std::optional<ort::Allocator> device_allocator_;
  ort::Allocator pinned_allocator_;
  std::optional<ort::Session> model_;
  std::string obstacle_;
  std::set<std::string> cpu_operators_;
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
  const ReplayPlan* last_planned_ = nullptr;
  const ScratchRegion* last_region_ = nullptr;
  FencePtr last_run_;
  bool needs_cublas_workspace_ = false;
  /// Some graph points at objects of the provider's that it cannot hold, and that another shape may destroy.
  bool graphs_fragile_ = false;
  bool reads_back_ = false;
  bool rehearsing_ = false;
  std::set<std::string> reasons_;
};

}  // namespace iw
