#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/graph_cache.hpp"
#include "core/shape.hpp"

namespace iw {

/// The device address of each input, then of each output. Null where it goes through a slot in the scratch region.
using Addresses = std::vector<const void*>;

struct CaptureChoice {
  bool in_place = false;
  bool via_slots = false;
};

/// What a session knows about one combination of input shapes, host-read values and outputs, and when to capture it.
class ReplayPlan {
 public:
  /// Null if there is none, or it was evicted.
  [[nodiscard]] std::shared_ptr<CachedGraph> find(const ScratchRegion& region, const Addresses& addresses) const;
  void add(const std::shared_ptr<CachedGraph>& graph, Addresses addresses);
  [[nodiscard]] bool has_pinned_graph() const;
  [[nodiscard]] bool owns(const CachedGraph& graph) const;

  /// Counts a run at addresses that have no graph of their own. True once they recur enough to deserve one.
  bool note_addresses(const Addresses& addresses);
  void note_replay() noexcept { unreplayed_captures_ = plain_runs_ = 0; }
  /// Counts a plain run that is safe to capture, and chooses what to capture after it.
  CaptureChoice after_plain_run(bool at_once, bool addresses_recur, bool has_slot_graph);
  /// True if the capture is worth trying again.
  bool note_failed_capture() noexcept;

  /// The outputs' shapes. Meaningful once a graph has been added.
  std::vector<Shape> output_shapes;
  /// Why captures of this plan were given up, else null.
  const char* refusal = nullptr;
  /// Coming to this shape from another costs ONNX Runtime more than a capture costs.
  bool slow_to_plan = false;

 private:
  struct Variant {
    Addresses addresses;
    std::weak_ptr<CachedGraph> graph;
  };
  struct Sighting {
    Addresses addresses;
    std::uint32_t count;
  };

  std::vector<Variant> variants_;
  std::vector<Sighting> sightings_;  // most recent last
  std::uint32_t plain_runs_ = 0;
  std::uint32_t unreplayed_captures_ = 0;
  std::uint32_t failed_captures_ = 0;
};

/// Keeps a session whose graphs are seldom replayed, such as a decoder's with a growing cache, from spending more on
/// making them than they save. Replays earn captures, and so, slowly, do plain runs.
class CaptureCredit {
 public:
  [[nodiscard]] bool allows_capture() const noexcept { return credit_ >= kCapture; }
  void note_capture() noexcept { credit_ = std::max(credit_ - kCapture, 0); }
  void note_replay() noexcept { credit_ = std::min(credit_ + kCapture / 4, kMost); }
  void note_plain_run() noexcept { credit_ = std::min(credit_ + 1, kMost); }

 private:
  static constexpr int kCapture = 64;
  static constexpr int kMost = 32 * kCapture;
  int credit_ = kMost;
};

/// A session's plans by key. The least recently used goes, with its graphs, when there are too many.
class PlanTable {
 public:
  PlanTable(GraphCache& graphs, std::size_t capacity) : graphs_(graphs), capacity_(capacity) {}

  ReplayPlan& get(std::string_view key);

 private:
  struct Entry {
    std::string key;
    ReplayPlan plan;
  };

  GraphCache& graphs_;
  std::size_t capacity_;
  std::list<Entry> by_age_;  // most recent first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

}  // namespace iw
