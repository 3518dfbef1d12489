#include "api/handles.hpp"
#include "cuda/pending_waits.hpp"
#include "device/operation.hpp"

using iw::api::guarded;
using iw::api::required;
using iw::api::result;

indwell_error* indwell_stream_create(indwell_device* device, indwell_stream** stream) {
  return guarded([&] {
    auto& made = result(stream, "stream");
    const iw::DevicePtr& owner = required(device, "device").object;
    const iw::cuda::ContextScope scope(owner->context().get());
    scope.check();
    made = new indwell_stream(std::make_shared<iw::Stream>(owner));
  });
}

indwell_error* indwell_stream_wrap(indwell_device* device, void* native, indwell_stream** stream) {
  return guarded([&] {
    auto& made = result(stream, "stream");
    const iw::DevicePtr& owner = required(device, "device").object;
    const iw::cuda::ContextScope scope(owner->context().get());
    scope.check();
    made = new indwell_stream(std::make_shared<iw::Stream>(owner, native));
  });
}

void indwell_stream_retain(indwell_stream* stream) {
  iw::api::retain(stream);
}

void indwell_stream_release(indwell_stream* stream) {
  iw::api::release(stream);
}

void* indwell_stream_get_native(const indwell_stream* stream) {
  return stream != nullptr ? stream->object->native() : nullptr;
}

indwell_error* indwell_stream_synchronize(indwell_stream* stream) {
  return guarded([&] {
    const iw::Stream& queue = *required(stream, "stream").object;
    const iw::Operation operation(queue.device(), &queue);
    if (!queue.device()->is_gpu()) return;
    iw::cuda::refuse_if_wait_pending(*queue.device()->context(), "wait for the stream");
    iw::cuda::synchronize(operation.native());
    queue.device()->faults().raise([&](iw::StreamId id) { return id == operation.id(); });
  });
}

indwell_error* indwell_stream_wait_event(indwell_stream* stream, indwell_event* event) {
  return guarded([&] {
    const iw::Stream& queue = *required(stream, "stream").object;
    const iw::FencePtr& fence = required(event, "event").object.fence;
    const iw::Operation operation(queue.device(), &queue);
    if (queue.device()->is_gpu()) {
      iw::cuda::wait_for(operation.native(), operation.id(), fence);
    } else if (fence) {
      fence->wait();
    }
  });
}

indwell_error* indwell_event_record(indwell_stream* stream, indwell_event** event) {
  return guarded([&] {
    auto& made = result(event, "event");
    const iw::Stream& queue = *required(stream, "stream").object;
    made = new indwell_event({queue.device(), iw::Operation(queue.device(), &queue).mark()});
  });
}

void indwell_event_retain(indwell_event* event) {
  iw::api::retain(event);
}

void indwell_event_release(indwell_event* event) {
  iw::api::release(event);
}

indwell_error* indwell_event_poll(indwell_event* event, int32_t* done) {
  return guarded([&] {
    const iw::FencePtr& fence = required(event, "event").object.fence;
    required(done, "done") = !fence || fence->done() ? 1 : 0;
    if (fence && *done != 0) fence->wait();  // returns at once, and reports a lost context
  });
}

indwell_error* indwell_event_wait(indwell_event* event) {
  return guarded([&] {
    const auto& [device, fence] = required(event, "event").object;
    if (!fence) return;
    fence->wait();
    device->faults().raise([stream = fence->stream()](iw::StreamId id) { return id == stream; });
  });
}
