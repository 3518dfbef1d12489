#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "indwell/c/base.h"
#include "platform/shared_library.hpp"

// Where ONNX Runtime and NVIDIA's libraries come from. Free of vendor headers, for the entry points.
namespace iw::ort {

/// Empty text leaves a setting as it is.
void configure(const std::string& onnxruntime_path, const std::string& library_path);

/// What came of looking for one library.
struct LibraryStatus {
  std::string name;
  std::optional<platform::SharedLibrary> library;  // nothing if it is missing, or was not loaded
  std::string path;
  std::string version;
  bool required = true;
  indwell_error_code code = INDWELL_OK;
  std::string problem;
  std::string remedy;
  std::vector<std::string> searched;

  [[nodiscard]] bool found() const noexcept { return code == INDWELL_OK; }
  /// The problem, where it was looked for, and the remedy.
  [[nodiscard]] std::string message() const;
};

/// Loads ONNX Runtime if it is not yet loaded.
LibraryStatus find_runtime();
/// The CUDA provider's file first, then each of NVIDIA's libraries that it needs, which are loaded.
std::vector<LibraryStatus> find_cuda_libraries();
/// Whether that file is the CUDA provider of the ONNX Runtime in use.
bool is_cuda_provider(const std::string& library);

/// The folders to search before the system's: the configured ones, the environment's, and those beside indwell.
std::vector<std::filesystem::path> search_folders();
/// Loads one of NVIDIA's libraries, such as "libcublasLt.so.13", from where a provider for that major
/// version of CUDA gets it.
LibraryStatus find_nvidia_library(const std::string& file_name, int cuda);

}  // namespace iw::ort
