#include "run/state.hpp"

#include <cstddef>

#include "api/handles.hpp"
#include "api/tensor.hpp"

using iw::api::required;

namespace {

void keep(indwell_state* state, indwell_stream* stream, const char* const* inputs, uint64_t input_count, int32_t axis,
          const std::vector<iw::State::Span>& spans) {
  iw::State& changed = *required(state, "state").object;
  if (input_count > 0) required(inputs, "inputs");
  for (const char* input : std::span(inputs, input_count)) required(input, "inputs");
  iw::Operation operation(changed.device(), iw::api::optional_stream(stream));
  changed.select(operation, {inputs, input_count}, axis, spans);
  operation.finish();
}

}  // namespace

indwell_error* indwell_state_create(indwell_session* session, const indwell_feedback* feedbacks,
                                    uint64_t feedback_count, uint64_t feedback_stride, indwell_state** state) {
  return iw::api::guarded([&] {
    auto& made = iw::api::result(state, "state");
    const std::shared_ptr<iw::Session>& owner = required(session, "session").object;
    if (feedback_count == 0) iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "a state needs an output that feeds an input");
    iw::api::check_struct_size(feedback_stride, "feedbacks");
    const auto* next = reinterpret_cast<const std::byte*>(&required(feedbacks, "feedbacks"));

    auto created = std::make_shared<iw::State>(owner);
    iw::Operation operation(owner->device(), nullptr);
    for (uint64_t i = 0; i < feedback_count; ++i, next += feedback_stride) {
      indwell_feedback feedback{};
      iw::api::read_struct(&feedback, sizeof feedback, next, feedback_stride, "feedbacks");
      const indwell_tensor& given = feedback.initial;
      const bool zeros = given.buffer == nullptr && given.data == nullptr;
      iw::Tensor initial;
      if (!zeros) {
        initial = iw::api::read_tensor(*owner->device(), given);
      } else if (given.type != INDWELL_TYPE_UNDEFINED) {
        initial = {{}, given.type, iw::api::read_shape(given)};
      }
      created->add(operation, &required(feedback.output, "output"), &required(feedback.input, "input"), initial, zeros);
    }
    operation.finish();
    made = new indwell_state(std::move(created));
  });
}

void indwell_state_retain(indwell_state* state) {
  iw::api::retain(state);
}

void indwell_state_release(indwell_state* state) {
  iw::api::release(state);
}

void indwell_state_reset(indwell_state* state) {
  if (state != nullptr) state->object->reset();
}

indwell_error* indwell_state_read(indwell_state* state, indwell_stream* stream, const char* input,
                                  indwell_tensor* tensor) {
  return iw::api::guarded([&] {
    indwell_tensor& made = required(tensor, "tensor") = {};
    iw::State& source = *required(state, "state").object;
    iw::Operation operation(source.device(), iw::api::optional_stream(stream));
    iw::Tensor copy = source.read(operation, &required(input, "input"));
    operation.finish();
    made.type = copy.type;
    made.rank = static_cast<int32_t>(copy.shape.value().rank());
    std::ranges::copy(copy.shape.value().dimensions(), made.shape);
    made.buffer = new indwell_buffer(std::move(copy.memory));
  });
}

indwell_error* indwell_state_copy(indwell_state* state, indwell_stream* stream, indwell_state** copy) {
  return iw::api::guarded([&] {
    auto& made = iw::api::result(copy, "copy");
    iw::State& source = *required(state, "state").object;
    iw::Operation operation(source.device(), iw::api::optional_stream(stream));
    std::shared_ptr<iw::State> twin = source.copy(operation);
    operation.finish();
    made = new indwell_state(std::move(twin));
  });
}

indwell_error* indwell_state_truncate(indwell_state* state, indwell_stream* stream, const char* const* inputs,
                                      uint64_t input_count, int32_t axis, int64_t length) {
  return iw::api::guarded([&] { keep(state, stream, inputs, input_count, axis, {{0, length}}); });
}

indwell_error* indwell_state_reorder(indwell_state* state, indwell_stream* stream, const char* const* inputs,
                                     uint64_t input_count, int32_t axis, const int64_t* indices, uint64_t index_count) {
  return iw::api::guarded([&] {
    if (index_count > 0) required(indices, "indices");
    std::vector<iw::State::Span> spans;
    for (const int64_t index : std::span(indices, index_count)) {
      if (!spans.empty() && index > 0 && index - spans.back().count == spans.back().first) {
        ++spans.back().count;
      } else {
        spans.push_back({index, 1});
      }
    }
    keep(state, stream, inputs, input_count, axis, spans);
  });
}
