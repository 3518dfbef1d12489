#include "api/handles.hpp"
#include "api/json.hpp"
#include "run/session.hpp"

using iw::api::guarded;
using iw::api::required;
using iw::api::result;

namespace {

indwell_memory_stats driver_figures(const iw::Device& device) {
  const indwell_device_info info = device.info();
  indwell_memory_stats stats{};
  stats.driver_free = info.free_memory;
  stats.driver_total = info.total_memory;
  return stats;
}

indwell_memory_stats device_stats(iw::Device& device) {
  indwell_memory_stats stats = driver_figures(device);
  device.memory().fill(stats);
  stats.plain_runs = device.counters().plain_runs;
  stats.replays = device.counters().replays;
  stats.captures = device.counters().captures;
  return stats;
}

iw::api::SessionStats session_stats(iw::Session& session) {
  indwell_memory_stats stats = driver_figures(*session.device());
  session.fill(stats);
  return {session.info().label, stats};
}

}  // namespace

indwell_error* indwell_device_set_budget(indwell_device* device, uint64_t budget) {
  return guarded([&] { required(device, "device").object->memory().set_budget(budget); });
}

indwell_error* indwell_device_trim(indwell_device* device) {
  return guarded([&] {
    iw::Device& owner = *required(device, "device").object;
    iw::run_ready_actions();  // sessions and buffers that were released with work in flight
    owner.trim();
  });
}

void indwell_finish_releases(void) {
  iw::finish_deferred_actions();
}

indwell_error* indwell_device_get_stats(indwell_device* device, indwell_memory_stats* stats) {
  return guarded([&] { iw::api::write_struct(stats, device_stats(*required(device, "device").object), "stats"); });
}

indwell_error* indwell_session_get_stats(indwell_session* session, indwell_memory_stats* stats) {
  return guarded(
      [&] { iw::api::write_struct(stats, session_stats(*required(session, "session").object).stats, "stats"); });
}

indwell_error* indwell_device_get_stats_json(indwell_device* device, indwell_text** json) {
  return guarded([&] {
    auto& made = result(json, "json");
    iw::Device& owner = *required(device, "device").object;
    std::vector<iw::api::SessionStats> sessions;
    for (const auto& session : owner.sessions()) sessions.push_back(session_stats(*session));
    made = iw::api::make_text(iw::api::to_json(device_stats(owner), sessions, owner.is_gpu()));
  });
}

indwell_error* indwell_session_get_stats_json(indwell_session* session, indwell_text** json) {
  return guarded([&] {
    auto& made = result(json, "json");
    made = iw::api::make_text(iw::api::to_json(session_stats(*required(session, "session").object)));
  });
}
