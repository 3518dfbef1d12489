#pragma once

#include "ort/session.hpp"
#include "run/executor.hpp"

namespace iw {

/// Runs a model with ONNX Runtime on the CPU, for a GPU that the device `auto` chose and that nothing can run it on.
class HostExecutor final : public Executor {
 public:
  /// `reason` says why it is not on the GPU.
  HostExecutor(const model::Source& source, const ort::SessionOptions& options, const std::string& reason);

  [[nodiscard]] const char* name() const noexcept override { return "onnxruntime"; }
  [[nodiscard]] const ModelInfo& info() const noexcept override { return model_.info(); }
  [[nodiscard]] std::string obstacle() const override { return obstacle_; }

  std::string run(const Turn& turn, const Delivery& delivery) override;
  std::string record(const Turn& /*turn*/, CapturedGraph& /*graph*/) override { return obstacle_; }
  std::string profile(const Turn& turn) override;
  void end_turn(const Operation& /*operation*/, const ScratchRegion& /*region*/,
                const FencePtr& /*fence*/) noexcept override {}

 private:
  ort::Session model_;
  std::string obstacle_;
};

}  // namespace iw
