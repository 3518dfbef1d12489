#include "run/state.hpp"

#include <cstddef>

#include "api/handles.hpp"
#include "api/tensor.hpp"

using iw::api::required;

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
