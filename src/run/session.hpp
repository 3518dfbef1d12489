#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "core/model_info.hpp"
#include "device/operation.hpp"
#include "model/source.hpp"
#include "ort/session_options.hpp"
#include "run/request.hpp"

namespace iw {

/// A loaded model on one device.
class Session {
 public:
  /// `on_unload` is called after the model's last log message, if loading succeeds.
  static std::shared_ptr<Session> load(const DevicePtr& device, const model::Source& source,
                                       const ort::SessionOptions& options, std::function<void()> on_unload);

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  [[nodiscard]] const DevicePtr& device() const noexcept { return device_; }
  [[nodiscard]] virtual const ModelInfo& info() const noexcept = 0;
  [[nodiscard]] virtual const char* executor_name() const noexcept { return "onnxruntime"; }
  /// What the engine makes of the model, whatever runs it.
  [[nodiscard]] const Coverage& coverage() const noexcept { return coverage_; }
  [[nodiscard]] const FusionReport& fusion() const noexcept { return fusion_; }
  /// Only while it is loaded.
  void set_examination(Coverage coverage, FusionReport fusion) {
    coverage_ = std::move(coverage);
    fusion_ = std::move(fusion);
  }
  /// Only while it is loaded, if fp16 was asked for: the reason to give unless the engine runs the model.
  void note_precision_obstacle(std::string reason) { precision_obstacle_ = std::move(reason); }
  [[nodiscard]] virtual PrecisionReport precision() const;
  /// Why no run of this model can be replayed, or "".
  [[nodiscard]] virtual std::string replay_obstacle() const = 0;
  [[nodiscard]] virtual bool uses_nhwc() const noexcept { return false; }

  /// Those that the run can make in place, if its inputs are given room.
  virtual std::vector<CacheGrowth> growths(const Request& /*request*/) { return {}; }
  /// Queues the run on the operation, and leaves each output's shape and memory in the request.
  virtual Outcome run(Operation& operation, Request& request) = 0;
  /// Times each kernel of a warm-up's request, and gives the JSON of indwell_session_profile.
  virtual std::string profile(Operation& operation, Request& request);
  /// Is given each output's port and shape.
  using Repeated = std::function<void(std::size_t output, std::size_t port, const Shape& shape)>;
  /// A shortcut past all checks, for arguments that passed them last time. If the last run that replayed in place had
  /// this fingerprint and its graph is still there, launches that again. Otherwise does nothing, and returns false.
  virtual bool repeat(Operation& /*operation*/, std::string_view /*fingerprint*/, const Repeated& /*on_output*/) {
    return false;
  }
  /// Fills all but the driver's figures.
  void fill(indwell_memory_stats& stats);

 protected:
  explicit Session(DevicePtr device) : device_(std::move(device)), weights_(device_->memory().make_weights_pool()) {}

  /// The work that must be done before the model can be unloaded.
  [[nodiscard]] virtual FencePtr last_run() const noexcept { return nullptr; }
  void count(std::atomic<std::uint64_t> RunCounters::* counter) noexcept;
  void note_scratch(std::uint64_t bytes) noexcept;

  DevicePtr device_;
  std::shared_ptr<BlockPool> weights_;
  /// For weights that do not come from `weights_`.
  Charge other_weights_;
  RunCounters counters_;

 private:
  Coverage coverage_;
  FusionReport fusion_;
  std::string precision_obstacle_;
  std::atomic<std::uint64_t> most_scratch_{0};
  std::atomic<std::uint64_t> peak_{0};
};

}  // namespace iw
