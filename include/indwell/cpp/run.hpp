// The arguments and the result of a run.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "indwell/c/run.h"
#include "indwell/cpp/state.hpp"
#include "indwell/cpp/tensor.hpp"
#include "indwell/cpp/value.hpp"

namespace indwell {

/// `{"x", values}`, `{"x", values, {1, 3}}` or `{"x", tensor}`. An empty name means the model's input at that position.
struct Input {
  Input(std::string input_name, Tensor values) noexcept : name(std::move(input_name)), tensor(std::move(values)) {}
  template <typename Values>
  Input(std::string input_name, const Values& values, Dimensions shape)
      : Input(std::move(input_name), Tensor(values, shape)) {}
  Input(std::string input_name, Value given) noexcept : name(std::move(input_name)), value(std::move(given)) {}

  std::string name;
  Tensor tensor;
  Value value;
};

/// `"y"` goes to a pooled buffer, `{"y", memory}` to any memory that is large enough, and `{"y", memory, {1, 10}}` to
/// a tensor of just that shape.
struct Output {
  Output(const char* output_name) : name(output_name) {}
  Output(std::string output_name) noexcept : name(std::move(output_name)) {}
  Output(std::string output_name, Tensor target)
      : name(std::move(output_name)),
        place(target.has_shape() ? INDWELL_PLACE_TENSOR : INDWELL_PLACE_BUFFER),
        tensor(std::move(target)) {
    if (!tensor.writable()) {
      throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "output '" + name + "' was given constant or temporary memory");
    }
  }
  template <typename Values>
  Output(std::string output_name, Values&& target, Dimensions shape)
      : Output(std::move(output_name), Tensor(std::forward<Values>(target), shape)) {}

  std::string name;
  indwell_place place = INDWELL_PLACE_POOLED;
  Tensor tensor;
};

struct RunOptions {
  /// Trim the device once the run is done.
  bool trim = false;
  /// Supplies some inputs, and is advanced by the run.
  State state{};
};

enum class Path : std::int32_t {
  kPlain = INDWELL_PATH_PLAIN,
  kReplay = INDWELL_PATH_REPLAY,
  kReplayViaSlots = INDWELL_PATH_REPLAY_VIA_SLOTS
};

inline const char* name_of(Path path) noexcept {
  if (path == Path::kPlain) return "plain";
  return path == Path::kReplay ? "replay" : "replay via slots";
}

struct Report {
  Path path = Path::kPlain;
  bool captured = false;
  bool waited = false;
  std::uint64_t bytes_uploaded = 0;
  std::uint64_t bytes_downloaded = 0;
  std::uint64_t bytes_copied = 0;
  std::string path_reason;
  std::string wait_reason;

  [[nodiscard]] bool replayed() const noexcept { return path != Path::kPlain; }
};

struct Result {
  struct Named {
    std::string name;
    Tensor tensor;
    /// Set in place of `tensor` for an output that is not a numeric tensor.
    Value value;
  };

  /// In the order asked for, each with its true shape.
  std::vector<Named> outputs;
  Report report;

  const Tensor& operator[](std::size_t index) const { return outputs.at(index).tensor; }
  const Tensor& operator[](std::string_view name) const { return find(name).tensor; }
  [[nodiscard]] const Value& value(std::string_view name) const { return find(name).value; }

 private:
  [[nodiscard]] const Named& find(std::string_view name) const {
    std::string known;
    for (const Named& output : outputs) {
      if (output.name == name) return output;
      known += (known.empty() ? "'" : ", '") + output.name + "'";
    }
    throw Error(INDWELL_ERROR_UNKNOWN_NAME, "the run has no output '" + std::string(name) + "'. It has " + known);
  }
};

namespace detail {

/// A run in the C interface's form. It points into the lists that it was made from.
class NativeRun {
 public:
  NativeRun(const Stream& stream, List<Input> inputs, List<Output> outputs, std::size_t unnamed_outputs)
      : inputs_(inputs.size()), outputs_(outputs.empty() ? unnamed_outputs : outputs.size()) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs_[i].name = null_if_empty(inputs[i].name);
      inputs_[i].tensor = inputs[i].tensor.native();
      inputs_[i].value = inputs[i].value.handle();
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs_[i].name = null_if_empty(outputs[i].name);
      outputs_[i].place = outputs[i].place;
      outputs_[i].tensor = outputs[i].tensor.native();
    }
    run.struct_size = sizeof run;
    run.stream = stream.handle();
    run.inputs = inputs_.data();
    run.input_count = inputs_.size();
    run.input_stride = sizeof(indwell_input);
    run.outputs = outputs_.data();
    run.output_count = outputs_.size();
    run.output_stride = sizeof(indwell_output);
  }
  NativeRun(const NativeRun&) = delete;
  NativeRun& operator=(const NativeRun&) = delete;
  ~NativeRun() {
    for (const indwell_output& output : outputs_) {
      if (output.place == INDWELL_PLACE_POOLED) indwell_buffer_release(output.tensor.buffer);
      indwell_value_release(output.value);
    }
  }

  indwell_run run{};

 private:
  std::vector<indwell_input> inputs_;
  std::vector<indwell_output> outputs_;
};

inline Report to_report(const indwell_report& native) {
  return {static_cast<Path>(native.path), native.captured != 0, native.waited != 0, native.bytes_uploaded,
          native.bytes_downloaded,        native.bytes_copied,  native.path_reason, native.wait_reason};
}

}  // namespace detail
}  // namespace indwell
