// Outputs that feed inputs of the next run.
#pragma once

#include <string>

#include "indwell/c/state.h"
#include "indwell/cpp/tensor.hpp"

namespace indwell {

struct Feedback {
  std::string output;
  std::string input;
  /// Left empty: zeros of the input's declared shape. `Tensor::blank`: zeros of that shape.
  Tensor initial{};
};

/// Made by `Session::create_state`, and named in a run's options.
class State : public detail::Handle<indwell_state, indwell_state_retain, indwell_state_release> {
 public:
  using Handle::Handle;

  /// The next run starts from the initial values.
  void reset() const noexcept { indwell_state_reset(handle()); }
};

}  // namespace indwell
