#pragma once

#include <functional>

namespace iw {

/// True once exit handlers have begun. ONNX Runtime and CUDA may be gone by then, so releases must do nothing.
bool process_exiting() noexcept;

/// Exit handlers run last in, first out. Call this after anything that may have made another library register one, so
/// that `process_exiting` turns true before that library shuts down.
void watch_for_exit() noexcept;

/// Exit handlers wait while one lives, so that ONNX Runtime is not shut down under another thread. Once they have
/// begun, making one fails on any thread but theirs.
class DelaysExit {
 public:
  DelaysExit();
  DelaysExit(const DelaysExit&) = delete;
  DelaysExit& operator=(const DelaysExit&) = delete;
  ~DelaysExit();
};

/// Runs `action` on the library's one background thread once `ready` holds, unless the process is exiting. Neither may
/// throw. Whatever they capture is destroyed on that thread.
void defer(std::function<bool()> ready, std::function<void()> action);

/// Runs the deferred actions that are ready, on this thread. Hold no lock: they include users' callbacks.
void run_ready_actions();

/// Blocks until no deferred action is left.
void finish_deferred_actions();

/// Polls, for up to `milliseconds`. For waits that might never end, such as on a stream that the caller holds shut.
bool wait_until(const std::function<bool()>& condition, int milliseconds);

}  // namespace iw
