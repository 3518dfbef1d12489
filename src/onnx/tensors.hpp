#pragma once

#include <functional>
#include <string_view>

#include "model/fields.hpp"
#include "onnx/proto.hpp"

namespace iw::onnx {

/// `weight_file` gives the bytes at a location that the model names.
Tensor read_tensor(std::string_view message, const std::function<std::string_view(std::string_view)>& weight_file);

/// A ValueInfoProto.
Declaration read_declaration(std::string_view message);

// Repeated fields, packed or not.
void append_integers(const model::Field& field, std::vector<std::int64_t>& to);
void append_reals(const model::Field& field, std::vector<float>& to);

}  // namespace iw::onnx
