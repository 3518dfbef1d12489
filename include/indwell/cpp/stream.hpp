// Streams and events.
#pragma once

#include "indwell/c/stream.h"
#include "indwell/cpp/base.hpp"

namespace indwell {

class Event : public detail::Handle<indwell_event, indwell_event_retain, indwell_event_release> {
 public:
  using Handle::Handle;

  [[nodiscard]] bool done() const {
    std::int32_t done = 0;
    check(indwell_event_poll(handle(), &done));
    return done != 0;
  }
  void wait() const { check(indwell_event_wait(handle())); }
};

/// A default-constructed one is "no stream": calls that are given it block.
class Stream : public detail::Handle<indwell_stream, indwell_stream_retain, indwell_stream_release> {
 public:
  using Handle::Handle;

  /// The CUstream or cudaStream_t, as `Native`.
  template <typename Native = void*>
  [[nodiscard]] Native native() const noexcept {
    return static_cast<Native>(indwell_stream_get_native(handle()));
  }
  void synchronize() const { check(indwell_stream_synchronize(handle())); }
  [[nodiscard]] Event record() const { return Event(detail::make<indwell_event>(indwell_event_record, handle())); }
  /// Later work on this stream follows the event. Does not block.
  void wait(const Event& event) const { check(indwell_stream_wait_event(handle(), event.handle())); }
};

}  // namespace indwell
