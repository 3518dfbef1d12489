#include <atomic>
#include <cstring>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using indwell::Memory;
using support::small_numbers;
constexpr std::array kKinds{Memory::kDevice, Memory::kHost, Memory::kPinned};

using Buffers = support::OnDevice;
ON_BOTH_DEVICES(Buffers);
using GpuBuffers = support::OnGpu;

TEST(Devices, ListsTheCpuFirstAndExplainsAuto) {
  const auto devices = indwell::Device::list();
  EXPECT_EQ(devices.at(0).kind, indwell::DeviceKind::kCpu);
  EXPECT_GT(devices[0].total_memory, devices[0].free_memory);
  const auto chosen = indwell::Device::automatic();
  EXPECT_EQ(chosen.fallback_reason().empty(), chosen.is_gpu());
  EXPECT_FAILS(INVALID_ARGUMENT, ("'gpu'", "cuda:N"), indwell::Device::named("gpu"));
  EXPECT_THROW(indwell::Device::cuda(99), indwell::Error);  // never the CPU in its place
}

TEST(Devices, OptionStructsMayBeOlderOrNewer) {
  struct {
    indwell_device_options known;
    std::uint64_t later;
  } options{};
  options.known.kind = INDWELL_DEVICE_CPU;
  EXPECT_FAILS(INVALID_ARGUMENT, ("sizeof"), indwell::Device::open(options.known));
  options.known.struct_size = sizeof options;
  EXPECT_FALSE(indwell::Device::open(options.known).is_gpu());
  options.later = 1;
  EXPECT_FAILS(UNSUPPORTED, ("newer"), indwell::Device::open(options.known));
  options.known.struct_size = offsetof(indwell_device_options, budget);
  options.known.budget = 5;
  EXPECT_EQ(indwell::Device::open(options.known).stats().budget, 0U);
}

TEST_P(Buffers, CopyBetweenAnyTwoKindsWithAndWithoutAStream) {
  unsigned seed = 0;
  for (const indwell::Stream& queue : {stream, indwell::Stream()}) {
    for (const Memory from : kKinds) {
      for (const Memory to : kKinds) {
        const auto values = small_numbers(1'200'003, ++seed);  // several pieces of the staging ring
        const auto source = device.allocate<float>(values.size(), from);
        const auto target = device.allocate<float>(values.size() + 2, to);
        source.write(queue, values);
        target.copy_from(queue, source, 2);
        EXPECT_TRUE(target.slice(2, values.size()).read(queue) == values) << seed;
        EXPECT_EQ(target.memory(), to);
      }
    }
  }
}

TEST_P(Buffers, HoldStructsAndCheckBounds) {
  struct Point {
    float x;
    std::int16_t y;
  };
  const auto points = device.create(std::vector<Point>{{1, 2}, {3, 4}, {5, 6}});
  EXPECT_EQ(points.slice(1, 2).slice(1, 1).read().at(0).y, 6);
  EXPECT_EQ(points.slice(1, 2).data(), points.data() + 1);
  EXPECT_TRUE(points.slice(3, 0).read().empty());

  EXPECT_FAILS(OUT_OF_BOUNDS, ("24 bytes"), points.slice(2, 2));
  EXPECT_FAILS(OUT_OF_BOUNDS, (), points.slice(1, ~std::uint64_t{0} / sizeof(Point)));
  EXPECT_FAILS(OUT_OF_BOUNDS, (), points.write({Point{}, Point{}}, 2));
  EXPECT_FAILS(OUT_OF_BOUNDS, (), device.allocate<float>(~std::uint64_t{0}));
  EXPECT_FAILS(OUT_OF_MEMORY, (), device.allocate(~std::uint64_t{0}));
  EXPECT_FAILS(OUT_OF_MEMORY, (), device.allocate(std::uint64_t{1} << 55));
  EXPECT_FAILS(OVERLAP, (), points.copy_from(points.slice(0, 2), 1));
  EXPECT_FAILS(INVALID_POINTER, ("null"), device.wrap<float>(nullptr, 1));
  EXPECT_EQ(device.wrap<float>(nullptr, 0).size(), 0U);
  EXPECT_EQ(points.read().at(2).x, 5);
}

TEST_P(Buffers, ReleaseCallbackRunsOnceAfterTheLastSlice) {
  std::vector<float> memory{1, 2, 3};
  int released = 0;
  auto slice = device.wrap<float>(memory.data(), 3, Memory::kHost, [&] { ++released; }).slice(1, 2);
  EXPECT_EQ(slice.read(), (std::vector<float>{2, 3}));
  EXPECT_EQ(released, 0);
  slice = {};
  EXPECT_EQ(released, 1);
}

TEST_F(GpuBuffers, ReleaseWaitsForWorkInFlightWithoutBlocking) {
  const support::DeviceBlock block(device, 16);
  std::atomic<bool> released = false;
  auto borrowed = device.wrap<float>(block.data(), 4, Memory::kDevice, [&] { released = true; });
  auto owned = device.create(std::vector<float>{1, 2, 3, 4});
  const float* address = owned.data();
  support::Gate gate(device, stream);
  borrowed.copy_from(stream, owned);
  const auto event = stream.record();
  borrowed = {};
  owned = {};
  EXPECT_NE(device.allocate<float>(4).data(), address);
  EXPECT_FALSE(event.done());
  EXPECT_FALSE(released);

  gate.open();
  event.wait();
  indwell::finish_releases();
  EXPECT_TRUE(released);
  EXPECT_EQ(device.wrap<float>(block.data(), 4).read(), (std::vector<float>{1, 2, 3, 4}));
}

TEST_F(GpuBuffers, EventsOrderTwoStreams) {
  const auto other = device.create_stream();
  const auto first = device.create(std::vector<float>{0});
  const auto second = device.create(std::vector<float>{0}, Memory::kPinned);
  const auto seven = device.create(std::vector<float>{7});
  support::Gate gate(device, stream);
  first.copy_from(stream, seven);
  other.wait(stream.record());
  second.copy_from(other, first);
  EXPECT_FALSE(other.record().done());
  gate.open();
  EXPECT_EQ(second.read(), std::vector<float>{7});
}

TEST_F(GpuBuffers, PointersAreWhatTheyAreSaidToBe) {
  std::vector<float> host(4);
  const support::DeviceBlock block(device, 1000);
  const auto pinned = device.allocate<float>(4, Memory::kPinned);
  EXPECT_FAILS(INVALID_POINTER, ("pageable"), device.wrap<float>(host.data(), 4));
  EXPECT_FAILS(INVALID_POINTER, ("pageable"), device.wrap<float>(host.data(), 4, Memory::kPinned));
  EXPECT_FAILS(INVALID_POINTER, ("pinned"), device.wrap<float>(pinned.data(), 4));
  EXPECT_FAILS(INVALID_POINTER, ("device memory"), device.wrap<float>(block.data(), 4, Memory::kHost));
  EXPECT_FAILS(INVALID_POINTER, ("past the end", "996"), device.wrap<float>(block.data() + 1, 250));
  EXPECT_EQ(device.wrap<float>(block.data() + 1, 249).size(), 249U);
  EXPECT_EQ(device.wrap<float>(pinned.data(), 4, Memory::kPinned).size(), 4U);
  const auto ours = device.allocate<float>(1 << 20);
  EXPECT_EQ(device.wrap<float>(ours.data(), 1 << 20).size(), 1U << 20);
  EXPECT_FAILS(INVALID_POINTER, ("past the end"), device.wrap<float>(ours.data(), std::uint64_t{1} << 36));
  EXPECT_FAILS(WRONG_DEVICE, ("GPU 0", "the CPU"),
               indwell::Device::cpu().load(support::model_path("affine")).run({{"x", ours}}));
}

TEST_F(GpuBuffers, DeviceHasANameAUuidAndMemory) {
  const auto listed = indwell::Device::list().at(1);
  EXPECT_EQ(listed.uuid, device.info().uuid);
  EXPECT_NE(listed.uuid, decltype(listed.uuid){});
  EXPECT_FALSE(listed.name.empty());
  EXPECT_GT(listed.free_memory, 0U);
  EXPECT_GE(listed.compute_capability, 75);
}

}  // namespace
