#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/device_memory.hpp"
#include "cuda/context.hpp"
#include "cuda/stream.hpp"
#include "device/faults.hpp"
#include "indwell/c/device.h"

namespace iw {

class Session;

/// The CPU, or a GPU with one context. Everything made from it keeps it alive.
class Device : public std::enable_shared_from_this<Device> {
 public:
  /// `options.kind` is CPU or CUDA.
  static std::shared_ptr<Device> open(const indwell_device_options& options, std::string fallback_reason = {});

  [[nodiscard]] bool is_gpu() const noexcept { return context_ != nullptr; }
  /// Null for the CPU.
  [[nodiscard]] const cuda::ContextPtr& context() const noexcept { return context_; }
  /// Whether streams and memory of one serve the other.
  [[nodiscard]] bool shares_context_with(const Device& other) const noexcept;
  [[nodiscard]] indwell_device_info info() const;
  /// "the CPU" or "GPU 1".
  [[nodiscard]] std::string label() const;
  [[nodiscard]] const std::string& fallback_reason() const noexcept { return fallback_reason_; }
  /// Whether the device `auto` chose this GPU, so that a model that cannot run on it may run on the CPU.
  [[nodiscard]] bool allows_cpu() const noexcept { return allows_cpu_; }
  /// Only before it is shared.
  void allow_cpu() noexcept { allows_cpu_ = true; }

  [[nodiscard]] bool plain_allocation() const noexcept { return plain_allocation_; }
  DeviceMemory& memory() noexcept { return memory_; }
  [[nodiscard]] std::uint64_t staging_size();
  /// Gives back idle memory now, and what work in flight holds once that is done.
  void trim();

  /// Where calls that are given no stream do their work. Runs have their own, so that copies never queue behind one.
  struct BlockingStream {
    std::unique_ptr<cuda::OwnedStream> stream;
    StreamId id = kNoStream;
  };
  [[nodiscard]] const BlockingStream& blocking_runs() const noexcept { return blocking_runs_; }
  [[nodiscard]] const BlockingStream& blocking_copies() const noexcept { return blocking_copies_; }

  Faults& faults() noexcept { return faults_; }
  RunCounters& counters() noexcept { return counters_; }
  void add_session(std::weak_ptr<Session> session);
  std::vector<std::shared_ptr<Session>> sessions();

 private:
  Device(cuda::ContextPtr context, const indwell_device_options& options, std::string fallback_reason);
  void when_done(const FenceSet& fences, std::function<void(DeviceMemory&)> action);

  cuda::ContextPtr context_;
  std::string fallback_reason_;
  std::uint64_t staging_size_;
  bool plain_allocation_;
  bool allows_cpu_ = false;
  DeviceMemory memory_;
  BlockingStream blocking_runs_;
  BlockingStream blocking_copies_;
  RunCounters counters_;
  Faults faults_;

  std::mutex sessions_mutex_;
  std::vector<std::weak_ptr<Session>> sessions_;
};

using DevicePtr = std::shared_ptr<Device>;

indwell_device_info describe_cpu();

}  // namespace iw
