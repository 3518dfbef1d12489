// What the vision examples share: the command line, and going through many pictures at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <indwell/indwell.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "picture.hpp"

namespace vision {

using Triple = std::array<float, 3>;

/// One whose name has no dashes is given by its position.
struct Option {
  const char* name;
  std::variant<std::filesystem::path*, std::string*, bool*, std::uint32_t*, float*, std::optional<Triple>*> value;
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

/// A whole `main`: reads the options, opens the device, and reports what `work` throws. That returns whether all went
/// well.
int run_main(int argc, char** argv, const char* purpose, const std::vector<Option>& options,
             const std::function<bool(const indwell::Device&)>& work);

/// The same for a program that goes through pictures. `prepare` loads the models, once the options are read.
int run_program(int argc, char** argv, const char* purpose, const std::vector<Option>& options,
                const std::function<Worker(const indwell::Device&)>& prepare);

/// The names in a file, one on each line. With no file, those of labels.txt beside the model, if it is there.
std::vector<std::string> class_names(const std::filesystem::path& file, const std::filesystem::path& model);

/// Saves the task's picture, making the folder if need be, and returns the file's path.
std::filesystem::path save_result(const Task& task, const std::filesystem::path& folder);

/// A JSON string.
std::string quoted(std::string_view text);
/// With no control characters, for a terminal.
std::string printable(std::string_view text);

}  // namespace vision
