#include <windows.h>

#include "emulator/fiber.hpp"

namespace emulator {

struct Fiber::Native {
  void (*body)();
  void* inside = nullptr;
  void* outside = nullptr;
};

Fiber::Fiber(void (*body)()) : native_(std::make_unique<Native>(Native{body})) {
  const auto start = [](void* native) { static_cast<Native*>(native)->body(); };
  native_->inside = CreateFiberEx(0, kStackBytes, 0, start, native_.get());
}

Fiber::~Fiber() {
  DeleteFiber(native_->inside);
}

void Fiber::resume() {
  thread_local void* const this_thread = ConvertThreadToFiber(nullptr);
  native_->outside = this_thread;
  SwitchToFiber(native_->inside);
}

void Fiber::suspend() {
  SwitchToFiber(native_->outside);
}

}  // namespace emulator
