#pragma once

#include <string>

namespace iw::platform {

/// A file descriptor of our own for what `descriptor` names, closed on exec. -1 if it is not open, or none is left.
int duplicate_descriptor(int descriptor, std::string* why_not = nullptr);
void close_descriptor(int descriptor) noexcept;
/// "a regular file", "a pipe" and so on for what is plainly no GPU's object; else null.
const char* ordinary_file_kind(int descriptor) noexcept;

bool is_open_win32_handle(void* handle) noexcept;

}  // namespace iw::platform
