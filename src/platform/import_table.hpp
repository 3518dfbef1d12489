#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "platform/shared_library.hpp"

namespace iw::platform {

/// Sends one library's calls of an imported function to `replacement`. No other library is affected. `*original` is
/// set before any call can arrive. False if the library does not import the name, or its table cannot be written.
bool redirect_import(const SharedLibrary& library, const char* name, void* replacement, void** original);

/// The libraries that a library's file links against, read without loading it. Empty if it is no such file.
std::vector<std::string> linked_libraries(const std::filesystem::path& file);

}  // namespace iw::platform
