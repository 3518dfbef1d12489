#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/model_info.hpp"
#include "device/tensor.hpp"
#include "indwell/c/run.h"

namespace iw {

struct BoundInput {
  Buffer memory;
  Shape shape;
  bool given = false;
  /// For a warm-up: `memory` has a size and no data.
  bool blank = false;
  ValuePtr value{};
  Room room{};
};

struct BoundOutput {
  std::size_t port = 0;
  indwell_place place = INDWELL_PLACE_POOLED;
  /// The caller's memory. For a pooled output, the buffer that the run made; one that is here beforehand is reused if
  /// it has just the size.
  Buffer memory;
  /// The true shape after a run. Before it, what a TENSOR is said to have.
  Shape shape;
  /// After a run, for a port that gives one.
  ValuePtr value{};
};

/// A run's arguments, checked against the model as they are added.
class Request {
 public:
  Request(const std::vector<Port>& input_ports, const std::vector<Port>& output_ports)
      : inputs(input_ports.size()), input_ports_(input_ports), output_ports_(output_ports) {}

  /// A null name means the port at that position.
  [[nodiscard]] std::size_t find_input(const char* name, std::size_t position) const;
  [[nodiscard]] std::size_t find_output(const char* name, std::size_t position) const;
  void add_input(std::size_t port, Tensor tensor, bool blank);
  void add_value(std::size_t port, ValuePtr value);
  /// An optional input that was left out is absent.
  void fill_absent_inputs();
  void add_output(std::size_t port, indwell_place place, Tensor tensor);
  /// Checks that no input is missing and that no output overlaps anything.
  void check_complete() const;

  /// Checks that the output's place can take that shape, and returns its size in bytes.
  [[nodiscard]] std::uint64_t check_fit(const BoundOutput& output, const Shape& shape) const;

  /// Each output's result, from a run that fetched all but the wired ones. Those get null.
  template <typename Result>
  [[nodiscard]] std::vector<const Result*> by_output(const std::vector<Result>& fetched) const {
    std::vector<const Result*> results;
    results.reserve(outputs.size());
    const Result* next = fetched.data();
    for (const BoundOutput& output : outputs) results.push_back(output_ports_[output.port].wired_to ? nullptr : next++);
    return results;
  }

  std::vector<BoundInput> inputs;    // in the model's order
  std::vector<BoundOutput> outputs;  // in the caller's
  /// Write no output, and capture now.
  bool warm_up = false;
  /// See `Session::repeat`. Empty if the arguments have none.
  std::string_view fingerprint;
  /// After a run: the bytes that its intermediates took.
  std::uint64_t scratch = 0;

 private:
  const std::vector<Port>& input_ports_;
  const std::vector<Port>& output_ports_;
};

/// What a run did. The reasons live as long as the session.
struct Outcome {
  indwell_path path = INDWELL_PATH_PLAIN;
  bool captured = false;
  const char* reason = "";
};

}  // namespace iw
