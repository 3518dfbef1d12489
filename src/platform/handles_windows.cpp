#include <windows.h>

#include "platform/handles.hpp"

namespace iw::platform {

int duplicate_descriptor(int /*descriptor*/, std::string* why_not) {
  if (why_not != nullptr) *why_not = "Windows has no file descriptors for GPU objects";
  return -1;
}

void close_descriptor(int /*descriptor*/) noexcept {}

const char* ordinary_file_kind(int /*descriptor*/) noexcept {
  return nullptr;
}

bool is_open_win32_handle(void* handle) noexcept {
  DWORD flags = 0;
  return handle != nullptr && handle != INVALID_HANDLE_VALUE && GetHandleInformation(handle, &flags) != 0;
}

}  // namespace iw::platform
