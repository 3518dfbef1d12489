#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "ort/libraries.hpp"
#include "ort/provider_bridge.hpp"
#include "ort/runtime.hpp"
#include "platform/import_table.hpp"
#include "platform/system.hpp"

namespace iw::ort {
namespace {

namespace fs = std::filesystem;
using platform::kWindows;
using platform::SharedLibrary;
using platform::to_utf8;

constexpr const char* kProviderFile = kWindows ? "onnxruntime_providers_cuda.dll" : "libonnxruntime_providers_cuda.so";

struct Product {
  std::string_view stem;
  const char* name;
  const char* package;
  const char* property_function;  // gives the parts of its version
};
// cublasLt stands before cublas, which its name begins with.
constexpr std::array<Product, 7> kProducts{{
    {"cudart", "CUDA runtime", "nvidia-cuda-runtime", nullptr},
    {"cublasLt", "cuBLASLt", "nvidia-cublas", "cublasLtGetProperty"},
    {"cublas", "cuBLAS", "nvidia-cublas", "cublasGetProperty"},
    {"curand", "cuRAND", "nvidia-curand", "curandGetProperty"},
    {"cufft", "cuFFT", "nvidia-cufft", "cufftGetProperty"},
    {"nvrtc", "NVRTC", "nvidia-cuda-nvrtc", nullptr},
    {"cudnn", "cuDNN", "nvidia-cudnn", "cudnnGetProperty"},
}};

const Product* product_of(std::string_view file_name) {
  if (file_name.starts_with("lib")) file_name.remove_prefix(3);
  for (const Product& product : kProducts) {
    if (file_name.starts_with(product.stem)) return &product;
  }
  return nullptr;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

/// `place` is the library's folder, a toolkit, cuDNN's installation, site-packages, or the "nvidia" folder there.
std::optional<fs::path> file_at(const fs::path& place, const std::string& file_name, int cuda) {
  std::vector<fs::path> roots{place, place / "torch"};
  for (const fs::path& package : entries_of(place.filename() == "nvidia" ? place : place / "nvidia")) {
    roots.push_back(package);
  }
  // cuDNN's installer has a folder for each CUDA release, with files of the same names.
  for (const fs::path& release : entries_of(place / "bin")) {
    if (to_utf8(release.filename()).starts_with(format("{}.", cuda)))
      roots.insert(roots.end(), {release, release / "x64"});
  }
  for (const fs::path& root : roots) {
    for (const fs::path& folder :
         {root, root / "lib", root / "lib64", root / "bin", root / "bin" / "x64", root / "bin" / "x86_64"}) {
      std::error_code error;
      if (fs::is_regular_file(folder / file_name, error)) return folder / file_name;
    }
  }
  return std::nullopt;
}

std::vector<fs::path> places_before_system() {
  std::vector<fs::path> places = search_folders();
  if (const LibraryStatus runtime = find_runtime(); runtime.library) {
    std::error_code error;
    const fs::path real_folder = fs::canonical(runtime.library->path(), error).parent_path();
    std::vector<fs::path> near{runtime.library->path().parent_path()};
    if (real_folder.filename() == "capi") near.push_back(real_folder.parent_path().parent_path());  // site-packages
    for (const fs::path& place : near) {
      if (std::ranges::find(places, place) == places.end()) places.push_back(place);
    }
  }
  return places;
}

std::vector<fs::path> places_after_system() {
  std::vector<fs::path> places;
  for (const char* variable : {"CUDA_PATH", "CUDA_HOME", "CUDNN_PATH"}) {
    if (const auto value = platform::environment(variable)) places.push_back(platform::from_utf8(*value));
  }
  if (!kWindows) places.emplace_back("/usr/local/cuda");
  if (const auto programs = platform::environment("ProgramFiles")) {
    const std::vector<fs::path> versions = entries_of(platform::from_utf8(*programs) / "NVIDIA" / "CUDNN");
    places.insert(places.end(), versions.rbegin(), versions.rend());
  }
  return places;
}

/// Tries each source in turn. One that is there and does not load ends the search, and leaves its reason.
std::optional<SharedLibrary> load(const std::string& file_name, int cuda, LibraryStatus& status) {
  if (auto library = SharedLibrary::already_loaded(file_name)) return library;
  const auto first_file = [&](const std::vector<fs::path>& places) -> std::optional<fs::path> {
    for (const fs::path& place : places) {
      if (auto file = file_at(place, file_name, cuda)) return file;
      status.searched.push_back(to_utf8(place));
    }
    return std::nullopt;
  };
  auto file = first_file(places_before_system());
  if (!file) {
    if (auto library = SharedLibrary::open(file_name)) return library;
    status.searched.emplace_back("the system's library path");
    file = first_file(places_after_system());
  }
  if (!file) return std::nullopt;
  std::string why_not;
  auto library = SharedLibrary::open(*file, &why_not);
  if (!library) status.problem = format("{} at '{}' could not be loaded: {}", status.name, to_utf8(*file), why_not);
  status.searched.clear();
  return library;
}

std::string version_of(const Product& product, const SharedLibrary& library) {
  if (product.property_function == nullptr) return {};
  const auto get = reinterpret_cast<int (*)(int, int*)>(library.symbol(product.property_function));
  std::array<int, 3> parts{};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (get == nullptr || get(static_cast<int>(i), &parts.at(i)) != 0) return {};
  }
  return format("{}.{}.{}", parts[0], parts[1], parts[2]);
}

/// 13 for a provider that links "libcudart.so.13" or "cudart64_13.dll".
int cuda_major(const std::vector<std::string>& linked) {
  for (const std::string& name : linked) {
    const Product* product = product_of(name);
    if (product == nullptr || !(product->stem == "cudart" || product->stem.starts_with("cublas"))) continue;
    return static_cast<int>(std::strtol(name.c_str() + name.find_last_of(kWindows ? '_' : '.') + 1, nullptr, 10));
  }
  return 13;
}

LibraryStatus find_provider_file(const LibraryStatus& runtime) {
  LibraryStatus status;
  status.name = "ONNX Runtime's CUDA provider";
  status.remedy =
      "Get a build with it by 'pip install onnxruntime-gpu', and set INDWELL_ONNXRUNTIME to its 'onnxruntime/capi' "
      "folder.";
  const fs::path folder = platform::from_utf8(runtime.path).parent_path();
  std::error_code error;
  if (std::string_view(api().GetBuildInfoString()).find("cuda-plugin-ep=1") != std::string_view::npos) {
    status.code = INDWELL_ERROR_UNSUPPORTED;
    status.problem =
        format("ONNX Runtime at '{}' has CUDA as a plugin, and indwell needs the built-in provider", runtime.path);
  } else if (!fs::is_regular_file(folder / kProviderFile, error)) {
    status.code = INDWELL_ERROR_MISSING_LIBRARY;
    status.problem = format("{} ({}) was not found", status.name, kProviderFile);
    status.searched.push_back(to_utf8(folder));
  } else {
    status.path = to_utf8(folder / kProviderFile);
    status.version = runtime.version;
    status.remedy.clear();
  }
  return status;
}

/// Windows does not look beside a library for the parts that it opens later.
void load_parts_beside(const SharedLibrary& library, std::string_view prefix) {
  for (const fs::path& file : entries_of(library.path().parent_path())) {
    if (to_utf8(file.filename()).starts_with(prefix) && file.extension() == ".dll") SharedLibrary::open(file);
  }
}

// The provider opens some libraries by unversioned names, which only development packages install. Its dlopen is
// redirected to give it the versioned ones that are already loaded.
using OpenFunction = void* (*)(const char*, int);
void* original_open = nullptr;

std::map<std::string, std::string, std::less<>>& aliases() {
  static auto* const instance = new std::map<std::string, std::string, std::less<>>;
  return *instance;
}

void* open_with_aliases(const char* name, int flags) {
  const auto alias = name != nullptr ? aliases().find(name) : aliases().end();
  return reinterpret_cast<OpenFunction>(original_open)(alias != aliases().end() ? alias->second.c_str() : name, flags);
}

void alias_unversioned_names(const SharedLibrary& provider, const std::vector<LibraryStatus>& libraries) {
  for (const LibraryStatus& status : libraries) {
    const Product* product = status.library ? product_of(to_utf8(status.library->path().filename())) : nullptr;
    if (product != nullptr) aliases().emplace(format("lib{}.so", product->stem), status.path);
  }
  platform::redirect_import(provider, "dlopen", reinterpret_cast<void*>(&open_with_aliases), &original_open);
}

/// Setting no options is the cheapest call that makes ONNX Runtime load the provider.
void load_provider(const std::string& path) {
  OrtCUDAProviderOptionsV2* options = nullptr;
  OrtStatus* status = api().CreateCUDAProviderOptions(&options);
  if (status == nullptr) {
    status = api().UpdateCUDAProviderOptions(options, nullptr, nullptr, 0);
    api().ReleaseCUDAProviderOptions(options);
  }
  if (status == nullptr) return;
  std::string reason = api().GetErrorMessage(status);
  reason.erase(reason.find_last_not_of(" \n") + 1);
  api().ReleaseStatus(status);
  fail(INDWELL_ERROR_MISSING_LIBRARY, "ONNX Runtime could not load its CUDA provider '{}': {}", path, reason);
}

}  // namespace

LibraryStatus find_nvidia_library(const std::string& file_name, int cuda) {
  const Product* product = product_of(file_name);
  LibraryStatus status;
  status.name = product != nullptr ? product->name : file_name;
  status.library = load(file_name, cuda, status);
  if (status.library) {
    status.searched.clear();
    status.path = to_utf8(status.library->path());
    if (product != nullptr) status.version = version_of(*product, *status.library);
    return status;
  }
  status.code = INDWELL_ERROR_MISSING_LIBRARY;
  if (status.problem.empty()) status.problem = format("{} ({}) was not found", status.name, file_name);
  status.remedy = "Add its folder to INDWELL_LIBRARY_PATH.";
  return status;
}

std::vector<LibraryStatus> find_cuda_libraries() {
  api();
  std::vector<LibraryStatus> result{find_provider_file(find_runtime())};
  if (!result.front().found()) return result;

  const std::vector<std::string> linked = platform::linked_libraries(platform::from_utf8(result.front().path));
  const int major = cuda_major(linked);
  for (const Product& product : kProducts) {
    const auto link = std::ranges::find_if(linked, [&](const auto& name) { return product_of(name) == &product; });
    std::string file_name = link != linked.end() ? *link : "";
    // Newer providers open these on first use.
    if (file_name.empty() && product.stem == "cudnn") file_name = kWindows ? "cudnn64_9.dll" : "libcudnn.so.9";
    if (file_name.empty() && product.stem == "nvrtc") {
      file_name = kWindows ? format("nvrtc64_{}0_0.dll", major) : format("libnvrtc.so.{}", major);
    }
    if (file_name.empty() && product.stem == "cufft") {
      file_name = kWindows ? format("cufft64_{}.dll", major - 1) : format("libcufft.so.{}", major - 1);
    }
    if (file_name.empty()) continue;

    LibraryStatus status = find_nvidia_library(file_name, major);
    status.required = link != linked.end() || product.stem == "cudnn";
    if (!status.library) {
      const std::string suffix = major < 13 || product.stem == "cudnn" ? format("-cu{}", major) : "";
      status.remedy = format(
          "Get it for CUDA {} from NVIDIA or by 'pip install {}{}', and add its folder, or site-packages, to "
          "INDWELL_LIBRARY_PATH.",
          major, product.package, suffix);
    } else if (kWindows && (product.stem == "cudnn" || product.stem == "nvrtc")) {
      load_parts_beside(*status.library, product.stem == "cudnn" ? "cudnn_" : "nvrtc-builtins");
    }
    result.push_back(std::move(status));
  }
  return result;
}

bool is_cuda_provider(const std::string& library) {
  api();
  const LibraryStatus provider = find_provider_file(find_runtime());
  std::error_code error;
  return provider.found() && fs::equivalent(platform::from_utf8(provider.path), platform::from_utf8(library), error);
}

SharedLibrary prepare_cuda_provider() {
  static std::mutex mutex;
  static std::optional<SharedLibrary> prepared;
  const std::scoped_lock lock(mutex);
  if (prepared) return *prepared;

  const std::vector<LibraryStatus> libraries = find_cuda_libraries();
  for (const LibraryStatus& status : libraries) {
    if (status.required && !status.found()) throw Error(status.code, status.message());
  }
  const std::string& path = libraries.front().path;
  load_for_our_runtime(platform::from_utf8(path), [&] { load_provider(path); });
  const auto provider = SharedLibrary::already_loaded(platform::from_utf8(path));
  if (!provider) {
    fail(INDWELL_ERROR_MISSING_LIBRARY, "ONNX Runtime did not load its CUDA provider from '{}'. Is it a CUDA build?",
         path);
  }
  if (!kWindows) alias_unversioned_names(*provider, libraries);
  prepared = provider;
  return *provider;
}

}  // namespace iw::ort
