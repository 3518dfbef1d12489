#pragma once

#include <algorithm>
#include <cstring>
#include <functional>

#include "engine/plan.hpp"
#include "kernels/common/walk.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define IW_KERNEL_NAME(name, ...) name,
#define IW_KERNEL_TEXT(name, ...) #name,
/// Declares a family's `Kernel`s and its `kModule`, from its list.
#define IW_MODULE(family, LIST, ...)                                    \
  enum class Kernel : int { LIST(IW_KERNEL_NAME) };                     \
  inline constexpr auto kNames = std::to_array({LIST(IW_KERNEL_TEXT)}); \
  inline constexpr Module kModule {                                     \
    &cuda::kernels::family, kNames, __VA_ARGS__                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace iw::cuda::kernels {
extern const KernelImage attention, conv, gemm, index, interleave, norm, pointwise, quantised, recurrent, reduce,
    resample, resident, skinny;
}

namespace iw::engine {

using kernels::Divisor;
using kernels::kBlockThreads;
using kernels::Math;

template <typename T>
constexpr T divide_up(T n, T d) {
  return (n + d - 1) / d;
}

/// A kernel's twin for another type or tile, which follows it in its list.
template <typename Kernel>
Kernel variant(Kernel first, int index) {
  return static_cast<Kernel>(static_cast<int>(first) + index);
}

template <typename Kernel>
Kernel for_type(Kernel of_floats, Type type) {
  return variant(of_floats, type == Type::kHalf ? 1 : 0);
}

/// For what a fast kernel counts in 31 bits, with room for its tiles to overhang. Fails with RUN_FAILED.
u32 counted(double count);
/// `value` must be below 2^31.
Divisor divisor(i64 value);
kernels::Slide slide(i64 size, const ir::Window& window, i64 pad, i64 pad_end);

/// The threads of an image kernel: `lanes` vectors of channels, then `band` rows, then the rest.
kernels::Walk walk_over(i64 images, i64 height, i64 width, i64 channels, i64 lanes, i64 band);
cuda::LaunchShape blocks_for(u32 items, u32 threads = kBlockThreads);
/// For a kernel whose threads stride over `count`.
cuda::LaunchShape striding(i64 count);

constexpr u32 kReservedBytes = 1024;  // of shared memory, by the driver for each block

/// How many blocks with that much shared memory fit on a multiprocessor. None, if one may not have so much.
inline u32 blocks_with_room(u32 shared_bytes, const Limits& gpu) {
  if (shared_bytes > gpu.shared_memory_cap) return 0;
  return std::max(gpu.shared_memory / (shared_bytes + kReservedBytes), 1U);
}

/// A kernel that starts early has its blocks placed wherever room first comes free, so some multiprocessors would get
/// two and others none. Asking for this much shared memory lets each take only its share.
inline u32 spreading_bytes(i64 blocks, const Limits& gpu) {
  const i64 too_many = gpu.shared_memory / (divide_up<i64>(blocks, gpu.multiprocessors) + 1);
  return static_cast<u32>(std::clamp<i64>(too_many - kReservedBytes + 128, 0, gpu.shared_memory_cap)) / 16 * 16;
}

/// Axes of work, and each tensor's stride along them, on the way to a `kernels::Space`.
template <int kTensors>
struct Iteration {
  using Axis = typename kernels::Space<kTensors>::Axis;

  void add(i64 size, const std::array<i64, kTensors>& strides) {
    if (size == 1) return;
    Axis& axis = space.axes[space.rank++];
    axis.size = size;
    std::ranges::copy(strides, axis.strides);
  }

  /// Puts the axes in the order of the first tensor's memory, and merges those that every tensor has adjacent.
  void simplify() {
    const auto axes = std::span(space.axes).first(space.rank);
    std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.strides[0]); });
    merge();
  }

  void merge() {
    int kept = 0;
    for (int next = 1; next < space.rank; ++next) {
      Axis& last = space.axes[kept];
      const auto follows = [&](i64 inner, i64 outer) { return inner * last.size == outer; };
      if (std::ranges::equal(last.strides, space.axes[next].strides, follows)) {
        last.size *= space.axes[next].size;
      } else {
        space.axes[++kept] = space.axes[next];
      }
    }
    space.rank = std::min(space.rank, kept + 1);
  }

  /// Makes elements wider where the first two tensors have the first axis adjacent and aligned, and the others do not
  /// move along it. `others` are more strides of those two. Returns how many elements each new one is.
  int widen(int bytes, const void* first, const void* second, std::span<i64> others = {}) {
    if (space.rank == 0) return 1;
    Axis& inner = space.axes[0];
    if (inner.strides[0] != 1 || inner.strides[1] != 1 ||
        std::any_of(inner.strides + 2, inner.strides + kTensors, std::identity()))
      return 1;
    u64 bits =
        (reinterpret_cast<std::uintptr_t>(first) | reinterpret_cast<std::uintptr_t>(second) | kernels::kChunkBytes) /
            bytes |
        inner.size;
    for (int axis = 1; axis < space.rank; ++axis) bits |= space.axes[axis].strides[0] | space.axes[axis].strides[1];
    for (const i64 stride : others) bits |= stride;
    const auto factor = static_cast<int>(bits & (0 - bits));
    inner.size /= factor;
    for (int axis = 1; axis < space.rank; ++axis) {
      space.axes[axis].strides[0] /= factor;
      space.axes[axis].strides[1] /= factor;
    }
    for (i64& stride : others) stride /= factor;
    return factor;
  }

  /// Call it last.
  const kernels::Space<kTensors>& finish() {
    for (int axis = 0; axis < space.rank; ++axis) space.count *= space.axes[axis].size;
    space.small = space.count > 0 && space.count <= INT32_MAX;
    for (int axis = 0; space.small && axis < space.rank; ++axis) {
      const Divisor by = divisor(space.axes[axis].size);
      space.axes[axis].multiplier = by.multiplier;
      space.axes[axis].shift = by.shift;
    }
    return space;
  }

  kernels::Space<kTensors> space;
};

/// What one step's emitter sees.
class Emitter {
 public:
  Emitter(Planner& planner, const Step& of, Plan& plan) noexcept : step(of), planner_(planner), plan_(plan) {}

  [[nodiscard]] const Limits& limits() const noexcept { return planner_.limits_; }
  [[nodiscard]] const Bindings& bindings() const noexcept { return planner_.bindings_; }
  [[nodiscard]] Math math(Type type) const noexcept {
    return type == Type::kHalf ? Math::kHalf : planner_.program_.target.tf32 ? Math::kTf32 : Math::kFloat;
  }
  template <typename Op>
  [[nodiscard]] const Op& op() const {
    return std::get<Op>(step.op);
  }

  i64 operator()(Dim dim) const { return planner_.evaluate(dim); }
  [[nodiscard]] float real(Dim dim) const { return kernels::as_float((*this)(dim)); }
  [[nodiscard]] Tensor tensor(const Access& x) const { return planner_.tensor(x); }
  /// No data for one that is absent.
  [[nodiscard]] Tensor input(std::size_t index) const {
    return tensor(index < step.inputs.size() ? step.inputs[index] : Access());
  }
  [[nodiscard]] Tensor output(std::size_t index = 0) const { return tensor(step.outputs[index]); }
  [[nodiscard]] kernels::FaultReport fault() const;
  [[nodiscard]] u32* overflow_word() const;
  [[nodiscard]] kernels::Epilogue epilogue() const;
  /// Fills in the actions. The caller places the operands.
  template <int kAxes>
  void load_program(kernels::Machine<kAxes>& machine) const {
    machine.overflow = overflow_word();
    machine.actions = static_cast<u32>(step.code->actions.size());
    std::ranges::copy(step.code->actions, machine.program);
    for (const auto& [action, value] : step.code->immediates) machine.program[action].low = real(value);
  }

  /// Lasts until the step ends, or until the next call.
  std::byte* workspace(u64 bytes) { return planner_.workspace(bytes, keeps_workspace_ ? 1 : 0); }
  /// The next launch reads weights that the last one wrote to the workspace. Later calls give another.
  void keep_workspace() noexcept {
    keeps_workspace_ = true;
    overlaps_ = false;
  }
  /// What `choose` gave for the same problem before.
  Tiling remembered(const Problem& problem, const std::function<Tiling()>& choose);

  [[nodiscard]] bool is_weight(const Access& x) const { return planner_.program_.buffers[x.buffer].fixed; }
  /// Kernels read these inputs before the launch before them has ended. Call it before `launch`.
  void reads_early(std::initializer_list<std::size_t> inputs);
  /// For the next launch's floor.
  void count_flops(double flops) noexcept { flops_ = flops; }

  template <typename Kernel, typename Arguments>
  void launch(const Module& module, Kernel kernel, const cuda::LaunchShape& shape, const Arguments& arguments) {
    const std::size_t at = plan_.arguments.size();
    plan_.arguments.resize(at + divide_up(sizeof arguments, sizeof(Plan::Chunk)));
    std::memcpy(static_cast<void*>(&plan_.arguments[at]), &arguments, sizeof arguments);
    plan_.launches.push_back({&module, static_cast<int>(kernel), shape, at, &step, std::exchange(overlaps_, true),
                              std::exchange(flops_, 0)});
  }

  const Step& step;

 private:
  Planner& planner_;
  Plan& plan_;
  bool overlaps_ = true;
  bool keeps_workspace_ = false;
  double flops_ = 0;
};

/// Tensors of [image][y][x][channel].
bool is_worth_prefetching(const Tensor& x);
kernels::Operand<4> operand_of(const Tensor& x);
/// A plain epilogue that writes dense pixels of `pitch` channels.
kernels::Epilogue epilogue_into(void* data, Type type, i64 height, i64 width, i64 pitch);
/// Of an input with a `pitch_of`.
u32 pitch_in(const Tensor& x);
i64 padded_length(i64 length, Type type);
/// How the four elements along `step` lie, in a tensor whose other strides, ORed together, are `strides`.
kernels::Spacing spacing_of(const void* data, Type type, i64 step, i64 strides, bool whole_vectors);

/// In quantised.cpp: where a kernel is to leave its result's bounds. Null if nothing will read them.
float* bounds_of(const Emitter& emitter);
/// The same for a kernel that shares `kBoundSlots` between so many parts. Null too if they are too many.
float* slots_for_bounds(const Emitter& emitter, double parts);
/// Finds them with a launch of its own, if they will be read.
void emit_bounds(Emitter& emitter);

/// In pointwise.cpp: any type, at any strides.
void emit_copy(Emitter& emitter, const Tensor& to, const Tensor& from);

}  // namespace iw::engine
