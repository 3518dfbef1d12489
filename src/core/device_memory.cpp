#include "core/device_memory.hpp"

#include <utility>

#include "core/process.hpp"

namespace iw {
namespace {

constexpr std::size_t kDefaultMaxGraphs = 256;
constexpr std::uint64_t kTicksPerAge = 128;
constexpr std::chrono::seconds kShortestAge{1};
// Work that takes longer is taken to be held up by the caller, and memory is then reported as short.
constexpr int kLongestWaitMs = 10'000;

}  // namespace

DeviceMemory::DeviceMemory(MemorySources sources, const MemoryOptions& options, Budget::OnRetire on_retire)
    : sources_(std::move(sources)),
      before_waiting_(options.before_waiting),
      budget_(
          options.budget, [this](std::uint64_t bytes) { return reclaim(bytes); }, std::move(on_retire)),
      device_buffers_(budget_, *sources_.device, Purpose::kBuffers, options.growth == INDWELL_GROWTH_DOUBLING),
      pinned_buffers_(budget_, *sources_.pinned, Purpose::kBuffers, options.growth == INDWELL_GROWTH_DOUBLING),
      host_buffers_(budget_, *sources_.host, Purpose::kBuffers, options.growth == INDWELL_GROWTH_DOUBLING),
      host_scratch_(budget_, *sources_.host, Purpose::kScratch, options.growth == INDWELL_GROWTH_DOUBLING),
      staging_ring_(budget_, *sources_.pinned, Purpose::kStaging, false),
      kernel_staging_(budget_, *sources_.pinned, Purpose::kStaging, false),
      graph_constants_(budget_, *sources_.device, Purpose::kGraphs, false),
      graphs_(options.max_graphs != 0 ? options.max_graphs : kDefaultMaxGraphs),
      scratch_(budget_, *sources_.device, graphs_,
               options.growth == INDWELL_GROWTH_AUTO ? !sources_.device->can_resize()
                                                     : options.growth == INDWELL_GROWTH_DOUBLING),
      aged_at_(std::chrono::steady_clock::now()) {}

std::shared_ptr<BlockPool> DeviceMemory::make_weights_pool() {
  return make_pool(*sources_.device, Purpose::kWeights);
}

std::shared_ptr<BlockPool> DeviceMemory::make_pinned_pool() {
  return make_pool(*sources_.pinned, Purpose::kStaging);
}

std::shared_ptr<BlockPool> DeviceMemory::make_pool(MemorySource& source, Purpose purpose) {
  auto pool = std::make_shared<BlockPool>(budget_, source, purpose, false);
  const std::lock_guard lock(pools_mutex_);
  std::erase_if(weights_pools_, [](const auto& other) { return other.expired(); });
  weights_pools_.push_back(pool);
  return pool;
}

std::vector<std::shared_ptr<BlockPool>> DeviceMemory::pools() {
  std::vector<std::shared_ptr<BlockPool>> pools;
  for (BlockPool* member : {&device_buffers_, &host_scratch_, &host_buffers_, &graph_constants_, &pinned_buffers_,
                            &kernel_staging_, &staging_ring_}) {
    pools.emplace_back(std::shared_ptr<void>(), member);  // not owning
  }
  const std::lock_guard lock(pools_mutex_);
  for (const auto& weights : weights_pools_) {
    if (auto pool = weights.lock()) pools.push_back(std::move(pool));
  }
  return pools;
}

bool DeviceMemory::reclaim(std::uint64_t bytes) {
  for (const auto& pool : pools()) {
    if (pool->release_idle()) return true;
  }
  if (scratch_.release(bytes)) return true;
  // Graphs are small and costly to make again, so they go for their own bytes only where that is enough.
  const std::uint64_t in_graphs = budget_.usage().by_purpose[static_cast<std::size_t>(Purpose::kGraphs)];
  return in_graphs >= bytes && graphs_.evict_least_recent();
}

std::shared_lock<std::shared_mutex> DeviceMemory::enter() {
  const std::lock_guard turn(turnstile_);
  return std::shared_lock(attempts_);
}

bool DeviceMemory::worth_retrying(const Error& error) const {
  const std::uint64_t limit = budget_.usage().limit;
  return error.code() == INDWELL_ERROR_OUT_OF_MEMORY && (limit == 0 || error.bytes_needed() <= limit);
}

std::unique_lock<std::shared_mutex> DeviceMemory::make_room() {
  if (before_waiting_) before_waiting_();
  const auto settle = [this] {
    const FenceSet in_flight = work_in_flight();
    return wait_until([&] { return in_flight.done(); }, kLongestWaitMs);
  };
  // Releases that were put off may call back into the library, so they run before the device is closed.
  const bool settled = settle();
  run_ready_actions();
  const std::lock_guard turn(turnstile_);
  std::unique_lock alone(attempts_);
  if (settled) settle();
  return alone;
}

void DeviceMemory::set_budget(std::uint64_t limit) {
  try {
    budget_.set_limit(limit);
  } catch (const Error&) {
    const std::unique_lock alone = make_room();
    budget_.set_limit(limit);
  }
}

void DeviceMemory::trim() {
  scratch_.trim();
  release_idle();
}

void DeviceMemory::release_idle() {
  budget_.collect();
  for (const auto& pool : pools()) pool->release_idle();
}

FenceSet DeviceMemory::work_in_flight() {
  FenceSet uses = scratch_.usage().uses;
  uses.add(budget_.retired_uses());
  for (const auto& pool : pools()) uses.add(pool->pending_uses());
  return uses;
}

void DeviceMemory::tick() {
  if (++ticks_ % kTicksPerAge != 0) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - aged_at_.load() < kShortestAge) return;
  aged_at_ = now;
  // The staging pools are bounded as they are, and a warm run must find them in place.
  for (BlockPool* pool : {&device_buffers_, &pinned_buffers_, &host_buffers_, &host_scratch_, &graph_constants_}) {
    pool->age();
  }
  scratch_.age();
}

void DeviceMemory::fill(indwell_memory_stats& stats) {
  std::uint64_t idle = 0;
  for (const auto& pool : pools()) {
    const BlockPool::Usage each = pool->usage();
    idle += each.reserved - each.in_use;
  }
  const ScratchSet::Usage scratch = scratch_.usage();
  idle += scratch.idle;
  graphs_.for_each([&](const CachedGraph&) { ++stats.graphs_held; });
  stats.evictions = graphs_.evictions();

  const BudgetUsage usage = budget_.usage();
  const auto of = [&usage](Purpose purpose) { return usage.by_purpose[static_cast<std::size_t>(purpose)]; };
  stats.budget = usage.limit;
  stats.reserved = usage.reserved;
  stats.peak = std::max(usage.peak, usage.reserved);
  stats.in_use = usage.reserved - std::min(idle, usage.reserved);  // the parts were read at different moments
  stats.weights = of(Purpose::kWeights);
  stats.scratch = of(Purpose::kScratch);
  stats.graphs = of(Purpose::kGraphs);
  stats.staging = of(Purpose::kStaging);
  stats.buffers = of(Purpose::kBuffers);
}

}  // namespace iw
