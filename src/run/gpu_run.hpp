#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "run/captured_graph.hpp"
#include "run/gpu_session.hpp"

namespace iw {

/// One attempt at one run, with the session locked and a scratch region leased: it replays a graph, or runs plainly
/// and perhaps captures one. Nothing is written to the caller's memory until every output is known to fit, so an
/// attempt that runs out of memory can be made again. Capturing is in gpu_capture.cpp.
class GpuRun {
 public:
  /// `targets` receives where each output went: for pooled and pageable ones, a new buffer on the device.
  GpuRun(GpuSession& session, Operation& operation, Request& request, ScratchSet::Lease& lease,
         std::vector<Buffer>& targets, bool holds_lifecycle);
  GpuRun(const GpuRun&) = delete;
  GpuRun& operator=(const GpuRun&) = delete;
  ~GpuRun();

  Outcome execute();
  std::string profile();
  Outcome replay(ReplayPlan& plan, std::shared_ptr<CapturedGraph> graph);

 private:
  const std::string& make_key();
  /// Whether the graph reads this input from device memory.
  [[nodiscard]] bool is_on_device(std::size_t input) const;
  [[nodiscard]] const Port& port_of(std::size_t output) const;
  [[nodiscard]] std::uint64_t size_of(std::size_t output) const;
  void choose_targets(const std::vector<Shape>& shapes);
  [[nodiscard]] Addresses own_addresses() const;
  void copy_wired_outputs();

  std::shared_ptr<CapturedGraph> find_graph(const ReplayPlan& plan, const Addresses& addresses);
  /// The same, but a graph of an older revision is first recorded again, where nothing forbids that.
  std::shared_ptr<CapturedGraph> find_fresh_graph(ReplayPlan& plan, const Addresses& addresses);
  void offer_repeat(ReplayPlan& plan);
  /// Inputs that kernels cannot read where they lie are copied to slots.
  std::vector<Feed> make_feeds(Slots& slots);
  /// For all outputs but the wired ones.
  [[nodiscard]] std::vector<Fetch> make_fetches() const;
  /// Chooses targets for outputs whose shapes are those of `results`, less the wired ones.
  template <typename Result>
  std::vector<const Result*> fit(const std::vector<Result>& results);
  /// Returns why the run must not be replayed, or "".
  std::string run_plainly(ReplayPlan& plan);

  [[nodiscard]] bool may_capture() const;
  Outcome capture_after(ReplayPlan& plan, std::string refusal, bool addresses_recur);
  /// The session's, which the device's cache holds like any other. Null if there is no room for it.
  engine::RollingGraph* rolling_graph(std::size_t nodes);
  /// Returns why it made no graph, or null.
  const char* try_capture(ReplayPlan& plan, const Addresses& addresses);
  /// Returns why the graph is unsafe, or "". Throws if the capture was invalidated.
  std::string capture(ReplayPlan& plan, const Addresses& addresses);

  GpuSession& session_;
  Operation& operation_;
  Request& request_;
  ScratchSet::Lease& lease_;
  ScratchRegion& region_;
  std::vector<Buffer>& targets_;
  bool holds_lifecycle_;
  std::uint64_t extent_ = 0;
  std::vector<std::shared_ptr<CapturedGraph>> used_graphs_;
  std::shared_ptr<CachedGraph> rolling_graph_;
};

}  // namespace iw
