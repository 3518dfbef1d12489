#include "core/replay_safety.hpp"

#include <initializer_list>

#include "core/error.hpp"

namespace iw {
namespace {

const char* first_present(const std::set<std::string>& operators, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (operators.contains(name)) return name;
  }
  return nullptr;
}

}  // namespace

std::uint64_t host_input_bytes(const std::vector<Port>& ports, std::span<const Feed> feeds) {
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].on_host && !ports[i].takes_value()) bytes += byte_size(ports[i].type, feeds[i].shape.dimensions());
  }
  return bytes;
}

bool runs_cudnn_plans(const std::set<std::string>& operators) {
  return first_present(operators, {"Conv", "ConvTranspose", "FusedConv", "NhwcConv"}) != nullptr;
}

const char* sizes_by_data(const std::set<std::string>& operators) {
  return first_present(operators, {"NonZero", "NonMaxSuppression", "Compress", "Unique"});
}

std::string judge_model(const std::set<std::string>& operators) {
  // ONNX Runtime removes the dropouts that do nothing, so one that is left may be in training mode.
  if (const char* name = first_present(
          operators, {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli",
                      "Multinomial", "Dropout", "BiasDropout", "BitmaskDropout", "BitmaskBiasDropout", "Sampling"})) {
    return format("{} draws new random numbers on each run", name);
  }
  if (const char* name =
          first_present(operators, {"If", "Loop", "Scan", "BeamSearch", "GreedySearch", "WhisperBeamSearch"})) {
    return format("{} decides on the host what to run", name);
  }
  return {};
}

std::string judge_run(const RunFacts& facts, const std::set<std::string>& operators,
                      const std::set<std::string>& cpu_operators) {
  const std::string no_kernel = cpu_operators.empty() ? "" : format(" ({} runs on the CPU)", *cpu_operators.begin());
  if (facts.read_back) {
    if (const char* name = sizes_by_data(operators)) {
      return format("{} makes a shape that depends on data", name);
    }
    return "the host reads values from the device during the run" + no_kernel;
  }
  if (!facts.output_on_host.empty()) return format("output '{}' is made on the CPU{}", facts.output_on_host, no_kernel);
  if (facts.host_input_bytes > kMostKeyedBytes) {
    return format("more than {} bytes of input are read on the CPU{}", kMostKeyedBytes, no_kernel);
  }
  return {};
}

std::string judge_capture(const GraphContents& contents, bool kept_memory) {
  if (kept_memory) return "an operator keeps memory that it allocated during the run";
  if (contents.host_copies > 0) return "an operator copies to or from host memory that a graph cannot keep";
  if (contents.allocations > 0) return "an operator allocates memory that the budget cannot see";
  if (contents.other_nodes > 0) return format("the run holds {}, which cannot be replayed safely", contents.other_kind);
  return {};
}

}  // namespace iw
