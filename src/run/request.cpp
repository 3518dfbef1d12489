#include "run/request.hpp"

#include <algorithm>
#include <utility>

#include "core/element_type.hpp"

namespace iw {
namespace {

std::string describe(const Port& port) {
  if (port.kind != INDWELL_VALUE_TENSOR) return describe_kind(port.kind, port.type);
  return format("{} {}", type_name(port.type), port.ranked ? to_text(port.shape) : "of any rank");
}

std::size_t find(const std::vector<Port>& ports, const char* name, std::size_t position, const char* noun) {
  if (name == nullptr && position < ports.size()) return position;
  for (std::size_t i = 0; name != nullptr && i < ports.size(); ++i) {
    if (ports[i].name == name) return i;
  }
  std::string known;
  for (const Port& port : ports) known += format("{}'{}'", known.empty() ? "" : ", ", port.name);
  fail(INDWELL_ERROR_UNKNOWN_NAME, "the model has no {} {}. Its {}s are: {}", noun,
       name != nullptr ? format("'{}'", name) : format("at position {}", position), noun,
       known.empty() ? "none" : known);
}

void check_type(const Port& port, indwell_type given, const char* noun) {
  if (given == port.type) return;
  fail(INDWELL_ERROR_TYPE_MISMATCH, "{} '{}' was given as {}, and the model's is {}. Convert {} to {}", noun, port.name,
       type_name(given), describe(port), type_name(given), type_name(port.type));
}

/// The declared shape, with its open dimension worked out from the number of bytes.
Shape infer_shape(const Port& port, std::uint64_t size) {
  std::vector<std::int64_t> dimensions = port.shape;
  if (!port.ranked || std::ranges::count(dimensions, -1) > 1) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "input '{}' is {}, so its size does not tell its shape. Give the shape",
         port.name, describe(port));
  }
  if (const auto open = std::ranges::find(dimensions, -1); open != dimensions.end()) {
    *open = 1;
    const std::uint64_t per_step = byte_size(INDWELL_TYPE_UINT8, dimensions) * type_bits(port.type);
    *open = per_step == 0 ? 0 : static_cast<std::int64_t>(std::min(size, std::uint64_t{1} << 59) * 8 / per_step);
  }
  if (byte_size(port.type, dimensions) != size) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "input '{}' is {}, which {} elements do not make", port.name, describe(port),
         size * 8 / type_bits(port.type));
  }
  return Shape(dimensions);
}

void check_shape(const Port& port, const Shape& shape) {
  const auto agree = [](std::int64_t declared, std::int64_t given) { return declared == -1 || declared == given; };
  if (!port.ranked || std::ranges::equal(port.shape, shape.dimensions(), agree)) return;
  fail(INDWELL_ERROR_SHAPE_MISMATCH, "input '{}' was given shape {}{}, and the model's is {}", port.name,
       to_text(shape.dimensions()), shape.rank() != port.shape.size() ? format(" of rank {}", shape.rank()) : "",
       to_text(port.shape));
}

}  // namespace

std::size_t Request::find_input(const char* name, std::size_t position) const {
  return find(input_ports_, name, position, "input");
}

std::size_t Request::find_output(const char* name, std::size_t position) const {
  return find(output_ports_, name, position, "output");
}

void Request::add_input(std::size_t port, Tensor tensor, bool blank) {
  const Port& declared = input_ports_[port];
  if (inputs[port].given) fail(INDWELL_ERROR_DUPLICATE_NAME, "input '{}' is given twice", declared.name);
  if (declared.takes_value()) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "input '{}' is {}. Give it as a value", declared.name,
         describe_kind(declared.kind, declared.type));
  }
  // Bytes with neither type nor shape are taken as the model's.
  if (tensor.type != INDWELL_TYPE_UNDEFINED) check_type(declared, tensor.type, "input");
  const Shape shape = tensor.shape ? *tensor.shape : infer_shape(declared, tensor.memory.size);
  check_shape(declared, shape);
  inputs[port] = {std::move(tensor.memory), shape, true, blank};
}

void Request::add_value(std::size_t port, ValuePtr value) {
  const Port& declared = input_ports_[port];
  if (inputs[port].given) fail(INDWELL_ERROR_DUPLICATE_NAME, "input '{}' is given twice", declared.name);
  check_accepts(declared, *value);
  if (declared.kind == INDWELL_VALUE_TENSOR) check_shape(declared, value->shape);
  inputs[port] = {.given = true, .value = std::move(value)};
}

void Request::fill_absent_inputs() {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].given && input_ports_[i].kind == INDWELL_VALUE_OPTIONAL) add_value(i, Value::none());
  }
}

void Request::add_output(std::size_t port, indwell_place place, Tensor tensor) {
  const Port& declared = output_ports_[port];
  if (std::ranges::find(outputs, port, &BoundOutput::port) != outputs.end()) {
    fail(INDWELL_ERROR_DUPLICATE_NAME, "output '{}' is named twice. Ask for it once, and copy it", declared.name);
  }
  if (declared.takes_value() && place != INDWELL_PLACE_POOLED) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "output '{}' is {}, which comes back as a value. Give it no memory",
         declared.name, describe_kind(declared.kind, declared.type));
  }
  if (place == INDWELL_PLACE_TENSOR && !tensor.shape) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "output '{}' is placed in a tensor with no shape. Give one, or place it in a buffer", declared.name);
  }
  if (tensor.type != INDWELL_TYPE_UNDEFINED) check_type(declared, tensor.type, "output");
  outputs.push_back({port, place, std::move(tensor.memory), tensor.shape.value_or(Shape())});
}

void Request::check_complete() const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].given)
      fail(INDWELL_ERROR_MISSING_INPUT, "input '{}' is missing. It is {}", input_ports_[i].name,
           describe(input_ports_[i]));
  }
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    const auto refuse = [&](const char* noun, const Port& other) {
      fail(INDWELL_ERROR_OVERLAP, "output '{}' overlaps {} '{}'. Give each output memory of its own",
           output_ports_[output->port].name, noun, other.name);
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].blank && output->memory.overlaps(inputs[i].memory)) refuse("input", input_ports_[i]);
    }
    for (auto other = outputs.begin(); other != output; ++other) {
      if (output->memory.overlaps(other->memory)) refuse("output", output_ports_[other->port]);
    }
  }
}

std::uint64_t Request::check_fit(const BoundOutput& output, const Shape& shape) const {
  const Port& port = output_ports_[output.port];
  const std::uint64_t size = byte_size(port.type, shape.dimensions());
  if (output.place == INDWELL_PLACE_TENSOR && !(output.shape == shape)) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "output '{}' has shape {}, and its tensor has {}. Give that shape, or none",
         port.name, to_text(shape.dimensions()), to_text(output.shape.dimensions()));
  }
  if (output.place == INDWELL_PLACE_BUFFER && size > output.memory.size) {
    throw Error(INDWELL_ERROR_BUFFER_TOO_SMALL,
                format("output '{}' is {} {} and needs {} bytes, but its buffer has {}. Give a larger one, or none",
                       port.name, type_name(port.type), to_text(shape.dimensions()), size, output.memory.size),
                size, output.memory.size);
  }
  return size;
}

}  // namespace iw
