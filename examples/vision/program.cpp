#include "program.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <sstream>
#include <thread>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace vision {
namespace {

namespace fs = std::filesystem;

/// With those of formats that cannot be read, so that each such file gets an error and none is left out in silence.
constexpr std::array<std::string_view, 13> kPictureExtensions{
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", ".heic", ".jxl", ".bmp", ".gif", ".tif", ".tiff"};

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

struct Entry {
  fs::path file;
  fs::path result_name;
  std::string problem;
  std::optional<std::string> text;  // once it is done
};

std::vector<Entry> list_pictures(const std::vector<std::string>& arguments) {
  std::vector<Entry> entries;
  for (const fs::path path : arguments) {
    std::error_code problem;
    if (!fs::is_directory(path, problem)) {
      entries.push_back({path});
      continue;
    }
    std::set<fs::path> files;
    for (const fs::path& file : fs::directory_iterator(path, problem)) {
      const std::string extension = lower_case(file.extension().string());
      if (file.filename().string().starts_with('.')) continue;
      if (std::ranges::count(kPictureExtensions, extension) > 0) files.insert(file);
    }
    for (const fs::path& file : files) entries.push_back({file});
    if (files.empty())
      entries.push_back({path, {}, problem ? problem.message() : "the folder holds no PNG or JPEG file"});
  }
  std::set<std::string> taken;
  for (Entry& entry : entries) {
    std::string name = entry.file.stem().string();
    for (int copy = 2; !taken.insert(lower_case(name)).second; ++copy)
      name = fmt::format("{}-{}", entry.file.stem().string(), copy);
    entry.result_name = name + ".result.png";
  }
  return entries;
}

/// Prints the results in the order of the files, and the progress on standard error.
class Printer {
 public:
  Printer(std::vector<Entry>& entries, bool json) : entries_(entries), json_(json) { show_progress(); }

  void finish(Entry& entry, std::string text) {
    const std::lock_guard lock(mutex_);
    entry.text = std::move(text);
    ++done_;
    if (terminal_) std::fputs("\r\033[K", stderr);
    for (; printed_ < entries_.size() && entries_[printed_].text; ++printed_) print(entries_[printed_]);
    std::fflush(stdout);
    show_progress();
  }

 private:
  void print(Entry& entry) const {
    const std::string name = entry.file.string();
    const std::string text = *std::exchange(entry.text, "");
    const bool failed = !entry.problem.empty();
    if (failed) fmt::print(stderr, "{}: {}\n", printable(name), printable(entry.problem));
    if (json_) {
      fmt::print("{{\"file\": {}, {}}}\n", vision::quoted(name),
                 failed ? "\"error\": " + vision::quoted(entry.problem) : text);
    } else if (!failed) {
      if (entries_.size() > 1) fmt::print("==> {} <==\n", printable(name));
      std::fputs(text.c_str(), stdout);
    }
  }

  void show_progress() const {
    if (terminal_ && done_ < entries_.size()) fmt::print(stderr, "{} of {} pictures", done_, entries_.size());
    if (!terminal_ && done_ > 0) fmt::print(stderr, "{} of {} pictures\n", done_, entries_.size());
  }

  std::vector<Entry>& entries_;
  bool json_;
  bool terminal_ = isatty(fileno(stderr)) != 0;
  std::mutex mutex_;
  std::size_t done_ = 0;
  std::size_t printed_ = 0;
};

void work_through(std::vector<Entry>& entries, const indwell::Device& device, const Worker& worker, unsigned jobs,
                  bool json) {
  Printer printer(entries, json);
  std::atomic<std::size_t> next = 0;
  const auto work = [&](const indwell::Stream& stream) {
    for (std::size_t index = next++; index < entries.size(); index = next++) {
      Entry& entry = entries[index];
      std::string text;
      try {
        if (entry.problem.empty()) {
          Picture picture = load_picture(entry.file);
          text = worker({stream, entry.file, picture, entry.result_name, json});
          if (json) text = fmt::format(R"("width": {}, "height": {}, {})", picture.width, picture.height, text);
        }
      } catch (const std::exception& error) {
        entry.problem = error.what();
      }
      printer.finish(entry, std::move(text));
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < std::min<std::size_t>(jobs, entries.size()))
    threads.emplace_back(work, device.create_stream());
}

/// One name on each line.
std::vector<std::string> read_names(const std::filesystem::path& path) {
  std::vector<std::string> names;
  std::ifstream file(path, std::ios::binary);
  std::ostringstream contents;
  contents << file.rdbuf();
  std::istringstream lines(contents.str());
  const char line_end = contents.view().find('\n') != std::string_view::npos ? '\n' : '\r';
  for (std::string line; std::getline(lines, line, line_end);) {
    if (names.empty() && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.find('\0') != std::string::npos)
      throw std::runtime_error(path.string() + " is not UTF-8: save it as that");
    names.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

void declare(CLI::App& app, const Option& option) {
  CLI::Option* declared = nullptr;
  if (auto* const* path = std::get_if<fs::path*>(&option.value)) {
    declared = app.add_option_function<std::string>(
        option.name, [path = *path](const std::string& text) { *path = text; }, option.help);
  } else if (auto* const* word = std::get_if<std::string*>(&option.value)) {
    declared = app.add_option(option.name, **word, option.help);
  } else if (auto* const* flag = std::get_if<bool*>(&option.value)) {
    app.add_flag(option.name, **flag, option.help);
    return;
  } else if (auto* const* count = std::get_if<std::uint32_t*>(&option.value)) {
    declared = app.add_option(option.name, **count, option.help)->check(CLI::Range(1, 16384));
  } else if (auto* const* number = std::get_if<float*>(&option.value)) {
    declared = app.add_option(option.name, **number, option.help);
  } else {
    auto* const triple = std::get<std::optional<Triple>*>(option.value);
    declared = app.add_option_function<Triple>(
                      option.name, [triple](const Triple& given) { *triple = given; }, option.help)
                   ->delimiter(',');
  }
  declared->required(option.required)->capture_default_str();
}

/// `app` has the program's own arguments.
int run_on_device(CLI::App& app, int argc, char** argv, const std::vector<Option>& options,
                  const std::function<bool(const indwell::Device&)>& work) {
  std::string device_name = "auto";
  std::uint32_t budget = 0;
  for (const Option& option : options) declare(app, option);
  app.add_option("--device", device_name, "auto, cpu, cuda or cuda:N")->capture_default_str();
  app.add_option("--budget", budget, "the most memory for the models and all their work together, in MiB");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  try {
    const auto device = indwell::Device::named(device_name, {.budget = std::uint64_t{budget} << 20U});
    fmt::print(stderr, "Running on {}{}\n", device.is_gpu() ? device.info().name : "the CPU",
               device.fallback_reason().empty() ? "" : " (`indwell doctor` says why no GPU is used)");
    const bool succeeded = work(device);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write to standard output");
    return succeeded ? 0 : 1;
  } catch (const std::exception& error) {
    std::istringstream lines(error.what());
    for (std::string line; std::getline(lines, line);) fmt::print(stderr, "{}\n", printable(line));
    return 1;
  }
}

}  // namespace

int run_main(int argc, char** argv, const char* purpose, const std::vector<Option>& options,
             const std::function<bool(const indwell::Device&)>& work) {
  CLI::App app(purpose);
  return run_on_device(app, argc, argv, options, work);
}

int run_program(int argc, char** argv, const char* purpose, const std::vector<Option>& options,
                const std::function<Worker(const indwell::Device&)>& prepare) {
  CLI::App app(purpose);
  std::vector<std::string> pictures;
  std::uint32_t jobs = 0;
  bool json = false;
  app.add_option("pictures", pictures, "PNG or JPEG files, or folders of them")->required();
  app.add_option("--jobs", jobs, "pictures to work on at once (4 on a GPU, 2 on the CPU)")->check(CLI::Range(1, 256));
  app.add_flag("--json", json, "print a line of JSON for each picture");
  return run_on_device(app, argc, argv, options, [&](const indwell::Device& device) {
    const Worker worker = prepare(device);
    std::vector<Entry> entries = list_pictures(pictures);
    work_through(entries, device, worker, jobs != 0 ? jobs : (device.is_gpu() ? 4 : 2), json);
    return std::ranges::all_of(entries, &std::string::empty, &Entry::problem);
  });
}

std::vector<std::string> class_names(const fs::path& file, const fs::path& model) {
  std::vector<std::string> names = read_names(file.empty() ? model.parent_path() / "labels.txt" : file);
  if (names.empty() && !file.empty()) throw std::runtime_error("cannot read any name from " + file.string());
  return names;
}

fs::path save_result(const Task& task, const fs::path& folder) {
  fs::create_directories(folder);
  fs::path file = folder / task.result_name;
  save_png(task.picture, file);
  return file;
}

std::string quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string printable(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool wide_control = byte >= 0x80 && byte < 0xA0 && safe.ends_with('\xC2');
    if (wide_control) safe.pop_back();
    safe += byte < 0x20 || byte == 0x7F || wide_control ? '?' : letter;
  }
  return safe;
}

}  // namespace vision
