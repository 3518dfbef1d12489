#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "indwell/c/base.h"

namespace iw {

/// What every failure inside the library is thrown as. The entry points turn it into an `indwell_error`.
class Error : public std::runtime_error {
 public:
  Error(indwell_error_code code, const std::string& message, std::uint64_t bytes_needed = 0,
        std::uint64_t bytes_held = 0)
      : std::runtime_error(message), code_(code), bytes_needed_(bytes_needed), bytes_held_(bytes_held) {}

  [[nodiscard]] indwell_error_code code() const noexcept { return code_; }
  [[nodiscard]] std::uint64_t bytes_needed() const noexcept { return bytes_needed_; }
  [[nodiscard]] std::uint64_t bytes_held() const noexcept { return bytes_held_; }

 private:
  indwell_error_code code_;
  std::uint64_t bytes_needed_;
  std::uint64_t bytes_held_;
};

/// Out of line, so that fmt's formatter is compiled once.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Args>
std::string format(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

template <typename... Args>
[[noreturn]] void fail(indwell_error_code code, fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(code, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

}  // namespace iw
