// An application that uses ONNX Runtime itself shares its one environment with indwell.
#include <onnxruntime_c_api.h>

#include <atomic>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/fixture.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace {

const OrtApi& runtime() {
  const std::string path = nlohmann::json::parse(indwell::diagnose())["libraries"][0]["path"];
#ifdef _WIN32
  void* entry = reinterpret_cast<void*>(GetProcAddress(LoadLibraryA(path.c_str()), "OrtGetApiBase"));
#else
  void* entry = dlsym(dlopen(path.c_str(), RTLD_NOW), "OrtGetApiBase");
#endif
  return *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)()->GetApi(ORT_API_VERSION);
}

struct CountingAllocator : OrtAllocator {
  explicit CountingAllocator(const OrtMemoryInfo* memory) : OrtAllocator{}, info(memory) {
    version = 18;
    Alloc = Reserve = [](OrtAllocator* self, size_t size) {
      ++static_cast<CountingAllocator*>(self)->calls;
      return std::malloc(size + 64);
    };
    Free = [](OrtAllocator*, void* data) { std::free(data); };
    Info = [](const OrtAllocator* self) { return static_cast<const CountingAllocator*>(self)->info; };
  }

  const OrtMemoryInfo* info;
  int calls = 0;
};

TEST(SharedRuntime, TheApplicationKeepsItsOwnAllocator) {
  const OrtApi& ort = runtime();
  const auto device = indwell::Device::cpu();
  const auto path = support::model_path("hungry");
  OrtEnv* environment = nullptr;
  OrtMemoryInfo* memory = nullptr;
  OrtSessionOptions* options = nullptr;
  const auto ours = device.load(path);
  ASSERT_EQ(ort.CreateEnv(ORT_LOGGING_LEVEL_WARNING, "application", &environment), nullptr);
  ASSERT_EQ(ort.CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory), nullptr);
  ASSERT_EQ(ort.CreateSessionOptions(&options), nullptr);
  ASSERT_EQ(ort.AddSessionConfigEntry(options, "session.use_env_allocators", "1"), nullptr);
  const auto load_theirs = [&] {
    OrtSession* session = nullptr;
    const auto peak = device.stats().peak;
    ASSERT_EQ(ort.CreateSession(environment, path.c_str(), options, &session), nullptr);
    std::vector<float> rows(1000);
    const std::array<std::int64_t, 2> shape{1000, 1};
    const char* input_name = "x";
    const char* output_name = "y";
    OrtValue* x = nullptr;
    OrtValue* y = nullptr;
    ASSERT_EQ(ort.CreateTensorWithDataAsOrtValue(memory, rows.data(), 4000, shape.data(), 2,
                                                 ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x),
              nullptr);
    ASSERT_EQ(ort.Run(session, nullptr, &input_name, &x, 1, &output_name, 1, &y), nullptr);
    ort.ReleaseValue(x);
    ort.ReleaseValue(y);
    EXPECT_EQ(device.stats().peak, peak);
    ort.ReleaseSession(session);
  };
  load_theirs();

  CountingAllocator theirs(memory);
  ASSERT_EQ(ort.RegisterAllocator(environment, &theirs), nullptr);
  EXPECT_EQ(device.load(path).run({{"x", std::vector<float>{1}}})[0].read<float>().at(0), 2);
  EXPECT_EQ(theirs.calls, 0);
  load_theirs();
  EXPECT_GT(theirs.calls, 0);

  EXPECT_EQ(ort.UnregisterAllocator(environment, memory), nullptr);
  ort.ReleaseSessionOptions(options);
  ort.ReleaseMemoryInfo(memory);
  ort.ReleaseEnv(environment);
  EXPECT_EQ(ours.run({{"x", std::vector<float>{2}}})[0].read<float>().at(0), 6);
}

class GpuSharedRuntime : public support::OnGpu {
  void TearDown() override {}  // the application's sessions use the primary context, whichever we are in
};

TEST_F(GpuSharedRuntime, TheApplicationCreatesSessionsWhileWeCapture) {
  const OrtApi& ort = runtime();
  const auto ours = load("copy", {.graphs = indwell::Graphs::kRequired});
  std::atomic<bool> finished = false;
  const std::jthread application([&] {
    OrtEnv* environment = nullptr;
    OrtSessionOptions* options = nullptr;
    OrtCUDAProviderOptionsV2* cuda = nullptr;
    EXPECT_EQ(ort.CreateEnv(ORT_LOGGING_LEVEL_WARNING, "application", &environment), nullptr);
    EXPECT_EQ(ort.CreateSessionOptions(&options), nullptr);
    EXPECT_EQ(ort.CreateCUDAProviderOptions(&cuda), nullptr);
    EXPECT_EQ(ort.SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda), nullptr);
    // Each creation synchronises the context.
    std::vector<OrtSession*> sessions(12);
    for (OrtSession*& session : sessions) {
      EXPECT_EQ(ort.CreateSession(environment, support::model_path("copy").c_str(), options, &session), nullptr);
    }
    finished = true;
    finished.wait(true);
    for (OrtSession* session : sessions) ort.ReleaseSession(session);
    ort.ReleaseCUDAProviderOptions(cuda);
    ort.ReleaseSessionOptions(options);
    ort.ReleaseEnv(environment);
  });
  for (unsigned count = 1; count < 20 || !finished; ++count) {
    const auto x = support::small_numbers(count, count);
    EXPECT_EQ(ours.run(stream, {{"x", x}})[0].read<float>(stream), x);
  }
  finished = false;
  finished.notify_all();
}

}  // namespace
