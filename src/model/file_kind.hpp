#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace iw::model {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool is_ort_format(std::string_view file);
bool is_lfs_pointer(std::string_view file);

/// For a file that is no model: what it is and what to do, completing "... is ". Nothing if it is not recognised.
std::optional<std::string> describe_other_format(std::string_view file);

/// Text from a file, with control characters written as escapes so that it is safe in a message.
std::string printable(std::string_view text);

}  // namespace iw::model
