#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <limits>

#include "platform/system.hpp"

namespace iw::platform {
namespace {

constexpr std::uint64_t kHugePage = std::uint64_t{2} << 20U;

std::uint64_t page_size() {
  return static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
}

/// The value of a "key: value" line.
std::string field_of(const char* file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(key)) continue;
    const std::size_t start = line.find_first_not_of(" \t:", key.size());
    return start == std::string::npos ? "" : line.substr(start);
  }
  return {};
}

char* map_pages(std::uint64_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<char*>(pages);
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path from_utf8(std::string_view text) {
  return text;
}

std::string to_utf8(const std::filesystem::path& path) {
  return path.native();
}

void* allocate_pages(std::uint64_t size) {
  if (size < kHugePage) return map_pages(size);
  if (size > std::numeric_limits<std::uint64_t>::max() - 2 * kHugePage) return nullptr;

  // Only aligned stretches can become huge pages, so map more and cut the ends off.
  size = (size + page_size() - 1) / page_size() * page_size();
  char* mapped = map_pages(size + kHugePage);
  if (mapped == nullptr) return nullptr;
  const std::uint64_t head = (kHugePage - reinterpret_cast<std::uintptr_t>(mapped) % kHugePage) % kHugePage;
  if (head != 0) munmap(mapped, head);
  munmap(mapped + head + size, kHugePage - head);
  madvise(mapped + head, size, MADV_HUGEPAGE);
  return mapped + head;
}

void free_pages(void* pages, std::uint64_t size) {
  if (pages != nullptr) munmap(pages, size);
}

MemoryInfo system_memory() {
  // MemAvailable counts the caches that the kernel would give up.
  const std::uint64_t available = std::strtoull(field_of("/proc/meminfo", "MemAvailable").c_str(), nullptr, 10) * 1024;
  return {.free = available != 0 ? available : static_cast<std::uint64_t>(sysconf(_SC_AVPHYS_PAGES)) * page_size(),
          .total = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size()};
}

std::string processor_name() {
  const std::string name = field_of("/proc/cpuinfo", "model name");
  return name.empty() ? "CPU" : name;
}

bool other_threads_have_ended() noexcept {
  return false;
}

}  // namespace iw::platform
