#pragma once

#include <algorithm>
#include <functional>

#include "core/fence.hpp"
#include "engine/model.hpp"
#include "engine/plan.hpp"

namespace iw::engine {

class RollingGraph;

/// One run's arguments. Device addresses are aligned to 32 bytes.
struct Run {
  std::span<const Feed> feeds;
  /// Afterwards each has its shape, and where it was written: in the arena if it was given no place.
  std::span<Fetch> fetches;
  Arena& arena;
  cuda::NativeStream stream;
  /// Gives a program that can meet an index out of range a word that the device can write, for `fail_with_fault`.
  std::function<u32*(const Program&)> fault_word;
  /// Called once the fetches have their shapes, if that is before anything is launched. It may give them places.
  std::function<void()> on_shapes{};
  StreamId stream_id = kNoStream;
  /// The caller will wait for it, so nothing is lost if the engine does.
  bool blocks = false;
  /// The graph for a cache that grows, which has about that many nodes; or null.
  std::function<RollingGraph*(std::size_t nodes)> rolling_graph{};
};

inline bool any_has_room(std::span<const Feed> feeds) {
  return std::ranges::any_of(feeds, [](const Feed& feed) { return static_cast<bool>(feed.room); });
}

/// What makes random numbers differ between runs.
struct Draw {
  u64 run = 0;
  u64 seed = 0;
};

/// Takes one program through one run, a stage at a time. It launches nothing.
class Execution {
 public:
  /// Fails with RUN_FAILED if the sizes do not fit together.
  Execution(Choice choice, const Run& of, Arena& arena, const Limits& gpu, Draw draw);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution() = default;

  [[nodiscard]] const std::shared_ptr<const Program>& program() const noexcept { return choice_.program; }
  [[nodiscard]] bool is_last_stage() const noexcept { return stage_ + 1 == program()->stages; }
  /// Those of this stage that the fetches need.
  [[nodiscard]] std::span<const Step* const> steps() const noexcept { return steps_; }

  /// Takes the feeds' addresses; and the fetches', if their shapes can be known yet.
  void bind();
  /// Call it before the first stage, and once each is queued. Between two, it waits for what the first one reads back.
  /// After the last it fills in the fetches, and gives false.
  bool next_stage();
  /// Once the only stage is queued: plans from now on are for these sizes.
  void suppose(ir::Evaluation sizes) noexcept { choice_.sizes = std::move(sizes); }
  /// `after` may add launches of its own behind each step's.
  void plan(Plan& into, const std::function<void(const Step&)>& after = {});

 private:
  void note_shapes();
  void read_back();

  Choice choice_;
  const Limits& limits_;
  std::vector<bool> needed_;
  std::vector<const Step*> steps_;
  const Step* read_back_ = nullptr;
  std::size_t next_ = 0;
  int stage_ = -1;

 public:
  const Run& run;
  Bindings bindings;
  Planner planner;
};

}  // namespace iw::engine
