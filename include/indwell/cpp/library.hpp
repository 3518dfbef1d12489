// The library itself: its version, and the libraries that it loads at run time.
#pragma once

#include <filesystem>
#include <string>

#include "indwell/c/library.h"
#include "indwell/c/memory.h"
#include "indwell/cpp/base.hpp"

namespace indwell {

inline std::string version() {
  return indwell_get_version();
}

struct LibraryOptions {
  std::filesystem::path onnxruntime_path{};
  std::filesystem::path library_path{};
};

inline void configure(const LibraryOptions& options) {
  const std::string onnxruntime = detail::utf8(options.onnxruntime_path);
  const std::string libraries = detail::utf8(options.library_path);
  indwell_library_options native{};
  native.struct_size = sizeof native;
  native.onnxruntime_path = detail::null_if_empty(onnxruntime);
  native.library_path = detail::null_if_empty(libraries);
  check(indwell_configure(&native));
}

/// JSON.
inline std::string diagnose() {
  return detail::take(detail::make<indwell_text>(indwell_diagnose));
}

inline void finish_releases() noexcept {
  indwell_finish_releases();
}

}  // namespace indwell
