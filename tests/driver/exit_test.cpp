// Leaving the process while other threads are in the library.
#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using namespace std::chrono_literals;

using LeavingDeathTest = support::OnDevice;
ON_BOTH_DEVICES(LeavingDeathTest);

TEST_P(LeavingDeathTest, StatusIsZeroWhileOtherThreadsLoadAndRun) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_meanwhile = [&] {
    static std::atomic<int> rounds;
    // Stands for the application's own slow handlers, which give the threads time to meet what is gone.
    static_cast<void>(std::atexit([] { std::this_thread::sleep_for(50ms); }));
    for (const bool loads : {false, true}) {
      std::thread([device = device, loads, path = support::model_path("affine")] {
        for (indwell::Session session;; ++rounds) {
          try {
            if (loads || !session) session = device.load(path);
            session.run({{"x", std::vector<float>(64)}});
          } catch (const indwell::Error& error) {
            if (std::string_view(error.what()).find("exiting") == std::string_view::npos) throw;
          }
        }
      }).detach();
    }
    while (rounds < 200) std::this_thread::sleep_for(1ms);
    std::exit(0);
  };
  EXPECT_EXIT(exit_meanwhile(), testing::ExitedWithCode(0), "");
}

#ifdef _WIN32
TEST(LeavingWindowsDeathTest, NothingWaitsForAThreadThatTheSystemHasEnded) {
  const auto now = [] { return std::chrono::system_clock::now().time_since_epoch() / 1ms; };
  const auto exit_during_a_release = [&] {
    static std::atomic<bool> releasing;
    const auto device = indwell::Device::cuda();
    const auto stream = device.create_stream();
    const support::DeviceBlock block(device, 4);
    support::Gate gate(device, stream);
    const auto never_ends = [] {
      releasing = true;
      std::this_thread::sleep_for(1h);
    };
    device.wrap<float>(block.data(), 1, indwell::Memory::kDevice, never_ends).write(stream, {1.0F});
    gate.open();
    while (!releasing) std::this_thread::sleep_for(1ms);
    std::fprintf(stderr, "%s", std::to_string(now()).c_str());
    std::exit(0);
  };
  const auto was_just_now = [&](const std::string& printed) { return now() - std::stoll(printed) < 4000; };
  EXPECT_EXIT(exit_during_a_release(), testing::ExitedWithCode(0), testing::Truly(was_just_now));
}
#endif

}  // namespace
