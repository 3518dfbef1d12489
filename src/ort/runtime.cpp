#include "ort/runtime.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>

#include "core/error.hpp"
#include "ort/libraries.hpp"
#include "platform/system.hpp"

namespace iw::ort {
namespace {

namespace fs = std::filesystem;
using platform::SharedLibrary;
using platform::to_utf8;

constexpr std::uint32_t kApiVersion = 24;
constexpr const char* kFileName = platform::kWindows ? "onnxruntime.dll" : "libonnxruntime.so";
constexpr const char* kLinkedName = platform::kWindows ? "onnxruntime.dll" : "libonnxruntime.so.1";
constexpr const char* kRemedy =
    "Get version 1.24 or later with 'pip install onnxruntime-gpu' (or 'onnxruntime' for the CPU alone), and set "
    "INDWELL_ONNXRUNTIME to its 'onnxruntime/capi' folder.";

struct State {
  std::recursive_mutex mutex;
  fs::path runtime_path;
  std::string library_path;
  LibraryStatus loaded;
  std::atomic<const OrtApi*> api = nullptr;
};

State& state() {
  static auto* const instance = new State;  // outlives every exit handler
  return *instance;
}

fs::path absolute_path(std::string_view text) {
  std::error_code error;
  return fs::absolute(platform::from_utf8(text), error);
}

void append_folders(std::vector<fs::path>& folders, std::string_view list) {
  while (!list.empty()) {
    const std::size_t end = std::min(list.find(platform::kWindows ? ';' : ':'), list.size());
    if (end != 0) folders.push_back(absolute_path(list.substr(0, end)));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
}

/// {1, 30, 0} for "libonnxruntime.so.1.30.0".
std::vector<unsigned long> numbers_in(const std::string& text) {
  std::vector<unsigned long> numbers;
  for (std::size_t at = 0; (at = text.find_first_of("0123456789", at)) != std::string::npos;) {
    numbers.push_back(std::strtoul(text.c_str() + at, nullptr, 10));
    at = text.find_first_not_of("0123456789", at);
  }
  return numbers;
}

/// Python wheels hold the library under its full version alone.
std::optional<fs::path> runtime_in(const fs::path& folder) {
  std::error_code error;
  for (const char* name : {kFileName, kLinkedName}) {
    if (fs::is_regular_file(folder / name, error)) return folder / name;
  }
  std::optional<fs::path> newest;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = to_utf8(entry->path().filename());
    if (!name.starts_with("libonnxruntime.so.1.") || name.find_first_not_of("0123456789.", 17) != std::string::npos) {
      continue;
    }
    if (!newest || numbers_in(name) > numbers_in(to_utf8(newest->filename()))) newest = entry->path();
  }
  return newest;
}

/// `place` is the library, its folder, an unpacked release, a Python package or site-packages.
std::optional<fs::path> runtime_at(const fs::path& place) {
  std::error_code error;
  if (fs::is_regular_file(place, error)) return place;
  for (const fs::path& folder : {place, place / "lib", place / "capi", place / "onnxruntime" / "capi"}) {
    if (auto file = runtime_in(folder)) return file;
  }
  return std::nullopt;
}

LibraryStatus failure(indwell_error_code code, std::string problem) {
  LibraryStatus status;
  status.name = "ONNX Runtime";
  status.code = code;
  status.problem = std::move(problem);
  status.remedy = kRemedy;
  return status;
}

LibraryStatus start_using(const SharedLibrary& library) {
  const std::string path = to_utf8(library.path());
  const auto get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(library.symbol("OrtGetApiBase"));
  if (get_base == nullptr) {
    return failure(INDWELL_ERROR_MISSING_LIBRARY, format("'{}' is not ONNX Runtime: it lacks OrtGetApiBase", path));
  }
  const std::string version = get_base()->GetVersionString();
  // An old runtime prints when asked for an API that it lacks.
  const bool new_enough = numbers_in(version) >= std::vector<unsigned long>{1, kApiVersion};
  const OrtApi* table = new_enough ? get_base()->GetApi(kApiVersion) : nullptr;

  LibraryStatus status;
  if (table == nullptr) {
    status = failure(INDWELL_ERROR_LIBRARY_TOO_OLD, format("ONNX Runtime at '{}' is version {}, and indwell needs "
                                                           "1.{} or later",
                                                           path, version, kApiVersion));
  }
  status.name = "ONNX Runtime";
  status.path = path;
  status.version = version;
  if (table != nullptr) {
    status.library = library;
    state().loaded = status;
    state().api.store(table, std::memory_order_release);
  }
  return status;
}

LibraryStatus load_file(const fs::path& file) {
  // ONNX Runtime looks for its providers beside the name that it was loaded by, which for a lone link is no use.
  const char* bridge = platform::kWindows ? "onnxruntime_providers_shared.dll" : "libonnxruntime_providers_shared.so";
  std::error_code error;
  const fs::path real = fs::exists(file.parent_path() / bridge, error) ? file : fs::canonical(file, error);
  std::string why_not;
  if (const auto library = SharedLibrary::open(error ? file : real, &why_not)) return start_using(*library);
  return failure(INDWELL_ERROR_MISSING_LIBRARY,
                 format("ONNX Runtime at '{}' could not be loaded: {}", to_utf8(file), why_not));
}

LibraryStatus load_named(const fs::path& place, const char* named_by) {
  if (const auto file = runtime_at(place)) return load_file(*file);
  return failure(INDWELL_ERROR_MISSING_LIBRARY,
                 format("ONNX Runtime ({}) is not at '{}', which {} names", kFileName, to_utf8(place), named_by));
}

LibraryStatus search() {
  if (!state().runtime_path.empty()) return load_named(state().runtime_path, "indwell_configure");
  if (const auto place = platform::environment("INDWELL_ONNXRUNTIME")) {
    return load_named(absolute_path(*place), "INDWELL_ONNXRUNTIME");
  }
  auto missing = failure(INDWELL_ERROR_MISSING_LIBRARY, format("ONNX Runtime ({}) was not found", kFileName));
  for (const fs::path& folder : search_folders()) {
    if (const auto file = runtime_at(folder)) return load_file(*file);
    missing.searched.push_back(to_utf8(folder));
  }
  missing.searched.emplace_back("the system's library path");
  // The process may hold an old one for its own ends, as with Windows ML.
  const auto loaded = SharedLibrary::already_loaded(kLinkedName);
  LibraryStatus status = loaded ? start_using(*loaded) : missing;
  if (status.found()) return status;
  for (const char* name : {kLinkedName, kFileName}) {
    if (const auto library = SharedLibrary::open_installed(name)) return start_using(*library);
  }
  return status;
}

}  // namespace

std::string LibraryStatus::message() const {
  std::string text = problem + ".";
  for (std::size_t i = 0; i < searched.size(); ++i) {
    text += (i == 0 ? " Looked in: " : ", ") + searched[i] + (i + 1 == searched.size() ? "." : "");
  }
  return remedy.empty() ? text : text + " " + remedy;
}

void configure(const std::string& onnxruntime_path, const std::string& library_path) {
  const std::scoped_lock lock(state().mutex);
  if (!onnxruntime_path.empty()) {
    const fs::path place = absolute_path(onnxruntime_path);
    if (const auto& loaded = state().loaded; loaded.library) {
      const auto file = runtime_at(place);
      std::error_code error;
      if (!file || !fs::equivalent(*file, loaded.library->path(), error)) {
        fail(INDWELL_ERROR_INVALID_ARGUMENT,
             "cannot use ONNX Runtime from '{}': '{}' is already loaded. Call indwell_configure before anything else.",
             onnxruntime_path, loaded.path);
      }
    }
    state().runtime_path = place;
  }
  if (!library_path.empty()) state().library_path = library_path;
}

std::vector<fs::path> search_folders() {
  const std::scoped_lock lock(state().mutex);
  std::vector<fs::path> folders;
  append_folders(folders, state().library_path);
  append_folders(folders, platform::environment("INDWELL_LIBRARY_PATH").value_or(""));
  if (const fs::path own = platform::own_folder(); !own.empty()) {
    folders.push_back(own / "indwell-runtime");
    folders.push_back(own);
  }
  return folders;
}

LibraryStatus find_runtime() {
  const std::scoped_lock lock(state().mutex);
  return state().loaded.library ? state().loaded : search();
}

const OrtApi& api() {
  if (const OrtApi* table = state().api.load(std::memory_order_acquire)) [[likely]]
    return *table;
  if (const LibraryStatus status = find_runtime(); !status.found()) throw Error(status.code, status.message());
  return *state().api.load(std::memory_order_acquire);
}

std::string runtime_version() {
  api();
  return find_runtime().version;
}

}  // namespace iw::ort
