#include <windows.h>

#include <array>

#include "platform/system.hpp"
#include "platform/windows_error.hpp"

namespace iw::platform {
namespace {

// Unlike the standard library's conversions, these replace bad text and do not throw.
std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(static_cast<std::size_t>(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
  return wide;
}

std::string narrow(std::wstring_view wide) {
  std::string text(wide.size() * 3, '\0');
  text.resize(
      static_cast<std::size_t>(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), text.data(),
                                                   static_cast<int>(text.size()), nullptr, nullptr)));
  return text;
}

}  // namespace

std::string last_error_text() {
  const DWORD code = GetLastError();
  std::array<wchar_t, 512> wide{};
  FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0, wide.data(),
                 static_cast<DWORD>(wide.size()), nullptr);
  std::string text = narrow(wide.data());
  text.erase(text.find_last_not_of(" .\r\n") + 1);
  return text + " (error " + std::to_string(code) + ")";
}

std::optional<std::string> environment(const char* name) {
  std::wstring value(32768, L'\0');
  value.resize(GetEnvironmentVariableW(widen(name).c_str(), value.data(), static_cast<DWORD>(value.size())));
  if (value.empty()) return std::nullopt;
  return narrow(value);
}

std::filesystem::path from_utf8(std::string_view text) {
  return widen(text);
}

std::string to_utf8(const std::filesystem::path& path) {
  return narrow(path.native());
}

void* allocate_pages(std::uint64_t size) {
  return VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void free_pages(void* pages, std::uint64_t /*size*/) {
  if (pages != nullptr) VirtualFree(pages, 0, MEM_RELEASE);
}

MemoryInfo system_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof(status);
  GlobalMemoryStatusEx(&status);
  return {.free = status.ullAvailPhys, .total = status.ullTotalPhys};
}

std::string processor_name() {
  std::array<wchar_t, 256> name{};
  DWORD size = sizeof(name);
  if (RegGetValueW(HKEY_LOCAL_MACHINE, L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0", L"ProcessorNameString",
                   RRF_RT_REG_SZ, nullptr, name.data(), &size) != ERROR_SUCCESS) {
    return "CPU";
  }
  std::string text = narrow(name.data());
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

bool other_threads_have_ended() noexcept {
  // Documented, but in no header.
  static void* const ask =
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress"));
  return reinterpret_cast<BOOLEAN(NTAPI*)()>(ask)() != 0;
}

}  // namespace iw::platform
