#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/recurrent/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(recurrent, IW_RECURRENT_KERNELS, false);

/// A block for each sequence takes less time over a step than a launch does, once it has its weights.
bool suits_blocks(const CellArguments& a, const Limits& gpu) {
  constexpr u32 kFewestSteps = 4;
  return a.units <= kMostBlockUnits && a.cell != Cell::kGruGates && a.steps >= kFewestSteps &&
         i64{a.sequences} * a.directions <= i64{3} * gpu.multiprocessors;
}

void emit_recurrent(Emitter& emitter) {
  const auto& op = emitter.op<ir::Recurrent>();
  const Tensor y = emitter.output(0);
  const Tensor last_hidden = emitter.output(1);
  const Tensor last_memory = emitter.output(2);
  const auto size = [&](int axis) { return counted(static_cast<double>(y.dims[axis])); };
  CellArguments a{.inputs = emitter.input(0).data,
                  .weights = emitter.input(1).data,
                  .extras = emitter.input(2).as<float>(),
                  .lengths = emitter.input(3).as<int>(),
                  .hidden = emitter.input(4).as<float>(),
                  .memory = emitter.input(5).as<float>(),
                  .output = y.as<float>(),
                  .time_stride = emitter.input(0).strides[0],
                  .sequence_stride = emitter.input(0).strides[1],
                  .steps = size(0),
                  .sequences = size(1),
                  .directions = size(2),
                  .units = size(3),
                  .gates = op.cell == Cell::kPlain  ? 1U
                           : op.cell == Cell::kLstm ? 4U
                                                    : 3U,
                  .clip = op.clip,
                  .reversed = op.reversed,
                  .couples = op.couples,
                  .cell = op.cell,
                  .fault = emitter.fault()};
  for (std::size_t i = 0; i < op.curves.size(); ++i) a.curves[i / 3][i % 3] = op.curves[i].gate;
  if (a.steps == 0) {
    emit_copy(emitter, last_hidden, emitter.input(4));
    if (op.cell == Cell::kLstm) emit_copy(emitter, last_memory, emitter.input(5));
    return;
  }

  // A plan holds each launch's arguments in host memory, and Windows ends a kernel that runs for two seconds.
  constexpr u32 kMostSteps = 1 << 20;
  if (a.steps > kMostSteps)
    fail(INDWELL_ERROR_RUN_FAILED, "its sequence has {} steps, above {}. Run it in parts", a.steps, kMostSteps);

  const i64 states = last_hidden.count();
  const double step_flops = 2.0 * static_cast<double>(states) * a.units * a.gates;
  const Type type = emitter.input(1).type;
  emitter.reads_early({1});
  if (suits_blocks(a, emitter.limits())) {
    a.next_hidden = last_hidden.as<float>();
    a.next_memory = last_memory.as<float>();
    const u32 units = std::max(divide_up(a.units, 32U), 2U) * 32;
    emitter.count_flops(step_flops * a.steps);
    return emitter.launch(kModule, for_type(variant(Kernel::sequence_64_f32, static_cast<int>(units - 64) / 16), type),
                          {{a.sequences, a.directions}, {kUnitLanes * units}, 2 * units * u32{sizeof(float)}}, a);
  }

  auto* const spare = reinterpret_cast<float*>(emitter.workspace(3 * states * sizeof(float)));
  a.next_memory = op.cell == Cell::kLstm ? last_memory.as<float>() : spare + states;
  const u32 blocks =
      counted(1.0 * divide_up<u32>(a.units, kCellThreads / 32) * divide_up<u32>(a.sequences, kCellBatch));
  const Kernel kernel = for_type(a.sequences == 1 ? Kernel::cell_step_1_f32 : Kernel::cell_step_4_f32, type);
  for (; a.step < a.steps; ++a.step) {
    a.next_hidden = (a.steps - a.step) % 2 == 1 ? last_hidden.as<float>() : spare;
    for (const Cell cell : {op.cell, Cell::kGruState}) {
      if (cell == Cell::kGruState && op.cell != Cell::kGruGates) continue;
      a.cell = cell;
      emitter.count_flops(step_flops);
      emitter.launch(kModule, kernel, {{blocks, a.directions}, {kCellThreads}}, a);
    }
    a.hidden = a.next_hidden;
    a.memory = a.next_memory;
  }
}

constexpr Form kRecurrentForm{"recurrent layer", &kModule, emit_recurrent};

}  // namespace

void lower(Lowering& to, const Node& node, const ir::Recurrent& op) {
  Step step{&kRecurrentForm, op};
  const Access gates = to.read(node.inputs[0]);
  step.inputs = {gates.strides.back() == 1 ? gates : to.as_dense(gates)};
  for (const Ref input : std::span(node.inputs).subspan(1)) step.inputs.push_back(to.as_dense(to.read(input)));
  for (const Ref output : node.outputs) step.outputs.push_back(to.place_densely(output));
  to.add(std::move(step));
}

}  // namespace iw::engine
