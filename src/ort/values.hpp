#pragma once

#include "core/value.hpp"
#include "ort/environment.hpp"

// Between our values and ONNX Runtime's.
namespace iw::ort {

/// Sets the kind and the element type of a sequence, map or optional port. Leaves any other as it is.
void read_container_type(const OrtTypeInfo& type, Port& port);

/// It points into `value`. Null for an absent one. `type` is the port's, which an empty sequence cannot tell.
Owned<OrtValue> to_native(const Value& value, indwell_type type);

/// A copy of an output that is in host memory, and whose work is done.
ValuePtr from_native(OrtValue* value);

}  // namespace iw::ort
