#include <atomic>
#include <set>
#include <thread>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using indwell::Graphs;
using indwell::Memory;
using indwell::Path;
using indwell::Shape;
using indwell::Tensor;
using indwell::Type;
using support::affine;
using support::small_numbers;
using Floats = std::vector<float>;
using Longs = std::vector<std::int64_t>;
constexpr unsigned kRounds = 8;

using Order = support::OnDevice;
ON_BOTH_DEVICES(Order);
using GpuReplay = support::OnGpu;

TEST_P(Order, EachOfAThousandFramesGetsItsOwnResult) {
  constexpr std::size_t kFrames = 1000;
  const auto session = load("affine");
  const Floats values = small_numbers(kFrames * 8, 1);
  const auto frames = device.create(values);
  const auto results = device.allocate<float>(values.size());
  const auto x = device.allocate<float>(8);
  const auto y = device.allocate<float>(8);
  const auto ballast = device.allocate(device.is_gpu() ? 256 << 20 : 2);
  for (std::size_t frame = 0; frame < kFrames; ++frame) {
    ballast.copy_from(stream, ballast.slice(0, ballast.size() / 2), ballast.size() / 2);  // a slow producer
    x.copy_from(stream, frames.slice(frame * 8, 8));
    session.run(stream, {{"x", x}}, {{"y", y}});
    results.copy_from(stream, y, frame * 8);
  }
  EXPECT_TRUE(results.read(stream) == affine(values));
}

TEST_P(Order, StateAdvancesOncePerCall) {
  const auto session = load("count");
  const std::array states{device.create(Floats(4, 0)), device.create(Floats(4, 0))};
  const Floats one(4, 1);
  session.warm_up(stream, {{"state", states[1]}, {"x", one}}, {{"next", states[0]}});
  for (unsigned call = 0; call < 12; ++call) {
    session.run(stream, {{"state", states[call % 2]}, {"x", one}}, {{"next", states[1 - call % 2]}});
    ASSERT_EQ(states[1 - call % 2].read(stream), Floats(4, static_cast<float>(call + 1)));
  }
}

TEST_P(Order, ValuesReadOnTheHostAreNeverStale) {
  const auto top = load("top");
  const auto reshape = load("reshape");
  const auto x = device.create(Floats{1, 2, 3, 4, 5, 6});
  const auto k_on_device = device.allocate<std::int64_t>(1);
  for (unsigned round = 0; round < kRounds; ++round) {
    for (const std::int64_t k : {1, 3}) {
      const Floats expected = k == 1 ? Floats{6} : Floats{6, 5, 4};
      EXPECT_EQ(top.run(stream, {{"x", x}, {"k", Longs{k}}})[0].read<float>(stream), expected);
      k_on_device.write(stream, {k});
      const auto result = top.run(stream, {{"x", x}, {"k", k_on_device}});
      EXPECT_EQ(result[0].read<float>(stream), expected);
      EXPECT_EQ(result.report.waited, device.is_gpu());
    }
    EXPECT_EQ(reshape.run(stream, {{"x", x}, {"shape", Longs{2, 3}}})[0].read<float>(stream),
              (Floats{1, 4, 2, 5, 3, 6}));
    EXPECT_EQ(reshape.run(stream, {{"x", x}, {"shape", Longs{3, 2}}})[0].read<float>(stream),
              (Floats{1, 3, 5, 2, 4, 6}));
  }
  EXPECT_EQ(reshape.stats().replays > 0, device.is_gpu());
}

TEST_P(Order, RandomOperatorsGiveNewNumbers) {
  const auto session = load("random");
  const auto x = device.create(Floats(64, 0));
  std::set<Floats> seen;
  for (unsigned round = 0; round < kRounds; ++round)
    seen.insert(session.run(stream, {{"x", x}})[0].read<float>(stream));
  EXPECT_EQ(seen.size(), kRounds);
}

TEST_P(Order, WhatCannotBeReplayedRunsPlainlyAndSaysWhy) {
  const auto x = device.create(Floats{1, -2, 3, 4});
  const auto expect_plain = [&](const indwell::Session& session, indwell::List<indwell::Input> inputs,
                                const auto& expected, const char* reason) {
    for (unsigned round = 0; round < 4; ++round) {
      const auto result = session.run(stream, inputs);
      EXPECT_EQ(result[0].read<typename std::decay_t<decltype(expected)>::value_type>(stream), expected) << reason;
      EXPECT_EQ(result.report.path, Path::kPlain);
      EXPECT_NE(result.report.path_reason.find(device.is_gpu() ? reason : "CPU"), std::string::npos)
          << result.report.path_reason;
    }
  };
  const auto branch = load("branch");
  expect_plain(branch, {{"flag", std::array{true}}, {"x", x}}, Floats{-1, 2, -3, -4}, "If");
  expect_plain(branch, {{"flag", std::array{false}}, {"x", x}}, Floats{2, -4, 6, 8}, "If");
  expect_plain(load("loop"), {{"n", Longs{3}}, {"x", x}}, Floats{8, -16, 24, 32}, "Loop");
  expect_plain(load("positives"), {{"x", x}}, Floats{1, 3, 4}, "NonZero");
  expect_plain(load("determinant"), {{"x", Floats{1, 0, 0, 4}}}, Floats{-16}, "Det");
  expect_plain(load("shape_of"), {{"x", x}}, Longs{4}, "'y' is made on the CPU");
  expect_plain(load("affine", {.graphs = Graphs::kOff}), {{"x", x}}, Floats{3, -3, 7, 9}, "off");
  EXPECT_FAILS(GRAPH_REQUIRED, (), load("random", {.graphs = Graphs::kRequired}));
  EXPECT_FAILS(GRAPH_REQUIRED, (), load("positives", {.graphs = Graphs::kRequired}).run({{"x", x}}));
}

TEST_F(GpuReplay, WarmRunsReturnWhileTheStreamIsShut) {
  const auto session = load("affine");
  const auto y = device.allocate<float>(4);
  const auto pinned = device.allocate<float>(4 * kRounds, Memory::kPinned);
  session.warm_up(stream, {{"x", Floats(4)}}, {{"y", y}});
  support::Gate gate(device, stream);
  Floats expected;
  for (unsigned round = 0; round < kRounds; ++round) {
    const Floats x = small_numbers(4, round);
    const auto report = session.run(stream, {{"x", x}}, {{"y", y}}).report;
    EXPECT_EQ(report.path, Path::kReplay) << report.path_reason;
    EXPECT_FALSE(report.waited) << report.wait_reason;
    pinned.copy_from(stream, y, 4 * round);
    for (const float value : affine(x)) expected.push_back(value);
  }
  const auto last = stream.record();
  EXPECT_FALSE(last.done());
  gate.open();
  last.wait();
  EXPECT_EQ(Floats(pinned.data(), pinned.data() + pinned.size()), expected);
}

TEST_F(GpuReplay, PlainRunsFollowTheStreamToo) {
  // This model's pinned tables also make ONNX Runtime clean up, which must not wait either.
  const auto session = load("tables", {.graphs = Graphs::kOff});
  const auto x = device.create(Floats{0, 0});
  const auto later = device.create(Floats{1, 2});
  const auto y = device.allocate<float>(8);
  session.run(stream, {{"x", x}}, {{"y", y}});
  support::Gate gate(device, stream);
  x.copy_from(stream, later);
  for (unsigned round = 0; round < 30; ++round) EXPECT_FALSE(session.run(stream, {{"x", x}}, {{"y", y}}).report.waited);
  gate.open();
  EXPECT_EQ(y.read(stream), (Floats{2, -2, -2, 2, 1, -1, -1, 1}));
}

TEST_F(GpuReplay, DefaultStreamsAreStreams) {
  const auto session = load("affine");
  const auto x = device.create(Floats{1});
  const auto y = device.allocate<float>(1);
  for (CUstream native : {CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    const auto queue = device.wrap_stream(native);
    session.warm_up(queue, {{"x", x}}, {{"y", y}});
    y.write({0.0F});
    support::Gate gate(device, queue);
    EXPECT_FALSE(session.run(queue, {{"x", x}}, {{"y", y}}).report.waited);
    EXPECT_FALSE(queue.record().done());
    gate.open();
    EXPECT_EQ(y.read(queue), Floats{3});
  }
}

TEST_F(GpuReplay, RecurringAddressesReplayInPlaceAndChangingOnesViaSlots) {
  const auto session = load("affine");
  const auto xs = device.allocate<float>(64 * 64);
  const auto ys = device.allocate<float>(64 * 64);
  unsigned seed = 0;
  const auto run_at = [&](unsigned place) {
    const Floats values = small_numbers(64, ++seed);
    xs.write(stream, values, place * 64);
    const auto result = session.run(stream, {{"x", xs.slice(place * 64, 64)}}, {{"y", ys.slice(place * 64, 64)}});
    EXPECT_EQ(result[0].read<float>(stream), affine(values));
    return result.report;
  };
  for (unsigned place = 3; place < 64; ++place) {
    const auto report = run_at(place);
    if (place < 6) continue;
    EXPECT_EQ(report.path, Path::kReplayViaSlots);
    EXPECT_EQ(report.bytes_copied, 512U);
  }
  EXPECT_LE(session.stats().captures, 2U);
  for (unsigned round = 0; round < 18; ++round) {
    const auto report = run_at(round % 3);
    if (round < 9) continue;
    EXPECT_EQ(report.path, Path::kReplay) << report.path_reason;
    EXPECT_EQ(report.bytes_copied, 0U);
  }
}

TEST_F(GpuReplay, SurvivesMemoryFreedAndAllocatedAtTheSameAddress) {
  const auto session = load("copy");
  for (unsigned round = 0; round < 4; ++round) {
    const support::DeviceBlock block(device, 8 << 20);
    const auto y = device.wrap<float>(block.data(), 100);
    for (unsigned repeat = 0; repeat < 4; ++repeat) {
      const Floats x = small_numbers(100, 4 * round + repeat);
      session.run(stream, {{"x", x}}, {{"y", y}});
      ASSERT_EQ(y.read(stream), x);
    }
  }
}

TEST_F(GpuReplay, SmallBatchGraphSurvivesALargerBatch) {
  const auto session = load("gemm", {.graphs = Graphs::kRequired});
  const auto check_batch = [&](std::size_t rows) {
    const auto result = session.run(stream, {{"x", Floats(rows * 2, 1)}});
    const Floats y = result[0].read<float>(stream);
    for (std::size_t i = 0; i < y.size(); ++i) EXPECT_EQ(y[i], i % 2 == 0 ? 14 : 26) << rows;
    return result.report.replayed();
  };
  check_batch(8);
  check_batch(64);
  check_batch(4096);
  indwell::finish_releases();
  const support::DeviceBlock reuse(device, 256);  // would take the freed block's place
  device.wrap<float>(reuse.data(), 64).write(Floats(64, 99));
  EXPECT_TRUE(check_batch(8));
  EXPECT_TRUE(check_batch(64));
}

TEST_F(GpuReplay, TablesFromTheHostAreKeptByTheGraph) {
  const auto session = load("tables");
  for (unsigned round = 0; round < kRounds; ++round) {
    for (const std::size_t rows : {2, 5, 9}) {
      const Floats x = small_numbers(rows, round);
      const auto result = session.run(stream, {{"x", x}});
      EXPECT_EQ(result[0].read<float>(stream), (Floats{x[1], -x[1], -x[1], x[1], x[0], -x[0], -x[0], x[0]}));
      if (round + 1 == kRounds) {
        EXPECT_TRUE(result.report.replayed()) << result.report.path_reason;
      }
    }
  }
}

TEST_F(GpuReplay, WarmUpMakesTheFirstRunReplayAndCanBeTheOnlyCapture) {
  const auto session = load("affine", {.graphs = Graphs::kWarmUpOnly});
  EXPECT_TRUE(session.warm_up({{"x", Tensor::blank(Type::kFloat32, {3})}}).captured);
  const auto result = session.run(stream, {{"x", Floats{1, 2, 3}}});
  EXPECT_TRUE(result.report.replayed()) << result.report.path_reason;
  EXPECT_EQ(result[0].read<float>(stream), (Floats{3, 5, 7}));
  for (unsigned round = 0; round < kRounds; ++round) {
    EXPECT_EQ(session.run(stream, {{"x", Floats{1}}}).report.path_reason, "this shape was not warmed up");
  }
  EXPECT_EQ(session.stats().captures, 1U);
}

TEST_F(GpuReplay, TheCacheIsBounded) {
  const auto small = another({.max_graphs = 4});
  const auto session = small.load(support::model_path("affine"), {.graphs = Graphs::kRequired});
  for (unsigned round = 0; round < 24; ++round) {
    const Floats x = small_numbers(1 + round % 12, round);
    EXPECT_EQ(session.run(stream, {{"x", x}})[0].read<float>(stream), affine(x));
  }
  EXPECT_EQ(small.stats().graphs_held, 4U);
  EXPECT_EQ(small.stats().evictions, small.stats().captures - 4);
}

TEST_F(GpuReplay, ReportsWhyItWaited) {
  const auto session = load("affine");
  Floats y(2);
  const auto report = session.run(stream, {{"x", Floats{1, 2}}}, {{"y", y}}).report;
  EXPECT_EQ(y, (Floats{3, 5}));
  EXPECT_EQ(report.wait_reason, "an output is in pageable memory");
  EXPECT_EQ(report.bytes_downloaded, 8U);

  const auto narrow = another({.staging_size = 2 << 20});
  const Floats large = small_numbers(4 << 20, 1);
  const auto copy = narrow.load(support::model_path("copy"));
  copy.warm_up(stream, {{"x", large}});
  support::Gate gate(device, stream);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    gate.open();
  });
  const auto result = copy.run(stream, {{"x", large}});
  EXPECT_EQ(result.report.wait_reason, "the staging ring was full");
  EXPECT_TRUE(result[0].read<float>(stream) == large);
  EXPECT_EQ(narrow.stats().staging, 2U << 20);
}

TEST_F(GpuReplay, OneSessionOnTwoStreamsIsOrderedAndTwoSessionsOverlap) {
  const auto first = load("hungry");
  const auto second = load("hungry");
  const auto other = device.create_stream();
  const auto x = device.create(Floats{3});
  const std::array ys{device.allocate<float>(1), device.allocate<float>(1), device.allocate<float>(1)};
  first.warm_up(stream, {{"x", x}}, {{"y", ys[0]}});
  second.warm_up(other, {{"x", x}}, {{"y", ys[1]}});
  first.warm_up(other, {{"x", x}}, {{"y", ys[2]}});

  support::Gate gate(device, stream);
  first.run(stream, {{"x", x}}, {{"y", ys[0]}});
  second.run(other, {{"x", x}}, {{"y", ys[1]}});
  other.synchronize();
  first.run(other, {{"x", x}}, {{"y", ys[2]}});
  const auto after = other.record();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_FALSE(after.done());
  gate.open();
  for (const auto& y : ys) EXPECT_EQ(y.read(), Floats{12});
}

TEST_F(GpuReplay, TheCallersCaptureIsRefusedAndLeftIntact) {
  const auto session = load("affine");
  const auto x = device.create(Floats{1});
  const auto y = device.create(Floats{5});
  const auto other = device.create_stream();
  session.run(stream, {{"x", x}}, {{"y", y}});
  stream.synchronize();

  const support::InContext context(device);
  auto* native = stream.native<CUstream>();
  CU(cuStreamBeginCapture, native, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CU(cuMemsetD8Async, reinterpret_cast<CUdeviceptr>(y.data()), 0, 4, native);
  EXPECT_FAILS(STREAM_CAPTURING, (), session.run(stream, {{"x", x}}, {{"y", y}}));
  EXPECT_FAILS(STREAM_CAPTURING, (), y.read(stream));
  EXPECT_EQ(session.run(other, {{"x", Floats{2, 3}}})[0].read<float>(other), (Floats{5, 7}));
  CUgraph graph = nullptr;
  CU(cuStreamEndCapture, native, &graph);
  std::size_t nodes = 0;
  CU(cuGraphGetNodes, graph, nullptr, &nodes);
  EXPECT_EQ(nodes, 1U);
  CU(cuGraphDestroy, graph);
}

TEST_F(GpuReplay, LoadsAndCapturesBreakNoOtherThread) {
  std::atomic<bool> stop = false;
  std::atomic<int> launches = 0;
  const std::jthread application([&] {
    const support::InContext context(device);
    const auto queue = device.create_stream();
    const auto memory = device.allocate(64);
    for (; !stop; ++launches) {
      for (CUstream native : {queue.native<CUstream>(), CUstream{}}) {
        EXPECT_EQ(CU_TRY(cuMemsetD8Async, reinterpret_cast<CUdeviceptr>(memory.data()), 1, 64, native), CUDA_SUCCESS);
        EXPECT_EQ(CU_TRY(cuStreamSynchronize, native), CUDA_SUCCESS);
      }
    }
  });
  const std::jthread loader([&] {
    for (int i = 0; i < 6; ++i) EXPECT_EQ(load("gemm").run({{"x", Floats{1, 1}}})[0].read<float>(), (Floats{14, 26}));
    stop = true;
  });
  const auto session = load("affine");
  for (unsigned round = 0; !stop || round < 200; ++round) {
    const Floats x = small_numbers(1 + round / 4, round);
    EXPECT_EQ(session.run(stream, {{"x", x}})[0].read<float>(stream), affine(x));
  }
  EXPECT_GT(launches, 0);
}

TEST_F(GpuReplay, RepeatedArgumentsAreStillCheckedWhenTheyChange) {
  const auto session = load("copy");
  const auto xs = device.create(Floats{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16});
  const auto y = device.allocate<float>(8);
  const auto run = [&](const indwell::Input& x) {
    y.write(stream, Floats(8, 0));
    return session.run(stream, {x}, {{"y", y}})[0].read<float>(stream);
  };
  for (unsigned round = 0; round < kRounds; ++round) {
    for (unsigned again = 0; again < 4; ++again) EXPECT_EQ(run({"x", xs, {2}}), (Floats{1, 2}));
    if (round == 3) device.trim();
    EXPECT_FAILS(UNKNOWN_NAME, (), run({"z", xs, {2}}));
    EXPECT_FAILS(TYPE_MISMATCH, (), run({"x", Tensor(xs, Type::kInt32, {2})}));
    EXPECT_EQ(run({"x", xs, {3}}), (Floats{1, 2, 3}));
    // Each slice is a new handle, often at the address of the last.
    for (unsigned again = 0; again < 4; ++again)
      EXPECT_EQ(run({"x", xs.slice(8 * (again / 3), 1)}), Floats{again < 3 ? 1.0F : 9.0F});
  }
}

}  // namespace
