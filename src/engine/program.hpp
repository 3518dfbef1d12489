#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/model_info.hpp"
#include "cuda/kernel_image.hpp"
#include "engine/access.hpp"
#include "engine/formula.hpp"

namespace iw::engine {

class Emitter;
struct Step;

/// One family's kernels.
struct Module {
  const cuda::KernelImage* image;
  std::span<const char* const> names;
  bool takes_all_shared_memory = false;
  const Module* companion = nullptr;  // which a step of this family may launch instead
};

/// A kind of step.
struct Form {
  const char* name;
  const Module* module;
  /// Turns a step and its sizes into launches.
  void (*emit)(Emitter&);
  /// Its first output is [image][y][x][channel], at any strides, and passes through its formula.
  bool has_epilogue = false;
  /// With no epilogue: whether its kernel can run the step's code on its result all the same.
  bool (*can_finish)(const Step&) = nullptr;

  [[nodiscard]] bool takes_maps() const noexcept { return has_epilogue || can_finish != nullptr; }
};

struct Buffer {
  enum class Home : std::uint8_t { kScratch, kInput, kOutput };

  Type type = Type::kNone;
  Dim count = 0;
  Home home = Home::kScratch;
  int port = -1;
  /// It is the same in every run, and `key` names its contents.
  bool fixed = false;
  u64 key = 0;
  std::shared_ptr<const ir::Constant> constant{};
  /// While lowering: the concatenation that it is a part of, or its own number if it is one.
  int whole = -1;
  int last_stage = 0;
};

struct Step {
  /// In a graph, the steps that make the first attention's mask run beside the others, until that needs it.
  enum class Lane : std::uint8_t { kMain, kAside, kAsideAfterMain, kJoined };

  const Form* form = nullptr;
  ir::Op op{};
  std::vector<Access> inputs{};
  std::vector<Access> outputs{};
  /// The formula's sources, with the first output's dimensions.
  std::vector<Access> sources{};
  Formula formula{};
  std::optional<Code> code{};
  Dim when = 1;
  std::vector<int> origins{};
  Lane lane = Lane::kMain;

  [[nodiscard]] bool is_aside() const noexcept { return lane == Lane::kAside || lane == Lane::kAsideAfterMain; }
  template <typename Visit>
  void for_each_read(Visit visit) const {
    for (const auto* list : {&inputs, &sources}) {
      for (const Access& access : *list) {
        if (access) visit(access);
      }
    }
  }
};

/// What the code that is chosen depends on, beside sizes.
struct Target {
  bool tf32 = true;
};

/// Steps in order. It holds for all inputs that pass its guards.
struct Program {
  struct Input {
    Dims dims;
    Dims elements;  // if it is read on the host
    Room room{};
    Dim places = 0;  // of its room
  };
  struct Output {
    int buffer = -1;
    Type type = Type::kNone;
    Dims dims;
    bool known_on_host = false;
  };

  Target target;
  std::shared_ptr<Sizes> sizes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// Their `places` are in the outputs' dimensions.
  std::vector<CacheGrowth> growths;
  std::vector<ir::Requirement> requirements;
  std::shared_ptr<const std::vector<ir::Origin>> origins;
  std::vector<Buffer> buffers;
  /// Those that make fixed buffers, once.
  std::vector<Step> prelude;
  /// A step with no form reads its input back, and so ends a stage.
  std::vector<Step> steps;
  /// The fixed buffers that `steps` read.
  std::vector<int> weights;
  int stages = 1;
  /// Why its runs cannot be replayed, or "".
  std::string obstacle;
  bool can_fault = false;
};

}  // namespace iw::engine
