#pragma once

#include <memory>

#include "api/entry.hpp"
#include "core/value.hpp"
#include "device/buffer.hpp"
#include "device/device.hpp"
#include "device/stream.hpp"

namespace iw {
class State;
}

struct indwell_device : iw::api::Handle<iw::DevicePtr> {
  using Handle::Handle;
};
struct indwell_stream : iw::api::Handle<std::shared_ptr<iw::Stream>> {
  using Handle::Handle;
};
struct indwell_event : iw::api::Handle<iw::Event> {
  using Handle::Handle;
};
struct indwell_buffer : iw::api::Handle<iw::Buffer> {
  using Handle::Handle;
  static inline std::atomic<std::uint64_t> next_serial{0};
  /// Unlike its address, never that of another handle.
  const std::uint64_t serial = next_serial++;
};
struct indwell_value : iw::api::Handle<iw::ValuePtr> {
  using Handle::Handle;
};
struct indwell_session : iw::api::Handle<std::shared_ptr<iw::Session>> {
  using Handle::Handle;
};
struct indwell_state : iw::api::Handle<std::shared_ptr<iw::State>> {
  using Handle::Handle;
};

namespace iw::api {

/// Null stays null, which means "block".
inline const Stream* optional_stream(const indwell_stream* stream) noexcept {
  return stream != nullptr ? stream->object.get() : nullptr;
}

}  // namespace iw::api
