#include "cuda/graph.hpp"

#include <utility>
#include <vector>

#include "core/error.hpp"
#include "cuda/driver.hpp"
#include "cuda/memory.hpp"

namespace iw::cuda {
namespace {

bool is_host(CUmemorytype type, CUdeviceptr address) {
  if (type != CU_MEMORYTYPE_UNIFIED) return type == CU_MEMORYTYPE_HOST;
  return !is_on_device(reinterpret_cast<const void*>(address));
}

std::unique_ptr<ExecutableGraph> instantiated(CUgraph graph, const ContextPtr& context) {
  CUgraphExec handle = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&handle, graph, 0), "instantiate a graph");
  try {
    return std::make_unique<ExecutableGraph>(context, handle);
  } catch (...) {
    driver().cuGraphExecDestroy(handle);
    throw;
  }
}

std::shared_ptr<CUevent_st> timestamp(NativeStream stream) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DEFAULT), "create an event");
  std::shared_ptr<CUevent_st> owner(event, driver().cuEventDestroy);
  check(driver().cuEventRecord(event, stream), "record an event");
  return owner;
}

CUDA_KERNEL_NODE_PARAMS parameters_of(const KernelCall& call) {
  const auto& [grid, block, shared_bytes] = call.shape;
  return {call.function, grid.x,       grid.y,
          grid.z,        block.x,      block.y,
          block.z,       shared_bytes, const_cast<void**>(&call.arguments)};
}

}  // namespace

ExecutableGraph::~ExecutableGraph() {
  const ContextScope scope(context_.get());
  driver().cuGraphExecDestroy(handle_);
}

void ExecutableGraph::upload(NativeStream stream) const {
  check(driver().cuGraphUpload(handle_, stream), "upload a graph");
}

void ExecutableGraph::launch(NativeStream stream) const {
  check(driver().cuGraphLaunch(handle_, stream), "launch a graph");
}

void ExecutableGraph::update(GraphNode node, const KernelCall& call) {
  const CUDA_KERNEL_NODE_PARAMS parameters = parameters_of(call);
  check(driver().cuGraphExecKernelNodeSetParams(handle_, node, &parameters), "change a kernel of a graph");
}

double ExecutableGraph::time(NativeStream stream) const {
  launch(stream);  // keeps the device busy while the rest is queued
  const auto start = timestamp(stream);
  launch(stream);
  const auto end = timestamp(stream);
  check(driver().cuEventSynchronize(end.get()), "wait for the GPU");
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "time a graph");
  return 1000.0 * milliseconds;
}

KernelChain::KernelChain() {
  check(driver().cuGraphCreate(&graph_, 0), "make a graph");
}

KernelChain::~KernelChain() {
  driver().cuGraphDestroy(graph_);
}

GraphNode KernelChain::add(const KernelCall& call, GraphNode before, GraphNode other) {
  const CUDA_KERNEL_NODE_PARAMS parameters = parameters_of(call);
  CUgraphNode node = nullptr;
  CUgraph graph = branch_ != nullptr ? branch_ : graph_;
  check(driver().cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), "add a kernel to a graph");
  CUgraphEdgeData edge{};
  if (call.overlaps && branch_ == nullptr) {  // the manual promises nothing of such edges in a conditional's body
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  constexpr const char* kAction = "order a graph's kernels";
  if (before != nullptr) check(driver().cuGraphAddDependencies(graph, &before, &node, &edge, 1), kAction);
  if (other != nullptr) check(driver().cuGraphAddDependencies(graph, &other, &node, nullptr, 1), kAction);
  return node;
}

GraphNode KernelChain::append(const KernelCall& call) {
  return last_ = add(call, last_, std::exchange(joins_, false) ? std::exchange(last_aside_, nullptr) : nullptr);
}

GraphNode KernelChain::append_aside(const KernelCall& call, bool follows_first) {
  if (branch_ != nullptr) return append(call);
  return last_aside_ = add(call, last_aside_, follows_first ? last_ : nullptr);
}

std::uint64_t KernelChain::add_condition(const Context& context) {
  CUgraphConditionalHandle handle = 0;
  check(driver().cuGraphConditionalHandleCreate(&handle, graph_, context.native(), 0, 0), "make a graph's condition");
  return handle;
}

void KernelChain::continue_if(std::uint64_t condition, const Context& context) {
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional = {.handle = condition, .type = CU_GRAPH_COND_TYPE_IF, .size = 1, .ctx = context.native()};
  CUgraphNode node = nullptr;
  check(driver().cuGraphAddNode(&node, graph_, last_ != nullptr ? &last_ : nullptr, nullptr, last_ != nullptr ? 1 : 0,
                                &parameters),
        "add a branch to a graph");
  branch_ = parameters.conditional.phGraph_out[0];
  last_ = nullptr;
}

bool has_conditional_nodes(const Context& context) {
  try {
    KernelChain chain;
    chain.continue_if(chain.add_condition(context), context);
    return true;
  } catch (const Error& error) {
    if (error.code() != INDWELL_ERROR_DRIVER) throw;
    return false;
  }
}

std::unique_ptr<ExecutableGraph> KernelChain::instantiate(const ContextPtr& context) const {
  return instantiated(graph_, context);
}

Capture::Capture(NativeStream stream) : stream_(stream) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
}

Capture::~Capture() {
  if (end()) driver().cuGraphDestroy(graph_);
}

bool Capture::end() noexcept {
  if (std::exchange(open_, false) && driver().cuStreamEndCapture(stream_, &graph_) != CUDA_SUCCESS) graph_ = nullptr;
  return graph_ != nullptr;
}

GraphContents Capture::contents() const {
  GraphContents contents;
  check(driver().cuGraphGetNodes(graph_, nullptr, &contents.nodes), "count a graph's nodes");
  if (contents.nodes == 0) return contents;
  std::vector<CUgraphNode> nodes(contents.nodes);
  check(driver().cuGraphGetNodes(graph_, nodes.data(), &contents.nodes), "list a graph's nodes");
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type{};
    check(driver().cuGraphNodeGetType(node, &type), "examine a graph's node");
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET) ++contents.transfers;
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
      CUDA_MEMCPY3D copy{};
      check(driver().cuGraphMemcpyNodeGetParams(node, &copy), "examine a captured copy");
      if (is_host(copy.srcMemoryType, copy.srcDevice) || is_host(copy.dstMemoryType, copy.dstDevice)) {
        ++contents.host_copies;
      }
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
      ++contents.allocations;
    } else if (type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMSET &&
               type != CU_GRAPH_NODE_TYPE_EMPTY) {
      ++contents.other_nodes;
      contents.other_kind =
          type == CU_GRAPH_NODE_TYPE_HOST ? "a host callback" : format("a node of type {}", static_cast<int>(type));
    }
  }
  return contents;
}

std::unique_ptr<ExecutableGraph> Capture::instantiate(const ContextPtr& context) const {
  return instantiated(graph_, context);
}

}  // namespace iw::cuda
