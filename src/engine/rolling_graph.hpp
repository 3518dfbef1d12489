#pragma once

#include "engine/execution.hpp"
#include "engine/launcher.hpp"

namespace iw::engine {

/// Tells the runs of a decoder, each of which adds as much to a cache as the run before.
class CacheWatch {
 public:
  /// Call it once for each plain run.
  bool goes_on(Execution& execution);

 private:
  std::weak_ptr<const Program> program_;
  i64 before_ = 0;
  i64 added_ = 0;
};

/// One graph for runs that differ in few of their steps. Only those are planned again, and changed in place. It assumes
/// nothing of memory, so it stays right whatever happens to that between runs.
class RollingGraph {
 public:
  /// For a program of one stage, with no obstacle.
  void launch(Execution& execution, Launcher& launcher);
  /// After `launch`, while the GPU works: gets ready for inputs that grow again as these did.
  void anticipate(Execution& execution, Launcher& launcher, std::vector<ops::Example> inputs);

 private:
  struct Entry {
    Plan plan;
    Premises premises;
  };

  void lay_out(Execution& execution);
  /// False if the graph cannot take its launches.
  bool update(Execution& execution, Launcher& launcher);
  void build(Launcher& launcher);

  std::shared_ptr<const Program> program_;  // null unless the rest is sound
  std::vector<const Step*> steps_;
  std::vector<bool> placed_;  // the buffers that the layout leaves out
  Layout layout_;
  std::vector<Entry> entries_;
  Plan spare_;
  std::vector<ops::Example> last_inputs_;
  std::optional<cuda::KernelChain> chain_;
  std::vector<cuda::GraphNode> nodes_;
  std::unique_ptr<cuda::ExecutableGraph> graph_;
};

}  // namespace iw::engine
