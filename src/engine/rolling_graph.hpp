#pragma once

#include "engine/execution.hpp"
#include "engine/launcher.hpp"

namespace iw::engine {

class OverflowWatch;
struct Sequel;

/// Tells the runs of a decoder, each of which adds as much to a cache as the run before.
class CacheWatch {
 public:
  /// Call it once for each plain run.
  bool goes_on(Choice& choice, std::span<const Feed> feeds);

 private:
  std::weak_ptr<const Program> program_;
  i64 before_ = 0;
  i64 added_ = 0;
};

/// One graph for runs that differ in few of their steps. Only those are planned again, and changed in place. It assumes
/// nothing of memory, so it stays right whatever happens to that between runs. It takes programs of one stage, with no
/// obstacle.
class RollingGraph {
 public:
  /// Lays out, updates or builds, and launches. Gives the scratch that it laid out.
  std::span<std::byte> launch(Execution& execution, Launcher& launcher);
  /// After `launch`, while the GPU works: gets ready for inputs that grow again as these did.
  void anticipate(Execution& execution, Launcher& launcher, std::vector<ops::Example> inputs);

  /// The first part of `launch`. The caller must place the layout.
  const Layout& arrange(Execution& execution);
  /// The second. False if the graph cannot take its launches, and must be built. With a watch, they are a redo's.
  bool update(Execution& execution, Launcher& launcher, const OverflowWatch* redo = nullptr);
  /// After what the chain has already.
  void build(Launcher& launcher, std::unique_ptr<cuda::KernelChain> chain);
  [[nodiscard]] const cuda::ExecutableGraph& graph() const noexcept { return *graph_; }

  /// One of these follows each launch of a program on halves. The latest is last.
  std::vector<std::shared_ptr<Sequel>> sequels;

 private:
  struct Entry {
    Plan plan;
    Premises premises;
  };

  void update_or_build(Execution& execution, Launcher& launcher);

  std::shared_ptr<const Program> program_;
  bool is_sound_ = false;  // the graph has the entries' launches
  std::vector<const Step*> steps_;
  std::vector<bool> placed_;  // the buffers that the layout leaves out
  Layout layout_;
  std::vector<Entry> entries_;  // one for each step, and one for the end of a redo
  Plan spare_;
  std::vector<ops::Example> last_inputs_;
  std::unique_ptr<cuda::KernelChain> chain_;
  std::vector<cuda::GraphNode> nodes_;
  std::unique_ptr<cuda::ExecutableGraph> graph_;
};

}  // namespace iw::engine
