#include <cstddef>

#include "api/fingerprint.hpp"
#include "api/handles.hpp"
#include "api/tensor.hpp"
#include "cuda/trace.hpp"
#include "run/session.hpp"
#include "run/state.hpp"

using iw::api::guarded;
using iw::api::required;

namespace {

/// One of the caller's arrays, whose elements may be older or newer than ours.
template <typename T>
class Array {
 public:
  Array(const T* first, uint64_t count, uint64_t stride, const char* name)
      : first_(reinterpret_cast<const std::byte*>(first)), stride_(stride), name_(name) {
    if (count == 0) return;
    required(first, name);
    iw::api::check_struct_size(stride, name);
    if (stride < offsetof(T, value) + sizeof(indwell_value*)) {
      iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "the stride of `{}` is {}: set it to the sizeof of one element", name,
               stride);
    }
  }

  [[nodiscard]] T read(uint64_t index) const {
    T element{};
    iw::api::read_struct(&element, sizeof element, first_ + index * stride_, stride_, name_);
    return element;
  }
  [[nodiscard]] T& at(uint64_t index) const {
    return *reinterpret_cast<T*>(const_cast<std::byte*>(first_) + index * stride_);
  }

 private:
  const std::byte* first_;
  uint64_t stride_;
  const char* name_;
};

/// Puts the port's name before an error about its tensor.
template <typename Read>
iw::Tensor read_for(const iw::Port& port, const char* noun, indwell_value_kind kind, const Read& read) {
  try {
    if (kind != port.kind && kind != INDWELL_VALUE_TENSOR)
      iw::fail(INDWELL_ERROR_TYPE_MISMATCH, "its `kind` is {}, and it is {}", kind,
               iw::describe_kind(port.kind, port.type));
    return read();
  } catch (const iw::Error& error) {
    throw iw::Error(error.code(), iw::format("{} '{}': {}", noun, port.name, error.what()), error.bytes_needed(),
                    error.bytes_held());
  }
}

iw::Tensor blank_tensor(const indwell_tensor& tensor) {
  const std::optional<iw::Shape> shape = iw::api::read_shape(tensor);
  if (!shape) iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "it has neither memory nor a shape");
  return {{nullptr, nullptr, iw::byte_size(tensor.type, shape->dimensions())}, tensor.type, shape};
}

void bind(const iw::Session& session, const indwell_run& run, iw::Request& request) {
  const iw::Device& device = *session.device();
  const Array inputs(run.inputs, run.input_count, run.input_stride, "inputs");
  for (uint64_t i = 0; i < run.input_count; ++i) {
    const indwell_input input = inputs.read(i);
    iw::api::check_choice(input.reserved, 0, "reserved");
    const std::size_t port = request.find_input(input.name, i);
    if (input.value != nullptr) {
      request.add_value(port, input.value->object);
      continue;
    }
    const bool blank = request.warm_up && input.tensor.buffer == nullptr && input.tensor.data == nullptr;
    const auto read = [&] { return blank ? blank_tensor(input.tensor) : iw::api::read_tensor(device, input.tensor); };
    request.add_input(port, read_for(session.info().inputs[port], "input", input.kind, read), blank);
  }

  const Array outputs(run.outputs, run.output_count, run.output_stride, "outputs");
  for (uint64_t i = 0; i < run.output_count; ++i) {
    indwell_output output = outputs.read(i);
    iw::api::check_choice(output.place, INDWELL_PLACE_BUFFER, "place");
    const std::size_t port = request.find_output(output.name, i);
    if (output.place == INDWELL_PLACE_BUFFER)
      output.tensor.rank = INDWELL_RANK_UNKNOWN;  // an earlier run may have set it
    const auto read = [&] {
      if (output.place != INDWELL_PLACE_POOLED)
        return iw::api::read_tensor(device, output.tensor, INDWELL_ERROR_BUFFER_TOO_SMALL);
      if (output.tensor.data != nullptr)
        iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "it has `data`, so set its `place` to TENSOR or BUFFER");
      return iw::Tensor{};
    };
    request.add_output(port, output.place, read_for(session.info().outputs[port], "output", output.kind, read));
  }
  if (run.output_count == 0) {
    if (!request.warm_up)
      iw::fail(INDWELL_ERROR_INVALID_ARGUMENT,
               "the run has no outputs. For all of them, pass as many zeroed ones as the model has");
    for (std::size_t port = 0; port < session.info().outputs.size(); ++port)
      request.add_output(port, INDWELL_PLACE_POOLED, {});
  }
  if (run.state != nullptr) return;  // which completes the request
  request.fill_absent_inputs();
  request.check_complete();
}

void write_shape(indwell_tensor& tensor, indwell_type type, const iw::Shape& shape) {
  tensor.type = type;
  tensor.rank = static_cast<int32_t>(shape.rank());
  std::ranges::copy(shape.dimensions(), tensor.shape);
}

void write_results(const iw::Session& session, const indwell_run& run, iw::Request& request) {
  const Array outputs(run.outputs, run.output_count, run.output_stride, "outputs");
  for (uint64_t i = 0; i < run.output_count; ++i) {
    iw::BoundOutput& output = request.outputs[i];
    indwell_tensor& tensor = outputs.at(i).tensor;
    outputs.at(i).value = output.value ? new indwell_value(output.value) : nullptr;
    if (output.value) {
      tensor = {};
      continue;
    }
    if (output.place == INDWELL_PLACE_POOLED) {
      tensor = {};
      tensor.buffer = new indwell_buffer(std::move(output.memory));
    }
    write_shape(tensor, session.info().outputs[output.port].type, output.shape);
  }
}

iw::Outcome bind_and_run(iw::Session& session, iw::Operation& operation, const indwell_run& run,
                         std::string_view fingerprint, bool warm_up) {
  iw::Request request(session.info().inputs, session.info().outputs);
  request.warm_up = warm_up;
  request.fingerprint = fingerprint;
  bind(session, run, request);
  const iw::Outcome outcome =
      run.state != nullptr ? run.state->object->run(session, operation, request) : session.run(operation, request);
  operation.finish();
  if (!warm_up) {
    write_results(session, run, request);
  } else if (session.device()->is_gpu()) {
    operation.traffic().note_wait("a warm-up blocks");
    operation.mark()->wait();
  }
  return outcome;
}

/// Binding costs as much as launching a small graph, so a loop that passes the same buffers again skips it.
bool repeat(iw::Session& session, iw::Operation& operation, const indwell_run& run, std::string_view fingerprint) {
  struct {
    iw::Session& session;
    iw::Operation& operation;
    const indwell_run& run;
  } const call{session, operation, run};  // one pointer to capture, which std::function holds without allocating
  const auto on_output = [&call](std::size_t index, std::size_t port, const iw::Shape& shape) {
    for (uint64_t i = 0; index == 0 && i < call.run.input_count; ++i)
      call.operation.use(call.run.inputs[i].tensor.buffer->object);
    indwell_output& output = call.run.outputs[index];
    call.operation.use(output.tensor.buffer->object);
    write_shape(output.tensor, call.session.info().outputs[port].type, shape);
  };
  if (fingerprint.empty() || !session.repeat(operation, fingerprint, on_output)) return false;
  operation.finish();
  return true;
}

indwell_run read_run(const indwell_run* given) {
  const indwell_run run = iw::api::read_options(&required(given, "run"), "run");
  iw::api::check_choice(run.trim, INDWELL_ON, "trim");
  iw::api::check_choice(run.reserved, 0, "reserved");
  return run;
}

std::string bind_and_profile(iw::Session& session, iw::Operation& operation, const indwell_run& run) {
  iw::Request request(session.info().inputs, session.info().outputs);
  request.warm_up = true;
  bind(session, run, request);
  std::string profile = run.state != nullptr ? run.state->object->profile(session, operation, request)
                                             : session.profile(operation, request);
  operation.finish();
  if (session.device()->is_gpu()) operation.mark()->wait();
  return profile;
}

indwell_error* execute(indwell_session* handle, const indwell_run* given, indwell_report* report, bool warm_up) {
  return guarded([&] {
    const iw::cuda::TraceRange range(warm_up ? "indwell warm-up" : "indwell run");
    iw::Session& session = *required(handle, "session").object;
    const indwell_run run = read_run(given);
    if (report != nullptr) iw::api::check_struct_size(report->struct_size, "report");

    iw::Operation operation(session.device(), iw::api::optional_stream(run.stream), iw::Operation::Kind::kRun);
    const iw::api::Fingerprint fingerprint(run);
    const iw::Outcome outcome = !warm_up && repeat(session, operation, run, fingerprint.bytes())
                                    ? iw::Outcome{INDWELL_PATH_REPLAY}
                                    : bind_and_run(session, operation, run, fingerprint.bytes(), warm_up);
    session.device()->memory().tick();
    if (run.trim == INDWELL_ON) session.device()->trim();

    if (report == nullptr) return;
    const iw::Traffic& traffic = operation.traffic();
    const bool waited = traffic.wait_reason != nullptr;
    iw::api::write_struct(
        report,
        indwell_report{0, outcome.path, outcome.captured ? 1 : 0, waited ? 1 : 0, 0, traffic.uploaded,
                       traffic.downloaded, traffic.copied, outcome.reason, waited ? traffic.wait_reason : ""},
        "report");
  });
}

}  // namespace

indwell_error* indwell_session_run(indwell_session* session, const indwell_run* run, indwell_report* report) {
  return execute(session, run, report, false);
}

indwell_error* indwell_session_warm_up(indwell_session* session, const indwell_run* run, indwell_report* report) {
  return execute(session, run, report, true);
}

indwell_error* indwell_session_profile(indwell_session* session, const indwell_run* run, indwell_text** json) {
  return guarded([&] {
    auto& made = iw::api::result(json, "json");
    const iw::cuda::TraceRange range("indwell profile");
    iw::Session& loaded = *required(session, "session").object;
    const indwell_run checked = read_run(run);
    iw::Operation operation(loaded.device(), iw::api::optional_stream(checked.stream), iw::Operation::Kind::kRun);
    std::string profile = bind_and_profile(loaded, operation, checked);
    if (checked.trim == INDWELL_ON) loaded.device()->trim();
    made = iw::api::make_text(std::move(profile));
  });
}
