#pragma once

#include <list>

#include "engine/compile.hpp"

namespace iw::passes {
struct Narrowed;
struct Ranges;
}  // namespace iw::passes

namespace iw::engine {

/// A program, and its sizes in one run.
struct Choice {
  std::shared_ptr<const Program> program;
  ir::Evaluation sizes;
};

/// A model as the engine sees it with no GPU: whether it is covered, and its programs.
class Model {
 public:
  /// The file's bytes must last until `detach`. It does not fail on a model that is wrong or uncovered.
  Model(onnx::Model proto, Target target);

  [[nodiscard]] const onnx::Model& proto() const noexcept { return proto_; }
  [[nodiscard]] const Coverage& coverage() const noexcept { return coverage_; }
  /// What is wrong with the model itself, or "". It is among the uncovered nodes too.
  [[nodiscard]] const std::string& fault() const noexcept { return fault_; }
  [[nodiscard]] const std::vector<bool>& on_host() const noexcept { return on_host_; }
  /// For the likely inputs. Null if the model is uncovered, or if only a run's inputs tell what it does.
  [[nodiscard]] const std::shared_ptr<const Program>& likely() const noexcept { return likely_; }

  /// Compiles another program where none suits the inputs. Fails with RUN_FAILED.
  Choice program_for(std::span<const Feed> feeds);
  /// Those of a run on these inputs. Fails as that run would.
  std::vector<CacheGrowth> growths(std::span<const Feed> feeds);
  [[nodiscard]] std::vector<ops::Example> examples_of(std::span<const Feed> feeds) const;
  /// For inputs that already have a program; or, with none, for the likely ones.
  Program compile_on_halves(const std::vector<ops::Example>* examples, passes::Ranges& ranges,
                            passes::Narrowed& narrowed) const;
  /// For inputs whose declared shapes were a guess: programs other than the likely one take them from a run.
  void accept_any_shapes();
  /// Call it once the likely program's weights are on the device.
  void detach();

  [[nodiscard]] ModelInfo describe(const model::Source& source) const;
  [[nodiscard]] FusionReport describe_fusion() const;

 private:
  void compile_likely();

  onnx::Model proto_;
  Target target_;
  Coverage coverage_;
  std::string fault_;
  std::vector<bool> on_host_;
  std::shared_ptr<const Program> likely_;
  std::list<std::shared_ptr<const Program>> others_;  // most recent first
};

}  // namespace iw::engine
