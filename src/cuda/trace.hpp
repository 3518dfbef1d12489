#pragma once

namespace iw::cuda {

/// An NVTX range, for Nsight Systems. Costs next to nothing when no profiler is attached.
class TraceRange {
 public:
  explicit TraceRange(const char* name) noexcept;
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange();
};

}  // namespace iw::cuda
