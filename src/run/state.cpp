#include "run/state.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "core/element_type.hpp"
#include "core/scope_exit.hpp"
#include "cuda/memory.hpp"
#include "cuda/stream.hpp"

namespace iw {
namespace {

/// Keeps the buffer, and so the graphs that hold its address, if it has the size already.
void make_room(Operation& operation, Buffer& buffer, std::uint64_t size) {
  if (buffer.storage && buffer.size == size) return operation.use(buffer);
  buffer = operation.device()->memory().with_room([&] { return operation.allocate(size); });
}

void assign(Operation& operation, Buffer& target, const Buffer& source) {
  make_room(operation, target, source.size);
  operation.use(source);
  operation.device()->memory().with_room([&] { operation.copy(target, source); });
}

void fill_with_zeros(Operation& operation, const Buffer& buffer) {
  if (buffer.size == 0) return;
  if (operation.device()->is_gpu()) {
    operation.note_work();
    cuda::fill_with_zeros(buffer.data, buffer.size, operation.native());
  } else {
    std::memset(buffer.data, 0, buffer.size);
  }
}

Tensor zeros_for(const Port& port, Tensor given) {
  if (!given.shape) {
    if (!port.ranked || std::ranges::count(port.shape, -1) > 0) {
      fail(INDWELL_ERROR_SHAPE_MISMATCH, "the model leaves the shape of input '{}' open. Give its initial shape",
           port.name);
    }
    given = {{}, port.type, Shape(port.shape)};
  }
  given.memory.size = byte_size(given.type, given.shape->dimensions());
  return given;
}

/// A tensor as rows, each of which has the whole of one axis.
struct Rows {
  std::uint64_t count = 0;
  std::uint64_t place_bytes = 0;
  std::int64_t places = 0;
  std::int64_t kept = 0;
  int axis = 0;
  Shape result;
};

Rows rows_to_select(const Port& port, const Shape& shape, int axis, std::span<const State::Span> spans) {
  std::vector<std::int64_t> dims(shape.dimensions().begin(), shape.dimensions().end());
  if (axis < -std::ssize(dims) || axis >= std::ssize(dims))
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "input '{}' has the shape {}, and so no axis {}", port.name, to_text(dims), axis);
  const auto at = static_cast<std::size_t>(axis < 0 ? axis + std::ssize(dims) : axis);
  Rows rows{.places = dims[at], .axis = static_cast<int>(at)};
  for (const auto [first, count] : spans) {
    if (first < 0 || count < 0 || count > rows.places - first) {
      fail(INDWELL_ERROR_OUT_OF_BOUNDS, "input '{}' has {} places along axis {}, so it cannot keep {} from place {} on",
           port.name, rows.places, axis, count, first);
    }
    rows.kept += count;
  }
  if (port.ranked && port.shape.size() == dims.size() && port.shape[at] >= 0 && port.shape[at] != rows.kept) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the model fixes axis {} of input '{}' at {}, so it cannot become {}", axis,
         port.name, port.shape[at], rows.kept);
  }
  const auto inner = std::span(dims).subspan(at + 1);
  if (byte_size(INDWELL_TYPE_UINT8, inner) % 8 * type_bits(port.type) % 8 != 0)
    fail(INDWELL_ERROR_UNSUPPORTED, "the places along axis {} of input '{}' are not whole bytes", axis, port.name);
  rows.count = byte_size(INDWELL_TYPE_UINT8, std::span(dims).first(at));
  rows.place_bytes = byte_size(port.type, inner);
  dims[at] = rows.kept;
  rows.result = Shape(dims);
  return rows;
}

void copy_places(Operation& operation, std::byte* to, const std::byte* from, const Rows& rows, State::Span span) {
  const std::uint64_t width = span.count * rows.place_bytes;
  const std::uint64_t to_pitch = rows.kept * rows.place_bytes;
  const std::uint64_t from_pitch = rows.places * rows.place_bytes;
  if (width == 0 || rows.count == 0) return;
  from += span.first * rows.place_bytes;
  if (operation.device()->is_gpu()) {
    operation.note_work();
    return cuda::copy_rows(to, to_pitch, from, from_pitch, width, rows.count, operation.native());
  }
  for (std::uint64_t row = 0; row < rows.count; ++row) std::memcpy(to + row * to_pitch, from + row * from_pitch, width);
}

/// The shape with another size along the axis, if there is one.
Shape with_places(const Shape& shape, int axis, std::int64_t places) {
  if (axis < 0) return shape;
  std::array<std::int64_t, INDWELL_MAX_RANK> dims{};
  std::ranges::copy(shape.dimensions(), dims.begin());
  dims.at(axis) = places;
  return Shape(std::span(dims).first(shape.rank()));
}

/// Half as many again, so that moves are rare. A small cache gets more at once.
std::int64_t places_to_hold(std::int64_t needed, std::uint64_t place_bytes) {
  constexpr std::uint64_t kSmallBytes = 1 << 20;
  return needed +
         std::max(needed / 2, static_cast<std::int64_t>(std::min<std::uint64_t>(kSmallBytes / place_bytes, 256)));
}

}  // namespace

void State::add(Operation& operation, const char* output, const char* input, Tensor initial, bool zeros) {
  const ModelInfo& model = session_->info();
  Request checker(model.inputs, model.outputs);
  Value value{checker.find_output(output, 0), checker.find_input(input, 0)};
  const Port& from = model.outputs[value.output];
  const Port& to = model.inputs[value.input];
  if (from.kind != INDWELL_VALUE_TENSOR || to.kind != INDWELL_VALUE_TENSOR || type_bits(to.type) == 0) {
    fail(INDWELL_ERROR_UNSUPPORTED, "output '{}' cannot feed input '{}': state is tensors of numbers", from.name,
         to.name);
  }
  if (from.type != to.type) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "output '{}' is {}, and cannot feed input '{}', which is {}", from.name,
         type_name(from.type), to.name, type_name(to.type));
  }
  if (std::ranges::find(values_, value.input, &Value::input) != values_.end()) {
    fail(INDWELL_ERROR_DUPLICATE_NAME, "input '{}' is fed twice", to.name);
  }
  checker.add_input(value.input, zeros ? zeros_for(to, std::move(initial)) : std::move(initial), zeros);

  const BoundInput& checked = checker.inputs[value.input];
  value.initial_shape = checked.shape;
  for (Buffer* buffer : {&value.initial, &value.current, &value.spare})
    make_room(operation, *buffer, checked.memory.size);
  if (zeros) {
    fill_with_zeros(operation, value.initial);
  } else {
    assign(operation, value.initial, checked.memory);
  }
  values_.push_back(std::move(value));
}

void State::add_inputs(Request& request) const {
  for (const Value& value : values_) {
    const Port& port = session_->info().inputs[value.input];
    if (request.inputs[value.input].given) {
      fail(INDWELL_ERROR_DUPLICATE_NAME, "input '{}' comes from the run's state, so leave it out", port.name);
    }
    request.add_input(value.input, {value.current, port.type, value.shape}, false);
    request.inputs[value.input].room = value.room;
  }
  request.fill_absent_inputs();
  request.check_complete();
}

void State::add_outputs(Request& request) const {
  for (const Value& value : values_) {
    if (!value.room && std::ranges::find(request.outputs, value.output, &BoundOutput::port) == request.outputs.end())
      request.add_output(value.output, INDWELL_PLACE_POOLED, {value.spare});
  }
}

void State::complete(Operation& operation, Request& request) {
  for (Value& value : values_) change_room(operation, value, {});
  add_inputs(request);
  add_outputs(request);
}

void State::copy_out(Operation& operation, const Value& value, Buffer& to, const Room& room) const {
  if (!value.room && !room) return assign(operation, to, value.current);
  const int axis = room ? room.axis : value.room.axis;
  const Span all{0, value.shape.dimensions()[axis]};
  Rows rows = rows_to_select(session_->info().inputs[value.input], value.shape, axis, {&all, 1});
  if (value.room) rows.places = value.room.places;
  if (room) rows.kept = room.places;
  make_room(operation, to, byte_size(type_of(value), with_places(value.shape, axis, rows.kept).dimensions()));
  if (room) fill_with_zeros(operation, to);  // reordering copies the room too
  operation.use(value.current);
  copy_places(operation, to.data, value.current.data, rows, all);
}

void State::change_room(Operation& operation, Value& value, const Room& room) const {
  if (!value.room && !room) return;
  if (value.room && room && value.room.axis != room.axis) change_room(operation, value, {});
  value.spare = {};
  Buffer moved;
  copy_out(operation, value, moved, room);
  value.current = std::move(moved);
  value.room = room;
}

std::vector<std::int64_t> State::fit_rooms(Operation& operation, Request& request) {
  const std::vector<CacheGrowth> growths = session_->growths(request);
  std::vector<std::int64_t> places;
  for (Value& value : values_) {
    const auto growth = std::ranges::find_if(
        growths, [&](const CacheGrowth& each) { return each.input == value.input && each.output == value.output; });
    const bool grows = growth != growths.end() && growth->places > 0 &&
                       std::ranges::count(request.outputs, value.output, &BoundOutput::port) == 0 &&
                       std::ranges::count(values_, value.output, &Value::output) == 1;
    const std::uint64_t place_bytes =
        grows ? byte_size(type_of(value), with_places(value.shape, growth->axis, 1).dimensions()) : 0;
    places.push_back(grows ? growth->places : 0);
    if (place_bytes == 0) {
      change_room(operation, value, {});
    } else if (value.room.axis != growth->axis || value.room.places < growth->places) {
      change_room(operation, value, {growth->axis, value.output, places_to_hold(growth->places, place_bytes)});
    }
    request.inputs[value.input].memory = value.current;
    request.inputs[value.input].room = value.room;
  }
  return places;
}

template <typename Work>
auto State::in_turn(const Session& session, Operation& operation, const Work& work) {
  if (&session != session_.get()) fail(INDWELL_ERROR_INVALID_ARGUMENT, "the state was made for another session");
  const std::lock_guard lock(mutex_);
  if (last_run_ && operation.blocking()) last_run_->wait();
  if (last_run_) cuda::wait_for(operation.native(), operation.id(), last_run_);
  const ScopeExit mark([&] {
    try {
      last_run_ = operation.mark();
    } catch (const Error&) {  // the context is lost, and no work will run
    }
  });

  if (restart_.exchange(false)) {
    try {
      for (Value& value : values_) {
        assign(operation, value.current, value.initial);
        value.shape = value.initial_shape;
        value.room = {};
      }
    } catch (...) {
      restart_ = true;
      throw;
    }
  }
  return work();
}

Outcome State::run(Session& session, Operation& operation, Request& request) {
  return in_turn(session, operation,
                 [&] { return request.warm_up ? warm_up(operation, request) : advance(operation, request); });
}

std::string State::profile(Session& session, Operation& operation, Request& request) {
  return in_turn(session, operation, [&] {
    complete(operation, request);
    return session.profile(operation, request);
  });
}

State::Value& State::value_of(const char* input) {
  const std::vector<Port>& ports = session_->info().inputs;
  const auto found =
      std::ranges::find_if(values_, [&](const Value& value) { return ports[value.input].name == input; });
  if (found != values_.end()) return *found;
  fail(INDWELL_ERROR_UNKNOWN_NAME, "the state feeds no input '{}'. Name an input, such as '{}'", input,
       ports[values_.front().input].name);
}

Tensor State::read(Operation& operation, const char* input) {
  return in_turn(*session_, operation, [&] {
    const Value& value = value_of(input);
    Tensor made{{}, type_of(value), value.shape};
    copy_out(operation, value, made.memory, {});
    return made;
  });
}

std::shared_ptr<State> State::copy(Operation& operation) {
  return in_turn(*session_, operation, [&] {
    auto twin = std::make_shared<State>(session_);
    twin->restart_ = false;
    for (const Value& value : values_) {
      Value& made = twin->values_.emplace_back(
          Value{value.output, value.input, value.initial, value.initial_shape, {}, value.shape, {}, value.room});
      assign(operation, made.current, value.current);
      if (!value.room) make_room(operation, made.spare, value.current.size);
    }
    twin->last_run_ = operation.mark();
    return twin;
  });
}

void State::select(Operation& operation, std::span<const char* const> inputs, int axis, std::span<const Span> spans) {
  in_turn(*session_, operation, [&] {
    std::map<Value*, Rows> chosen;
    for (std::size_t i = 0; i < (inputs.empty() ? values_.size() : inputs.size()); ++i) {
      Value& value = inputs.empty() ? values_[i] : value_of(inputs[i]);
      chosen[&value] = rows_to_select(session_->info().inputs[value.input], value.shape, axis, spans);
    }
    // Cutting back a value that has room moves nothing.
    const auto only_cuts = [&](const Value& value, const Rows& rows) {
      return value.room.axis == rows.axis && spans.size() == 1 && spans[0].first == 0;
    };
    for (const auto& [value, chosen_rows] : chosen) {
      if (only_cuts(*value, chosen_rows)) continue;
      if (value->room.axis == chosen_rows.axis) change_room(operation, *value, {});
      const Rows rows = rows_to_select(session_->info().inputs[value->input],
                                       with_places(value->shape, value->room.axis, value->room.places), axis, spans);
      make_room(operation, value->spare, byte_size(type_of(*value), rows.result.dimensions()));
      operation.use(value->current);
      std::byte* to = value->spare.data;
      for (const Span span : rows.count > 0 ? spans : spans.first(0)) {
        copy_places(operation, to, value->current.data, rows, span);
        to += span.count * rows.place_bytes;
      }
    }
    for (const auto& [value, rows] : chosen) {
      if (!only_cuts(*value, rows)) std::swap(value->current, value->spare);
      value->shape = rows.result;
    }
  });
}

/// For both turns.
Outcome State::warm_up(Operation& operation, Request& request) {
  Request other_turn = request;
  complete(operation, request);
  const Outcome outcome = session_->run(operation, request);
  for (Value& value : values_) {
    assign(operation, value.spare, value.current);
    std::swap(value.current, value.spare);
  }
  complete(operation, other_turn);
  session_->run(operation, other_turn);
  return outcome;
}

Outcome State::advance(Operation& operation, Request& request) {
  const std::size_t asked_for = request.outputs.size();
  add_inputs(request);
  const std::vector<std::int64_t> places = fit_rooms(operation, request);
  add_outputs(request);
  const Outcome outcome = session_->run(operation, request);
  std::vector<Shape> shapes;
  for (Value& value : values_) {
    if (value.room) {
      shapes.push_back(with_places(value.shape, value.room.axis, places[shapes.size()]));
      continue;
    }
    const auto output = std::ranges::find(request.outputs, value.output, &BoundOutput::port);
    const bool feeds_another = std::ranges::find(values_, value.output, &Value::output)->input != value.input;
    if (std::cmp_less(output - request.outputs.begin(), asked_for) || feeds_another) {
      const indwell_type type = session_->info().outputs[value.output].type;
      assign(operation, value.spare, output->memory.slice(0, byte_size(type, output->shape.dimensions())));
    } else {
      value.spare = output->memory;
    }
    shapes.push_back(output->shape);
  }
  // Last, so that a run that fails leaves the state as it was.
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (!values_[i].room) std::swap(values_[i].current, values_[i].spare);
    values_[i].shape = shapes[i];
  }
  return outcome;
}

}  // namespace iw
