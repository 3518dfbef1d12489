#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "run/session.hpp"

namespace iw {

/// Values that pass from each run to the next. Each has two buffers, read and written in turn, so a model whose state
/// keeps its size replays two graphs and copies nothing. A cache that the engine can add to where it lies has one, with
/// room to grow.
class State {
 public:
  explicit State(std::shared_ptr<Session> session) noexcept : session_(std::move(session)) {}

  /// Only before the first run. `initial` is zeros if `zeros` is set, and then need not have a type or a shape.
  void add(Operation& operation, const char* output, const char* input, Tensor initial, bool zeros);
  void reset() noexcept { restart_ = true; }

  /// Completes the request with the state's inputs and outputs, and runs it.
  Outcome run(Session& session, Operation& operation, Request& request);
  /// The same for Session::profile. The state does not advance.
  std::string profile(Session& session, Operation& operation, Request& request);

  /// Neighbouring places along an axis.
  struct Span {
    std::int64_t first;
    std::int64_t count;
  };

  [[nodiscard]] const DevicePtr& device() const noexcept { return session_->device(); }
  /// A copy.
  Tensor read(Operation& operation, const char* input);
  std::shared_ptr<State> copy(Operation& operation);
  /// Keeps those places of the inputs, or of all if none is named.
  void select(Operation& operation, std::span<const char* const> inputs, int axis, std::span<const Span> spans);

 private:
  struct Value {
    std::size_t output = 0;
    std::size_t input = 0;
    Buffer initial;
    Shape initial_shape;
    Buffer current;
    Shape shape;
    Buffer spare;
    Room room{};  // of `current`
  };

  /// Calls `work` with the state locked, reset if that was asked for, and ordered after its last use.
  template <typename Work>
  auto in_turn(const Session& session, Operation& operation, const Work& work);
  Value& value_of(const char* input);
  [[nodiscard]] indwell_type type_of(const Value& value) const { return session_->info().inputs[value.input].type; }
  /// Gives `to` the value's contents, with that room.
  void copy_out(Operation& operation, const Value& value, Buffer& to, const Room& room) const;
  void change_room(Operation& operation, Value& value, const Room& room) const;
  /// Returns each value's places along its room's axis once the run is done.
  std::vector<std::int64_t> fit_rooms(Operation& operation, Request& request);
  void add_inputs(Request& request) const;
  void add_outputs(Request& request) const;
  /// With no room for any value.
  void complete(Operation& operation, Request& request);
  Outcome warm_up(Operation& operation, Request& request);
  Outcome advance(Operation& operation, Request& request);

  std::shared_ptr<Session> session_;
  std::atomic<bool> restart_{true};
  std::mutex mutex_;
  std::vector<Value> values_;
  FencePtr last_run_;
};

}  // namespace iw
