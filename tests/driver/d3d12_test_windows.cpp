// A model between two Direct3D 12 fences. The recording driver's memory is the host's, so the test can play the
// renderer.
#include <indwell/d3d12.hpp>

#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "driver/d3d12_objects.h"
#include "recording_driver/graphics.hpp"
#include "recording_driver/recording.hpp"
#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

namespace dx = indwell::d3d12;
using namespace std::chrono_literals;

constexpr std::int64_t kSide = 8;
constexpr std::size_t kCount = 3 * kSide * kSide;
constexpr std::size_t kDone = 0, kReady = 1;  // the fences' ages

bool is_loaded(const wchar_t* library) {
  return GetModuleHandleW(library) != nullptr;
}

/// As negative.onnx does it.
std::vector<float> shifted_negative(const std::vector<float>& x) {
  std::vector<float> y(x.size(), 1);
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (i % kSide > 0) y[i] = std::max(1 - x[i - 1], 0.0F);
  }
  return y;
}

void play(const indwell::Device& device) {
  const bool had_onnxruntime = is_loaded(L"onnxruntime.dll");
  const auto session = device.load(support::model_path("negative"));
  const auto stream = device.create_stream();
  const D3D12_RESOURCE_DESC description{D3D12_RESOURCE_DIMENSION_BUFFER, 0, kCount * sizeof(float), 1};
  const auto drawn = dx::import_buffer<float>(device, stand_in_resource(&description));
  EXPECT_EQ(recording::latest_imports().memory.type, CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE);
  EXPECT_EQ(recording::latest_imports().memory.size, 1 << 16);
  const auto result = dx::import_buffer<float>(device, stand_in_heap(1 << 16), 4096, kCount);
  EXPECT_EQ(recording::latest_imports().memory.type, CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP);
  indwell::Handover handover = dx::make_handover(device, stream, stand_in_fence(), stand_in_fence());
  EXPECT_EQ(recording::latest_imports().semaphore.type, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE);
  const indwell::Tensor x(drawn, {1, 3, kSide, kSide});
  const indwell::Tensor y(result, {1, 3, kSide, kSide});
  session.warm_up(stream, {{"x", x}}, {{"y", y}});
  recording::take_calls();

  constexpr unsigned kFrames = 10;
  for (unsigned frame = 1; frame <= kFrames; ++frame) {
    handover.process(frame, indwell::Signalled::kLater, [&] {
      const indwell::Report report = session.run(stream, {{"x", x}}, {{"y", y}}).report;
      EXPECT_EQ(report.path, indwell::Path::kReplay);
      EXPECT_FALSE(report.waited);
    });
    std::this_thread::sleep_for(2ms);
    EXPECT_EQ(recording::semaphore_value(kDone), frame - 1) << "the model did not wait for the frame";
    const std::vector<float> pixels = support::small_numbers(kCount, frame);
    std::ranges::copy(pixels, drawn.data());
    recording::set_semaphore(kReady, frame);
    for (int i = 0; i < 30'000 && recording::semaphore_value(kDone) < frame; ++i) std::this_thread::sleep_for(1ms);
    ASSERT_EQ(recording::semaphore_value(kDone), frame);
    EXPECT_EQ(std::vector(result.data(), result.data() + kCount), shifted_negative(pixels));
    handover.mark_submitted(frame);
  }
  const std::vector<recording::Call> calls = recording::take_calls();
  const auto count = [&](const char* name) { return std::ranges::count(calls, name, &recording::Call::name); };
  EXPECT_EQ(count("cuGraphLaunch"), kFrames);
  for (const char* name : {"cuMemcpyAsync", "cuMemAlloc", "cuStreamSynchronize", "cuEventSynchronize"})
    EXPECT_EQ(count(name), 0) << name;
  EXPECT_EQ(is_loaded(L"onnxruntime.dll"), had_onnxruntime);
  EXPECT_FALSE(is_loaded(L"onnxruntime_providers_cuda.dll")) << "so there is nothing to redirect";
  stream.synchronize();
}

class Direct3D12 : public testing::Test {
  void TearDown() override {
    indwell::finish_releases();
    EXPECT_EQ(recording::live_objects(), objects_before_);
    EXPECT_THAT(recording::take_faults(), testing::IsEmpty());
  }

  std::size_t objects_before_ = (indwell::finish_releases(), recording::live_objects());
};

TEST_F(Direct3D12, AModelRunsBetweenFencesInThePrimaryContext) {
  play(indwell::Device::cuda());
}

TEST_F(Direct3D12, AModelRunsBetweenFencesInAnAdoptedContext) {
  CUcontext mine = nullptr;
  CU(cuCtxCreate, &mine, nullptr, 0, 1);
  play(indwell::Device::adopt());
  indwell::finish_releases();
  EXPECT_EQ(support::current_context(), mine);
  CU(cuCtxDestroy, mine);
}

TEST_F(Direct3D12, AModelRunsBetweenFencesBesideTheQueue) {
  const indwell::Device device = dx::share_queue(stand_in_queue());
  EXPECT_EQ(device.info().index, 1);
  EXPECT_EQ(recording::shared_queue(static_cast<CUcontext>(device.context())).sharedData, stand_in_queue());
  play(device);
}

TEST_F(Direct3D12, ATypelessTextureIsReadAsTheCallerSays) {
  using enum indwell::TextureFormat;
  const auto device = indwell::Device::cuda();
  const auto texture = [](DXGI_FORMAT format) {
    const D3D12_RESOURCE_DESC description{D3D12_RESOURCE_DIMENSION_TEXTURE2D, 0, 8, 4, 1, 1, format, {1, 0}};
    return stand_in_resource(&description);
  };
  const auto mapped_as = [] { return recording::latest_imports().image.arrayDesc.Format; };
  dx::import_texture(device, texture(DXGI_FORMAT_R16G16B16A16_TYPELESS), kRgba16f);
  EXPECT_EQ(mapped_as(), CU_AD_FORMAT_HALF);
  dx::import_texture(device, texture(DXGI_FORMAT_R32G32B32A32_FLOAT));
  EXPECT_EQ(mapped_as(), CU_AD_FORMAT_FLOAT);
  dx::import_texture(device, texture(DXGI_FORMAT_B8G8R8A8_TYPELESS), kBgra8);
  EXPECT_EQ(mapped_as(), CU_AD_FORMAT_UNSIGNED_INT8);
  EXPECT_FAILS(UNSUPPORTED, ("typeless"), dx::import_texture(device, texture(DXGI_FORMAT_R8G8B8A8_TYPELESS)));
  EXPECT_FAILS(INVALID_ARGUMENT, ("cannot be read"),
               dx::import_texture(device, texture(DXGI_FORMAT_R8_TYPELESS), kRgba8));
}

}  // namespace
