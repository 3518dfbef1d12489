#pragma once

#include <optional>
#include <set>

#include "ort/redirects.hpp"
#include "ort/session.hpp"
#include "run/executor.hpp"
#include "run/gpu_heaps.hpp"
#include "run/region_engines.hpp"

namespace iw {

/// Runs a model with ONNX Runtime's CUDA provider, on a stream of its own, and makes graphs by capturing that stream.
class OrtExecutor final : public Executor {
 public:
  /// The device, the pool and the counters, which name the session's graphs, must outlive it.
  OrtExecutor(Device& device, BlockPool& weights, RunCounters& counters, const model::Source& source,
              const ort::SessionOptions& options, ort::Partition partition);
  ~OrtExecutor() override;

  [[nodiscard]] const char* name() const noexcept override { return "onnxruntime"; }
  [[nodiscard]] const ModelInfo& info() const noexcept override { return model_->info(); }
  [[nodiscard]] std::string obstacle() const override;
  [[nodiscard]] bool uses_nhwc() const noexcept override { return model_->options().nhwc == INDWELL_ON; }

  std::string run(const Turn& turn, const Delivery& delivery) override;
  std::string record(const Turn& turn, CapturedGraph& graph) override;
  std::string profile(const Turn& turn) override;
  void end_turn(const Operation& operation, const ScratchRegion& region, const FencePtr& fence) noexcept override;

  [[nodiscard]] bool is_ready_for(const ReplayPlan& plan) const override {
    return !plan.slow_to_plan || last_planned_ == &plan;
  }
  [[nodiscard]] std::shared_mutex* lifecycle() const override { return &ort::lifecycle_mutex(); }

 private:
  /// Surrounds each call of ONNX Runtime, and the release of what it returned.
  class ProviderScope {
   public:
    explicit ProviderScope(OrtExecutor& owner) noexcept;
    ProviderScope(const ProviderScope&) = delete;
    ProviderScope& operator=(const ProviderScope&) = delete;
    ~ProviderScope();

    ort::ProviderCall call;

   protected:
    OrtExecutor& owner_;
  };

  /// A call that allocates from the region, with what follows from the blocks that it keeps or frees.
  class ProviderRun : public ProviderScope {
   public:
    ProviderRun(OrtExecutor& owner, ScratchSet::Lease& lease);
    ~ProviderRun();
    /// Call it once the outputs are released. True if the blocks that operators hold between runs have changed.
    bool finish();

   private:
    ScratchSet::Lease& lease_;
    bool finished_ = false;
  };

  std::vector<ort::Produced> run_model(const Turn& turn, bool clean_up);
  std::vector<ort::Produced> call_model(const Turn& turn, ort::ProviderCall& call);
  std::string capture(const Turn& turn, CapturedGraph& graph);
  void evict_own_graphs();

  Device& device_;
  RunCounters& counters_;
  bool redirected_;
  ort::ProviderObjects provider_objects_;
  std::optional<cuda::OwnedStream> stream_;
  StreamId stream_id_ = kNoStream;
  std::optional<DeviceHeap> device_heap_;
  PinnedHeap pinned_heap_;
  std::optional<ort::Allocator> device_allocator_;
  ort::Allocator pinned_allocator_;
  std::optional<RegionEngines> regions_;
  std::optional<ort::Session> model_;
  std::set<std::string> cpu_operators_;

  const ReplayPlan* last_planned_ = nullptr;
  bool has_run_ = false;
  bool needs_cublas_workspace_ = false;
  /// Some graph points at objects of the provider's that it cannot hold, and that another shape may destroy.
  bool graphs_fragile_ = false;
  bool reads_back_ = false;
};

}  // namespace iw
