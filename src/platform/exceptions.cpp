#include "platform/exceptions.hpp"

#include <stdexcept>

#include "platform/shared_library.hpp"

namespace iw::platform {

void throw_to_vendor(const char* message) {
#ifdef __MINGW32__
  // std::_Xruntime_error(const char*), which Microsoft's own headers throw with.
  static void* const microsofts = [] {
    const auto library = SharedLibrary::open("msvcp140.dll");
    return library ? library->symbol("?_Xruntime_error@std@@YAXPEBD@Z") : nullptr;
  }();
  if (microsofts != nullptr) reinterpret_cast<void (*)(const char*)>(microsofts)(message);
#endif
  throw std::runtime_error(message);
}

}  // namespace iw::platform
