#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using indwell::Device;
using indwell::Graphs;
using indwell::Session;
using Floats = std::vector<float>;
constexpr std::uint64_t kMiB = 1 << 20;

/// 0 where the system does not tell, or where a sanitizer holds on to freed memory.
std::uint64_t resident_bytes() {
  std::uint64_t pages = 0;
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  std::ifstream("/proc/self/statm") >> pages >> pages;
#endif
  return pages * 4096;
}

class Budgets : public support::OnDevice {
 protected:
  /// Needs about 12 KiB of scratch for each row.
  static Session hungry(const Device& owner, Graphs graphs = Graphs::kAuto) {
    return owner.load(support::model_path("hungry"), {.intra_op_threads = 1, .graphs = graphs});
  }

  void run_rows(const Session& session, std::size_t rows, indwell::RunOptions options = {}) const {
    const auto value = static_cast<float>(rows % 9);
    const auto y = session.run(stream, {{"x", Floats(rows, value)}}, {}, options)[0].read<float>(stream);
    ASSERT_TRUE(y == Floats(rows, value * (value + 1))) << rows;
  }
};
ON_BOTH_DEVICES(Budgets);
using GpuMemory = support::OnGpu;

TEST_P(Budgets, ThousandsOfShapesLevelOff) {
  const auto owner = another({.max_graphs = 32});
  const auto session = hungry(owner);
  std::uint64_t early = 0;
  for (std::size_t i = 0; i < 2000; ++i) {
    run_rows(session, 1 + i * 761 % 2003 / (device.is_gpu() ? 1 : 4));
    if (i == 500) early = owner.stats().peak;
  }
  EXPECT_LE(owner.stats().peak, early + 8 * kMiB);
  EXPECT_LE(owner.stats().scratch, 48 * kMiB);
}

TEST_P(Budgets, ANewThreadForEveryRunLevelsOff) {
  const auto session = hungry(device);
  const auto per_thread = device.is_gpu() ? device.wrap_stream(CU_STREAM_PER_THREAD) : stream;
  std::uint64_t early = 0;
  for (int i = 0; i < 200; ++i) {
    const std::jthread runner([&] {
      EXPECT_EQ(session.run(per_thread, {{"x", Floats(300 + i % 2, 2)}})[0].read<float>(per_thread).back(), 6);
    });
    if (i == 20) early = device.stats().reserved;
  }
  EXPECT_LE(device.stats().reserved, early + kMiB);
  EXPECT_LE(device.stats().captures, 8U);
}

TEST_P(Budgets, RunsThatNeverSynchroniseLevelOffAlone) {
  const auto level_after = [&](const Session& session, int runs) {
    const auto before = device.stats().reserved;
    const auto resident = resident_bytes();
    const Floats x{1, 2};
    for (int i = 0; i < runs; ++i) session.run(stream, {{"x", x}});
    return device.stats().reserved <= before + 2 * kMiB && resident_bytes() <= resident + 4 * kMiB;
  };
  const int runs = device.is_gpu() ? 1'000'000 : 10'000;
  const auto replayed = load("affine");
  level_after(replayed, runs / 20);
  EXPECT_TRUE(level_after(replayed, runs)) << device.stats_json();
  // This one takes pinned blocks on every plain run.
  const auto plain = load("tables", {.graphs = Graphs::kOff});
  level_after(plain, runs / 200);
  EXPECT_TRUE(level_after(plain, runs / 40)) << device.stats_json();
}

TEST_P(Budgets, OverBudgetSaysHowMuchAndASmallerRunThenSucceeds) {
  const auto owner = another({.budget = 32 * kMiB});
  const auto session = hungry(owner);
  try {
    session.run(stream, {{"x", Floats(5000)}});
    ADD_FAILURE();
  } catch (const indwell::Error& error) {
    EXPECT_EQ(error.code(), INDWELL_ERROR_OUT_OF_MEMORY) << error.what();
    EXPECT_GE(error.bytes_needed(), 16 * kMiB);
    EXPECT_GT(error.bytes_needed() + error.bytes_held(), 32 * kMiB);
  }
  for (int i = 0; i < 4; ++i) run_rows(session, 1000);
  EXPECT_FAILS(OUT_OF_MEMORY, ("budget"), owner.allocate(33 * kMiB));

  // Idle scratch gives way to a buffer and to weights, and they do not give way to each other.
  auto buffer = owner.allocate(20 * kMiB);
  EXPECT_FAILS(OUT_OF_MEMORY, ("weights"), owner.load(support::model_path("heavy")));
  buffer = {};
  EXPECT_EQ(owner.load(support::model_path("heavy")).run({{"x", std::vector<std::int64_t>{10}}})[0].read<float>(),
            Floats{3});
  EXPECT_LE(owner.stats().peak, 32 * kMiB);
}

TEST_P(Budgets, CanBeChangedWhileRunning) {
  const auto session = hungry(device);
  for (int i = 0; i < 4; ++i) run_rows(session, 4000);
  const auto held = device.allocate(10 * kMiB);
  device.set_budget(32 * kMiB);
  EXPECT_LE(device.stats().reserved, 32 * kMiB);
  EXPECT_EQ(device.stats().evictions > 0, device.is_gpu());
  run_rows(session, 500);
  EXPECT_FAILS(OUT_OF_MEMORY, (), session.run(stream, {{"x", Floats(4000)}}));
  EXPECT_FAILS(OUT_OF_MEMORY, ("in use"), device.set_budget(8 * kMiB));
  EXPECT_EQ(device.stats().budget, 32 * kMiB);
  device.set_budget(0);
  run_rows(session, 4000);
}

TEST_P(Budgets, TrimReturnsToTheLevelAfterLoading) {
  const auto session = hungry(device);
  const auto loaded = device.stats().reserved;
  for (int i = 0; i < 4; ++i) run_rows(session, 4000);
  EXPECT_GE(device.stats().scratch, 32 * kMiB);
  device.trim();
  EXPECT_EQ(device.stats().reserved, loaded);
  EXPECT_EQ(device.stats().graphs_held, 0U);
  for (int i = 0; i < 4; ++i) run_rows(session, 4000);

  run_rows(session, 4000, {.trim = true});
  indwell::finish_releases();
  EXPECT_EQ(device.stats().scratch, 0U);
}

TEST_P(Budgets, SessionsShareScratchAndPlainRunsShareItWithReplays) {
  const auto first = hungry(device);
  const auto second = hungry(device);
  run_rows(first, 4000);
  const auto scratch = device.stats().scratch;
  for (int i = 0; i < 4; ++i) {
    run_rows(first, 4000);
    run_rows(second, 3999);
    run_rows(second, 3000 + i);
  }
  EXPECT_LE(device.stats().scratch, scratch + 2 * kMiB);
  EXPECT_LE(second.stats().scratch, device.stats().scratch);
  EXPECT_GE(second.stats().scratch, 30 * kMiB);
}

TEST_P(Budgets, OneHugeInputDoesNotPinItsMemory) {
  const auto session = hungry(device);
  run_rows(session, 20'000);
  EXPECT_GE(device.stats().scratch, 150 * kMiB);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (device.stats().scratch > 16 * kMiB && std::chrono::steady_clock::now() < deadline) {
    for (int i = 0; i < 64; ++i) run_rows(session, 300);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  EXPECT_LE(device.stats().scratch, 16 * kMiB);
}

TEST_P(Budgets, GrowsExactlyOrByDoubling) {
  for (const auto growth : {indwell::Growth::kExact, indwell::Growth::kDoubling}) {
    const auto owner = another({.growth = growth});
    const auto buffer = owner.allocate(9 * kMiB);
    EXPECT_EQ(owner.stats().buffers, (growth == indwell::Growth::kExact ? 10 : 16) * kMiB);
    EXPECT_EQ(owner.stats().in_use, 9 * kMiB);
  }
  const auto tight = another({.budget = 12 * kMiB, .growth = indwell::Growth::kDoubling});
  EXPECT_EQ(tight.allocate(9 * kMiB).size(), 9 * kMiB);
}

TEST_P(Budgets, StatisticsAddUpAndKeepToTheirDevice) {
  const auto other = another();
  const auto bystander = other.load(support::model_path("heavy"));
  const auto before = other.stats();
  const auto session = hungry(device);
  for (int i = 0; i < 6; ++i) run_rows(session, 1000);

  const auto stats = device.stats();
  EXPECT_EQ(stats.reserved, stats.weights + stats.scratch + stats.graphs + stats.staging + stats.buffers);
  EXPECT_EQ(stats.plain_runs + stats.replays, 6U);
  EXPECT_EQ(stats.replays > 0, device.is_gpu());
  EXPECT_GT(stats.driver_total, stats.driver_free);
  EXPECT_LE(stats.weights, 3 * kMiB);
  EXPECT_GE(bystander.stats().weights, 16 * kMiB);
  EXPECT_EQ(other.stats().reserved, before.reserved);

  const auto json = nlohmann::json::parse(device.stats_json());
  EXPECT_EQ(json["by_purpose"]["scratch"], stats.scratch);
  ASSERT_EQ(json["sessions"].size(), 1U);
  EXPECT_EQ(json["sessions"][0]["captures"], stats.captures);
  EXPECT_EQ(nlohmann::json::parse(session.stats_json())["plain_runs"], stats.plain_runs);
  EXPECT_FALSE(json["not_counted"].empty());
}

TEST_F(GpuMemory, TrimWaitsForNoStreamAndKeepsWhatWorkInFlightNeeds) {
  const auto session = load("hungry");
  const auto busy = device.create_stream();
  const Floats x(4000, 2);
  session.warm_up(busy, {{"x", x}});
  static_cast<void>(device.allocate(64 * kMiB));
  static_cast<void>(device.allocate(8 * kMiB, indwell::Memory::kPinned));

  support::Gate gate(device, busy);
  const auto y = session.run(busy, {{"x", x}})[0];
  if (support::uses_adopted_context()) gate.open();  // plain frees wait for the whole context
  device.trim();
  EXPECT_LE(device.stats().buffers, 2 * kMiB);
  gate.open();
  EXPECT_TRUE(y.read<float>(busy) == Floats(4000, 6));
  indwell::finish_releases();
  EXPECT_EQ(device.stats().scratch, 0U);
}

TEST_F(GpuMemory, TheDriverAgreesWithTheBudgetAlone) {
  const auto session = load("det", {.fusion = false, .graphs = Graphs::kWarmUpOnly});
  const auto x = device.allocate<float>(3 * 64 * 64);
  const auto ys = device.allocate<float>(64 * 64 * 41);
  const auto warm_up = [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      session.warm_up(stream, {{"x", x, {1, 3, 64, 64}}}, {{"", ys.slice(i * 64 * 64, 64 * 64)}});
    }
    return device.stats();
  };
  const auto plain = warm_up(0, 1);
  const auto captured = warm_up(1, 41);
  const auto counted = static_cast<double>(captured.reserved - plain.reserved);
  const auto taken = static_cast<double>(plain.driver_free) - static_cast<double>(captured.driver_free);
  ASSERT_GT(captured.graphs_held, plain.graphs_held);
  EXPECT_LE(taken, 1.25 * counted);
}

}  // namespace
