#include "run/host_executor.hpp"

namespace iw {

HostExecutor::HostExecutor(const model::Source& source, const ort::SessionOptions& options, const std::string& reason)
    : model_(source, options, {}, {}, {.stands_in_for_gpu = true}), obstacle_("the model runs on the CPU: " + reason) {}

std::string HostExecutor::run(const Turn& turn, const Delivery& delivery) {
  turn.operation.traffic().note_wait("the model runs on the CPU");
  const std::vector<ort::Produced> produced = model_.run(turn.feeds, turn.fetches);
  std::vector<Made> made;
  for (const ort::Produced& each : produced) {
    const Port& port = info().outputs[turn.fetches[made.size()].port];
    made.push_back({{nullptr, each.data, each.size, Space::kPageable}, each.shape});
    if (port.takes_value()) made.back().value = each.read_value();
  }
  delivery.take(made);
  return obstacle_;
}

std::string HostExecutor::profile(const Turn& /*turn*/) {
  fail(INDWELL_ERROR_UNSUPPORTED, "only the engine profiles, and {}", obstacle_);
}

}  // namespace iw
