// Kernels and their launches. Those of the engine run on the emulator, where the build has it, and others do nothing.
#include <array>
#include <cstring>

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

CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, size_t) {
  RECORDED(kNothing, return CUDA_SUCCESS;);  // a graph's nodes run in the order in which they were added
}
