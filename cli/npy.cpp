#include "npy.hpp"

#include <fmt/core.h>
#include <indwell/c/tensor.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <stdexcept>

namespace cli {
namespace {

static_assert(std::endian::native == std::endian::little);
constexpr std::string_view kMagic = "\x93NUMPY";
constexpr const char* kDamaged = "has a damaged header";

[[noreturn]] void refuse(const std::string& why) {
  throw std::runtime_error(why);
}

/// The header is a Python dict literal with three keys.
class Header {
 public:
  explicit Header(std::string_view text) : rest_(text) {
    expect("{");
    bool has_shape = false;
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse("holds records. Save one field: np.save(file, array['field'])");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!fortran_order) expect("False");
      } else if (key == "shape" && !has_shape) {
        read_shape();
        has_shape = true;
      } else {
        refuse(kDamaged);
      }
      accept(",");
    }
    if (descr.empty() || !has_shape) refuse(kDamaged);
  }

  std::string_view descr;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;

 private:
  bool accept(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) refuse(kDamaged);
  }

  std::string_view quoted() {
    const char* const quote = accept("'") ? "'" : "\"";
    if (*quote == '"') expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void read_shape() {
    expect("(");
    while (!accept(")")) {
      if (shape.size() == INDWELL_MAX_RANK) refuse(fmt::format("has more than {} dimensions", shape.size()));
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) refuse(kDamaged);
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      shape.push_back(size);
      accept("L");  // Python 2
      accept(",");
    }
  }

  std::string_view rest_;
};

/// Removes the magic, the version and the header from `file`, and returns the header.
std::string_view take_header(std::string_view& file) {
  if (file.empty()) refuse("is empty");
  if (file.starts_with("PK")) refuse("is an archive (.npz). Save each array by itself: np.save(file, array)");
  if (!file.starts_with(kMagic)) refuse("is not a .npy file. Write it with np.save(file, array)");
  if (file.size() < 12) refuse("is cut short");
  if (file[6] < 1 || file[6] > 3) refuse(fmt::format("has .npy version {}, which is unknown", int{file[6]}));
  const std::size_t start = file[6] == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t i = start; i-- > 8;) length = length << 8 | static_cast<unsigned char>(file[i]);
  if (length > file.size() - start) refuse("is cut short");
  const std::string_view header = file.substr(start, length);
  file.remove_prefix(start + length);
  return header;
}

void read_type(std::string_view descr, Array& array) {
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  if (descr.empty()) refuse(kDamaged);
  array.kind = descr[0];
  if (array.kind == 'O') refuse("holds pickled Python objects. Convert it first: array.astype('float32'), or str");
  std::uint32_t size = 0;
  const auto [end, error] = std::from_chars(descr.data() + 1, descr.data() + descr.size(), size);
  const bool known = std::string_view("biufcVSU").find(array.kind) != std::string_view::npos;
  if (!known || error != std::errc() || end != descr.data() + descr.size() || size == 0) {
    refuse(fmt::format("has the element type '{}', which ONNX lacks", descr));
  }
  array.item_size = std::size_t{size} * (array.kind == 'U' ? 4 : 1);
}

std::size_t byte_count(const Array& array) {
  if (std::ranges::count(array.shape, 0) > 0) return 0;
  std::size_t bytes = array.item_size;
  for (const std::int64_t size : array.shape) {
    const auto factor = static_cast<std::size_t>(size);
    if (bytes > std::numeric_limits<std::size_t>::max() / factor) refuse("declares an impossibly large shape");
    bytes *= factor;
  }
  return bytes;
}

void swap_bytes(Array& array) {
  const std::size_t word = array.kind == 'U' ? 4 : array.kind == 'c' ? array.item_size / 2 : array.item_size;
  if (array.kind == 'S' || word < 2) return;
  for (std::size_t at = 0; at + word <= array.data.size(); at += word) {
    std::reverse(array.data.data() + at, array.data.data() + at + word);
  }
}

void to_row_major(Array& array) {
  std::string rows;
  rows.reserve(array.data.size());
  std::vector<std::int64_t> index(array.shape.size());
  while (rows.size() < array.data.size()) {
    std::int64_t source = 0;
    for (std::size_t axis = index.size(); axis-- > 0;) source = source * array.shape[axis] + index[axis];
    rows.append(array.data, static_cast<std::size_t>(source) * array.item_size, array.item_size);
    for (std::size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < array.shape[axis]) break;
      index[axis] = 0;
    }
  }
  array.data = std::move(rows);
}

}  // namespace

Array parse_npy(std::string_view file) {
  const Header header(take_header(file));
  Array array{.shape = header.shape};
  read_type(header.descr, array);
  const std::size_t bytes = byte_count(array);
  if (bytes > file.size()) refuse(fmt::format("is cut short: it has {} of {} bytes of data", file.size(), bytes));
  array.data = file.substr(0, bytes);
  if (header.descr.starts_with('>')) swap_bytes(array);
  if (header.fortran_order) to_row_major(array);
  return array;
}

std::string format_npy(const Array& array) {
  std::string shape;
  for (const std::int64_t size : array.shape) shape += fmt::format("{},", size);
  const bool has_byte_order = array.item_size > 1 && array.kind != 'V' && array.kind != 'S';
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}", has_byte_order ? '<' : '|',
                  array.kind, array.item_size / (array.kind == 'U' ? 4 : 1), shape);
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';  // the data starts at a multiple of 64
  const std::string lengths{'\1', '\0', static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + lengths + header + array.data;
}

}  // namespace cli
