// Each host allocation of a model's life fails in turn. On Windows a program cannot replace a DLL's operator new.
#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "driver/journey.hpp"
#include "recording_driver/recording.hpp"

namespace {

thread_local bool armed = false;
thread_local int allocations_left = -1;

void* allocate(std::size_t size) noexcept {
  const bool fails = armed && !recording::inside_call() && allocations_left-- == 0;
  return fails ? nullptr : std::malloc(size);
}

}  // namespace

void* operator new(std::size_t size) {
  if (void* data = allocate(size)) return data;
  throw std::bad_alloc();
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size);
}
void operator delete(void* data) noexcept {
  std::free(data);
}
void operator delete(void* data, std::size_t /*size*/) noexcept {
  std::free(data);
}

namespace driver_tests {
namespace {

TEST(EachHostAllocation, CanFail) {
  const Fault fault{[](bool now) { armed = now; },
                    [](indwell_error_code code, std::string_view message) {
                      EXPECT_EQ(code, INDWELL_ERROR_OUT_OF_MEMORY) << message;
                    }};
  int index = 0;
  for (; allocations_left < 0 && !HasFailure(); ++index) {
    allocations_left = index;
    travel(Place::kPrimary, fault);
    EXPECT_FALSE(HasFailure()) << "allocation " << index << " failed";
  }
  EXPECT_GT(index, 1000);
}

}  // namespace
}  // namespace driver_tests
