#include "input_sets.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <random>

#include "arrays.hpp"

namespace cli {
namespace {

using SizesByDimension = std::map<std::string, std::int64_t>;

/// Floats are random. Integers are zero, the one value that is a valid index into anything.
indwell::Tensor make_tensor(const indwell::Device& device, const indwell::Port& port, const indwell::Shape& shape) {
  double size = bits_of(port.type) / 8.0;
  for (const std::int64_t dimension : shape) size *= static_cast<double>(dimension);
  if (size > static_cast<double>(device.info().total_memory)) {
    throw std::runtime_error(
        fmt::format("input '{}' at {} is larger than the device's memory", port.name, shape_text(shape)));
  }
  std::vector<std::byte> bytes(indwell::Tensor::blank(port.type, shape).size_bytes());
  std::minstd_rand random;
  const auto fill = [&](auto make) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(make())) {
      const auto value = make();
      std::memcpy(&bytes[at], &value, sizeof value);
    }
  };
  if (port.type == indwell::Type::kFloat32) fill([&] { return static_cast<float>(random()) * 0x1p-31F; });
  if (port.type == indwell::Type::kFloat64) fill([&] { return static_cast<double>(random()) * 0x1p-31; });
  if (port.type == indwell::Type::kFloat16) fill([&] { return static_cast<std::uint16_t>(0x3000 + random() % 0xc00); });
  if (port.type == indwell::Type::kBfloat16)
    fill([&] { return static_cast<std::uint16_t>(0x3e00 + random() % 0x180); });
  const auto buffer = device.allocate(bytes.size(), port.on_host ? indwell::Memory::kHost : indwell::Memory::kDevice);
  buffer.write(bytes);
  return {buffer, port.type, shape};
}

/// Where inputs disagree the first stands, and the model says whether that matters.
void note_sizes(const indwell::Port& port, const indwell::Shape& shape, SizesByDimension& sizes) {
  if (shape.size() != port.shape.size()) return;  // the run says what is wrong with it
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!port.dimension_names[axis].empty()) sizes.emplace(port.dimension_names[axis], shape[axis]);
  }
}

indwell::Shape implied_shape(const indwell::Port& port, const SizesByDimension& sizes, bool say_guesses) {
  indwell::Shape shape = port.shape;
  bool guessed = !port.has_shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    const auto known = sizes.find(port.dimension_names[axis]);
    guessed = guessed || known == sizes.end();
    shape[axis] = known != sizes.end() ? known->second : 1;
  }
  if (guessed && say_guesses) {
    fmt::print(stderr, "indwell: the shape of '{0}' is open; using {1}. Choose another with --shape {0}=...\n",
               printable(port.name), shape_text(shape));
  }
  return shape;
}

}  // namespace

ShapesByName parse_shapes(const std::vector<std::string>& arguments) {
  ShapesByName shapes;
  for (const std::string& argument : arguments) {
    const std::invalid_argument wrong(fmt::format("--shape takes NAME=1x3x224x224, not '{}'", argument));
    const std::size_t split = argument.rfind('=');
    if (split == std::string::npos) throw std::invalid_argument(wrong);
    indwell::Shape& shape = shapes[argument.substr(0, split)].emplace_back();
    const char* const end = argument.data() + argument.size();
    for (const char* at = argument.data() + split; at != end;) {
      const auto [next, error] = std::from_chars(at + 1, end, shape.emplace_back());
      const bool ends_well = next == end || *next == 'x' || *next == 'X' || *next == ',';
      if (error != std::errc() || shape.back() < 0 || !ends_well) throw std::invalid_argument(wrong);
      at = next;
    }
  }
  return shapes;
}

ShapesByName parse_single_shapes(const std::vector<std::string>& arguments, const char* command) {
  ShapesByName shapes = parse_shapes(arguments);
  for (const auto& [name, list] : shapes) {
    if (list.size() > 1) throw std::invalid_argument(fmt::format("{} takes one --shape for '{}'", command, name));
  }
  return shapes;
}

std::vector<std::vector<indwell::Input>> make_input_sets(const Opened& model, const ShapesByName& shapes,
                                                         const Options& options) {
  const auto ports = model.session.inputs();
  const auto given = load_inputs(model.device, ports, options.inputs);
  const auto is_given = [&](const std::string& name) {
    return std::ranges::count(given, name, &indwell::Input::name) > 0;
  };
  std::size_t count = 1;
  for (const auto& [name, list] : shapes) {
    if (is_given(port_named(ports, name).name)) {
      throw std::invalid_argument(fmt::format("'{}' has both --input and --shape", name));
    }
    count = std::max(count, list.size());
  }

  std::vector sets(count, given);
  for (std::size_t i = 0; i < count; ++i) {
    SizesByDimension sizes;
    for (const auto& input : given)
      note_sizes(port_named(ports, input.name), input.value ? input.value.shape() : input.tensor.shape(), sizes);
    for (const auto& [name, list] : shapes) note_sizes(port_named(ports, name), list[i % list.size()], sizes);

    for (const auto& port : ports) {
      if (is_given(port.name)) continue;
      if (port.kind != indwell::ValueKind::kTensor || port.type == indwell::Type::kString) {
        throw std::runtime_error(
            fmt::format("input '{}' is no numeric tensor, so it cannot be made up. Give it with --input", port.name));
      }
      const auto listed = shapes.find(port.name);
      const indwell::Shape shape = listed != shapes.end() ? listed->second[i % listed->second.size()]
                                                          : implied_shape(port, sizes, /*say_guesses=*/i == 0);
      sets[i].emplace_back(port.name, make_tensor(model.device, port, shape));
    }
  }
  return sets;
}

}  // namespace cli
