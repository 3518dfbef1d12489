#include "trials.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <list>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "gpu.hpp"

namespace bench {
namespace {

// A trial talks to the harness on its standard input, a socket: an empty line when it is prepared, and later one line
// of figures. After each it waits for a byte.
constexpr int kChannel = STDIN_FILENO;
constexpr int kPatienceMs = 150'000;
constexpr double kMib = 1 << 20;
constexpr const char* kBareContext = "bare context";

void tell_and_wait(const std::string& line) {
  char reply = 0;
  if (dprintf(kChannel, "%s\n", line.c_str()) < 0 || read(kChannel, &reply, 1) != 1) _exit(1);
}

std::filesystem::path build_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

class Process {
 public:
  Process(std::string name, std::string folder) : name_(std::move(name)) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw std::runtime_error("socketpair");
    std::string program = std::filesystem::canonical("/proc/self/exe");
    std::string trial_flag = "--trial";
    std::string folder_flag = "--folder";
    const std::array<char*, 6> arguments{program.data(), trial_flag.data(), name_.data(), folder_flag.data(),
                                         folder.data()};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], kChannel);
    const int error = posix_spawn(&id_, program.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    channel_ = ends[0];
    if (error != 0) throw std::runtime_error("cannot start " + program);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
    close(channel_);
  }

  const std::string& name() const { return name_; }
  void resume() const { send(channel_, "\n", 1, MSG_NOSIGNAL); }

  /// False if the process died or hangs.
  bool read_line(std::string& line) const {
    line.clear();
    pollfd readable{channel_, POLLIN, 0};
    for (char letter = 0; poll(&readable, 1, kPatienceMs) == 1 && read(channel_, &letter, 1) == 1; line += letter) {
      if (letter == '\n') return true;
    }
    fmt::print(stderr, "{}: failed\n", name_);
    return false;
  }

 private:
  std::string name_;
  pid_t id_ = 0;
  int channel_ = -1;
};

/// The driver may go on freeing for a moment after a process is gone.
double settled_free_mib() {
  for (std::size_t last = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    const std::size_t now = gpu::free_memory();
    if (now <= last) return static_cast<double>(now) / kMib;
    last = now;
  }
}

void run_batch(const std::vector<std::string>& names, bool on_gpu, Results& results) {
  std::list<Process> batch;
  for (const auto& name : names) batch.emplace_back(name, results.folder);
  std::string line;
  batch.remove_if([&](const Process& process) { return !process.read_line(line); });
  while (!batch.empty()) {
    const std::string name = batch.front().name();
    batch.front().resume();
    const bool succeeded = batch.front().read_line(line);
    // What a process holds is what its end gives back. That needs no per-process accounting, which containers hide.
    const double free_before = on_gpu ? settled_free_mib() : 0;
    batch.pop_front();
    if (!succeeded) continue;
    Figures& figures = results.trials[name];
    std::istringstream words(line);
    for (std::string key, value; words >> key >> value;) figures[key] = std::stod(value);
    if (on_gpu) figures["process_mib"] = settled_free_mib() - free_before;
    fmt::print(stderr, "{}: {}\n", name, line);
  }
}

}  // namespace

std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

std::filesystem::path runtime_folder() {
  return build_folder() / "lib" / "indwell-runtime";
}

std::filesystem::path model_path(const std::string& file) {
  const char* const chosen = std::getenv("INDWELL_TEST_MODELS");
  auto path = (chosen ? chosen : build_folder() / "test-models") / file;
  if (!exists(path))
    throw std::runtime_error(path.string() + " is missing; tools/export_models.py writes large models");
  return path;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values.at(values.size() / 2) + values.at((values.size() - 1) / 2)) / 2;
}

void finish(const Figures& figures) {
  std::string line;
  for (const auto& [key, value] : figures) line += fmt::format("{} {:.6g} ", key, value);
  std::fflush(nullptr);
  tell_and_wait(line);
  _exit(0);
}

void run_trials(const std::vector<const Trial*>& trials, std::size_t jobs, bool on_gpu, Results& results) {
  // Stock ONNX Runtime finds NVIDIA's libraries only through the loader.
  std::string search = runtime_folder();
  for (const char* variable : {"LD_LIBRARY_PATH", "INDWELL_LIBRARY_PATH"}) {
    if (const char* folders = std::getenv(variable)) search = fmt::format("{}:{}", folders, search);
  }
  setenv("LD_LIBRARY_PATH", search.c_str(), 1);

  std::vector<std::string> names;
  if (on_gpu) names.emplace_back(kBareContext);
  for (const Trial* trial : trials) names.push_back(trial->name);
  for (std::size_t first = 0; first < names.size(); first += jobs) {
    run_batch({names.data() + first, names.data() + std::min(first + jobs, names.size())}, on_gpu, results);
  }
  if (!on_gpu) return;
  const double bare = results.trials.at(kBareContext).at("process_mib");
  for (auto& [name, figures] : results.trials) figures["process_mib"] -= bare;
}

void serve_trial(const std::string& name, const std::filesystem::path& folder) {
  const Turn turn{folder, [] { tell_and_wait(""); }};
  if (name == kBareContext && gpu::open()) {
    turn.wait();
    finish({});
  }
  for (const Case& owner : cases()) {
    const auto trial = std::ranges::find(owner.trials, name, &Trial::name);
    if (trial == owner.trials.end()) continue;
    if (owner.needs_gpu && !gpu::open()) throw std::runtime_error("no GPU");
    finish(trial->run(turn));
  }
  throw std::runtime_error("no such trial");
}

}  // namespace bench
