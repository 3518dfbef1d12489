#include <dlfcn.h>
#include <link.h>

#include "platform/shared_library.hpp"

namespace iw::platform {
namespace {

std::filesystem::path absolute_or_same(const std::filesystem::path& path) {
  std::error_code error;
  auto result = std::filesystem::absolute(path, error);
  return error ? path : result;
}

}  // namespace

std::optional<SharedLibrary> SharedLibrary::open(const std::filesystem::path& name_or_path, std::string* why_not) {
  if (void* handle = dlopen(name_or_path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) return SharedLibrary(handle);
  const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): its state is per thread
  if (why_not != nullptr) *why_not = reason != nullptr ? reason : "the loader gave no reason";
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::open_installed(const char* name) {
  return open(name);
}

std::optional<SharedLibrary> SharedLibrary::already_loaded(const std::filesystem::path& name_or_path) {
  if (void* handle = dlopen(name_or_path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) {
    return SharedLibrary(handle);
  }
  dlerror();  // NOLINT(concurrency-mt-unsafe): leaves no stale error for the application
  return std::nullopt;
}

void* SharedLibrary::symbol(const char* name) const {
  return dlsym(handle_, name);
}

std::filesystem::path SharedLibrary::path() const {
  link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return {};
  return absolute_or_same(map->l_name);
}

std::filesystem::path own_folder() {
  Dl_info info{};
  link_map* map = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) {
    return {};
  }
  // The program's own entry has no name.
  std::error_code error;
  return std::filesystem::canonical(*map->l_name != '\0' ? map->l_name : "/proc/self/exe", error).parent_path();
}

}  // namespace iw::platform
