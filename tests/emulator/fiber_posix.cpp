// swapcontext makes a system call at each switch, and a kernel switches at each barrier. So only the first entry uses
// it, and the rest are the compiler's own jumps.

#include <ucontext.h>

#include <array>
#include <utility>

#include "emulator/fiber.hpp"

namespace emulator {
namespace {

using Place = std::array<void*, 5>;

/// The builtin cannot be in the function that it jumps to.
[[noreturn, gnu::noinline]] void jump(Place& to) {
  __builtin_longjmp(to.data(), 1);
}

}  // namespace

struct Fiber::Native {
  std::unique_ptr<char[]> stack{new char[kStackBytes]};  // NOLINT(*-avoid-c-arrays): left untouched until it is used
  Place inside{};
  Place outside{};
  bool started = false;
  ucontext_t start{};
};

Fiber::Fiber(void (*body)()) : native_(std::make_unique<Native>()) {
  getcontext(&native_->start);
  native_->start.uc_stack = {native_->stack.get(), 0, kStackBytes};
  makecontext(&native_->start, body, 0);
}

Fiber::~Fiber() = default;

void Fiber::resume() {
  if (__builtin_setjmp(native_->outside.data()) != 0) return;
  if (std::exchange(native_->started, true)) jump(native_->inside);
  setcontext(&native_->start);
}

void Fiber::suspend() {
  if (__builtin_setjmp(native_->inside.data()) == 0) jump(native_->outside);
}

}  // namespace emulator
