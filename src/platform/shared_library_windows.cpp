#include <windows.h>

#include <sstream>

#include "platform/shared_library.hpp"
#include "platform/system.hpp"
#include "platform/windows_error.hpp"

namespace iw::platform {
namespace {

std::filesystem::path path_of(HMODULE module) {
  std::wstring text(32768, L'\0');
  text.resize(GetModuleFileNameW(module, text.data(), static_cast<DWORD>(text.size())));
  return text;
}

}  // namespace

std::optional<SharedLibrary> SharedLibrary::open(const std::filesystem::path& name_or_path, std::string* why_not) {
  const std::filesystem::path path = std::filesystem::path(name_or_path).make_preferred();
  // Windows would otherwise show a dialog for a damaged file.
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  HMODULE module = LoadLibraryExW(path.c_str(), nullptr, path.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  if (module == nullptr && why_not != nullptr) *why_not = last_error_text();
  SetThreadErrorMode(mode, nullptr);
  if (module == nullptr) return std::nullopt;
  return SharedLibrary(module);
}

std::optional<SharedLibrary> SharedLibrary::open_installed(const char* name) {
  std::wstring system(MAX_PATH, L'\0');
  system.resize(GetSystemDirectoryW(system.data(), MAX_PATH));
  std::istringstream folders(to_utf8(path_of(nullptr).parent_path()) + ";" + environment("PATH").value_or(""));
  for (std::string text; std::getline(folders, text, ';');) {
    const std::filesystem::path folder = from_utf8(text);
    std::error_code error;
    if (!folder.is_absolute() || std::filesystem::equivalent(folder, system, error)) continue;
    if (auto library = open(folder / name)) return library;
  }
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::already_loaded(const std::filesystem::path& name_or_path) {
  const std::filesystem::path path = std::filesystem::path(name_or_path).make_preferred();
  HMODULE module = nullptr;
  if (GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, path.c_str(), &module) == 0) return std::nullopt;
  return SharedLibrary(module);
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

std::filesystem::path SharedLibrary::path() const {
  return path_of(static_cast<HMODULE>(handle_));
}

std::filesystem::path own_folder() {
  // Pinning also keeps indwell loaded once it is in use, as the linker's nodelete does elsewhere.
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&own_folder), &module);
  return path_of(module).parent_path();
}

}  // namespace iw::platform
