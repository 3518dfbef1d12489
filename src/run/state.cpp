#include "run/state.hpp"

#include <algorithm>
#include <cstring>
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

void State::complete(Request& request) const {
  for (const Value& value : values_) {
    const Port& port = session_->info().inputs[value.input];
    if (request.inputs[value.input].given) {
      fail(INDWELL_ERROR_DUPLICATE_NAME, "input '{}' comes from the run's state, so leave it out", port.name);
    }
    request.add_input(value.input, {value.current, port.type, value.shape}, false);
    if (std::ranges::find(request.outputs, value.output, &BoundOutput::port) == request.outputs.end()) {
      request.add_output(value.output, INDWELL_PLACE_POOLED, {value.spare});
    }
  }
  request.fill_absent_inputs();
  request.check_complete();
}

Outcome State::run_once(Operation& operation, Request& request) const {
  complete(request);
  return session_->run(operation, request);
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
      }
    } catch (...) {
      restart_ = true;
      throw;
    }
  }
  return work();
}

Outcome State::run(Session& session, Operation& operation, Request& request) {
  return in_turn(session, operation, [&] { return advance(operation, request); });
}

std::string State::profile(Session& session, Operation& operation, Request& request) {
  return in_turn(session, operation, [&] {
    complete(request);
    return session.profile(operation, request);
  });
}

Outcome State::advance(Operation& operation, Request& request) {
  if (request.warm_up) {  // for both turns
    Request other_turn = request;
    const Outcome outcome = run_once(operation, request);
    for (Value& value : values_) {
      assign(operation, value.spare, value.current);
      std::swap(value.current, value.spare);
    }
    run_once(operation, other_turn);
    return outcome;
  }

  const std::size_t asked_for = request.outputs.size();
  const Outcome outcome = run_once(operation, request);
  std::vector<Shape> shapes;
  for (Value& value : values_) {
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
    std::swap(values_[i].current, values_[i].spare);
    values_[i].shape = shapes[i];
  }
  return outcome;
}

}  // namespace iw
