// Contexts, ownership and failures, with two GPUs and a driver that can be made to fail.
#include <algorithm>

#include "recording_driver/recording.hpp"
#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using indwell::Device;
using indwell::Memory;
using Floats = std::vector<float>;

/// Each test must leave nothing behind, and make no call that a real driver might punish.
class Contexts : public testing::Test {
 protected:
  void TearDown() override {
    indwell::finish_releases();
    EXPECT_EQ(recording::live_objects(), objects_before_);
    EXPECT_EQ(recording::take_faults(), std::vector<std::string>{});
    EXPECT_EQ(support::current_context(), nullptr);
  }

  static void exercise(const Device& device) {
    const auto stream = device.create_stream();
    const auto first = device.create(Floats{1, 2, 3});
    const auto second = device.allocate<float>(3, Memory::kPinned);
    second.copy_from(stream, first);
    stream.record().wait();
    EXPECT_EQ(second.read(stream), (Floats{1, 2, 3}));
    device.trim();
  }

 private:
  std::size_t objects_before_ = recording::live_objects();
};

TEST_F(Contexts, UsingOneGpuTouchesNoOther) {
  recording::take_calls();
  exercise(Device::cuda(1));
  EXPECT_EQ(std::ranges::count(recording::take_calls(), 0, &recording::Call::gpu), 0);

  const auto zero = Device::cuda(0);
  const auto one = Device::cuda(1);
  const auto theirs = one.allocate<float>(4);
  EXPECT_FAILS(WRONG_DEVICE, ("GPU 1", "GPU 0"), zero.allocate<float>(4).copy_from(theirs));
  EXPECT_FAILS(WRONG_DEVICE, ("GPU 1"), zero.wrap<float>(theirs.data(), 4));
  EXPECT_FAILS(WRONG_DEVICE, ("stream"), theirs.read(zero.create_stream()));
  EXPECT_FAILS(WRONG_DEVICE, ("stream"), zero.wrap_stream(one.create_stream().native()));
  EXPECT_FAILS(NO_DEVICE, ("GPU 2", "sees 2"), Device::cuda(2));
}

TEST_F(Contexts, PlainAllocationInAnAdoptedContextMakesNoOtherCall) {
  CUcontext mine = nullptr;
  EXPECT_FAILS(INVALID_ARGUMENT, ("no current"), Device::adopt());
  CU(cuCtxCreate, &mine, nullptr, 0, 1);
  recording::take_calls();
  {
    const auto device = Device::adopt(nullptr, {.plain_allocation = true});
    EXPECT_EQ(device.context(), mine);
    EXPECT_EQ(device.info().index, 1);
    exercise(device);
  }
  indwell::finish_releases();
  const auto calls = recording::take_calls();
  EXPECT_EQ(std::ranges::count(calls, "cuMemCreate", &recording::Call::name), 0);
  EXPECT_GT(std::ranges::count(calls, "cuMemAlloc", &recording::Call::name), 0);
  EXPECT_EQ(support::current_context(), mine);
  CU(cuCtxDestroy, mine);
}

TEST_F(Contexts, AFailureOfAnyCallLeaksNothingAndLeavesTheDeviceUsable) {
  for (const char* call : {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuStreamCreate",
                           "cuEventCreate", "cuEventRecord", "cuMemcpyAsync"}) {
    SCOPED_TRACE(call);
    const auto device = Device::cuda();
    recording::fail_next(call, CUDA_ERROR_UNKNOWN);
    EXPECT_FAILS(DRIVER, ("could not"), exercise(device));
    EXPECT_EQ(support::current_context(), nullptr);
    exercise(device);
  }
}

TEST_F(Contexts, IdleMemoryGivesWayWhenTheDriverRunsOut) {
  const auto device = Device::cuda();
  static_cast<void>(device.allocate(recording::kMemorySize / 2));
  const auto small = device.allocate(recording::kMemorySize / 64);
  const auto large = device.allocate(recording::kMemorySize / 4 * 3);
  EXPECT_FAILS(OUT_OF_MEMORY, ("the device has no more"), device.allocate(recording::kMemorySize / 2));
  EXPECT_EQ(device.stats().reserved, large.size() + small.size());
}

TEST_F(Contexts, AutoFallsBackAndSaysWhyWhereCudaDoesNot) {
  recording::fail_next("cuDeviceGetCount", CUDA_ERROR_UNKNOWN);
  const auto device = Device::automatic();
  EXPECT_FALSE(device.is_gpu());
  EXPECT_NE(device.fallback_reason().find("count the GPUs"), std::string::npos);
  recording::fail_next("cuDeviceGetCount", CUDA_ERROR_UNKNOWN);
  EXPECT_FAILS(DRIVER, (), Device::cuda());
}

}  // namespace
