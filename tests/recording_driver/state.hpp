#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "recording_driver/recording.hpp"

// What the driver's opaque handles point at.
struct CUctx_st {
  int gpu = 0;
  bool active = true;
  bool lost = false;
  CUstream legacy = nullptr;
  CUctxCigParam queue{};
};

struct CUgraphNode_st {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
  CUDA_MEMCPY3D copy{};
  /// Returns false to be asked again later.
  std::function<bool()> work;
  bool has_dependency = false;
};

struct CUgraph_st {
  struct Condition {
    unsigned value = 1;  // a GPU's is undefined until a kernel sets it
    CUcontext context = nullptr;
    std::unique_ptr<CUgraph_st> body;
    CUgraph body_handle = nullptr;
  };

  std::deque<CUgraphNode_st> nodes;
  std::vector<std::shared_ptr<Condition>> conditions;
  bool is_body = false;
  bool instantiated = false;
  bool invalidated = false;
};

struct CUgraphExec_st {
  std::vector<std::function<bool()>> work;
  std::vector<const CUgraphNode_st*> nodes;  // that it was made from
  std::vector<std::shared_ptr<CUgraph_st::Condition>> bodies;
};

struct CUstream_st {
  CUcontext context = nullptr;
  unsigned long long id = 0;
  std::deque<std::function<bool()>> queue;
  std::unique_ptr<CUgraph_st> capture;
};

namespace recording {

using Lock = std::unique_lock<std::mutex>;

struct Allocation {
  std::size_t size = 0;
  CUmemorytype type = CU_MEMORYTYPE_DEVICE;
  int gpu = 0;
  CUcontext context = nullptr;  // null for virtual memory
  unsigned long long id = 0;
};

struct State {
  std::mutex mutex;
  std::vector<Call> calls;
  std::map<std::string, std::pair<CUresult, int>> failures;
  std::vector<std::string> faults;
  int captures_to_invalidate = 0;
  std::set<const void*> objects;
  std::map<CUdeviceptr, Allocation> memory;
  std::deque<CUstream_st> streams;  // never erased: work may outlive its stream
  unsigned long long next_id = 1;
};

/// Lock its mutex, as `entry` does.
State& state();
CUcontext current();
/// From the environment.
int setting(const char* name, int fallback);

enum class Needs { kNothing, kContext };
/// Records a call, and returns the failure that is due to it.
CUresult begin(const char* name, Needs needs);

/// Lasts as long as a driver function does.
struct Visit {
  explicit Visit(const char* name);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  CUresult intercepted = CUDA_SUCCESS;
};

/// The body of every driver function.
template <typename Body>
CUresult entry(const char* name, Needs needs, const Body& body) {
  const Visit visit(name);
  if (visit.intercepted != CUDA_SUCCESS) return visit.intercepted;
  Lock lock(state().mutex);
  const CUresult due = begin(name, needs);
  return due != CUDA_SUCCESS ? due : body(lock);
}

CUresult fault(std::string what, CUresult result = CUDA_ERROR_INVALID_VALUE);
/// Stops counting an object. False, with a fault, if it was not live.
bool forget(const void* object, const char* kind);

template <typename T>
CUresult create(T** handle, T* made) {
  state().objects.insert(*handle = made);
  return CUDA_SUCCESS;
}

template <typename T>
CUresult destroy(T* handle, const char* kind) {
  if (forget(handle, kind)) delete handle;
  return CUDA_SUCCESS;
}

/// The stream behind a handle, which may name a default one.
CUstream_st& resolve(CUstream stream);
/// Queues the node's work, or captures the node.
CUresult enqueue(CUstream stream, CUgraphNode_st node);
void wait_until(Lock& lock, const std::function<bool()>& condition);
/// Waits for every stream of the current context, as cuMemFree does.
void drain_context(Lock& lock);

}  // namespace recording

// Defines a driver function whose body returns a CUresult, and may use `lock`.
#define RECORDED(needs, ...)                                 \
  return recording::entry(__func__, recording::Needs::needs, \
                          [&]([[maybe_unused]] recording::Lock& lock) -> CUresult { __VA_ARGS__ })
