#include "device/device.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "core/process.hpp"
#include "core/shape.hpp"
#include "cuda/memory.hpp"
#include "cuda/pending_waits.hpp"
#include "device/host_source.hpp"
#include "platform/system.hpp"

namespace iw {
namespace {

constexpr std::uint64_t kDefaultStagingSize = 64 * kMiB;

cuda::ContextPtr open_context(const indwell_device_options& options) {
  if (options.kind == INDWELL_DEVICE_CPU) return nullptr;
  if (options.context_kind == INDWELL_CONTEXT_PRIMARY) return cuda::Context::primary(options.index);
  if (options.context_kind > INDWELL_CONTEXT_GIVEN) {
    return cuda::Context::share_queue(options.index, options.context_kind, options.context);
  }
  return cuda::Context::adopt(options.context_kind == INDWELL_CONTEXT_GIVEN ? static_cast<CUctx_st*>(options.context)
                                                                            : nullptr);
}

MemorySources make_sources(const cuda::ContextPtr& context, bool plain) {
  if (!context) return {make_host_source(), make_host_source(), make_host_source()};
  return {cuda::make_source(context, INDWELL_MEMORY_DEVICE, plain),
          cuda::make_source(context, INDWELL_MEMORY_PINNED, plain), make_host_source()};
}

void destroy_when_idle(Device* device) {
  const auto idle = [device, in_flight = device->memory().work_in_flight()] {
    return in_flight.done() && !(device->is_gpu() && cuda::wait_is_pending(*device->context()));
  };
  if (idle()) {
    delete device;
  } else {
    defer(idle, [device] { delete device; });
  }
}

}  // namespace

indwell_device_info describe_cpu() {
  indwell_device_info info{};
  info.kind = INDWELL_DEVICE_CPU;
  platform::processor_name().copy(info.name, sizeof info.name - 1);
  info.multiprocessors = static_cast<std::int32_t>(std::thread::hardware_concurrency());
  const platform::MemoryInfo memory = platform::system_memory();
  info.free_memory = memory.free;
  info.total_memory = memory.total;
  return info;
}

std::shared_ptr<Device> Device::open(const indwell_device_options& options, std::string fallback_reason) {
  const cuda::ContextPtr context = open_context(options);
  const cuda::ContextScope scope(context.get());
  scope.check();
  std::shared_ptr<Device> device(new Device(context, options, std::move(fallback_reason)), destroy_when_idle);
  watch_for_exit();
  return device;
}

Device::Device(cuda::ContextPtr context, const indwell_device_options& options, std::string fallback_reason)
    : context_(std::move(context)),
      fallback_reason_(std::move(fallback_reason)),
      staging_size_(options.staging_size),
      plain_allocation_(options.plain_allocation == INDWELL_ON),
      memory_(
          make_sources(context_, plain_allocation_),
          {options.budget, options.growth, options.max_graphs,
           [this] {
             if (context_) cuda::refuse_if_wait_pending(*context_, "wait for memory to come free");
           }},
          [this](const FenceSet& uses) { when_done(uses, [](DeviceMemory& memory) { memory.budget().collect(); }); }) {
  if (!context_) return;
  for (BlockingStream* blocking : {&blocking_runs_, &blocking_copies_}) {
    blocking->stream = std::make_unique<cuda::OwnedStream>(context_, true);
    blocking->id = cuda::stream_id(blocking->stream->native());
  }
}

bool Device::shares_context_with(const Device& other) const noexcept {
  return is_gpu() == other.is_gpu() && (!is_gpu() || context_->native() == other.context_->native());
}

indwell_device_info Device::info() const {
  return is_gpu() ? context_->info() : describe_cpu();
}

std::string Device::label() const {
  if (!is_gpu()) return "the CPU";
  return format("GPU {}{}", context_->index(), context_->is_primary() ? "" : " (outside its primary context)");
}

std::uint64_t Device::staging_size() {
  if (staging_size_ != 0) return round_up(std::min(staging_size_, std::uint64_t{1} << 40), kGranule);
  const std::uint64_t limit = memory_.budget().usage().limit;
  return limit == 0 ? kDefaultStagingSize : std::clamp(limit / 8 / kGranule * kGranule, kGranule, kDefaultStagingSize);
}

void Device::when_done(const FenceSet& fences, std::function<void(DeviceMemory&)> action) {
  defer([fences] { return fences.done(); },
        [weak = weak_from_this(), action = std::move(action)] {
          if (const auto device = weak.lock()) action(device->memory_);
        });
}

void Device::trim() {
  const FenceSet in_flight = memory_.work_in_flight();
  const bool idle = in_flight.done();
  memory_.trim();
  if (!idle) when_done(in_flight, [](DeviceMemory& memory) { memory.release_idle(); });
}

void Device::add_session(std::weak_ptr<Session> session) {
  const std::lock_guard lock(sessions_mutex_);
  std::erase_if(sessions_, [](const auto& other) { return other.expired(); });
  sessions_.push_back(std::move(session));
}

std::vector<std::shared_ptr<Session>> Device::sessions() {
  std::vector<std::shared_ptr<Session>> alive;
  const std::lock_guard lock(sessions_mutex_);
  for (const auto& weak : sessions_) {
    if (auto session = weak.lock()) alive.push_back(std::move(session));
  }
  return alive;
}

}  // namespace iw
