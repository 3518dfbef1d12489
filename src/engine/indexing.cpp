#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/index/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(index, IW_INDEX_KERNELS, false);

void emit_index(Emitter& emitter) {
  const auto& op = emitter.op<ir::Index>();
  Tensor table = op.scatter ? emitter.output() : emitter.input(0);
  Tensor listed = op.scatter ? emitter.input(2) : emitter.output();
  if (!op.scatter && listed.padded >= 0) {  // the zeros move with the rest
    listed.dims[listed.padded] = padded_length(listed.dims[listed.padded], listed.type);
    listed.strides[listed.padded] = table.strides[table.padded] = 1;
  }
  const Tensor indices = emitter.input(1);
  if (op.scatter) emit_copy(emitter, table, emitter.input(0));
  IndexArguments a{.listed = listed.data,
                   .table = table.data,
                   .indices = indices.data,
                   .index_step = indices.strides[listed.rank],
                   .depth = static_cast<int>(op.indexed.size()),
                   .bytes = bytes_of(table.type),
                   .type = table.type,
                   .index_type = indices.type,
                   .merge = op.scatter.value_or(Opcode::kConstant),
                   .fault = emitter.fault()};
  for (int i = 0; i < a.depth; ++i) {
    a.sizes[i] = table.dims[op.indexed[i]];
    a.strides[i] = table.strides[op.indexed[i]];
  }
  Iteration<3> work;
  for (int axis = 0; axis < listed.rank; ++axis) {
    work.add(listed.dims[axis], {listed.strides[axis], op.follows[axis] >= 0 ? table.strides[op.follows[axis]] : 0,
                                 indices.strides[axis]});
  }
  work.simplify();
  if (a.merge == Opcode::kConstant)
    a.bytes *= work.widen(a.bytes, listed.data, table.data, std::span(a.strides).first(a.depth));
  a.space = work.finish();
  if (a.space.count > 0)
    emitter.launch(kModule, op.scatter ? Kernel::scatter_any : Kernel::gather_any, striding(a.space.count), a);
}

void emit_tied_gather(Emitter& emitter) {
  const auto& op = emitter.op<ir::Index>();
  const Tensor indices = emitter.input(1);
  const Tensor y = emitter.output();
  Iteration<3> work;
  for (int axis = 0; axis < y.rank; ++axis)
    work.add(y.dims[axis], {y.strides[axis], op.follows[axis] == 0 ? 1 : 0, indices.strides[axis]});
  work.simplify();
  const TiedArguments a{{.listed = y.data,
                         .table = emitter.input(0).data,
                         .indices = indices.data,
                         .type = y.type,
                         .index_type = indices.type,
                         .fault = emitter.fault(),
                         .sizes = {emitter(emitter.step.inputs[2].dims[1])},
                         .strides = {1},
                         .space = work.finish()},
                        emitter.math(y.type) == Math::kTf32};
  emitter.launch(kModule, Kernel::gather_packed, striding(y.count()), a);
}

/// Returns the largest of their counts.
i64 list_borders(PadArguments& a) {
  i64 most = 0;
  for (int axis = 0; axis < a.space.rank; ++axis) {
    const i64 thickness = a.space.axes[axis].size - a.sizes[axis];
    if (thickness == 0) continue;
    const Divisor by = divisor(a.space.small ? thickness : 1);
    a.space.axes[a.space.rank + a.borders] = {thickness, by.multiplier, by.shift};
    a.border_axes[a.borders] = axis;
    most = std::max(most, a.border_counts[a.borders++] = a.space.count / a.space.axes[axis].size * thickness);
  }
  return most;
}

template <bool kOnlyBorders>
void emit_pad(Emitter& emitter) {
  const auto& op = emitter.op<ir::Pad>();
  Tensor x = emitter.input(0);
  Tensor y = emitter.output();
  if (y.padded >= 0) {  // the zeros move with the rest
    x.dims[y.padded] = y.dims[y.padded] = padded_length(y.dims[y.padded], y.type);
    x.strides[y.padded] = y.strides[y.padded] = 1;
  }
  PadArguments a{y.data, x.data, emitter.input(1).data, bytes_of(y.type), bytes_of(y.type), op.padding};
  Axes order = ir::axes_between(0, y.rank);
  std::ranges::sort(order, {}, [&](int axis) { return y.strides[axis]; });
  Iteration<2> work;
  for (const int axis : order) {
    Iteration<2>::Axis& added = work.space.axes[work.space.rank];
    if (y.dims[axis] == 1 && x.dims[axis] == 1) continue;
    added = {.size = y.dims[axis], .strides = {y.strides[axis], x.strides[axis]}};
    a.begins[work.space.rank] = emitter(op.begins[axis]);
    a.sizes[work.space.rank++] = x.dims[axis];
  }
  if (a.sizes[0] == work.space.axes[0].size) {
    const int factor = work.widen(a.bytes, y.data, x.data);
    a.bytes *= factor;
    a.sizes[0] /= factor;
  }
  a.space = work.finish();
  cuda::LaunchShape shape = striding(kOnlyBorders ? list_borders(a) : a.space.count);
  if (kOnlyBorders) shape.grid.y = a.borders;
  if (shape.grid.y > 0) emitter.launch(kModule, Kernel::pad_any, shape, a);
}

void emit_suppress(Emitter& emitter) {
  const auto& op = emitter.op<ir::Suppress>();
  const Tensor scores = emitter.input(1);
  const SuppressArguments a{emitter.input(0).as<float>(),
                            scores.as<float>(),
                            emitter.input(2).as<i64>(),
                            emitter.output().as<u8>(),
                            reinterpret_cast<u32*>(emitter.workspace(scores.count() * sizeof(u32))),
                            counted(static_cast<double>(scores.dims[1])),
                            counted(static_cast<double>(scores.dims[2])),
                            emitter(op.most),
                            emitter.real(op.most_overlap),
                            emitter.real(op.least_score),
                            op.filters,
                            op.centred};
  emitter.launch(kModule, Kernel::suppress_boxes,
                 {{counted(static_cast<double>(scores.dims[0] * scores.dims[1]))}, {128}}, a);
}

constexpr Form kGatherForm{"gather", &kModule, emit_index};
constexpr Form kTiedGatherForm{"gather", &kModule, emit_tied_gather};
constexpr Form kScatterForm{"scatter", &kModule, emit_index};
constexpr Form kPadForm{"padding", &kModule, emit_pad<false>};
constexpr Form kBordersForm{"padding", &kModule, emit_pad<true>};
constexpr Form kSuppressForm{"suppression", &kModule, emit_suppress};

}  // namespace

void lower(Lowering& to, const Node& node, const ir::Index& op) {
  const Ref y = node.outputs[0];
  if (op.is_tied) {
    const Ref matrix = node.inputs[0];
    return to.add({&kTiedGatherForm,
                   op,
                   {packed_matrix(to, matrix), to.read(node.inputs[1]), {.dims = matrix.dims()}},
                   {to.place_densely(y)}});
  }
  Step step{op.scatter ? &kScatterForm : &kGatherForm,
            op,
            {to.read(node.inputs[0]), to.read(node.inputs[1]), to.read(y.input(2))}};
  // With the table's rank, its axes keep their order in memory.
  const bool alike =
      y.rank() == node.inputs[0].rank() && (op.scatter || std::ranges::count(op.follows, -1) == std::ssize(op.indexed));
  const Access& table = step.inputs[0];
  const bool takes_padded_rows = !op.scatter && y.rank() > 0 && table.padded >= 0 &&
                                 op.follows.back() == table.padded && y.dim(-1) == table.dims[table.padded] &&
                                 step.inputs[1].strides[y.rank() - 1] == 0;
  step.outputs = {takes_padded_rows ? to.place(y, ir::axes_between(0, y.rank()), true)
                  : alike           ? to.place(y, order_of(table, to.sizes()))
                                    : to.place_densely(y)};
  to.add(std::move(step));
}

void lower(Lowering& to, const Node& node, const ir::Pad& op) {
  const Ref y = node.outputs[0];
  const Access x = to.read(node.inputs[0]);
  if (const Access around = to.surrounding(y))
    return to.add({&kBordersForm, op, {x, to.read(node.inputs[1])}, {around}});
  const bool pads = x.padded >= 0 && y.dim(x.padded) == node.inputs[0].dim(x.padded) &&
                    (op.padding != Padding::kConstant || ir::uniform_number(node.inputs[1]) == 0);
  to.add({&kPadForm, op, {x, to.read(node.inputs[1])}, {to.place(y, order_of(x, to.sizes()), pads)}});
}

void lower(Lowering& to, const Node& node, const ir::Suppress& op) {
  Step step{&kSuppressForm, op};
  for (const Ref input : node.inputs) step.inputs.push_back(to.as_dense(to.read(input)));
  step.outputs = {to.place_densely(node.outputs[0])};
  to.add(std::move(step));
}

}  // namespace iw::engine
