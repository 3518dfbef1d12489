// What the vision examples share: the command line, and going through many pictures at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <indwell/indwell.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "picture.hpp"

namespace vision {

struct Option {
  const char* name;
  std::variant<std::filesystem::path*, std::uint32_t*, float*, std::array<float, 3>*> value;
  const char* help;
  bool required = false;
};

struct Task {
  const indwell::Stream& stream;  ///< The thread's own.
  const std::filesystem::path& file;
  Picture& picture;
  /// A name for what is made from the picture. No other task has it.
  const std::filesystem::path& result_name;
  bool json;
};

/// Returns what to print: lines of text, or more members of the picture's JSON object. Many threads call it at once.
using Worker = std::function<std::string(const Task&)>;

/// A whole `main`. `prepare` loads the models, once the options are read.
int run_program(int argc, char** argv, const char* purpose, const std::vector<Option>& options,
                const std::function<Worker(const indwell::Device&)>& prepare);

/// Saves the task's picture, making the folder if need be, and returns the file's path.
std::filesystem::path save_result(const Task& task, const std::filesystem::path& folder);

/// A JSON string.
std::string quoted(std::string_view text);
/// With no control characters, for a terminal.
std::string printable(std::string_view text);

}  // namespace vision
