#pragma once

#include <string>

namespace iw::platform {

/// GetLastError as text. Windows only.
std::string last_error_text();

}  // namespace iw::platform
