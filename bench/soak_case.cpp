// Eight threads feed three models shapes that never repeat, while the driver's figure for the process is sampled.
// Leaves soak.csv in the current folder, for tools/plot_soak.py.
#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <future>
#include <indwell/indwell.hpp>
#include <random>
#include <thread>

#include "gpu.hpp"
#include "stock.hpp"

namespace bench {
namespace {

constexpr std::size_t kShapes = 2100;
constexpr int kThreads = 8;
constexpr double kMib = 1 << 20;
constexpr std::uint64_t kBudget = std::uint64_t{384} << 20;
constexpr std::chrono::seconds kStockTime{60};
constexpr std::array kModels{"det.onnx", "rec.onnx", "cls.onnx"};

/// Each model's 700 shapes are all different, and jump about in size.
std::vector<std::int64_t> shape_of(std::size_t index) {
  const auto n = static_cast<std::int64_t>(index / kModels.size() * 271);
  if (index % kModels.size() == 0) return {1, 3, 320 + 32 * (n % 31), 320 + 32 * (n / 31 % 31)};
  if (index % kModels.size() == 1) return {1 + n % 6, 3, 48, 64 + 8 * (n / 6 % 151)};
  return {1 + n % 16, 3, 48, 48 + 4 * (n / 16 % 49)};
}

std::span<float> input_for(const std::vector<std::int64_t>& shape) {
  static std::vector<std::byte> page = make_input({INDWELL_TYPE_FLOAT32, {1, 3, 1280, 1280}, Content::kPage}, 1);
  return {reinterpret_cast<float*>(page.data()), TensorSpec{INDWELL_TYPE_FLOAT32, shape}.count()};
}

/// What NVML says that this process holds. Other processes share the GPU meanwhile, so free memory would not do.
double process_mib() {
  struct Process {
    unsigned id;
    unsigned long long bytes;
    std::array<unsigned, 2> instance;
  };
  static void* const nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  const auto call = [](const char* name, auto... arguments) {
    void* const function = nvml != nullptr ? dlsym(nvml, name) : nullptr;
    if (!function || reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...) != 0)
      throw std::runtime_error(name);
  };
  static void* const device = [&] {
    void* handle = nullptr;
    call("nvmlInit_v2");
    call("nvmlDeviceGetHandleByIndex_v2", 0U, &handle);
    return handle;
  }();
  std::array<Process, 128> processes{};
  unsigned count = processes.size();
  call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, processes.data());
  const auto self = std::ranges::find(processes, static_cast<unsigned>(getpid()), &Process::id);
  if (self == processes.end()) throw std::runtime_error("NVML does not list this process, as in some containers");
  return static_cast<double>(self->bytes) / kMib;
}

using Worker = std::function<void(std::size_t shape)>;

/// Returns the most memory seen in each half of the shapes that were done, beyond what a bare context holds.
Figures soak(const std::filesystem::path& csv, const char* who, double bare_mib, Clock::duration limit,
             const std::function<Worker()>& make_worker) {
  const auto start = Clock::now();
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> done = 0;
  std::vector<std::future<void>> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.push_back(std::async(std::launch::async, [&] {
      const Worker work = make_worker();
      for (std::size_t shape = next++; shape < kShapes && Clock::now() - start < limit; shape = next++, ++done)
        work(shape);
    }));
  }
  std::vector<std::pair<std::size_t, double>> samples;
  for (auto& thread : threads) {
    do samples.emplace_back(done, process_mib() - bare_mib);
    while (thread.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready);
    thread.get();
  }
  Figures figures{{"shapes", done.load()}, {"seconds", milliseconds(Clock::now() - start) / 1000}};
  std::ofstream file(csv);
  for (const auto& [shapes, mib] : samples) {
    file << fmt::format("{},{},{:.0f}\n", who, shapes, mib);
    double& most = figures[shapes < done / 2 ? "first_half_mib" : "second_half_mib"];
    most = std::max(most, mib);
  }
  return figures;
}

std::vector<indwell::Session> load_all(const indwell::Device& device, indwell::Graphs graphs) {
  std::vector<indwell::Session> sessions;
  for (const char* model : kModels) sessions.push_back(device.load(model_path(model), {.graphs = graphs}));
  return sessions;
}

std::size_t run_and_hash(const std::vector<indwell::Session>& sessions, const indwell::Stream& stream,
                         std::size_t index) {
  const auto shape = shape_of(index);
  const auto output = sessions[index % kModels.size()].run(stream, {{"", input_for(shape), shape}})[0];
  const std::vector<char> bytes = output.buffer().as<char>().read(stream);
  return std::hash<std::string_view>()({bytes.data(), bytes.size()});
}

void write_hashes(const std::filesystem::path& path, const std::vector<std::size_t>& hashes) {
  std::ofstream file(path);
  for (const std::size_t hash : hashes) file << hash << '\n';
}

/// One thread, no budget and no graphs. The kernels are the same, so the bits must be.
Figures reference(const Turn& turn) {
  const auto device = indwell::Device::cuda();
  const auto sessions = load_all(device, indwell::Graphs::kOff);
  std::vector<std::size_t> hashes(kShapes);
  for (std::size_t i = 0; i < kShapes; ++i) hashes[i] = run_and_hash(sessions, {}, i);
  write_hashes(turn.folder / "soak-expected", hashes);
  turn.wait();
  return {};
}

Figures ours(const Turn& turn) {
  const double bare = process_mib();
  const auto device = indwell::Device::cuda(0, {.budget = kBudget});
  const auto sessions = load_all(device, indwell::Graphs::kAuto);
  std::vector<std::size_t> hashes(kShapes);
  std::atomic<int> unsteady = 0;
  Figures figures = soak(turn.folder / "soak-indwell", "indwell", bare, 2 * kStockTime, [&]() -> Worker {
    return [&, stream = device.create_stream()](std::size_t index) {
      std::mt19937 random(index);
      hashes[index] = run_and_hash(sessions, stream, index);
      // Some shapes come back at once, so that graphs are captured, replayed and evicted.
      for (int again = random() % 4 == 0 ? 3 : 0; again > 0; --again)
        unsteady += run_and_hash(sessions, stream, index) != hashes[index];
      if (random() % 100 == 0) device.trim();
    };
  });
  write_hashes(turn.folder / "soak-actual", hashes);
  const indwell::MemoryStats stats = device.stats();
  figures.merge(Figures{{"unsteady", unsteady.load()},
                        {"peak_reserved_mib", static_cast<double>(stats.peak) / kMib},
                        {"replays", stats.replays},
                        {"evictions", stats.evictions}});
  turn.wait();
  return figures;
}

Figures stock(const Turn& turn) {
  const double bare = process_mib();
  std::vector<Ort::Session> sessions;
  for (const char* model : kModels) sessions.push_back(load_stock(model_path(model), {.mode = Mode::kPlain}));
  Figures figures = soak(turn.folder / "soak-stock", "stock", bare, kStockTime, [&]() -> Worker {
    return [&](std::size_t index) {
      Ort::Session& session = sessions[index % kModels.size()];
      const auto shape = shape_of(index);
      const std::span<float> data = input_for(shape);
      const auto input = Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                                                  data.data(), data.size(), shape.data(), shape.size());
      const std::array names{session.GetInputNames().at(0), session.GetOutputNames().at(0)};
      const std::array pointers{names[0].c_str(), names[1].c_str()};
      session.Run({}, &pointers[0], &input, 1, &pointers[1], 1);
    };
  });
  turn.wait();
  finish(figures);
}

Verdict judge(const Results& results) {
  const auto read = [&](const char* name) {
    std::ifstream file(results.folder / name);
    return std::string(std::istreambuf_iterator<char>(file), {});
  };
  std::ofstream("soak.csv") << "who,shapes,mib\n" << read("soak-indwell") << read("soak-stock");
  const Figures& mine = results.trials.at("soak: indwell");
  const Figures& theirs = results.trials.at("soak: plain");
  Verdict verdict{.ratio = theirs.at("second_half_mib") / mine.at("second_half_mib"), .baseline = "soak: plain"};
  verdict.correct = read("soak-actual") == read("soak-expected") && mine.at("unsteady") == 0 &&
                    mine.at("second_half_mib") <= 1.1 * mine.at("first_half_mib");
  for (const auto& [key, value] : mine) verdict.figures["indwell_" + key] = value;
  for (const auto& [key, value] : theirs) verdict.figures["baseline_" + key] = value;
  return verdict;
}

const Register kSoak{
    Case{"soak", 1, {{"soak: indwell", ours}, {"soak: reference", reference}, {"soak: plain", stock}}, judge}};

}  // namespace
}  // namespace bench
