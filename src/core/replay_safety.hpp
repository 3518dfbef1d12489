#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "core/model_info.hpp"

// Whether replaying a run would give what running it gives. Each function returns why not, or "".
namespace iw {

/// What was seen of a plain run.
struct RunFacts {
  /// It waited for the device or read from it, so what it did next may depend on data.
  bool read_back = false;
  std::string output_on_host;  // the name of one
  std::uint64_t host_input_bytes = 0;
};

/// What a capture recorded.
struct GraphContents {
  std::size_t nodes = 0;
  std::size_t transfers = 0;    // copies and memsets
  std::size_t host_copies = 0;  // to or from host memory, whose address the graph would keep
  std::size_t allocations = 0;
  std::size_t other_nodes = 0;  // none of the above, nor kernels
  std::string other_kind;
};

/// Inputs that are read on the host join the graph's key, up to this many bytes in all.
constexpr std::uint64_t kMostKeyedBytes = 4096;

std::uint64_t host_input_bytes(const std::vector<Port>& ports, std::span<const Feed> feeds);

/// Whether cuDNN makes a plan for each shape, and destroys it for the next.
bool runs_cudnn_plans(const std::set<std::string>& operators);

/// One of them whose output's size the host must read from the device, or null.
const char* sizes_by_data(const std::set<std::string>& operators);

std::string judge_model(const std::set<std::string>& operators);
/// The operators and the compute nodes left on the CPU only make the reason more exact.
std::string judge_run(const RunFacts& facts, const std::set<std::string>& operators,
                      const std::set<std::string>& cpu_operators);
/// `kept_memory`: an operator allocated memory during the capture and still holds it.
std::string judge_capture(const GraphContents& contents, bool kept_memory);

}  // namespace iw
