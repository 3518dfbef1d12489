#pragma once

#include <map>
#include <optional>

#include "engine/engine.hpp"
#include "ort/session_options.hpp"
#include "run/executor.hpp"
#include "run/fault_words.hpp"

namespace iw {

/// Runs a covered model with the driver alone.
class EngineExecutor final : public Executor {
 public:
  /// The device and the pool must outlive it.
  EngineExecutor(Device& device, BlockPool& weights, const model::Source& source,
                 const std::shared_ptr<engine::Model>& model, const ort::SessionOptions& options);

  [[nodiscard]] const char* name() const noexcept override { return "engine"; }
  [[nodiscard]] const ModelInfo& info() const noexcept override { return info_; }
  [[nodiscard]] std::string obstacle() const override { return obstacle_; }

  std::vector<CacheGrowth> growths(std::span<const Feed> feeds) override { return engine_->growths(feeds); }
  std::string run(const Turn& turn, const Delivery& delivery) override;
  std::string record(const Turn& turn, CapturedGraph& graph) override;
  std::string profile(const Turn& turn) override;
  void end_turn(const Operation& operation, const ScratchRegion& region, const FencePtr& fence) noexcept override;
  std::uint64_t revision() override;
  std::optional<PrecisionReport> precision() override;

 private:
  engine::Run run_of(const Turn& turn);

  ModelInfo info_;
  std::string obstacle_;
  const ort::Log& log_;
  FaultWords faults_;
  std::optional<engine::Engine> engine_;
};

}  // namespace iw
