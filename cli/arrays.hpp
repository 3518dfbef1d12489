// Between .npy arrays and a model's tensors.
#pragma once

#include <indwell/indwell.hpp>
#include <string>

#include "npy.hpp"

namespace cli {

/// Reads `NAME=FILE` arguments into buffers of the device. A model with one input takes a bare `FILE` too.
std::vector<indwell::Input> load_inputs(const indwell::Device& device, const std::vector<indwell::Port>& ports,
                                        const std::vector<std::string>& arguments);

/// Throws if the model has no such input.
const indwell::Port& port_named(const std::vector<indwell::Port>& ports, std::string_view name);

Array to_array(const indwell::Tensor& tensor);
/// The value must be a tensor.
Array to_array(const indwell::Value& value);
/// Replaces the file only once all is written.
void save(std::string_view bytes, const std::filesystem::path& path);

/// The first few elements, or "" for a type with no plain C++ form.
std::string preview(const Array& array);

}  // namespace cli
