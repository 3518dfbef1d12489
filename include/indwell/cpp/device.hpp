// Devices, and everything that is made from one.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "indwell/c/device.h"
#include "indwell/c/memory.h"
#include "indwell/cpp/buffer.hpp"
#include "indwell/cpp/session.hpp"
#include "indwell/cpp/stream.hpp"

namespace indwell {

enum class DeviceKind : std::int32_t {
  kAuto = INDWELL_DEVICE_AUTO,
  kCpu = INDWELL_DEVICE_CPU,
  kCuda = INDWELL_DEVICE_CUDA
};

enum class Growth : std::int32_t {
  kAuto = INDWELL_GROWTH_AUTO,
  kExact = INDWELL_GROWTH_EXACT,
  kDoubling = INDWELL_GROWTH_DOUBLING
};

/// See indwell_device_options.
struct DeviceOptions {
  std::uint64_t budget = 0;
  Growth growth = Growth::kAuto;
  std::uint64_t staging_size = 0;
  std::uint32_t max_graphs = 0;
  bool plain_allocation = false;
};

struct DeviceInfo {
  DeviceKind kind = DeviceKind::kCpu;
  int index = 0;
  std::string name;
  std::array<std::uint8_t, 16> uuid{};
  int compute_capability = 0;
  int multiprocessors = 0;
  std::uint64_t total_memory = 0;
  std::uint64_t free_memory = 0;
};

namespace detail {

inline DeviceInfo to_info(const indwell_device_info& native) {
  return {static_cast<DeviceKind>(native.kind),
          native.index,
          native.name,
          std::to_array(native.uuid),
          native.compute_capability,
          native.multiprocessors,
          native.total_memory,
          native.free_memory};
}

inline indwell_device_options to_native(DeviceKind kind, int index, const DeviceOptions& options) noexcept {
  indwell_device_options native{};
  native.struct_size = sizeof native;
  native.kind = static_cast<indwell_device_kind>(kind);
  native.index = index;
  native.budget = options.budget;
  native.growth = static_cast<indwell_growth>(options.growth);
  native.staging_size = options.staging_size;
  native.max_graphs = options.max_graphs;
  native.plain_allocation = options.plain_allocation ? INDWELL_ON : INDWELL_DEFAULT;
  return native;
}

}  // namespace detail

class Device : public detail::Handle<indwell_device, indwell_device_retain, indwell_device_release> {
 public:
  using Handle::Handle;

  static Device open(const indwell_device_options& options) {
    return Device(detail::make<indwell_device>(indwell_device_open, &options));
  }
  static Device cpu(const DeviceOptions& options = {}) { return open(detail::to_native(DeviceKind::kCpu, 0, options)); }
  /// In the GPU's primary context, which is the CUDA runtime's.
  static Device cuda(int index = 0, const DeviceOptions& options = {}) {
    return open(detail::to_native(DeviceKind::kCuda, index, options));
  }
  /// GPU 0 if models can run on it, else the CPU. See `fallback_reason`.
  static Device automatic(const DeviceOptions& options = {}) {
    return open(detail::to_native(DeviceKind::kAuto, 0, options));
  }
  /// In the given CUcontext, or for null the thread's current one. It must outlive all that is made from the device.
  static Device adopt(void* context = nullptr, const DeviceOptions& options = {}) {
    indwell_device_options native = detail::to_native(DeviceKind::kCuda, 0, options);
    native.context_kind = context != nullptr ? INDWELL_CONTEXT_GIVEN : INDWELL_CONTEXT_CURRENT;
    native.context = context;
    return open(native);
  }
  /// "auto", "cpu", "cuda" or "cuda:N".
  static Device named(std::string_view name, const DeviceOptions& options = {}) {
    if (name == "auto") return automatic(options);
    if (name == "cpu") return cpu(options);
    if (name == "cuda") return cuda(0, options);
    const std::string number(name.starts_with("cuda:") ? name.substr(5) : "");
    if (number.empty() || number.size() > 4 || number.find_first_not_of("0123456789") != std::string::npos) {
      throw Error(INDWELL_ERROR_INVALID_ARGUMENT,
                  "'" + std::string(name) + "' is no device: use auto, cpu, cuda or cuda:N");
    }
    return cuda(std::stoi(number), options);
  }

  /// The CPU, then each GPU.
  static std::vector<DeviceInfo> list() {
    std::uint32_t count = 0;
    check(indwell_count_devices(&count));
    std::vector<DeviceInfo> devices;
    devices.reserve(count);
    for (std::uint32_t i = 0; i < count; ++i)
      devices.push_back(detail::to_info(detail::query<indwell_device_info>(indwell_describe_device, i)));
    return devices;
  }

  [[nodiscard]] DeviceKind kind() const noexcept { return static_cast<DeviceKind>(indwell_device_get_kind(handle())); }
  [[nodiscard]] bool is_gpu() const noexcept { return kind() == DeviceKind::kCuda; }
  [[nodiscard]] DeviceInfo info() const {
    return detail::to_info(detail::query<indwell_device_info>(indwell_device_get_info, handle()));
  }
  [[nodiscard]] std::string fallback_reason() const { return indwell_device_get_fallback_reason(handle()); }
  /// The CUcontext.
  [[nodiscard]] void* context() const noexcept { return indwell_device_get_context(handle()); }

  [[nodiscard]] Stream create_stream() const {
    return Stream(detail::make<indwell_stream>(indwell_stream_create, handle()));
  }
  /// A CUstream or cudaStream_t. Null is the legacy default stream.
  [[nodiscard]] Stream wrap_stream(void* native) const {
    return Stream(detail::make<indwell_stream>(indwell_stream_wrap, handle(), native));
  }

  template <Plain T = std::byte>
  [[nodiscard]] Buffer<T> allocate(std::uint64_t count, Memory memory = Memory::kDevice) const {
    return Buffer<T>(detail::make<indwell_buffer>(
        indwell_buffer_allocate, handle(), static_cast<indwell_memory_kind>(memory), detail::bytes_of<T>(count)));
  }
  /// A copy of the values. Blocks until it is made.
  template <std::ranges::contiguous_range Range, Plain T = std::ranges::range_value_t<Range>>
  [[nodiscard]] Buffer<T> create(const Range& values, Memory memory = Memory::kDevice) const {
    const std::span<const T> view(std::ranges::data(values), std::ranges::size(values));
    return Buffer<T>(detail::make<indwell_buffer>(
        indwell_buffer_create, handle(), static_cast<indwell_memory_kind>(memory), view.data(), view.size_bytes()));
  }
  /// Borrows memory. `release` runs once no handle and no queued work needs it, on any thread, and must not throw.
  template <Plain T>
  [[nodiscard]] Buffer<T> wrap(void* data, std::uint64_t count, Memory memory = Memory::kDevice,
                               std::function<void()> release = {}) const {
    using Callback = std::function<void()>;
    auto callback = release ? std::make_unique<Callback>(std::move(release)) : nullptr;
    const indwell_release_callback call = [](void* function) noexcept {
      (*std::unique_ptr<Callback>(static_cast<Callback*>(function)))();
    };
    Buffer<T> buffer(detail::make<indwell_buffer>(
        indwell_buffer_wrap, handle(), static_cast<indwell_memory_kind>(memory), data, detail::bytes_of<T>(count),
        callback ? call : nullptr, static_cast<void*>(callback.get())));
    static_cast<void>(callback.release());  // the buffer owns it now
    return buffer;
  }

  [[nodiscard]] Session load(const std::filesystem::path& path, const SessionOptions& options = {}) const {
    return detail::load_with(options, [&](const indwell_session_options* native) {
      return detail::make<indwell_session>(indwell_session_load, handle(), detail::utf8(path).c_str(), native);
    });
  }
  [[nodiscard]] Session load_bytes(std::span<const std::byte> model, const SessionOptions& options = {}) const {
    return detail::load_with(options, [&](const indwell_session_options* native) {
      return detail::make<indwell_session>(indwell_session_load_bytes, handle(), model.data(), model.size(), native);
    });
  }

  /// 0 lifts the limit.
  void set_budget(std::uint64_t bytes) const { check(indwell_device_set_budget(handle(), bytes)); }
  void trim() const { check(indwell_device_trim(handle())); }
  [[nodiscard]] MemoryStats stats() const { return detail::query<MemoryStats>(indwell_device_get_stats, handle()); }
  [[nodiscard]] std::string stats_json() const {
    return detail::take(detail::make<indwell_text>(indwell_device_get_stats_json, handle()));
  }
};

}  // namespace indwell
