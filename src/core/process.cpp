#include "core/process.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>

#include "core/error.hpp"
#include "platform/system.hpp"

namespace iw {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> exiting{false};
thread_local bool runs_exit_handlers = false;
thread_local int actions_on_this_thread = 0;
std::atomic<int> delays{0};
thread_local int delays_on_this_thread = 0;

// A call that takes longer is taken to be stuck, as behind a stream that the exiting thread holds shut.
constexpr int kLongestDelayMs = 60'000;

class Deferred {
 public:
  void add(std::function<bool()> ready, std::function<void()> action) {
    const std::lock_guard lock(mutex_);
    if (!started_) std::thread([this] { serve(); }).detach();
    started_ = true;
    jobs_.push_back({std::move(ready), std::move(action)});
    changed_.notify_all();
  }

  void run_ready() {
    std::unique_lock lock(mutex_);
    if (exiting) return;
    std::list<Job> due;
    for (auto job = jobs_.begin(); job != jobs_.end();) {
      const auto current = job++;
      if (current->ready()) due.splice(due.end(), jobs_, current);
    }
    if (due.empty()) return;
    ++running_;
    ++actions_on_this_thread;
    lock.unlock();
    for (; !due.empty(); due.pop_front()) due.front().action();
    lock.lock();
    --actions_on_this_thread;
    --running_;
    changed_.notify_all();
  }

  /// Bounded, because an action may be stuck behind a stream that this very thread holds shut.
  void await_running() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, 5s, [this] { return running_ <= actions_on_this_thread; });
  }

  bool finished() {
    const std::lock_guard lock(mutex_);
    return exiting || (jobs_.empty() && running_ <= actions_on_this_thread);
  }

 private:
  struct Job {
    std::function<bool()> ready;
    std::function<void()> action;
  };

  void serve() {
    while (!exiting) {
      {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [this] { return !jobs_.empty(); });
      }
      run_ready();
      std::this_thread::sleep_for(1ms);
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Job> jobs_;
  int running_ = 0;
  bool started_ = false;
};

Deferred& deferred() {
  static auto* const instance = new Deferred;  // its thread outlives static destructors
  return *instance;
}

}  // namespace

bool process_exiting() noexcept {
  return exiting.load() || platform::other_threads_have_ended();
}

void watch_for_exit() noexcept {
  // Libraries register their handlers early, and a process that loads models for ever must not grow the list.
  constexpr int kMostHandlers = 256;
  static std::atomic<int> handlers{0};
  if (handlers.load() >= kMostHandlers) return;
  ++handlers;
  static_cast<void>(std::atexit([] {
    runs_exit_handlers = true;
    if (exiting.exchange(true) || platform::other_threads_have_ended()) return;
    deferred().await_running();
    wait_until([] { return delays <= delays_on_this_thread; }, kLongestDelayMs);
  }));
}

DelaysExit::DelaysExit() {
  ++delays;
  if (exiting && !runs_exit_handlers && delays_on_this_thread == 0) {
    --delays;
    fail(INDWELL_ERROR_UNSUPPORTED, "the process is exiting, and ONNX Runtime may be gone");
  }
  ++delays_on_this_thread;
}

DelaysExit::~DelaysExit() {
  --delays_on_this_thread;
  --delays;
}

void defer(std::function<bool()> ready, std::function<void()> action) {
  deferred().add(std::move(ready), std::move(action));
}

void run_ready_actions() {
  deferred().run_ready();
  deferred().await_running();
}

void finish_deferred_actions() {
  for (deferred().run_ready(); !deferred().finished(); deferred().run_ready()) std::this_thread::sleep_for(200us);
}

bool wait_until(const std::function<bool()>& condition, int milliseconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(50us);
  }
  return true;
}

}  // namespace iw
