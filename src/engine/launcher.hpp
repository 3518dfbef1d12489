#pragma once

#include <map>
#include <set>

#include "cuda/graph.hpp"
#include "engine/plan.hpp"

namespace iw::engine {

/// Those that any plan of the program may choose, each with its family.
std::set<std::pair<const Module*, int>> possible_kernels(const Program& program);

/// Launches plans in one context, which must be current.
class Launcher {
 public:
  explicit Launcher(cuda::ContextPtr context) noexcept : context_(std::move(context)) {}

  [[nodiscard]] const cuda::ContextPtr& context() const noexcept { return context_; }

  /// Loads its possible kernels, since loading may wait for the whole context.
  void preload(const Program& program);
  void launch(const Plan& plan, cuda::NativeStream stream);
  cuda::GraphNode append(cuda::KernelChain& chain, const Plan& plan, const Launch& launch);
  void append(cuda::KernelChain& chain, const Plan& plan, std::span<const Launch> launches);
  /// `repeats` times over.
  std::unique_ptr<cuda::ExecutableGraph> make_graph(const Plan& plan, std::span<const Launch> launches,
                                                    int repeats = 1);
  /// Loads it, the first time.
  cuda::Function function(const Module& module, int kernel);
  cuda::KernelCall call_of(const Plan& plan, const Launch& launch);

 private:
  cuda::ContextPtr context_;
  std::map<const Module*, std::vector<cuda::Function>> functions_;
  std::optional<bool> overlaps_;
};

}  // namespace iw::engine
