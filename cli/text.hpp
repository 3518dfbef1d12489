// Writing for a terminal.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace cli {

/// With control characters, direction overrides and bytes that are not UTF-8 spelt out, so that a name from a model
/// cannot drive the terminal or forge a line.
std::string printable(std::string_view text);

/// Bytes that are not UTF-8 become lone surrogates and back, as with Python's "surrogateescape".
std::u32string to_utf32(std::string_view text);
std::string to_utf8(std::u32string_view text);

/// "1x3x224x224", or "scalar".
std::string shape_text(std::span<const std::int64_t> shape);
std::string size_text(std::uint64_t bytes);

inline std::filesystem::path to_path(std::string_view utf8) {
  return std::u8string(utf8.begin(), utf8.end());
}
inline std::string from_path(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace cli
