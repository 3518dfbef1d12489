// Streams, events, captures and graphs. One thread stands in for the GPUs, and does the queued work a little late.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "recording_driver/state.hpp"

struct CUevent_st {
  std::shared_ptr<bool> passed = std::make_shared<bool>(true);
  std::shared_ptr<std::chrono::steady_clock::time_point> time =
      std::make_shared<std::chrono::steady_clock::time_point>();
};

using recording::create;
using recording::current;
using recording::destroy;
using recording::enqueue;
using recording::resolve;
using recording::state;

namespace {

constexpr std::chrono::microseconds kPause{50};

void advance_streams() {
  for (bool moved = true; moved;) {
    moved = false;
    for (CUstream_st& stream : state().streams) {
      for (; !stream.queue.empty() && stream.queue.front()(); moved = true) stream.queue.pop_front();
    }
  }
}

CUstream new_stream() {
  [[maybe_unused]] static const bool started = (std::thread([] {
                                                  while (true) {
                                                    std::this_thread::sleep_for(kPause * 4);
                                                    const recording::Lock lock(state().mutex);
                                                    advance_streams();
                                                  }
                                                }).detach(),
                                                true);
  CUstream_st& stream = state().streams.emplace_back();
  stream.context = current();
  stream.id = state().next_id++;
  return &stream;
}

CUresult invalidate(CUstream_st& stream) {
  stream.capture->invalidated = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

const char* find_fault_in_conditions(const CUgraph_st& graph) {
  const auto is_chain = [](const CUgraph_st& each) {
    return std::ranges::count(each.nodes, false, &CUgraphNode_st::has_dependency) == 1;
  };
  if (graph.is_body) return "a conditional's body was instantiated";
  for (const auto& condition : graph.conditions) {
    if (graph.instantiated) return "a graph with a condition was instantiated twice";
    if (!condition->body) return "a condition has no node";
    if (!is_chain(graph) || !is_chain(*condition->body)) return "a graph with a condition leaves nodes unordered";
  }
  return nullptr;
}

}  // namespace

namespace recording {

CUstream_st& resolve(CUstream stream) {
  // With MinGW, a thread_local that has a destructor can hang a DLL at exit, on a lock that an ended thread held.
  static auto& threads = *new std::deque<std::map<CUcontext, CUstream>>;
  thread_local auto& per_thread = threads.emplace_back();
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) return *stream;
  CUstream& named = stream == CU_STREAM_PER_THREAD ? per_thread[current()] : current()->legacy;
  if (named == nullptr) named = new_stream();
  return *named;
}

CUresult enqueue(CUstream stream, CUgraphNode_st node) {
  CUstream_st& target = resolve(stream);
  if (target.context != current()) return fault("work was queued on a stream of another context");
  if (!target.capture) {
    target.queue.push_back(std::move(node.work));
  } else if (target.capture->invalidated) {
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  } else {
    target.capture->nodes.push_back(std::move(node));
  }
  return CUDA_SUCCESS;
}

void wait_until(Lock& lock, const std::function<bool()>& condition) {
  const auto pause = [&](std::chrono::microseconds time) {
    lock.unlock();
    std::this_thread::sleep_for(time);
    lock.lock();
  };
  static const std::chrono::milliseconds least(setting("RECORDING_WAIT_MS", 0));
  if (least.count() > 0) pause(least);
  for (advance_streams(); !condition(); advance_streams()) pause(kPause);
}

void drain_context(Lock& lock) {
  const auto idle = [](const CUstream_st& stream) { return stream.context != current() || stream.queue.empty(); };
  wait_until(lock, [&] { return std::ranges::all_of(state().streams, idle); });
}

}  // namespace recording

CUresult cuCtxSynchronize() {
  RECORDED(kContext, {
    CUresult result = CUDA_SUCCESS;
    for (CUstream_st& stream : state().streams) {
      if (stream.context == current() && stream.capture) result = invalidate(stream);
    }
    if (result == CUDA_SUCCESS) recording::drain_context(lock);
    return result;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  RECORDED(kContext, return create(stream, new_stream()););
}

CUresult cuStreamDestroy(CUstream stream) {
  RECORDED(kNothing, recording::forget(stream, "a stream"); return CUDA_SUCCESS;);
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  RECORDED(kContext, *id = resolve(stream).id; return CUDA_SUCCESS;);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  RECORDED(kContext, *context = resolve(stream).context; return CUDA_SUCCESS;);
}

CUresult cuStreamSynchronize(CUstream handle) {
  RECORDED(kContext, {
    CUstream_st& stream = resolve(handle);
    if (stream.capture) return invalidate(stream);
    recording::wait_until(lock, [&] { return stream.queue.empty(); });
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamQuery(CUstream handle) {
  RECORDED(kContext, {
    CUstream_st& stream = resolve(handle);
    if (stream.capture) return invalidate(stream);
    return stream.queue.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  RECORDED(kContext,
           return enqueue(stream, {CU_GRAPH_NODE_TYPE_WAIT_EVENT, {}, [passed = event->passed] { return *passed; }}););
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned) {
  const auto reached = [=] { return std::atomic_ref(*reinterpret_cast<cuuint32_t*>(address)).load() == value; };
  RECORDED(kContext, return enqueue(stream, {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, {}, reached}););
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  RECORDED(kContext, return create(event, new CUevent_st););
}

CUresult cuEventDestroy(CUevent event) {
  RECORDED(kNothing, return destroy(event, "an event"););
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  RECORDED(kContext, {
    event->passed = std::make_shared<bool>(false);
    const auto pass = [record = *event] {
      *record.time = std::chrono::steady_clock::now();
      return *record.passed = true;
    };
    return enqueue(stream, {CU_GRAPH_NODE_TYPE_EVENT_RECORD, {}, pass});
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  using Milliseconds = std::chrono::duration<float, std::milli>;
  RECORDED(kContext, *milliseconds = Milliseconds(*end->time - *start->time).count(); return CUDA_SUCCESS;);
}

CUresult cuEventQuery(CUevent event) {
  RECORDED(kContext, return *event->passed ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;);
}

CUresult cuEventSynchronize(CUevent event) {
  RECORDED(kContext, recording::wait_until(lock, [passed = event->passed] { return *passed; }); return CUDA_SUCCESS;);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  RECORDED(kContext, {
    *status = resolve(stream).capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode) {
  RECORDED(kContext, {
    CUstream_st& stream = resolve(handle);
    if (stream.capture) return recording::fault("a capture was left open", CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = std::make_unique<CUgraph_st>();
    stream.capture->invalidated = state().captures_to_invalidate-- > 0;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  RECORDED(kContext, {
    std::unique_ptr<CUgraph_st> captured = std::move(resolve(stream).capture);
    if (!captured) return recording::fault("a capture was ended twice", CUDA_ERROR_ILLEGAL_STATE);
    return captured->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : create(graph, captured.release());
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  RECORDED(kNothing, {
    *count = graph->nodes.size();
    for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  RECORDED(kNothing, *type = node->type; return CUDA_SUCCESS;);
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* copy) {
  RECORDED(kNothing, *copy = node->copy; return CUDA_SUCCESS;);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  RECORDED(kContext, {
    if (const char* const wrong = find_fault_in_conditions(*graph)) return recording::fault(wrong);
    graph->instantiated = true;
    create(executable, new CUgraphExec_st{.work = {}, .nodes = {}, .bodies = graph->conditions});
    for (const CUgraphNode_st& node : graph->nodes) {
      (*executable)->work.push_back(node.work);
      (*executable)->nodes.push_back(&node);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphUpload(CUgraphExec, CUstream) {
  RECORDED(kContext, return CUDA_SUCCESS;);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  RECORDED(kContext, {
    for (const auto& work : executable->work) enqueue(stream, {CU_GRAPH_NODE_TYPE_GRAPH, {}, work});
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  RECORDED(kNothing, return destroy(graph, "a graph"););
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  RECORDED(kNothing, return destroy(executable, "a graph"););
}
