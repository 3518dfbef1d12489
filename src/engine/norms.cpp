#include <bit>
#include <numeric>

#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/norm/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(norm, IW_NORM_KERNELS, false);

constexpr u32 kTeamBytes = 2 * kBlockThreads / 32 * sizeof(float);

bool suits_standardise(const RowArguments& a, const Emitter& emitter) {
  const Epilogue& e = a.epilogue;
  for (u32 i = 0; i < e.actions; ++i) {
    if (i >= 2 || !is_bare(e.program[i], i == 0 ? Verb::kMul : Verb::kAdd) || e.program[i].operand != i) return false;
    const Operand<4>& x = e.sources[i];
    if (x.spacing != Spacing::kVector || (x.strides[0] | x.strides[1] | x.strides[2]) != 0 ||
        !emitter.is_weight(emitter.step.sources[i]))
      return false;
  }
  return (a.norm == RowNorm::kStandardise || a.norm == RowNorm::kRootMeanSquare) && a.input.type == e.output.type &&
         a.input.spacing == Spacing::kVector && e.output.spacing == Spacing::kVector && e.length == e.padded &&
         e.length <= 16 * kBlockThreads;
}

void emit_rows(Emitter& emitter) {
  const auto& op = emitter.op<ir::Normalise>();
  const Tensor x = emitter.input(0);
  RowArguments a{.input = operand_of(x),
                 .rows = counted(static_cast<double>(x.dims[0] * x.dims[1] * x.dims[2])),
                 .width = divisor(x.dims[2]),
                 .height = divisor(x.dims[1]),
                 .norm = op.norm,
                 .epsilon = op.epsilon,
                 .bounds = bounds_of(emitter),
                 .epilogue = emitter.epilogue()};
  // With few rows, more threads for each hide more latency.
  const u32 vectors = divide_up(a.epilogue.padded, 4U);
  const bool busy = 1.0 * a.rows * vectors > emitter.limits().multiprocessors * 1024.0;
  const u32 each = busy || vectors > kBlockThreads ? 4 : 1;
  if (suits_standardise(a, emitter)) {
    const u32 lanes = divide_up(vectors, each);
    a.team = lanes <= 32 ? std::bit_ceil(lanes) : divide_up(lanes, 32U) * 32;
    const u32 threads = a.team <= 32 ? 128 : a.team;
    return emitter.launch(kModule, for_type(each == 4 ? Kernel::standardise_4_f32 : Kernel::standardise_1_f32, x.type),
                          {{divide_up(a.rows, threads / a.team)}, {threads}, kTeamBytes}, a);
  }
  const bool lies_across = std::abs(x.strides[3]) > 1 && x.strides[2] == 1 && x.dims[2] >= 32;
  a.team = std::min<u32>(std::bit_ceil(divide_up(vectors, each)), lies_across ? 4 : kBlockThreads);
  const u32 threads = std::max(a.team, 128U);
  emitter.launch(kModule, each == 4 ? Kernel::rows_4 : Kernel::rows_1,
                 {{divide_up(a.rows, threads / a.team)}, {threads}, kTeamBytes}, a);
}

/// Whole groups and whole vectors: a line of cache where that leaves the GPU enough blocks.
u32 slab_lanes(const GroupArguments& a, i64 images, Type type, const Limits& gpu) {
  const u32 fewest = std::lcm(a.group_channels.value, 4U) / 4;
  const bool large = static_cast<double>(images) * a.pixels * a.channels > gpu.multiprocessors * 8192.0;
  const u32 wanted = (large ? 32 : 8) / bytes_of(type);
  return std::min(divide_up(wanted, fewest) * fewest, a.channels / 4);
}

void emit_groups(Emitter& emitter) {
  const auto& op = emitter.op<ir::GroupNorm>();
  const Tensor x = emitter.input(0);
  GroupArguments a{.input = x.data,
                   .gains = emitter.input(1).as<float>(),
                   .biases = emitter.input(2).as<float>(),
                   .pitch = pitch_in(x),
                   .channels = static_cast<u32>(padded_length(x.dims[3], x.type)),
                   .pixels = static_cast<u32>(x.dims[1] * x.dims[2]),
                   .pivot = static_cast<u32>(x.dims[1] / 2 * x.dims[2] + x.dims[2] / 2),
                   .width = divisor(x.dims[2]),
                   .group_channels = divisor(x.dims[3] / op.groups),
                   .epsilon = op.epsilon,
                   .epilogue = emitter.epilogue()};
  a.lanes = divisor(slab_lanes(a, x.dims[0], x.type, emitter.limits()));
  a.rows = std::min({kBlockThreads / a.lanes.value, a.pixels, 64U});
  const u32 slabs = divide_up(a.channels / 4, a.lanes.value);
  const auto divide = [&](u32 least_each) {
    const u32 room =
        std::max(3 * emitter.limits().multiprocessors / counted(static_cast<double>(x.dims[0]) * slabs), 1U);
    a.part_pixels = std::max(divide_up(a.pixels, room), least_each * a.rows);
    a.parts = divisor(divide_up(a.pixels, a.part_pixels));
    return cuda::LaunchShape{{counted(static_cast<double>(x.dims[0]) * a.parts.value), slabs},
                             {divide_up(a.rows * a.lanes.value, 32U) * 32},
                             (a.rows + 1) * 2 * a.lanes.value * kChunkBytes};
  };
  if (a.pixels > 16 * a.rows) {
    const cuda::LaunchShape shape = divide(8);
    a.partials = reinterpret_cast<float*>(emitter.workspace(u64{shape.grid.x} * 2 * a.channels * sizeof(float)));
    emitter.launch(kModule, for_type(Kernel::measure_groups_f32, x.type), shape, a);
    a.measured = a.parts.value;
  }
  const cuda::LaunchShape shape = divide(4);
  emitter.launch(kModule, for_type(Kernel::groups_f32, x.type), shape, a);
}

constexpr Form kRowsForm{"norm", &kModule, emit_rows, true};
constexpr Form kGroupsForm{"group norm", &kModule, emit_groups, true};

}  // namespace

void lower(Lowering& to, const Node& node, const ir::Normalise& op) {
  Ref input = node.inputs[0];
  const auto* const widened = input.made_by<ir::Elementwise>();
  if (widened != nullptr && widened->op == Opcode::kCast && input.input(0).type() == Type::kHalf)
    input = input.input(0);
  Access x = to.read(input);
  const Axes order = order_of_rows(x, to.sizes());
  const bool pads = x.padded == x.rank() - 1 && x.type == node.outputs[0].type();
  const Access y = permuted(to.place(node.outputs[0], order, pads), order);
  const Dims four = as_four_axes(y.dims);
  to.add({&kRowsForm, op, {to.as_reshaped(permuted(x, order), four)}, {*reshaped(y, four, to.sizes())}});
}

void lower(Lowering& to, const Node& node, const ir::GroupNorm& op) {
  const Ref y = node.outputs[0];
  if (y.dim(1).most() >= (1 << 17)) ir::uncovered("it has too many channels for the engine");
  std::vector<Access> inputs{to.read_image(node.inputs[0]), to.as_dense(to.read(node.inputs[1])),
                             to.as_dense(to.read(node.inputs[2]))};
  to.add({&kGroupsForm, op, std::move(inputs), {to.place_image(y)}});
}

}  // namespace iw::engine
