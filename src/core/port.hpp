#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "indwell/c/tensor.h"

namespace iw {

/// An input or output as the model declares it.
struct Port {
  std::string name;
  indwell_value_kind kind = INDWELL_VALUE_TENSOR;
  indwell_type type = INDWELL_TYPE_UNDEFINED;
  bool ranked = true;
  std::vector<std::int64_t> shape;  // -1 for an open dimension
  std::vector<std::string> dimension_names;
  std::vector<const char*> dimension_name_pointers;
  /// On a GPU: ONNX Runtime reads this input, or makes this output, on the CPU.
  bool on_host = false;
  /// An input that no node reads.
  bool unread = false;
  /// An output that is this input itself.
  std::optional<std::size_t> wired_to;

  /// Whether it takes or gives a `Value`, and not a tensor in memory.
  [[nodiscard]] bool takes_value() const noexcept {
    return kind != INDWELL_VALUE_TENSOR || type == INDWELL_TYPE_STRING;
  }
};

}  // namespace iw
