#include "core/replay_plan.hpp"

#include <algorithm>
#include <utility>

namespace iw {
namespace {

// Enough for triple buffering of inputs against double buffering of outputs, with room to spare.
constexpr std::size_t kRecurringAddresses = 8;
constexpr std::uint32_t kCaptureAttempts = 5;

}  // namespace

std::shared_ptr<CachedGraph> ReplayPlan::find(const ScratchRegion& region, const Addresses& addresses) const {
  for (const Variant& variant : variants_) {
    if (variant.addresses != addresses) continue;
    if (auto graph = variant.graph.lock(); graph && graph->region == &region && !graph->evicted) return graph;
  }
  return nullptr;
}

void ReplayPlan::add(const std::shared_ptr<CachedGraph>& graph, Addresses addresses) {
  std::erase_if(variants_, [](const Variant& variant) { return variant.graph.expired(); });
  std::erase_if(sightings_, [&](const Sighting& sighting) { return sighting.addresses == addresses; });
  for (Sighting& sighting : sightings_) sighting.count = std::min(sighting.count, 1U);
  variants_.push_back({std::move(addresses), graph});
  failed_captures_ = 0;
}

bool ReplayPlan::has_pinned_graph() const {
  return std::ranges::any_of(variants_, [](const Variant& variant) {
    const auto graph = variant.graph.lock();
    return graph && graph->pinned;
  });
}

bool ReplayPlan::owns(const CachedGraph& graph) const {
  return std::ranges::any_of(variants_, [&](const Variant& variant) { return variant.graph.lock().get() == &graph; });
}

bool ReplayPlan::note_addresses(const Addresses& addresses) {
  auto seen = std::ranges::find(sightings_, addresses, &Sighting::addresses);
  if (seen != sightings_.end()) {
    std::rotate(seen, seen + 1, sightings_.end());
  } else {
    if (sightings_.size() == kRecurringAddresses) sightings_.erase(sightings_.begin());
    sightings_.push_back({addresses, 0});
  }
  const auto live = std::ranges::count_if(variants_, [](const Variant& variant) { return !variant.graph.expired(); });
  // A caller whose addresses each come back a few times, and then never again, would otherwise capture for ever.
  // And one who warmed up expects replays, not a plain run for the sake of a better graph.
  const std::uint32_t needed = std::cmp_greater(live, kRecurringAddresses) || has_pinned_graph() ? 64 : 2;
  return ++sightings_.back().count >= needed;
}

CaptureChoice ReplayPlan::after_plain_run(bool at_once, bool addresses_recur, bool has_slot_graph) {
  // Both now, since coming back for the other would mean planning again.
  if (at_once || slow_to_plan) return {true, !has_slot_graph};
  // Graphs that are evicted before they are ever replayed make the next capture wait longer.
  const std::uint32_t patience = 1U << std::min(unreplayed_captures_, 8U);
  if (++plain_runs_ <= patience && !has_slot_graph) return {};
  plain_runs_ = 0;
  if (!has_slot_graph) ++unreplayed_captures_;
  return {addresses_recur, !addresses_recur && !has_slot_graph};
}

bool ReplayPlan::note_failed_capture() noexcept {
  sightings_.clear();
  return ++failed_captures_ < kCaptureAttempts;
}

ReplayPlan& PlanTable::get(std::string_view key) {
  if (!by_age_.empty() && by_age_.front().key == key) return by_age_.front().plan;
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    by_age_.splice(by_age_.begin(), by_age_, found->second);
    return by_age_.front().plan;
  }
  for (auto oldest = by_age_.end(); by_age_.size() >= capacity_ && oldest != by_age_.begin();) {
    if ((--oldest)->plan.has_pinned_graph()) continue;
    graphs_.evict_if([&](const CachedGraph& graph) { return oldest->plan.owns(graph); });
    by_key_.erase(oldest->key);
    oldest = by_age_.erase(oldest);
  }
  by_age_.push_front({std::string(key), {}});
  by_key_.emplace(by_age_.front().key, by_age_.begin());
  return by_age_.front().plan;
}

}  // namespace iw
