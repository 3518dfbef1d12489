#include "ort/operator_library.hpp"

#include <filesystem>

#include "core/error.hpp"
#include "ort/environment.hpp"
#include "ort/runtime.hpp"
#include "platform/shared_library.hpp"
#include "platform/system.hpp"

namespace iw::ort {

void register_operator_library(OrtSessionOptions& options, const std::string& path) {
  std::error_code error;
  std::filesystem::path file = platform::from_utf8(path);
  if (std::filesystem::is_regular_file(file, error)) {
    file = std::filesystem::absolute(file, error);
  } else if (file.empty() || file.has_parent_path()) {  // a bare name is left to the system's search
    fail(INDWELL_ERROR_MISSING_LIBRARY, "the library of custom operators '{}' is not a file", path);
  }
  // Opened here first, so that it is never unloaded: such libraries keep their operators in static storage.
  std::string why_not;
  const auto library = platform::SharedLibrary::open(file, &why_not);
  if (!library)
    fail(INDWELL_ERROR_MISSING_LIBRARY, "the library of custom operators '{}' could not be loaded: {}", path, why_not);
  if (library->symbol("RegisterCustomOps") == nullptr)
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "'{}' is no library of custom operators: it lacks RegisterCustomOps", path);
  check(api().RegisterCustomOpsLibrary_V2(&options, file.c_str()), INDWELL_ERROR_INVALID_ARGUMENT);
}

}  // namespace iw::ort
