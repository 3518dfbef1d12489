// Times each kernel of a fused model on the GPU, and with --sweep every tiling of each matrix product.
//   indwell-fusion-profile [--sweep] [--no-tf32] MODEL NxCxHxW [MODEL NxCxHxW]...
// The sweep's lines are what the model in src/cuda/conv/tiling.cpp is fitted to.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <set>
#include <sstream>
#include <utility>

#include "cuda/conv/tiling.hpp"
#include "cuda/driver.hpp"
#include "fuse/rewrite.hpp"
#include "model/source.hpp"
#include "ort/fused_operators.hpp"
#include "ort/runtime.hpp"

namespace {

using namespace iw;
using namespace iw::cuda::conv;
using cuda::driver;
using ort::api;

#define INDWELL_NAME(name, ...) #name,
constexpr const char* kNames[] = {INDWELL_CONV_KERNELS(INDWELL_NAME)};
#define INDWELL_SIZE(name, Arguments, ...) sizeof(Arguments),
constexpr std::size_t kArgumentBytes[] = {INDWELL_CONV_KERNELS(INDWELL_SIZE)};

void ok(CUresult result) {
  cuda::check(result, "profile");
}

struct Launch {
  Kernel kernel;
  cuda::LaunchShape shape;
  std::string arguments;

  [[nodiscard]] std::string_view name() const { return kNames[static_cast<int>(kernel)]; }
};

/// Notes launches in place of making them.
class Recorder final : public Launcher, public Queue {
 public:
  Recorder(const cuda::Capabilities& gpu, std::vector<Launch>& launches) : gpu_(gpu), launches_(launches) {}

  [[nodiscard]] const cuda::Capabilities& capabilities() const override { return gpu_; }
  void launch(Kernel kernel, const cuda::LaunchShape& shape, const void* arguments, CUstream) const override {
    launches_.push_back(
        {kernel, shape, {static_cast<const char*>(arguments), kArgumentBytes[static_cast<int>(kernel)]}});
  }
  void launch(Kernel kernel, const cuda::LaunchShape& shape, const void* arguments) override {
    launch(kernel, shape, arguments, nullptr);
  }
  void* workspace(std::size_t /*bytes*/) override {
    static CUdeviceptr block = 0;
    if (block == 0) ok(driver().cuMemAlloc(&block, 1 << 28));
    return reinterpret_cast<void*>(block);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  cuda::Capabilities gpu_;
  std::vector<Launch>& launches_;
};

class Profiler {
 public:
  explicit Profiler(bool tf32)
      : tf32_(tf32), context_(cuda::Context::primary(0)), scope_(context_.get()), gpu_(load_kernels(*context_)) {
    ok(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    ok(driver().cuMemAlloc(&input_, 1 << 28));
    ok(driver().cuMemsetD8Async(input_, 0x3C, 1 << 28, stream_));
    ok(driver().cuStreamSynchronize(stream_));
    ort::environment();
    ort::prepare_cuda_provider();
  }

  void profile(const std::string& path, const std::vector<std::int64_t>& shape, bool sweep) {
    std::vector<Launch> launches;
    record(path, shape, launches);
    double before = 0;
    for (std::size_t i = 0; i < launches.size(); ++i) {
      const Launch& launch = launches[i];
      const double until = microseconds({launches.data(), i + 1}, 1);
      fmt::print("{:<22} {:>6}x{:<2} blocks of {:<3} {:>3} KiB {:7.1f} us in place {:7.1f} repeated\n", launch.name(),
                 launch.shape.grid.x, launch.shape.grid.y, launch.shape.block.x,
                 launch.shape.dynamic_shared_bytes >> 10, until - std::exchange(before, until),
                 microseconds({&launch, 1}, 8));
      if (sweep && is_gemm(launch.kernel)) try_tilings(launch);
    }
    fmt::print("{}: {} kernels in {:.1f} us\n", path, launches.size(), before);
  }

 private:
  /// The session and its arena are never released, so the addresses in the launches stay good.
  void record(const std::string& path, const std::vector<std::int64_t>& shape, std::vector<Launch>& launches) {
    const auto source = model::Source::from_path(path, "");
    const auto fused =
        fuse::rewrite({reinterpret_cast<const char*>(source.bytes().data()), source.bytes().size()}, {.tf32 = tf32_});
    if (fused.model.empty()) throw std::runtime_error(fused.report.why_unchanged);
    OrtSessionOptions* options = nullptr;
    ort::check(api().CreateSessionOptions(&options));
    ort::check(api().SetIntraOpNumThreads(options, 1));
    OrtCUDAProviderOptionsV2* provider = nullptr;
    ort::check(api().CreateCUDAProviderOptions(&provider));
    ort::check(api().SessionOptionsAppendExecutionProvider_CUDA_V2(options, provider));
    (new ort::FusedOperators(fused.layers, std::make_unique<Recorder>(gpu_->capabilities(), launches)))
        ->add_to(*options);
    OrtSession* session = nullptr;
    ort::check(
        api().CreateSessionFromArray(&ort::environment(), fused.model.data(), fused.model.size(), options, &session));

    OrtAllocator* allocator = nullptr;
    ort::check(api().GetAllocatorWithDefaultOptions(&allocator));
    char *input_name = nullptr, *output_name = nullptr;
    ort::check(api().SessionGetInputName(session, 0, allocator, &input_name));
    ort::check(api().SessionGetOutputName(session, 0, allocator, &output_name));
    OrtMemoryInfo* device = nullptr;
    ort::check(api().CreateMemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault, &device));
    OrtValue *input = nullptr, *output = nullptr;
    ort::check(api().CreateTensorWithDataAsOrtValue(
        device, reinterpret_cast<void*>(input_), 1 << 28, shape.data(), shape.size(),
        fused.layers.front().half ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
        &input));
    ort::check(api().Run(session, nullptr, &input_name, &input, 1, &output_name, 1, &output));
  }

  /// For one pass over the launches, replayed as a graph of `repeats` passes.
  double microseconds(std::span<const Launch> launches, int repeats) {
    ok(driver().cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED));
    for (int i = 0; i < repeats; ++i) {
      for (const Launch& launch : launches) gpu_->launch(launch.kernel, launch.shape, launch.arguments.data(), stream_);
    }
    CUgraph graph = nullptr;
    CUgraphExec runnable = nullptr;
    ok(driver().cuStreamEndCapture(stream_, &graph));
    ok(driver().cuGraphInstantiateWithFlags(&runnable, graph, 0));
    double best = 1e9;
    for (int round = 0; round < 3; ++round) {
      const auto start = std::chrono::steady_clock::now();
      ok(driver().cuGraphLaunch(runnable, stream_));
      ok(driver().cuStreamSynchronize(stream_));
      best =
          std::min(best, std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
    ok(driver().cuGraphExecDestroy(runnable));
    ok(driver().cuGraphDestroy(graph));
    return best / repeats;
  }

  void try_tilings(const Launch& launch) {
    GemmArguments a;
    std::memcpy(&a, launch.arguments.data(), sizeof a);
    const auto precision = static_cast<Precision>(static_cast<int>(launch.kernel) % 3);
    const std::string product = fmt::format(
        "precision {} rows {} columns {} groups {} steps {} taps {} height {} width {} stride {} chunks {} outputs {} "
        "pitch {} pointwise {:d}",
        static_cast<int>(precision), a.rows, a.columns.value, a.groups, a.steps, a.taps.value, a.positions_y.value,
        a.positions_x.value, a.x.stride, a.chunks, a.group_outputs.value * a.phases, a.pitch, a.pointwise);
    if (!swept_.insert(product).second) return;
    fmt::print("  sweep {}:", product);
    const double work = 1.0 * a.rows * a.columns.value * a.groups * a.steps;
    for (const Tiling& t : tilings(a, gpu_->capabilities())) {
      std::vector<Launch> launches;
      Recorder recorder(gpu_->capabilities(), launches);
      enqueue_gemm(a, precision, t, recorder);
      fmt::print(" {},{},{},{},{:d}={:.2f}", t.rows, t.columns, t.stages, t.splits, static_cast<int>(t.method),
                 microseconds(launches, work > 5e7 ? 2 : 6));
    }
    fmt::print("\n");
  }

  bool tf32_;
  cuda::ContextPtr context_;
  cuda::ContextScope scope_;
  std::unique_ptr<Launcher> gpu_;
  CUstream stream_ = nullptr;
  CUdeviceptr input_ = 0;
  std::set<std::string> swept_;
};

}  // namespace

int main(int argc, char** argv) try {
  int first = 1;
  const auto flag = [&](std::string_view name) {
    const bool given = first < argc && argv[first] == name;
    first += given ? 1 : 0;
    return given;
  };
  const bool sweep = flag("--sweep");
  Profiler profiler(!flag("--no-tf32"));
  for (int i = first; i + 1 < argc; i += 2) {
    std::vector<std::int64_t> shape;
    std::istringstream lengths(argv[i + 1]);
    for (std::string length; std::getline(lengths, length, 'x');) shape.push_back(std::stoll(length));
    profiler.profile(argv[i], shape, sweep);
    std::fflush(stdout);
  }
  std::_Exit(0);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
