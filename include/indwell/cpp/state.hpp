// Outputs that feed inputs of the next run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "indwell/c/state.h"
#include "indwell/cpp/stream.hpp"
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

  // With no stream, these block. With no `inputs`, the last two change all of them.
  /// A copy, on the device, of what the next run would give that input.
  [[nodiscard]] Tensor read(const std::string& input, const Stream& stream = {}) const {
    indwell_tensor native{};
    check(indwell_state_read(handle(), stream.handle(), input.c_str(), &native));
    const Buffer<> owner(native.buffer);
    return Tensor::from_native(native);
  }
  /// One that goes on from the same values, on its own.
  [[nodiscard]] State copy(const Stream& stream = {}) const {
    return State(detail::make<indwell_state>(indwell_state_copy, handle(), stream.handle()));
  }
  void truncate(int axis, std::int64_t length, const std::vector<std::string>& inputs = {},
                const Stream& stream = {}) const {
    check(indwell_state_truncate(handle(), stream.handle(), pointers_to(inputs).data(), inputs.size(), axis, length));
  }
  void reorder(int axis, const std::vector<std::int64_t>& indices, const std::vector<std::string>& inputs = {},
               const Stream& stream = {}) const {
    check(indwell_state_reorder(handle(), stream.handle(), pointers_to(inputs).data(), inputs.size(), axis,
                                indices.data(), indices.size()));
  }

 private:
  static std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
    std::vector<const char*> pointers;
    pointers.reserve(names.size());
    for (const std::string& name : names) pointers.push_back(name.c_str());
    return pointers;
  }
};

}  // namespace indwell
