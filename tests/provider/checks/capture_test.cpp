// Capture and replay around the real CUDA provider. The model "copy" gives right values here; others only a path.
#include <gmock/gmock.h>

#include "recording_driver/recording.hpp"
#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using indwell::Device;
using indwell::Graphs;
using indwell::Path;
using support::small_numbers;
using Floats = std::vector<float>;

class Provider : public support::OnGpu {
 protected:
  void TearDown() override {
    OnGpu::TearDown();
    EXPECT_EQ(recording::take_faults(), std::vector<std::string>{});
    EXPECT_EQ(support::current_context(), nullptr);
  }

  indwell::Report copy(const indwell::Session& session, std::size_t count) {
    const Floats x = small_numbers(count, ++seed_);
    const auto result = session.run(stream, {{"x", x}});
    EXPECT_TRUE(result[0].read<float>(stream) == x);
    return result.report;
  }

 private:
  unsigned seed_ = 0;
};

TEST_F(Provider, CudnnsHandlesAreUsedAgainSinceEachLeaks) {
  const auto handles_made = [] {
    return std::ranges::count(recording::take_calls(), "cudnnCreate", &recording::Call::name);
  };
  const auto load_some = [&](int count) {
    std::vector<indwell::Session> sessions;
    for (int i = 0; i < count; ++i) copy(sessions.emplace_back(load("copy")), 2);
    sessions.clear();
    indwell::finish_releases();
  };
  handles_made();
  load_some(4);
  EXPECT_GT(handles_made(), 0);
  load_some(4);
  EXPECT_EQ(handles_made(), 0);
}

TEST_F(Provider, AWarmRunOnlyEnqueues) {
  const auto session = load("copy");
  const auto x = device.create(Floats{1, 2});
  const auto y = device.allocate<float>(2);
  session.warm_up(stream, {{"x", x}}, {{"y", y}});
  EXPECT_EQ(session.run(stream, {{"x", x}}, {{"y", y}}).report.path, Path::kReplay);
  recording::take_calls();
  session.run(stream, {{"x", x}}, {{"y", y}});
  for (const recording::Call& call : recording::take_calls()) {
    EXPECT_THAT(call.name, testing::AnyOf("cuCtxPushCurrent", "cuCtxPopCurrent", "cuStreamIsCapturing",
                                          "cuPointerGetAttributes", "cuGraphLaunch", "cuEventCreate", "cuEventRecord"));
  }
  EXPECT_EQ(y.read(stream), (Floats{1, 2}));
}

TEST_F(Provider, AnInvalidatedCaptureIsTriedAgainButNotForEver) {
  const auto session = load("copy");
  copy(session, 1);
  recording::invalidate_captures(2);
  for (int i = 0; i < 20; ++i) copy(session, 8);
  EXPECT_TRUE(copy(session, 8).replayed());

  recording::invalidate_captures(1000);
  for (int i = 0; i < 60; ++i) copy(session, 9);
  recording::invalidate_captures(0);
  EXPECT_THAT(copy(session, 9).path_reason, testing::HasSubstr("keep being invalidated"));
  EXPECT_TRUE(session.warm_up(stream, {{"x", Floats(9)}}).captured);
  EXPECT_TRUE(copy(session, 9).replayed());
}

TEST_F(Provider, AFailureInAnyPartOfARunLeavesTheSessionUsable) {
  const auto session = load("copy", {.graphs = Graphs::kRequired});
  std::size_t count = 1;
  for (const char* call : {"cuStreamWaitEvent", "cuMemcpyAsync", "cuEventRecord", "cuGraphLaunch"}) {
    SCOPED_TRACE(call);
    recording::fail_next(call, CUDA_ERROR_UNKNOWN);
    EXPECT_THROW((copy(session, ++count), copy(session, count)), indwell::Error);
    copy(session, count);
    EXPECT_TRUE(copy(session, count).replayed());
  }
  for (const char* call : {"cuStreamBeginCapture", "cuGraphInstantiateWithFlags", "cuGraphUpload"}) {
    SCOPED_TRACE(call);
    recording::fail_next(call, CUDA_ERROR_UNKNOWN);
    for (int i = 0; i < 2; ++i) copy(session, count + 100);
    EXPECT_TRUE(copy(session, count++ + 100).replayed());
  }
}

TEST_F(Provider, BlocksThatOperatorsFreeOutliveTheirGraphs) {
  auto session = load("gemm", {.graphs = Graphs::kRequired});
  const auto frees = [] {
    indwell::finish_releases();
    return std::ranges::count(recording::take_calls(), "cuMemFree", &recording::Call::name);
  };
  session.run(stream, {{"x", Floats(16)}});
  frees();
  session.run(stream, {{"x", Floats(128)}});
  EXPECT_EQ(frees(), 0);
  device.trim();
  EXPECT_EQ(frees(), 1);
}

TEST_F(Provider, OneGpuRefusesAnothersBuffersAndStreams) {
  const auto other = Device::cuda(1);
  const auto session = load("copy");
  EXPECT_FAILS(WRONG_DEVICE, ("'x'", "GPU 1"), session.run({{"x", other.allocate<float>(1)}}));
  EXPECT_FAILS(WRONG_DEVICE, ("'y'", "GPU 1"), session.run({{"x", Floats(1)}}, {{"y", other.allocate<float>(1)}}));
  EXPECT_FAILS(WRONG_DEVICE, ("stream"), session.run(other.create_stream(), {{"x", Floats(1)}}));
  recording::take_calls();
  EXPECT_EQ(other.load(support::model_path("copy")).run({{"x", Floats{4}}})[0].read<float>(), Floats{4});
  EXPECT_EQ(std::ranges::count(recording::take_calls(), 0, &recording::Call::gpu), 0);
}

TEST_F(Provider, AnAdoptedContextIsKeptAndItsLossHasItsOwnCode) {
  CUcontext mine = nullptr;
  CU(cuCtxCreate, &mine, nullptr, 0, 0);
  CU(cuCtxPopCurrent, nullptr);
  const auto adopted = Device::adopt(mine);
  recording::take_calls();
  const auto session = adopted.load(support::model_path("copy"));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(session.run({{"x", Floats{5}}})[0].read<float>(), Floats{5});
  EXPECT_EQ(std::ranges::count(recording::take_calls(), "cuDevicePrimaryCtxRetain", &recording::Call::name), 0);

  recording::lose(mine);
  EXPECT_FAILS(CONTEXT_LOST, ("lost"), session.run({{"x", Floats{5}}}));
  EXPECT_FAILS(CONTEXT_LOST, (), session.run({{"x", Floats{5, 6}}}));
  EXPECT_FAILS(CONTEXT_LOST, (), adopted.load(support::model_path("copy")));
}

}  // namespace
