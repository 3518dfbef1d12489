#include <algorithm>
#include <barrier>
#include <cstdlib>
#include <random>
#include <thread>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using support::affine;
using support::small_numbers;
using Floats = std::vector<float>;

void on_threads(unsigned count, const std::function<void(unsigned)>& work) {
  std::barrier start(count);
  std::vector<std::jthread> threads;
  for (unsigned i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(i));
    });
  }
}

using Threads = support::OnDevice;
ON_BOTH_DEVICES(Threads);
using GpuThreads = support::OnGpu;

TEST_P(Threads, SixteenCreateRunAndReleaseAtOnce) {
  on_threads(16, [&](unsigned index) {
    for (unsigned round = 0; round < 2; ++round) {
      const auto session = load(index % 2 == 0 ? "gemm" : "blur", {.intra_op_threads = 1, .fusion = index % 4 == 1});
      if (index % 2 == 0) {
        EXPECT_EQ(session.run({{"x", Floats{1, 1}}})[0].read<float>(), (Floats{14, 26}));
      } else {
        EXPECT_EQ(session.run({{"x", Floats(8, 1), {1, 2, 2, 2}}})[0].read<float>(), Floats(8, 8));
      }
    }
  });
  device.trim();
  EXPECT_EQ(device.stats().weights, 0U);
}

TEST_P(Threads, EightShareOneSessionWhileAnotherTrims) {
  const auto session = load("affine");
  on_threads(9, [&](unsigned index) {
    // Their own stream, the one that all share, and none.
    const indwell::Stream queue = index % 3 == 0 ? device.create_stream() : index % 3 == 1 ? stream : indwell::Stream();
    for (unsigned round = 0; round < 150; ++round) {
      if (index == 8) {
        if (round % 10 == 0) device.trim();
        EXPECT_FALSE(device.stats_json().empty());
        continue;
      }
      const Floats x = small_numbers(100 + round % 5, index * 1000 + round);
      ASSERT_EQ(session.run(queue, {{"x", x}})[0].read<float>(queue), affine(x));
    }
  });
}

TEST_P(Threads, ThoseThatFitOneAtATimeNeverRunOutOfMemory) {
  const auto tight = another({.budget = 64 << 20});
  std::vector<indwell::Session> sessions;
  for (int i = 0; i < 4; ++i) sessions.push_back(tight.load(support::model_path("hungry"), {.intra_op_threads = 1}));
  on_threads(4, [&](unsigned index) {
    const auto queue = tight.create_stream();
    for (unsigned round = 0; round < 12; ++round) {
      const Floats x(2500 + 100 * (round % 3), static_cast<float>(index));  // about 30 MiB of scratch
      ASSERT_EQ(sessions[index].run(queue, {{"x", x}})[0].read<float>(queue).back(), index * (index + 1));
    }
  });
  EXPECT_LE(tight.stats().peak, 64U << 20);
}

TEST_P(Threads, HandlesAreReleasedInEveryOrderWithWorkInFlight) {
  std::array order{0, 1, 2, 3};
  const auto ballast = device.allocate(device.is_gpu() ? 1 << 30 : 2);
  do {
    auto owner = another();
    auto queue = owner.create_stream();
    auto session = owner.load(support::model_path("affine"), {.intra_op_threads = 1});
    auto x = owner.create(Floats{1, 2});
    const auto y = device.create(Floats{0, 0});
    session.run(queue, {{"x", x}});
    for (int i = 0; i < 20; ++i) ballast.copy_from(queue, ballast.slice(0, ballast.size() / 2), ballast.size() / 2);
    for (int i = 0; i < 3; ++i) session.run(queue, {{"x", x}}, {{"y", y}});
    for (const int which : order) {
      std::jthread([&] {
        if (which == 0) owner = {};
        if (which == 1) queue = {};
        if (which == 2) session = {};
        if (which == 3) x = {};
      });
    }
    ASSERT_EQ(y.read(), (Floats{3, 5}));
  } while (std::ranges::next_permutation(order).found);
  indwell::finish_releases();
}

indwell::Session global_session;
indwell::Tensor global_output;

using ExitDeathTest = support::OnDevice;
ON_BOTH_DEVICES(ExitDeathTest);

TEST_P(ExitDeathTest, StatusIsZeroWhateverIsStillHeld) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_and_exit = [&](bool leak) {
    static const indwell::Session in_a_static = load("gemm");
    static auto* const leaked = leak ? new indwell::Session(load("affine")) : nullptr;
    global_session = load("affine");
    for (int i = 0; i < 4; ++i) {
      in_a_static.run(stream, {{"x", Floats{1, 1}}});
      global_output = (leak ? *leaked : global_session).run(stream, {{"x", Floats{1}}})[0];
    }
    load("affine").run(stream, {{"x", Floats{1}}});  // released, perhaps with its run in flight
    std::exit(0);
  };
  EXPECT_EXIT(run_and_exit(false), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(run_and_exit(true), testing::ExitedWithCode(0), "");
}

TEST_F(GpuThreads, TheCurrentContextIsLeftAsItWas) {
  CUcontext mine = nullptr;
  CU(cuCtxCreate, &mine, nullptr, 0, 0);
  CU(cuCtxPopCurrent, nullptr);
  for (CUcontext current : {CUcontext{}, mine}) {
    std::jthread([&] {
      CU(cuCtxSetCurrent, current);
      const auto unchanged = [&](const char* after) { EXPECT_EQ(support::current_context(), current) << after; };
      auto session = load("pair");
      unchanged("load");
      for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(session.run({{"a", Floats(3, 1)}, {"b", Floats(3, 2)}})[0].read<float>(), Floats(3, 3));
        unchanged("run");
      }
      EXPECT_FAILS(RUN_FAILED, (), session.run({{"a", Floats(6)}, {"b", Floats(9)}}));
      unchanged("a failed run");
      EXPECT_FAILS(UNKNOWN_OPTION, (), load("pair", {.provider_options = {{"nonsense", "1"}}}));
      unchanged("a failed load");
      device.trim();
      session = {};
      static_cast<void>(indwell::Device::list());
      unchanged("trim, release and list");
    });
  }
  CU(cuCtxDestroy, mine);
}

}  // namespace
