#pragma once

#include <cstdint>
#include <functional>

#include "core/fence.hpp"
#include "cuda/context.hpp"

// A stream may wait for a signal that its own thread has yet to submit. Anything that waits for the GPU until then
// never returns, so each such call asks here first. With no such wait pending, asking costs one atomic load.
namespace iw::cuda {

bool wait_is_pending(const Context& context) noexcept;

/// Before a wait on the host. Fails with WOULD_BLOCK if one is pending, unless it was queued after `fence`. `action`
/// completes "cannot ...".
void refuse_if_wait_pending(const Context& context, const char* action, const Fence* fence = nullptr);

/// Around what may synchronise the whole context: loads, plain runs, captures, driver allocations. Fails as
/// `refuse_if_wait_pending` does, and keeps new waits out while it lasts. It nests, and does nothing for null.
class BlockingSection {
 public:
  BlockingSection(const Context* context, const char* action);
  BlockingSection(const BlockingSection&) = delete;
  BlockingSection& operator=(const BlockingSection&) = delete;
  ~BlockingSection();

 private:
  const Context* context_;
};

/// Calls `free` with the context current: now, or on the background thread once no wait is pending.
void free_when_safe(const ContextPtr& context, std::function<void()> free) noexcept;
/// The same, but never on this thread, for releases that promise not to wait.
void free_in_background(const ContextPtr& context, std::function<void()> free) noexcept;

/// Has `enqueue` queue a wait for `value` of `semaphore`, and counts it as pending until the fence that it returns is
/// done. Fails with WOULD_BLOCK if a blocking section stays open for more than a moment.
void add_pending_wait(const Context& context, const void* semaphore, std::uint64_t value,
                      const std::function<FencePtr()>& enqueue);
/// The signals up to `value` have been submitted.
void lift_pending_waits(const void* semaphore, std::uint64_t value) noexcept;

}  // namespace iw::cuda
