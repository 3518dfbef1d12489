// indwell-benchmarks: indwell beside stock ONNX Runtime. docs/benchmarks.md describes the cases.
#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "gpu.hpp"
#include "trials.hpp"

namespace bench {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  std::vector<std::string> ids;
  std::string json_file;
  bool quick = false;
  std::size_t jobs = 0;
};

std::string commit() {
  if (const char* given = std::getenv("INDWELL_COMMIT")) return given;
  std::array<char, 64> text{};
  if (FILE* git = popen("git describe --always --dirty 2>/dev/null", "r")) {
    if (std::fscanf(git, "%63s", text.data()) != 1) text[0] = 0;
    pclose(git);
  }
  return text[0] ? text.data() : "unknown";
}

std::vector<const Trial*> trials_of(const std::vector<Case>& chosen, bool quick) {
  std::vector<const Trial*> trials;
  for (const Case& each : chosen) {
    for (const Trial& trial : each.trials) {
      const bool listed = std::ranges::any_of(trials, [&](const Trial* other) { return other->name == trial.name; });
      if (!listed && !(quick && trial.alternative)) trials.push_back(&trial);
    }
  }
  return trials;
}

Json judge(const Case& judged, const Results& results) {
  Json row{{"id", judged.id}, {"ratio", nullptr}, {"correct", false}, {"target", judged.target}};
  try {
    for (const Trial& trial : judged.trials) {
      const auto found = results.trials.find(trial.name);
      if (found != results.trials.end()) {
        row["trials"][trial.name] = found->second;
      } else if (!trial.alternative) {
        row["error"] = trial.name + " failed";
      }
    }
    if (row.contains("error")) throw std::runtime_error(row["error"].get<std::string>());
    const Verdict verdict = judged.judge(results);
    row.update({{"ratio", verdict.ratio}, {"correct", verdict.correct}, {"baseline", verdict.baseline}});
    row.update(verdict.figures);
    const char* standing = !verdict.correct ? "WRONG" : verdict.ratio < judged.target ? "missed" : "met";
    fmt::print("{:<13}{:>8.2f}x  target {:<5}{:<7}", judged.id, verdict.ratio, judged.target, standing);
    for (const auto& [key, value] : verdict.figures) fmt::print(" {}={:.4g}", key, value);
    fmt::print("\n");
  } catch (const std::exception& error) {
    row["error"] = error.what();
    fmt::print("{:<13} FAILED: {}\n", judged.id, error.what());
  }
  return row;
}

int run(const Options& options) {
  std::vector<Case> chosen = cases();
  const auto named = [&](const Case& each) { return std::ranges::count(options.ids, each.id) > 0; };
  if (!options.ids.empty()) std::erase_if(chosen, std::not_fn(named));
  const bool on_gpu = std::ranges::any_of(chosen, &Case::needs_gpu) && gpu::open();
  if (!on_gpu && std::erase_if(chosen, std::mem_fn(&Case::needs_gpu)) > 0) {
    if (!options.ids.empty()) throw std::runtime_error("these cases need a GPU, and there is none");
    fmt::print(stderr, "There is no GPU, so only the CPU's cases run.\n");
  }
  std::size_t jobs = options.jobs;
  if (jobs == 0) {
    constexpr std::size_t kBytesPerTrial = std::size_t{4} << 30;
    const std::size_t cores = std::thread::hardware_concurrency();
    jobs = std::max<std::size_t>(1, on_gpu ? std::min(cores, gpu::free_memory() / kBytesPerTrial) : cores);
  }

  Results results{std::filesystem::temp_directory_path() / fmt::format("indwell-benchmarks-{}", getpid())};
  create_directory(results.folder);
  run_trials(trials_of(chosen, options.quick), jobs, on_gpu, results);
  Json rows = Json::array();
  for (const Case& each : chosen) rows.push_back(judge(each, results));
  remove_all(results.folder);

  if (!options.json_file.empty()) {
    const Json report{{"commit", commit()},
                      {"gpu", on_gpu ? Json(gpu::name()) : Json()},
                      {"quick", options.quick},
                      {"results", rows}};
    std::ofstream file(options.json_file);
    if (!(file << report.dump(2) << std::endl)) throw std::runtime_error("cannot write " + options.json_file);
  }
  return std::all_of(rows.begin(), rows.end(), [](const Json& row) { return row["correct"] == true; }) ? 0 : 1;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Options options;
  std::string trial;
  std::string folder;
  std::vector<std::string> known;
  for (const auto& each : bench::cases()) known.push_back(each.id);

  CLI::App app("Times indwell beside stock ONNX Runtime.");
  app.add_option("ID", options.ids, "Cases to run (all)")->check(CLI::IsMember(known));
  app.add_option("--json", options.json_file, "Write the results to this file");
  app.add_flag("--quick", options.quick, "Try one set of options for each baseline");
  app.add_option("--jobs", options.jobs, "Processes that may prepare at once");
  app.add_option("--trial", trial)->group("");
  app.add_option("--folder", folder)->group("");
  try {
    app.parse(argc, argv);
    if (!trial.empty()) bench::serve_trial(trial, folder);
    return bench::run(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", trial.empty() ? "indwell-benchmarks" : trial, error.what());
    return 1;
  }
}
