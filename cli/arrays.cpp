#include "arrays.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "text.hpp"

namespace cli {
namespace {

using indwell::Type;

/// NumPy's letter for a type. Those that it lacks are raw bytes, as ml_dtypes saves them.
char kind_of(Type type) {
  const std::string_view name = name_of(type);
  if (type == Type::kString) return 'U';
  if (type == Type::kBool) return 'b';
  if (bits_of(type) < 8 || name.starts_with("float8") || type == Type::kBfloat16) return 'V';
  return name[0];
}

std::size_t item_size_of(Type type) {
  return (bits_of(type) + 7) / 8;
}

std::string type_text(const Array& array) {
  const std::size_t bits = array.item_size * 8;
  switch (array.kind) {
    case 'b':
      return "bool";
    case 'i':
      return fmt::format("int{}", bits);
    case 'u':
      return fmt::format("uint{}", bits);
    case 'f':
      return fmt::format("float{}", bits);
    case 'c':
      return fmt::format("complex{}", bits);
    case 'V':
      return fmt::format("raw {}-byte elements", array.item_size);
    default:
      return "strings";
  }
}

std::string conversion_to(Type type) {
  std::string name = name_of(type);
  if (type == Type::kString) return "str";
  if (kind_of(type) != 'V') return fmt::format("'{}'", name);
  if (type == Type::kFloat4E2m1) name += "fn";
  if (type == Type::kFloat8E8m0) name += "fnu";
  return "ml_dtypes." + name;
}

/// NumPy gives each element under 8 bits a byte of its own; ONNX packs them.
std::string pack(const std::string& elements, unsigned bits) {
  std::string packed((elements.size() * bits + 7) / 8, '\0');
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const unsigned element = static_cast<unsigned char>(elements[i]) & ((1U << bits) - 1);
    packed[i * bits / 8] =
        static_cast<char>(static_cast<unsigned char>(packed[i * bits / 8]) | element << i * bits % 8);
  }
  return packed;
}

std::string unpack(const std::string& packed, std::size_t count, unsigned bits) {
  std::string elements(count, '\0');
  for (std::size_t i = 0; i < count; ++i) {
    elements[i] =
        static_cast<char>(static_cast<unsigned char>(packed[i * bits / 8]) >> i * bits % 8 & ((1U << bits) - 1));
  }
  return elements;
}

Array read_array(const std::string& file) {
  try {
    std::error_code ignored;
    if (is_directory(to_path(file), ignored)) throw std::runtime_error("is a folder");
    std::ifstream stream(to_path(file), std::ios::binary);
    if (!stream) throw std::runtime_error(fmt::format("cannot be read: {}", std::strerror(errno)));
    std::string bytes;  // in pieces, since a pipe has no size
    for (std::array<char, 1 << 16> piece{}; stream.read(piece.data(), piece.size()).gcount() > 0;) {
      bytes.append(piece.data(), static_cast<std::size_t>(stream.gcount()));
    }
    return parse_npy(bytes);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("'{}' {}", file, error.what()));
  }
}

/// NumPy pads each string with zeros, and keeps text as UTF-32.
std::vector<std::string> to_strings(const Array& array) {
  std::vector<std::string> texts;
  for (std::size_t at = 0; at < array.data.size(); at += array.item_size) {
    std::string& text = texts.emplace_back(array.data, at, array.item_size);
    if (array.kind == 'U') {
      std::u32string wide(array.item_size / 4, U'\0');
      std::memcpy(wide.data(), text.data(), text.size());
      text = to_utf8(wide);
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return texts;
}

indwell::Input load_input(const indwell::Device& device, const indwell::Port& port, const std::string& file) {
  if (port.kind == indwell::ValueKind::kSequence || port.kind == indwell::ValueKind::kMap) {
    throw std::runtime_error(
        fmt::format("input '{}' is a sequence or a map, which a .npy file cannot hold", port.name));
  }
  Array array = read_array(file);
  if (port.type == Type::kString && (array.kind == 'U' || array.kind == 'S')) {
    return {port.name, indwell::Value::strings(to_strings(array), array.shape)};
  }
  const bool same_kind = array.kind == kind_of(port.type) || (array.kind == 'f' && port.type == Type::kFloat8E5m2);
  if (!same_kind || array.item_size != item_size_of(port.type)) {
    throw std::runtime_error(fmt::format("input '{}' takes {}, but '{}' holds {}. Convert it: array.astype({})",
                                         port.name, name_of(port.type), file, type_text(array),
                                         conversion_to(port.type)));
  }
  if (bits_of(port.type) < 8) array.data = pack(array.data, bits_of(port.type));
  if (port.kind == indwell::ValueKind::kOptional) {
    return {port.name, indwell::Value::tensor(port.type, array.shape, std::as_bytes(std::span(array.data)))};
  }
  const auto buffer =
      device.allocate<char>(array.data.size(), port.on_host ? indwell::Memory::kHost : indwell::Memory::kDevice);
  buffer.write(array.data);
  return {port.name, indwell::Tensor(buffer, port.type, array.shape)};
}

template <typename T>
std::string first_elements(const std::string& data) {
  constexpr std::size_t kShown = 6;
  std::string text;
  for (std::size_t i = 0; i < data.size() / sizeof(T); ++i) {
    if (i == kShown) return text + " ...";
    T value{};
    std::memcpy(&value, &data[i * sizeof(T)], sizeof(T));
    if constexpr (std::is_floating_point_v<T>) {
      text += fmt::format(" {:.6g}", value);
    } else {
      text += fmt::format(" {}", value);
    }
  }
  return text;
}

}  // namespace

const indwell::Port& port_named(const std::vector<indwell::Port>& ports, std::string_view name) {
  std::string known;
  for (const auto& port : ports) {
    if (port.name == name) return port;
    known += fmt::format("{}'{}'", known.empty() ? "" : ", ", port.name);
  }
  throw std::runtime_error(fmt::format("the model has no input '{}'. It has {}", name, known.empty() ? "none" : known));
}

std::vector<indwell::Input> load_inputs(const indwell::Device& device, const std::vector<indwell::Port>& ports,
                                        const std::vector<std::string>& arguments) {
  std::vector<indwell::Input> inputs;
  for (const std::string& argument : arguments) {
    std::size_t split = argument.find('=');
    if (split == std::string::npos) {
      if (ports.size() != 1)
        throw std::invalid_argument(fmt::format("--input takes NAME=FILE.npy, not '{}'", argument));
      inputs.push_back(load_input(device, ports[0], argument));
      continue;
    }
    for (const auto& port : ports) {  // names and paths may both hold '='
      if (argument.starts_with(port.name + "=")) split = std::max(split, port.name.size());
    }
    inputs.push_back(load_input(device, port_named(ports, argument.substr(0, split)), argument.substr(split + 1)));
  }
  return inputs;
}

Array to_array(const indwell::Tensor& tensor) {
  Array array{kind_of(tensor.type()), item_size_of(tensor.type()), tensor.shape(),
              std::string(tensor.size_bytes(), '\0')};
  tensor.buffer().as<char>().read_into({}, array.data);
  if (bits_of(tensor.type()) < 8) array.data = unpack(array.data, tensor.size(), bits_of(tensor.type()));
  return array;
}

Array to_array(const indwell::Value& value) {
  if (value.type() != Type::kString) {
    const auto bytes = value.bytes();
    return {kind_of(value.type()),
            item_size_of(value.type()),
            value.shape(),
            {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
  }
  std::vector<std::u32string> texts;
  std::size_t longest = 1;
  for (const std::string& text : value.read_strings())
    longest = std::max(longest, texts.emplace_back(to_utf32(text)).size());
  Array array{'U', longest * 4, value.shape()};
  for (std::u32string& text : texts) {
    text.resize(longest);
    array.data.append(reinterpret_cast<const char*>(text.data()), array.item_size);
  }
  return array;
}

void save(std::string_view bytes, const std::filesystem::path& path) {
  // A failed write must not cost the user an earlier result.
  std::filesystem::path unfinished = path;
  unfinished += ".part";
  std::ofstream stream(unfinished, std::ios::binary);
  stream << bytes;
  stream.close();
  std::error_code error(stream ? 0 : errno, std::generic_category());
  if (stream) rename(unfinished, path, error);
  if (stream && !error) return;
  const std::string reason = error.message();
  remove(unfinished, error);
  throw std::runtime_error(fmt::format("cannot write '{}': {}", from_path(path), reason));
}

std::string preview(const Array& array) {
  if (array.kind == 'U') {
    const auto texts = to_strings(array);
    return texts.empty() ? "" : fmt::format(" '{}'{}", printable(texts[0]), texts.size() > 1 ? " ..." : "");
  }
  const std::string type = type_text(array);
  if (type == "float32") return first_elements<float>(array.data);
  if (type == "float64") return first_elements<double>(array.data);
  if (type == "int64") return first_elements<std::int64_t>(array.data);
  if (type == "int32") return first_elements<std::int32_t>(array.data);
  if (type == "int8") return first_elements<std::int8_t>(array.data);
  if (type == "uint8" || type == "bool") return first_elements<std::uint8_t>(array.data);
  return "";
}

}  // namespace cli
