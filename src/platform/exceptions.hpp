#pragma once

namespace iw::platform {

/// Throws a std::runtime_error that a vendor's library can catch. On Windows those are built with MSVC, whose handlers
/// neither catch nor unwind for MinGW's exceptions. No frame between here and that library may need unwinding.
[[noreturn]] void throw_to_vendor(const char* message);

}  // namespace iw::platform
