#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// A stand-in for the CUDA driver, with two small GPUs. Its memory is the host's, its streams really are asynchronous,
// and the engine's kernels run on the emulator. It records each call, and can make one fail. Load it with
// INDWELL_CUDA_DRIVER. RECORDING_MULTIPROCESSORS and RECORDING_SHARED_BYTES change its GPUs, and RECORDING_POISON=1
// fills new memory with NaNs. With RECORDING_CONDITIONALS=0, graphs can have no conditional nodes.
// RECORDING_WAIT_MS is the least that a wait for the GPU takes.
namespace recording {

constexpr int kGpus = 2;
constexpr std::size_t kMemorySize = std::size_t{16} << 30;

struct Call {
  std::string name;  // without a version suffix
  int gpu;           // of the current context, or -1
};

/// The calls since the last `take_calls`.
std::vector<Call> take_calls();
/// The next call of that name fails, after `skip` that succeed.
void fail_next(const std::string& name, CUresult result, int skip = 0);
/// Is asked before each call of this thread's, with no lock held. A failure that it returns is the call's.
using Interceptor = std::function<CUresult(std::string_view name)>;
/// Null for none.
void intercept(const Interceptor* interceptor);
/// Whether this thread is in a driver function.
bool inside_call();
/// The context's queued work is dropped, and every call that needs it fails from now on, as after an illegal address.
void lose(CUcontext context);
/// Invalidates the next `count` captures.
void invalidate_captures(int count);

/// Contexts made with cuCtxCreate, streams, events, graphs and allocations that have not been destroyed.
std::size_t live_objects();
/// What a real GPU might have let pass: copies of unmapped memory, double frees, calls with no context.
std::vector<std::string> take_faults();

}  // namespace recording
