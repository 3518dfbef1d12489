#pragma once

#include <cstddef>
#include <memory>

#include "core/replay_safety.hpp"
#include "cuda/launch.hpp"

struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;

// The context must be current for all of these.
namespace iw::cuda {

using GraphNode = CUgraphNode_st*;

class ExecutableGraph {
 public:
  ExecutableGraph(ContextPtr context, CUgraphExec_st* handle) noexcept
      : context_(std::move(context)), handle_(handle) {}
  ExecutableGraph(const ExecutableGraph&) = delete;
  ExecutableGraph& operator=(const ExecutableGraph&) = delete;
  /// Safe with a launch in flight.
  ~ExecutableGraph();

  /// Does the work of a first launch ahead of it.
  void upload(NativeStream stream) const;
  void launch(NativeStream stream) const;
  /// For later launches. The node's chain must still exist.
  void update(GraphNode node, const KernelCall& call);
  /// Launches it and waits. Returns the microseconds that it took on the device.
  double time(NativeStream stream) const;

 private:
  ContextPtr context_;
  CUgraphExec_st* handle_;
};

/// A graph of kernels that follow one another, built with no capture.
class KernelChain {
 public:
  KernelChain();
  KernelChain(const KernelChain&) = delete;
  KernelChain& operator=(const KernelChain&) = delete;
  ~KernelChain();

  GraphNode append(const KernelCall& call);
  /// To a second chain beside the first. With `follows_first`, after what that has so far.
  GraphNode append_aside(const KernelCall& call, bool follows_first);
  /// What is appended next follows the second chain too.
  void join() noexcept { joins_ = true; }
  /// A handle for a kernel of the chain to set with `cudaGraphSetConditional`, on every launch.
  std::uint64_t add_condition(const Context& context);
  /// What is appended from now on runs only if the condition is set. Call it once, if there is a condition.
  void continue_if(std::uint64_t condition, const Context& context);
  /// Once, if it has a condition.
  [[nodiscard]] std::unique_ptr<ExecutableGraph> instantiate(const ContextPtr& context) const;

 private:
  GraphNode add(const KernelCall& call, GraphNode before, GraphNode other);

  CUgraph_st* graph_ = nullptr;
  CUgraph_st* branch_ = nullptr;  // the first owns it
  GraphNode last_ = nullptr;
  GraphNode last_aside_ = nullptr;
  bool joins_ = false;
};

/// Whether a chain may have a condition.
bool has_conditional_nodes(const Context& context);

/// A capture in relaxed mode. It is always ended, however its scope is left.
class Capture {
 public:
  explicit Capture(NativeStream stream);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  /// False if something invalidated the capture.
  bool end() noexcept;
  [[nodiscard]] GraphContents contents() const;
  [[nodiscard]] std::unique_ptr<ExecutableGraph> instantiate(const ContextPtr& context) const;

 private:
  NativeStream stream_;
  bool open_ = true;
  CUgraph_st* graph_ = nullptr;
};

}  // namespace iw::cuda
