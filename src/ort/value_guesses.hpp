#pragma once

#include <string>
#include <unordered_map>

#include "onnx/proto.hpp"

// What the values of a model's main graph probably are, where the engine cannot import all of it. A wrong element type
// makes ONNX Runtime refuse the rewritten model, and a wrong shape costs a region one more compilation.
namespace iw::ort {

/// By name. A type of 0 is unknown.
using Values = std::unordered_map<std::string, onnx::Declaration>;

/// Has every value, with shapes for the inputs and weights alone. `declared` is what the file says.
Values guess_types(const onnx::Model& model, const Values& declared);

/// Gives the node's outputs shapes from those of its inputs. Of the file's word, only ranks count.
void guess_shapes(const onnx::Node& node, const Values& declared, Values& values);

/// Gives it that rank, with every size open.
void open_to_rank(onnx::Declaration& value, std::size_t rank);

}  // namespace iw::ort
