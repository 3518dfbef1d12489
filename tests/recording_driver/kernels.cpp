// Kernels and their launches. Those of the engine run on the emulator, where the build has it, and others do nothing.
#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "emulator/emulator.hpp"
#include "recording_driver/state.hpp"

struct CUfunc_st {
  const emulator::Kernel* kernel = nullptr;
  unsigned most_shared_bytes = 48 << 10;
};

using recording::enqueue;
using recording::fault;

namespace {

struct alignas(16) Chunk {
  std::array<std::byte, 16> bytes;
};

const emulator::Kernel* emulated([[maybe_unused]] const char* name) {
#ifdef INDWELL_EMULATOR
  return emulator::find_kernel(name);
#else
  return nullptr;
#endif
}

/// With no work if a GPU would refuse the launch.
CUgraphNode_st node_for(const CUDA_KERNEL_NODE_PARAMS& launch) {
  CUgraphNode_st node{CU_GRAPH_NODE_TYPE_KERNEL, {}, [] { return true; }};
#ifdef INDWELL_EMULATOR
  // ONNX Runtime's stand-in runtime launches no function at all.
  const emulator::Kernel* const kernel = launch.func != nullptr ? launch.func->kernel : nullptr;
  if (kernel == nullptr) return node;
  if (launch.blockDimX > kernel->most_threads || launch.sharedMemBytes > launch.func->most_shared_bytes ||
      launch.gridDimX == 0 || launch.gridDimX > INT32_MAX || launch.gridDimY == 0 || launch.gridDimY > UINT16_MAX ||
      launch.gridDimZ == 0 || launch.gridDimZ > UINT16_MAX || launch.blockDimX == 0) {
    return {};
  }
  std::vector<Chunk> arguments(kernel->argument_bytes / sizeof(Chunk) + 1);
  std::memcpy(arguments.data(), launch.kernelParams[0], kernel->argument_bytes);
  node.work = [kernel, launch, arguments = std::move(arguments)] {
    emulator::run(*kernel, {launch.gridDimX, launch.gridDimY, launch.gridDimZ}, launch.blockDimX, launch.sharedMemBytes,
                  arguments.data());
    return true;
  };
#else
  static_cast<void>(launch);
#endif
  return node;
}

CUresult launch_on(CUstream stream, const CUDA_KERNEL_NODE_PARAMS& launch) {
  CUgraphNode_st node = node_for(launch);
  return node.work ? enqueue(stream, std::move(node)) : fault("a GPU would refuse a launch");
}

bool owns(const CUgraph_st& graph, CUgraphNode node) {
  return std::any_of(graph.nodes.rbegin(), graph.nodes.rend(), [node](const auto& each) { return &each == node; });
}

CUresult add_conditional(CUgraphNode* node, CUgraph_st& graph, std::span<const CUgraphNode> after,
                         const CUgraphEdgeData* edges, CUgraphNodeParams& parameters) {
  CUDA_CONDITIONAL_NODE_PARAMS& given = parameters.conditional;
  const std::string_view bytes(reinterpret_cast<const char*>(&parameters), sizeof parameters);
  const auto unused = bytes.substr(offsetof(CUgraphNodeParams, conditional) + sizeof given);
  if (parameters.type != CU_GRAPH_NODE_TYPE_CONDITIONAL || given.type != CU_GRAPH_COND_TYPE_IF || given.size != 1 ||
      unused.find_first_not_of('\0') != std::string_view::npos) {
    return fault("a node is not an IF, or its unused bytes are not zero");
  }
  const auto found = std::ranges::find(graph.conditions, given.handle,
                                       [](const auto& each) { return reinterpret_cast<std::uintptr_t>(&each->value); });
  if (found == graph.conditions.end() || (*found)->body || (*found)->context != given.ctx)
    return fault("a condition is of another graph or context, or has two nodes");
  if (edges != nullptr || !std::ranges::all_of(after, [&](CUgraphNode each) { return owns(graph, each); }))
    return fault("a conditional node's edges are not plain ones of its graph");
  const std::shared_ptr<CUgraph_st::Condition>& condition = *found;
  condition->body = std::make_unique<CUgraph_st>();
  condition->body->is_body = true;
  condition->body_handle = condition->body.get();
  given.phGraph_out = &condition->body_handle;
  const auto work = [condition] {
    if (std::exchange(condition->value, 1) == 0) return true;
    return std::ranges::all_of(condition->body->nodes, [](const CUgraphNode_st& each) { return each.work(); });
  };
  *node = &graph.nodes.emplace_back(CUgraphNode_st{CU_GRAPH_NODE_TYPE_CONDITIONAL, {}, work, !after.empty()});
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  static auto* const functions = new std::map<std::string, CUfunc_st>;
  RECORDED(kContext, {
    *function = &(*functions)[name];
    (*function)->kernel = emulated(name);
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute, int bytes) {
  RECORDED(kContext, function->most_shared_bytes = bytes; return CUDA_SUCCESS;);
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned, unsigned,
                        unsigned shared_bytes, CUstream stream, void** arguments, void**) {
  RECORDED(kContext, return launch_on(stream, {function, x, y, z, threads, 1, 1, shared_bytes, arguments}););
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction function, void** arguments, void**) {
  RECORDED(kContext, return launch_on(c->hStream, {function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, 1, 1,
                                                   c->sharedMemBytes, arguments}););
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  RECORDED(kNothing, return recording::create(graph, new CUgraph_st););
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS* launch) {
  RECORDED(kContext, {
    *node = &graph->nodes.emplace_back(node_for(*launch));
    return (*node)->work ? CUDA_SUCCESS : fault("a GPU would refuse a graph's kernel");
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  RECORDED(kContext, {
    // Launches that are still queued meet this change too, as they might on a GPU.
    if (std::ranges::any_of(executable->bodies, [&](const auto& each) { return owns(*each->body, node); }))
      return (node->work = node_for(*launch).work) ? CUDA_SUCCESS : fault("a GPU would refuse a graph's kernel");
    const auto found = std::ranges::find(executable->nodes, node);
    if (found == executable->nodes.end() || node->type != CU_GRAPH_NODE_TYPE_KERNEL)
      return fault("a node to change is not a kernel of that graph");
    auto& work = executable->work[found - executable->nodes.begin()];
    return (work = node_for(*launch).work) ? CUDA_SUCCESS : fault("a GPU would refuse a graph's kernel");
  });
}

// A graph's nodes run in the order in which they were added.
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                const CUgraphEdgeData* edges, size_t count) {
  RECORDED(kNothing, {
    for (size_t i = 0; i < count; ++i) {
      if (!owns(*graph, from[i]) || !owns(*graph, to[i])) return fault("an edge leaves its graph");
      const bool joins_kernels = from[i]->type == CU_GRAPH_NODE_TYPE_KERNEL && to[i]->type == CU_GRAPH_NODE_TYPE_KERNEL;
      if (edges != nullptr && edges[i].type != CU_GRAPH_DEPENDENCY_TYPE_DEFAULT && (!joins_kernels || graph->is_body))
        return fault("a programmatic edge is not between two kernels of a whole graph");
      to[i]->has_dependency = true;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext context, unsigned,
                                        unsigned flags) {
  RECORDED(kContext, {
    if (recording::setting("RECORDING_CONDITIONALS", 1) == 0) return CUDA_ERROR_NOT_SUPPORTED;
    if (context != recording::current() || flags != 0) return fault("a condition has another context, or a default");
    const auto& condition = graph->conditions.emplace_back(std::make_shared<CUgraph_st::Condition>());
    condition->context = context;
    *handle = reinterpret_cast<std::uintptr_t>(&condition->value);
    return CUDA_SUCCESS;
  });
}

// Only for an IF with one body, which can then gain nothing but kernels.
CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, const CUgraphEdgeData* edges,
                        size_t count, CUgraphNodeParams* parameters) {
  RECORDED(kContext, return add_conditional(node, *graph, {after, count}, edges, *parameters););
}
