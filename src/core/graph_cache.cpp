#include "core/graph_cache.hpp"

#include <algorithm>
#include <utility>

namespace iw {

GraphCache::Graphs GraphCache::take_if(const Filter& filter, bool count) {
  Graphs taken;
  for (auto& graph : graphs_) {
    if (!filter(*graph)) continue;
    graph->evicted = true;
    if (count) {
      ++graph->owner->evictions;
      ++evictions_;
    }
    taken.push_back(std::move(graph));
  }
  std::erase(graphs_, nullptr);
  return taken;
}

GraphCache::Graphs GraphCache::take_least_recent() {
  const auto oldest = std::ranges::min_element(
      graphs_, {}, [](const auto& graph) { return std::pair(graph->pinned.load(), graph->last_used.load()); });
  if (oldest == graphs_.end()) return {};
  return take_if([victim = oldest->get()](const CachedGraph& graph) { return &graph == victim; }, true);
}

void GraphCache::insert(std::shared_ptr<CachedGraph> graph) {
  touch(*graph);
  Graphs evicted;
  const std::lock_guard lock(mutex_);
  if (graphs_.size() >= capacity_) evicted = take_least_recent();
  graphs_.push_back(std::move(graph));
}

void GraphCache::evict_if(const Filter& filter) {
  Graphs evicted;
  const std::lock_guard lock(mutex_);
  evicted = take_if(filter, true);
}

bool GraphCache::evict_least_recent() {
  Graphs evicted;
  const std::lock_guard lock(mutex_);
  evicted = take_least_recent();
  return !evicted.empty();
}

void GraphCache::forget(const RunCounters& owner) {
  Graphs forgotten;
  const std::lock_guard lock(mutex_);
  forgotten = take_if([&owner](const CachedGraph& graph) { return graph.owner == &owner; }, false);
}

void GraphCache::for_each(const std::function<void(CachedGraph&)>& visit) const {
  const std::lock_guard lock(mutex_);
  for (const auto& graph : graphs_) visit(*graph);
}

}  // namespace iw
