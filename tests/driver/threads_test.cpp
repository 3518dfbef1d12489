// What threads must not do to each other.
#include <gmock/gmock.h>

#include <chrono>
#include <future>
#include <latch>
#include <thread>

#include "recording_driver/recording.hpp"
#include "support/fixture.hpp"

namespace {

using namespace std::chrono_literals;
using Floats = std::vector<float>;

/// Called in the middle of a load, this loads and runs other models on another thread, and waits for that.
class Bystander {
 public:
  explicit Bystander(const indwell::Device& device)
      : device_(device), loaded_(device.load(support::model_path("affine"))) {}

  void get_by() {
    auto& work = works_.emplace_back(std::async(std::launch::async, [this] {
      for (const indwell::Session& session : {loaded_, device_.load(support::model_path("affine"))})
        EXPECT_EQ(session.run({{"x", Floats{1, 2}}})[0].read<float>(), (Floats{3, 5}));
    }));
    EXPECT_EQ(work.wait_for(30s), std::future_status::ready) << "it waits for the load";
  }

  [[nodiscard]] std::size_t times() const { return works_.size(); }

 private:
  indwell::Device device_;
  indwell::Session loaded_;
  std::vector<std::future<void>> works_;
};

TEST(ALoad, OnTheEngineHoldsUpNoOtherModel) {
  const auto device = indwell::Device::cuda();
  Bystander bystander(device);
  const recording::Interceptor pause = [&](std::string_view call) {
    const bool can_be_slow = call == "cuMemcpyAsync" || call == "cuStreamSynchronize" || call == "cuModuleLoadData";
    if (can_be_slow && !testing::Test::HasFailure()) bystander.get_by();
    return CUDA_SUCCESS;
  };
  recording::intercept(&pause);
  EXPECT_NO_THROW(device.load(support::model_path("layers")));
  recording::intercept(nullptr);
  EXPECT_GE(bystander.times(), 3);
}

TEST(ALoad, OnTheCpuHoldsUpNoOtherModelAndKeepsItsOwnBudget) {
  const auto device = indwell::Device::cpu();
  const auto other = indwell::Device::cpu();
  const Floats x(12, 1);
  const auto scratch_of = [&](const indwell::Session& session) {
    session.run({{"x", {x, {1, 2, 2, 3}}}, {"rows", std::vector<std::int64_t>{0, 1}}});
    return session.stats().scratch;
  };
  const std::uint64_t alone = scratch_of(device.load(support::model_path("layers")));
  ASSERT_GT(alone, 0);

  Bystander bystander(other);
  indwell::SessionOptions options{.log_level = indwell::LogLevel::kVerbose};
  bool loading = true;
  options.log = [&](indwell::LogLevel, std::string_view) {
    if (loading && !testing::Test::HasFailure()) bystander.get_by();
  };
  const auto session = device.load(support::model_path("layers"), options);
  loading = false;
  EXPECT_GE(bystander.times(), 3);
  EXPECT_EQ(scratch_of(session), alone);
}

TEST(ManyStreams, RecordNoMoreGraphsThanTheyReplay) {
  constexpr int kThreads = 32;
  constexpr unsigned kRuns = 40;
  const auto device = indwell::Device::cuda();
  const auto session = device.load(support::model_path("affine"));
  std::latch start(kThreads);
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        const auto stream = device.create_stream();
        start.arrive_and_wait();
        for (unsigned run = 0; run < kRuns; ++run) {
          const Floats x = support::small_numbers(1 + (thread + run) % 4, run);
          EXPECT_EQ(session.run(stream, {{"x", x}})[0].read<float>(stream), support::affine(x));
        }
      });
    }
  }
  const indwell_memory_stats stats = session.stats();
  EXPECT_LE(stats.captures, stats.replays);
  EXPECT_GT(stats.replays, kThreads * kRuns / 2);
}

}  // namespace
