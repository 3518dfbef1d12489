#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>

#include "cuda/launch.hpp"
#include "engine/program.hpp"

namespace iw::engine {

using Limits = cuda::Capabilities;

struct Launch {
  const Module* module;
  int kernel;
  cuda::LaunchShape shape;
  std::size_t arguments;  // where they begin in `Plan::arguments`
  const Step* step;
  /// It may start before the launch before it ends.
  bool overlaps;
  double flops;
};

/// All that the tiling of a product depends on.
using Problem = std::array<u32, 19>;

enum class Method : std::uint8_t {
  kGathered,  // a block's tile is a run of positions
  kPatch,     // a block's tile is a rectangle of an image
  kResident,  // a block keeps its weights, and its teams take one rectangle after another
  kNarrow,    // each warp has a rectangle of its own, and nothing is staged or split
};

struct Tiling {
  std::uint32_t rows = 64;     // 64, 128 or 256; narrow, 32 or 64
  std::uint32_t columns = 32;  // 32, 64, 96 or 128; resident, also 16 or 48; narrow, 8, 16 or 32
  std::uint32_t stages = 2;
  std::uint32_t splits = 1;  // blocks that share each sum
  std::uint32_t teams = 1;   // in a block, which share each sum too unless it is resident
  Method method = Method::kGathered;
  bool spreads = false;  // no multiprocessor has room for more than its share of the blocks
};

using Tilings = std::map<Problem, Tiling>;

/// Plain data: what to launch for one set of sizes and addresses.
struct Plan {
  struct alignas(16) Chunk {
    std::array<std::byte, 16> bytes;
  };

  std::vector<Launch> launches;
  std::vector<Chunk> arguments;
};

/// Device memory that lasts for one run. A block that is released may be given out again for later launches.
class Arena {
 public:
  virtual ~Arena() = default;
  virtual std::byte* allocate(u64 size) = 0;
  virtual void release(std::byte* block) = 0;
};

/// An access with its numbers.
struct Tensor {
  std::byte* data = nullptr;
  Type type = Type::kNone;
  int rank = 0;
  int padded = -1;
  std::array<i64, kernels::kMostAxes + 1> dims;
  std::array<i64, kernels::kMostAxes + 1> strides;

  [[nodiscard]] i64 count() const noexcept;
  template <typename T>
  [[nodiscard]] T* as() const noexcept {
    return reinterpret_cast<T*>(data);
  }
};

struct Sweep;

/// What one run gives its plans, beside sizes.
struct Bindings {
  std::vector<std::byte*> addresses;  // for each buffer; planning fills in those that are null
  u32* fault_word = nullptr;
  /// A word on the device for each of the program's steps, or null. A map, an epilogue or a norm sets its step's when
  /// it rounds a finite value to a half's infinity.
  u32* overflow_words = nullptr;
  u64 run = 0;   // counts the runs, for random numbers
  u64 seed = 0;  // for random nodes that have none
  Sweep* sweep = nullptr;
  Tilings* tilings = nullptr;  // that earlier plans chose
};

/// Fails with RUN_FAILED unless those of that stage hold.
void check_requirements(const Program& program, ir::Evaluation& sizes, int stage);

/// Where buffers lie in one block of scratch.
struct Layout {
  struct Block {
    int buffer;
    u64 size;
    std::size_t first;  // steps
    std::size_t last;
    u64 offset = 0;
  };

  std::vector<Block> blocks;
  u64 size = 0;
};

/// All that a step's launches were made from, beside what is the same in every run.
struct Premises {
  std::vector<std::pair<Dim, i64>> sizes;
  std::vector<std::pair<int, const std::byte*>> addresses;
  std::vector<std::pair<std::pair<u64, int>, const std::byte*>> workspaces;
  const u32* fault_word = nullptr;
};

/// Plans steps for one set of sizes. It makes no call of the driver's, and times nothing.
class Planner {
 public:
  Planner(const Program& program, ir::Evaluation& evaluation, const Limits& limits, Bindings& bindings, Arena& arena)
      : program_(program), evaluation_(evaluation), limits_(limits), bindings_(bindings), arena_(arena) {}

  /// Of each buffer that the steps use and that has no address. With `slack`, sizes may grow a little and still fit.
  Layout arrange(std::span<const Step* const> steps, int stage, bool slack = false);
  [[nodiscard]] bool fits(const Layout& layout);
  std::span<std::byte> place(const Layout& layout);
  void lay_out(std::span<const Step* const> steps, int stage) { place(arrange(steps, stage)); }
  void emit(const Step& step, Plan& plan);
  /// Of all that `work` plans.
  void note(Premises& premises, const std::function<void()>& work);
  /// If so, the step would give the same launches again, and has its workspace.
  bool still_hold(const Premises& premises);

  /// Plans a product with the sweep's next tiling. Another kind of step leaves it with no candidates.
  void emit(const Step& step, Plan& plan, Sweep& sweep);

  Tensor tensor(const Access& access);
  [[nodiscard]] u64 bytes_of(int buffer);

 private:
  friend class Emitter;

  i64 evaluate(Dim dim) {
    const i64 value = evaluation_(dim);
    if (premises_ != nullptr && !dim.known()) premises_->sizes.emplace_back(dim, value);
    return value;
  }
  std::byte* workspace(u64 bytes, int which);

  const Program& program_;
  ir::Evaluation& evaluation_;
  const Limits& limits_;
  Bindings& bindings_;
  Arena& arena_;
  std::array<std::span<std::byte>, 2> workspaces_;
  Premises* premises_ = nullptr;
  Tilings own_tilings_;
};

}  // namespace iw::engine
