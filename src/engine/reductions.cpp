#include <bit>

#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/reduce/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(reduce, IW_REDUCE_KERNELS, false);

int accumulator_of(Type type) {
  return is_narrow_real(type) ? 0 : type == Type::kDouble ? 1 : 2;
}

/// What a reduction of nothing gives.
Scalar start_of(Reduction reduction, Type type) {
  const Type wide = is_narrow_real(type) ? Type::kFloat : type;
  if (reduction < Reduction::kMax) return cast_real(reduction == Reduction::kProduct ? 1.0 : 0.0, wide);
  const bool lowest = reduction == Reduction::kMax || reduction == Reduction::kArgMax;
  if (is_real(type)) return cast_real(lowest ? -INFINITY : INFINITY, wide);
  const u64 sign = is_signed_integer(type) ? u64{1} << (8 * bytes_of(type) - 1) : 0;
  return unpacked(lowest ? sign : ~sign, type);
}

void emit_reduce(Emitter& emitter) {
  const auto& op = emitter.op<ir::Reduce>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  Iteration<2> kept;
  Iteration<1> reduced;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (std::ranges::count(op.axes, axis) > 0) {
      reduced.add(x.dims[axis], {x.strides[axis]});
    } else {
      kept.add(x.dims[axis], {y.strides[axis], x.strides[axis]});
    }
  }
  kept.simplify();
  reduced.simplify();
  const auto actions = emitter.step.code ? std::span(emitter.step.code->actions) : std::span<const Action>();
  ReduceArguments a{.input = x.data,
                    .output = y.data,
                    .start = start_of(op.reduction, x.type),
                    .last_of_equals = op.last_of_equals,
                    .reduction = op.reduction,
                    .from = x.type,
                    .to = y.type,
                    .finish = actions.empty() ? Action() : actions.front(),
                    .overflow = emitter.overflow_word(),
                    .kept = kept.finish(),
                    .reduced = reduced.finish()};
  a.team_adjacent = a.kept.rank == 0 || (a.reduced.rank > 0 &&
                                         std::abs(a.reduced.axes[0].strides[0]) <= std::abs(a.kept.axes[0].strides[1]));

  // Enough threads to fill the GPU, each with a few elements, and with whole sectors for each warp.
  const i64 wanted = divide_up<i64>(i64{emitter.limits().multiprocessors} * 1024, a.kept.count);
  const i64 useful = std::max<i64>(divide_up<i64>(a.reduced.count, 4), 1);
  const i64 widest =
      a.team_adjacent
          ? kBlockThreads
          : kBlockThreads / static_cast<i64>(std::bit_ceil(static_cast<u64>(std::min<i64>(a.kept.count, 32))));
  a.team = std::bit_ceil(static_cast<u32>(std::min({std::max<i64>(wanted, a.team_adjacent ? 32 : 1), useful, widest})));
  const i64 splits = useful > 8 * a.team ? std::clamp<i64>(std::min(wanted, useful / 2) / a.team, 1, 1024) : 1;
  const bool adds =
      op.reduction == Reduction::kSum || op.reduction == Reduction::kMean || op.reduction == Reduction::kSumSquares;
  if (adds && splits == 1 && a.reduced.rank == 1 && a.reduced.small && a.reduced.count < (1 << 30) && a.kept.small &&
      (x.type == Type::kFloat || x.type == Type::kHalf) && is_narrow_real(y.type)) {
    const auto blocks = static_cast<u32>(divide_up<i64>(a.kept.count, kBlockThreads / a.team));
    return emitter.launch(kModule, for_type(Kernel::sum_line_f32, x.type),
                          {{blocks}, {kBlockThreads}, kBlockThreads * sizeof(float)}, a);
  }
  const auto launch = [&](i64 blocks_for_each) {
    const auto blocks = static_cast<u32>(std::min<i64>(divide_up<i64>(a.kept.count, kBlockThreads / a.team), 1 << 20));
    emitter.launch(kModule, variant(Kernel::reduce_float, accumulator_of(x.type)),
                   {{blocks, static_cast<u32>(blocks_for_each)},
                    {kBlockThreads},
                    a.team > 1 ? kBlockThreads * u32{sizeof(Partial)} : 0},
                   a);
  };
  if (splits > 1) {
    a.partials = reinterpret_cast<Partial*>(emitter.workspace(a.kept.count * splits * sizeof(Partial)));
    launch(splits);
    a.joins = splits;
    a.team = std::min<u32>(std::bit_ceil(static_cast<u32>(splits)), kBlockThreads);
    a.team_adjacent = true;
  }
  launch(1);
}

/// An epsilon and a square root, as follow the sums of a norm.
bool can_finish(const Step& step) {
  const auto is_simple = [](const Action& action) {
    return (action.verb == Verb::kNone || action.verb == Verb::kSqrt) && !action.gated && action.save == 0;
  };
  const std::vector<Action>& actions = step.code->actions;
  return std::ranges::all_of(step.formula.terms, is_narrow_real, &Term::type) && is_narrow_real(step.inputs[0].type) &&
         step.sources.empty() && step.outputs[0].padded < 0 && actions.size() <= 1 &&
         std::ranges::all_of(actions, is_simple);
}

void emit_scan(Emitter& emitter) {
  const auto& op = emitter.op<ir::Scan>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  const int last = x.rank - 1;
  Iteration<2> lines;
  for (int axis = 0; axis < last; ++axis) lines.add(x.dims[axis], {y.strides[axis], x.strides[axis]});
  lines.simplify();
  ScanArguments a{x.data, y.data,       x.dims[last],  x.strides[last], y.strides[last],
                  1,      op.exclusive, op.multiplies, x.type,          lines.finish()};
  if (a.length >= 64 && a.lines.count < 16 * i64{emitter.limits().multiprocessors}) a.team = kBlockThreads;
  cuda::LaunchShape shape = striding(a.lines.count * a.team);
  shape.dynamic_shared_bytes = a.team > 1 ? kBlockThreads * sizeof(Scalar) : 0;
  emitter.launch(kModule, variant(Kernel::scan_float, accumulator_of(x.type)), shape, a);
}

void emit_sort(Emitter& emitter) {
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  const int last = x.rank - 1;
  SortArguments a{x.data,       nullptr,  x.count() / x.dims[last],          x.dims[last],
                  y.dims[last], kSortRun, emitter.op<ir::Sort>().descending, x.type};
  const auto entries = [&](i64 run) { return a.rows * divide_up(a.length, run) * std::min(run, a.wanted); };
  i64 room = 0;
  for (i64 run = kSortRun; run < a.length; run *= 2) room = std::max(room, entries(run));
  auto* const halves = reinterpret_cast<SortEntry*>(emitter.workspace(2 * room * sizeof(SortEntry)));
  for (i64 pass = 0; pass == 0 || a.run / 2 < a.length; ++pass, a.run *= 2) {
    a.output = a.run >= a.length ? static_cast<void*>(y.data) : halves + pass % 2 * room;
    if (pass == 0) {
      const auto blocks = static_cast<u32>(std::min<i64>(a.rows * divide_up<i64>(a.length, kSortRun), 1 << 20));
      emitter.launch(kModule, Kernel::sort_any, {{blocks}, {kSortRun}, kSortRun * sizeof(SortEntry)}, a);
    } else {
      emitter.launch(kModule, Kernel::merge_any, striding(entries(a.run / 2)), a);
    }
    a.input = a.output;
  }
}

constexpr Form kReduceForm{"reduction", &kModule, emit_reduce, false, can_finish};
constexpr Form kScanForm{"scan", &kModule, emit_scan};
constexpr Form kSortForm{"sort", &kModule, emit_sort};

}  // namespace

void lower(Lowering& to, const Node& node, const ir::Reduce& op) {
  if (lower_as_mean(to, node, op)) return;
  const Access x = to.read(node.inputs[0]);
  to.add({&kReduceForm,
          op,
          {x},
          {x.rank() > 0 ? to.place(node.outputs[0], order_of(x, to.sizes())) : to.place_densely(node.outputs[0])}});
}

void lower(Lowering& to, const Node& node, const ir::Scan& op) {
  const Access x = to.read(node.inputs[0]);
  to.add({&kScanForm, op, {x}, {to.place(node.outputs[0], order_of(x, to.sizes()))}});
}

void lower(Lowering& to, const Node& node, const ir::Sort& op) {
  to.add({&kSortForm, op, {to.as_dense(to.read(node.inputs[0]))}, {to.place_densely(node.outputs[0])}});
}

}  // namespace iw::engine
