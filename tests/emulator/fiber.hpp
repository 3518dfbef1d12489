#pragma once

#include <cstddef>
#include <memory>

namespace emulator {

/// A stack of its own for a function that never returns. Any thread may resume it, one at a time.
class Fiber {
 public:
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Runs the body until it suspends.
  void resume();
  void suspend();

 private:
  static constexpr std::size_t kStackBytes = 256 << 10;

  struct Native;
  std::unique_ptr<Native> native_;
};

}  // namespace emulator
