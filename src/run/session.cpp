#include "run/session.hpp"

#include <algorithm>
#include <utility>

#include "core/process.hpp"
#include "cuda/pending_waits.hpp"
#include "cuda/trace.hpp"
#include "run/load.hpp"

namespace iw {
namespace {

std::uint64_t raise_to(std::atomic<std::uint64_t>& most, std::uint64_t value) noexcept {
  std::uint64_t seen = most.load();
  while (value > seen && !most.compare_exchange_weak(seen, value)) {
  }
  return std::max(seen, value);
}

}  // namespace

std::shared_ptr<Session> Session::load(const DevicePtr& device, const model::Source& source,
                                       const ort::SessionOptions& options, std::function<void()> on_unload) {
  const cuda::TraceRange range("indwell load");
  std::unique_ptr<Session> loaded = create_session(device, source, options);
  loaded->weights_->release_idle();
  watch_for_exit();

  std::shared_ptr<Session> session(loaded.release(), [on_unload = std::move(on_unload)](Session* unwanted) {
    const auto unload = [unwanted, on_unload] {
      const auto destroy = [unwanted, on_unload] {
        delete unwanted;
        if (on_unload) on_unload();
      };
      if (const cuda::ContextPtr context = unwanted->device()->context()) {
        cuda::free_when_safe(context, destroy);
      } else {
        destroy();
      }
    };
    const auto idle = [fence = unwanted->last_run(), context = unwanted->device()->context()] {
      return precedes(fence, kNoStream) && !(context && cuda::wait_is_pending(*context));
    };
    if (idle()) {
      unload();
    } else {
      defer(idle, unload);
    }
  });
  device->add_session(session);
  return session;
}

std::string Session::profile(Operation& /*operation*/, Request& /*request*/) {
  fail(INDWELL_ERROR_UNSUPPORTED, "only the engine profiles, and ONNX Runtime runs this model. Load it on a GPU");
}

PrecisionReport Session::precision() const {
  return {.requested = !precision_obstacle_.empty(), .why_inactive = precision_obstacle_};
}

void Session::count(std::atomic<std::uint64_t> RunCounters::* counter) noexcept {
  ++(counters_.*counter);
  ++(device_->counters().*counter);
  if (counter != &RunCounters::captures) return;
  indwell_memory_stats now{};
  fill(now);  // for the peak, which a capture raises
}

void Session::note_scratch(std::uint64_t bytes) noexcept {
  raise_to(most_scratch_, bytes);
}

void Session::fill(indwell_memory_stats& stats) {
  device_->memory().graphs().for_each([&](const CachedGraph& graph) {
    if (graph.owner != &counters_) return;
    ++stats.graphs_held;
    stats.graphs += graph.charge.bytes();
  });
  const BlockPool::Usage weights = weights_->usage();
  stats.budget = device_->memory().budget().usage().limit;
  stats.weights = weights.reserved + other_weights_.bytes();
  stats.scratch = most_scratch_;
  stats.in_use = weights.in_use + other_weights_.bytes() + stats.graphs;
  stats.reserved = stats.weights + stats.scratch + stats.graphs;
  stats.peak = raise_to(peak_, stats.reserved);
  stats.plain_runs = counters_.plain_runs;
  stats.replays = counters_.replays;
  stats.captures = counters_.captures;
  stats.evictions = counters_.evictions;
}

}  // namespace iw
