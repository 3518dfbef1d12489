#include "text.hpp"

#include <fmt/core.h>

#include <bit>

namespace cli {
namespace {

constexpr char32_t kEscapedBytes = 0xdc00;

/// Removes the first character, or the first byte if that starts none.
char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  bool valid = length >= 2 && length <= 4 && length <= text.size();
  char32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; valid && i < length; ++i) {
    valid = (text[i] & 0xc0) == 0x80;
    code = code << 6 | (static_cast<unsigned char>(text[i]) & 0x3fU);
  }
  const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  valid = valid && code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  text.remove_prefix(valid ? length : 1);
  return valid || length == 0 ? code : kEscapedBytes + lead;
}

bool is_escaped_byte(char32_t code) {
  return code >= kEscapedBytes + 0x80 && code <= kEscapedBytes + 0xff;
}

bool is_harmless(char32_t code) {
  const bool controls = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return !controls && !reorders && !is_escaped_byte(code);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const char32_t code : to_utf32(text)) {
    for (const char byte : to_utf8({&code, 1})) {
      result += is_harmless(code) ? std::string(1, byte) : fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
  return result;
}

std::u32string to_utf32(std::string_view text) {
  std::u32string result;
  while (!text.empty()) result += take_character(text);
  return result;
}

std::string to_utf8(std::u32string_view text) {
  std::string result;
  for (const char32_t code : text) {
    int rest = code < 0x80 || is_escaped_byte(code) ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    result += static_cast<char>(rest == 0 ? code : 0xff80U >> rest | code >> 6 * rest);
    while (rest-- > 0) result += static_cast<char>(0x80 | (code >> 6 * rest & 0x3f));
  }
  return result;
}

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : "x", size);
  return text.empty() ? "scalar" : text;
}

std::string size_text(std::uint64_t bytes) {
  const double mib = static_cast<double>(bytes) / (1 << 20);
  return mib < 10240 ? fmt::format("{:.1f} MiB", mib) : fmt::format("{:.1f} GiB", mib / 1024);
}

}  // namespace cli
