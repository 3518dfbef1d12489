// NumPy's .npy files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

/// Row-major and little-endian, however the file had it.
struct Array {
  char kind = 'f';  ///< NumPy's letter: b, i, u, f, c, V (raw bytes), S (byte strings) or U (UTF-32 strings).
  std::size_t item_size = 0;
  std::vector<std::int64_t> shape;
  std::string data;
};

/// Throws std::runtime_error, with what is wrong as the rest of a sentence that begins with the file's name.
Array parse_npy(std::string_view file);
std::string format_npy(const Array& array);

}  // namespace cli
