// A case compares trials. Each trial is a process: many prepare at once, and then each is timed with the rest idle.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace bench {

/// Named measurements, such as "ms". Trials return them, and cases report them.
using Figures = std::map<std::string, double>;

/// What a trial sees of the harness.
struct Turn {
  /// Shared by all trials and by the judges, for outputs to compare.
  std::filesystem::path folder;
  /// Says that the trial is prepared, and blocks until it has the machine to itself. Call it once.
  std::function<void()> wait;
};

struct Trial {
  /// Cases that name the same trial share one run of it.
  std::string name;
  /// The harness adds "process_mib": the GPU memory that the process held on return, beyond a bare context. So a
  /// trial that is judged by it calls `finish` while its objects are alive.
  std::function<Figures(const Turn&)> run;
  /// One of several sets of options for a baseline: --quick leaves it out, and the case survives its failure.
  bool alternative = false;
};

/// Ends the trial's process with these figures, running no destructor.
[[noreturn]] void finish(const Figures& figures);

struct Verdict {
  double ratio = 0;
  bool correct = false;
  std::string baseline;  ///< The trial that the ratio is against.
  Figures figures;
};

struct Results {
  std::filesystem::path folder;
  std::map<std::string, Figures> trials;  ///< Those that succeeded, by name.
};

struct Case {
  std::string id;
  double target = 1;
  std::vector<Trial> trials;
  std::function<Verdict(const Results&)> judge;
  bool needs_gpu = true;
};

std::vector<Case>& cases();

/// At namespace scope, in any file of this folder: `const Register kName{Case{...}};`
struct Register {
  explicit Register(Case added) { cases().push_back(std::move(added)); }
};

/// In $INDWELL_TEST_MODELS, or else the build's test-models folder. Throws if it is missing.
std::filesystem::path model_path(const std::string& file);
/// The folder of ONNX Runtime and NVIDIA's libraries that the build keeps beside indwell.
std::filesystem::path runtime_folder();

double median(std::vector<double> values);

using Clock = std::chrono::steady_clock;
inline double milliseconds(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

}  // namespace bench
