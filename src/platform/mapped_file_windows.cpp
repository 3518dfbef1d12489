#include <windows.h>

#include "platform/mapped_file.hpp"
#include "platform/windows_error.hpp"

namespace iw::platform {

std::optional<MappedFile> MappedFile::open(const std::filesystem::path& path, std::string* why_not) {
  HANDLE file = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                            FILE_ATTRIBUTE_NORMAL, nullptr);
  LARGE_INTEGER size{};
  HANDLE mapping = nullptr;
  void* data = nullptr;
  bool opened = file != INVALID_HANDLE_VALUE && GetFileSizeEx(file, &size) != 0;
  if (opened && size.QuadPart != 0) {
    mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
    if (mapping != nullptr) data = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    opened = data != nullptr;
  }
  if (!opened && why_not != nullptr) *why_not = last_error_text();
  if (mapping != nullptr) CloseHandle(mapping);
  if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
  if (!opened) return std::nullopt;

  const auto unmap = [data](const std::byte*) {
    if (data != nullptr) UnmapViewOfFile(data);
  };
  return MappedFile({static_cast<const std::byte*>(data), unmap}, static_cast<std::size_t>(size.QuadPart));
}

}  // namespace iw::platform
