#include "cuda/pending_waits.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <vector>

#include "core/error.hpp"
#include "core/process.hpp"

namespace iw::cuda {
namespace {

// Long enough for a free, which waits for the frames in flight. A load takes longer, and is not waited for.
constexpr std::chrono::milliseconds kPatience{100};

struct Wait {
  CUctx_st* context;
  const void* semaphore;
  std::uint64_t value;
  FencePtr passed;
};

struct State {
  State() { sections.reserve(1024); }  // destructors open them

  std::mutex mutex;
  std::condition_variable section_closed;
  std::list<Wait> waits;
  std::vector<CUctx_st*> sections;
  std::atomic<bool> any_wait = false;
};

State& state() {
  static auto* const instance = new State;  // outlives every exit handler
  return *instance;
}

/// Holds the lock. The waits that it drops die after it is released, since a fence may be its context's last owner.
class Locked {
 public:
  template <typename Predicate>
  void drop_waits(const Predicate& is_over) {
    auto& waits = state().waits;
    for (auto wait = waits.begin(); wait != waits.end();) {
      if (const auto current = wait++; is_over(*current)) dropped_.splice(dropped_.end(), waits, current);
    }
    state().any_wait = !waits.empty();
  }

  bool pending(const Context& context, const Fence* before = nullptr) {
    drop_waits([&](const Wait& wait) { return wait.context == context.native() && wait.passed->done(); });
    return std::ranges::any_of(state().waits, [&](const Wait& wait) {
      return wait.context == context.native() && (before == nullptr || before->covers(*wait.passed));
    });
  }

  /// False if a wait is pending.
  bool open_section(const Context& context) {
    if (pending(context)) return false;
    state().sections.push_back(context.native());
    return true;
  }

  bool await_no_section(const Context& context) {
    return state().section_closed.wait_for(lock_, kPatience,
                                           [&] { return std::ranges::count(state().sections, context.native()) == 0; });
  }

 private:
  std::list<Wait> dropped_;
  std::unique_lock<std::mutex> lock_{state().mutex};
};

void close_section(const Context& context) noexcept {
  const std::scoped_lock lock(state().mutex);
  state().sections.erase(std::ranges::find(state().sections, context.native()));
  state().section_closed.notify_all();
}

[[noreturn]] void refuse(const char* action) {
  fail(INDWELL_ERROR_WOULD_BLOCK,
       "cannot {} now: a stream waits for a signal that is not yet submitted, so the call might never return. Submit "
       "the signal and call indwell_semaphore_mark_submitted, or do this before the wait",
       action);
}

}  // namespace

bool wait_is_pending(const Context& context) noexcept {
  return state().any_wait && Locked().pending(context);
}

void refuse_if_wait_pending(const Context& context, const char* action, const Fence* fence) {
  if (!state().any_wait || (fence != nullptr && fence->done())) return;
  if (Locked().pending(context, fence)) refuse(action);
}

BlockingSection::BlockingSection(const Context* context, const char* action) : context_(context) {
  if (context != nullptr && !Locked().open_section(*context)) refuse(action);
}

BlockingSection::~BlockingSection() {
  if (context_ != nullptr) close_section(*context_);
}

void free_when_safe(const ContextPtr& context, std::function<void()> free) noexcept {
  if (!Locked().open_section(*context)) {
    free_in_background(context, std::move(free));
    return;
  }
  const ContextScope scope(context.get());
  free();
  close_section(*context);
}

void free_in_background(const ContextPtr& context, std::function<void()> free) noexcept {
  defer([context] { return !wait_is_pending(*context); },
        [context, free = std::move(free)]() mutable { free_when_safe(context, std::move(free)); });
}

void add_pending_wait(const Context& context, const void* semaphore, std::uint64_t value,
                      const std::function<FencePtr()>& enqueue) {
  Locked locked;
  if (!locked.await_no_section(context)) {
    fail(INDWELL_ERROR_WOULD_BLOCK,
         "cannot wait for a signal that comes later: another thread is loading or first running a model in this "
         "context. Submit the signal first, and wait with INDWELL_SIGNALLED_ALREADY");
  }
  locked.pending(context);  // keeps the list short
  state().waits.push_back({context.native(), semaphore, value, enqueue()});
  state().any_wait = true;
}

void lift_pending_waits(const void* semaphore, std::uint64_t value) noexcept {
  if (!state().any_wait) return;
  Locked().drop_waits([&](const Wait& wait) { return wait.semaphore == semaphore && wait.value <= value; });
}

}  // namespace iw::cuda
