#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace iw::platform {

#ifdef _WIN32
constexpr bool kWindows = true;
#else
constexpr bool kWindows = false;
#endif

/// In UTF-8. Nothing if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

std::filesystem::path from_utf8(std::string_view text);
std::string to_utf8(const std::filesystem::path& path);

/// Zeroed pages straight from the system, so that freeing them lowers the process's size. Null on failure.
void* allocate_pages(std::uint64_t size);
void free_pages(void* pages, std::uint64_t size);

struct MemoryInfo {
  std::uint64_t free = 0;
  std::uint64_t total = 0;
};
MemoryInfo system_memory();

std::string processor_name();

/// Windows ends them, whatever they hold, before it runs the exit handlers and static destructors of any DLL.
bool other_threads_have_ended() noexcept;

}  // namespace iw::platform
