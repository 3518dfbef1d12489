// `ocr`: twenty pages that were never seen, from pixels to text. Both sides run the ocr example's own steps on as many
// threads. The baseline runs the models on plain ONNX Runtime's GPU provider, and all else on the CPU.
#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>
#include <iterator>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>

#include "harness.hpp"
#include "stock.hpp"
#include "text_reader.hpp"

namespace bench {
namespace {

constexpr std::size_t kJobs = 4;
/// The share of characters that may differ, since the two sides round differently.
constexpr double kTolerance = 0.01;

/// The time for which at least one thread is inside the baseline's `Run`. No faster image library could remove it.
class TimeInRuns {
 public:
  void add_runs(int count) {
    const std::lock_guard lock(mutex_);
    const auto now = Clock::now();
    if (runs_ > 0) total_ += now - since_;
    since_ = now;
    runs_ += count;
  }
  double take_ms() { return milliseconds(std::exchange(total_, {})); }

 private:
  std::mutex mutex_;
  int runs_ = 0;
  Clock::time_point since_;
  Clock::duration total_{};
} time_in_runs;

Figures read_pages(const Turn& turn, const std::string& trial, const indwell::Device& device,
                   vision::TextModels models) {
  const vision::TextReader reader(std::move(models));
  std::vector<vision::Picture> pages;
  const std::filesystem::directory_iterator folder(model_path("pages"));
  for (const auto& file : std::set<std::filesystem::path>(begin(folder), end(folder))) {
    if (file.extension() == ".png") pages.push_back(vision::load_picture(file));
  }
  std::vector<indwell::Stream> streams(kJobs);
  std::ranges::generate(streams, [&] { return device.create_stream(); });
  // A first run loads libraries and kernels. This page has a size that none of the twenty has.
  static_cast<void>(reader.read(streams[0], vision::load_picture(model_path("small_page.png"))));

  std::vector<std::string> texts(pages.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&](const indwell::Stream& stream) {
    for (std::size_t page = next++; page < pages.size(); page = next++) {
      for (const vision::TextLine& line : reader.read(stream, pages[page])) texts[page] += line.text + "|";
    }
  };
  turn.wait();
  time_in_runs.take_ms();
  const auto start = Clock::now();
  std::vector<std::future<void>> jobs;
  for (const indwell::Stream& stream : streams) jobs.push_back(std::async(std::launch::async, work, stream));
  for (auto& job : jobs) job.get();
  const double ms = milliseconds(Clock::now() - start);

  std::ofstream file(turn.folder / trial);
  for (const std::string& text : texts) file << text << '\n';
  return {{"ms", ms}, {"pages", static_cast<double>(pages.size())}};
}

Figures with_indwell(const Turn& turn) {
  const auto device = indwell::Device::cuda();
  const auto models = vision::load_text_models(device, model_path("rec.onnx").parent_path());
  Figures figures = read_pages(turn, "ocr-indwell", device, models);
  const indwell::MemoryStats stats = device.stats();
  figures["peak_mib"] = static_cast<double>(stats.peak >> 20U);
  figures["plain_runs"] = static_cast<double>(stats.plain_runs);
  figures["replays"] = static_cast<double>(stats.replays);
  figures["captures"] = static_cast<double>(stats.captures);
  finish(figures);
}

/// `Run` on host tensors, with no copy of ours on either side.
vision::TextModels::Model plain_model(const indwell::Device& cpu, const std::shared_ptr<Ort::Session>& session) {
  return [cpu, session](const indwell::Stream&, const indwell::Tensor& input) {
    const Ort::AllocatorWithDefaultOptions allocator;
    const auto input_name = session->GetInputNameAllocated(0, allocator);
    const auto output_name = session->GetOutputNameAllocated(0, allocator);
    const std::array<const char*, 2> names{input_name.get(), output_name.get()};
    const indwell::Shape shape = input.shape();
    const auto feed = Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
                                               input.buffer<float>().data(), input.size(), shape.data(), shape.size());
    time_in_runs.add_runs(1);
    const auto output = std::make_shared<Ort::Value>(std::move(session->Run({}, &names[0], &feed, 1, &names[1], 1)[0]));
    time_in_runs.add_runs(-1);
    const auto info = output->GetTensorTypeAndShapeInfo();
    return indwell::Tensor(
        cpu.wrap<float>(output->GetTensorMutableRawData(), info.GetElementCount(), indwell::Memory::kHost, [output] {}),
        info.GetShape());
  };
}

/// Each model has the convolution search that is fastest for it.
Figures with_stock(const Turn& turn) {
  const auto load = [](const char* file, const char* search) {
    return std::make_shared<Ort::Session>(load_stock(model_path(file), {.mode = Mode::kPlain, .conv_search = search}));
  };
  const auto cpu = indwell::Device::cpu();
  const auto recogniser = load("rec.onnx", "DEFAULT");
  const Ort::AllocatorWithDefaultOptions allocator;
  const vision::TextModels models{
      plain_model(cpu, load("det.onnx", "HEURISTIC")), plain_model(cpu, load("cls.onnx", "DEFAULT")),
      plain_model(cpu, recogniser),
      recogniser->GetModelMetadata().LookupCustomMetadataMapAllocated("character", allocator).get()};
  Figures figures = read_pages(turn, "ocr-plain", cpu, models);
  figures["in_run_ms"] = time_in_runs.take_ms();
  finish(figures);
}

std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

Verdict judge(const Results& results) {
  Verdict verdict{.baseline = "ocr-plain", .figures = results.trials.at("ocr-indwell")};
  verdict.figures["baseline_ms"] = results.trials.at(verdict.baseline).at("ms");
  verdict.figures["baseline_in_run_ms"] = results.trials.at(verdict.baseline).at("in_run_ms");
  verdict.ratio = verdict.figures.at("baseline_ms") / verdict.figures.at("ms");

  std::ifstream ours(results.folder / "ocr-indwell");
  std::ifstream theirs(results.folder / verdict.baseline);
  double& characters = verdict.figures["characters"];
  double& differing = verdict.figures["characters_differing"];
  for (std::string got, expected; std::getline(theirs, expected);) {
    if (!std::getline(ours, got)) got.clear();
    characters += static_cast<double>(expected.size());
    differing += static_cast<double>(edit_distance(got, expected));
  }
  verdict.correct = differing < kTolerance * characters;
  return verdict;
}

const Register kOcr{Case{"ocr", 30, {{"ocr-indwell", with_indwell}, {"ocr-plain", with_stock}}, judge}};

}  // namespace
}  // namespace bench
