#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/pointwise/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(pointwise, IW_POINTWISE_KERNELS, false);

constexpr int kTensors = 1 + kMostSources;
using Work = Iteration<kTensors>;

/// The output first.
struct Tensors {
  std::array<Tensor, kTensors> all;
  int count;

  [[nodiscard]] std::array<i64, kTensors> strides(int axis) const {
    std::array<i64, kTensors> each{};
    for (int i = 0; i < count; ++i) each[i] = all[i].padded == axis ? 1 : all[i].strides[axis];
    return each;
  }

  [[nodiscard]] Work work(int skipped) const {
    Work axes;
    for (int axis = 0; axis < all[0].rank; ++axis) {
      if (axis != skipped) axes.add(all[0].dims[axis], strides(axis));
    }
    axes.simplify();
    return axes;
  }
};

/// The axes of a map, with the one that vectors lie along first.
struct Vectors {
  std::array<Work::Axis, kMostAxes + 2> axes;
  int rank = 0;
  int rest = 0;
  i64 length = 1;
  i64 padded = 1;
};

Vectors choose_vectors(const Tensors& tensors) {
  const Tensor& y = tensors.all[0];
  const Work work = tensors.work(y.padded);
  Vectors v;
  if (y.padded >= 0 || work.space.rank == 0) {
    v.axes[v.rank++].size = y.padded >= 0 ? y.dims[y.padded] : 1;
    if (y.padded >= 0) std::ranges::copy(tensors.strides(y.padded), v.axes[0].strides);
  }
  for (int axis = 0; axis < work.space.rank; ++axis) v.axes[v.rank++] = work.space.axes[axis];
  const auto end = v.axes.begin() + v.rank;
  if (const auto longer = std::find_if(v.axes.begin(), end, [](const auto& axis) { return axis.size >= 3; });
      y.padded < 0 && longer != end) {
    std::rotate(v.axes.begin(), longer, longer + 1);
  }
  v.length = v.axes[0].size;
  v.padded = y.padded >= 0 ? padded_length(v.length, y.type) : v.length;
  v.axes[0].size = divide_up<i64>(v.padded, 4);

  // Where a source lies the other way, a warp takes four vectors of eight of its neighbours.
  constexpr i64 kLanes = 4;
  for (int i = 1; i < tensors.count && v.rank < kMostMapAxes; ++i) {
    const auto across =
        std::find_if(v.axes.begin() + 1, end, [i](const auto& axis) { return axis.strides[i] == 1 && axis.size >= 4; });
    if (std::abs(v.axes[0].strides[i]) <= 1 || across == end) continue;
    std::rotate(v.axes.begin() + 1, across, across + 1);
    if (v.axes[0].size <= kLanes) break;
    std::move_backward(v.axes.begin() + 2, end, end + 1);
    v.axes[v.rest = 2] = v.axes[0];
    v.axes[2].size = divide_up(v.axes[0].size, kLanes);
    for (i64& stride : v.axes[2].strides) stride *= 4 * kLanes;
    v.axes[0].size = kLanes;
    ++v.rank;
    break;
  }
  return v;
}

/// The slowest axis along which a thread can take several vectors with little waste, or -1.
int find_leaping_axis(const Vectors& v) {
  for (int axis = v.rank - 1; axis >= 0; --axis) {
    const i64 size = v.axes[axis].size;
    const bool has_tail = (axis == 0 || axis == v.rest) && (v.rest > 0 || v.length != size * 4);
    const auto is_far = [size](i64 stride) { return std::abs(stride) * size > INT32_MAX; };
    if (!has_tail && (size % kMapRun == 0 || size >= 16) && std::ranges::none_of(v.axes[axis].strides, is_far))
      return axis;
  }
  return -1;
}

bool is_lean(const Code& code, const Tensors& tensors) {
  const auto is_plain = [](const Tensor& x) { return x.type == Type::kFloat || x.type == Type::kHalf; };
  return std::ranges::all_of(code.actions, suits_epilogue, &Action::verb) &&
         std::all_of(tensors.all.begin(), tensors.all.begin() + tensors.count, is_plain);
}

template <int kAxes>
void launch_map(Emitter& emitter, const Tensors& tensors, const Vectors& v, u32 vectors) {
  MapArguments<kAxes> a{.threads = vectors, .along = {4}};
  if (v.rest > 0) a.along[v.rest] = static_cast<u32>(4 * v.axes[0].size);
  const int leaping = vectors > static_cast<u32>(emitter.limits().multiprocessors) * 1024 ? find_leaping_axis(v) : -1;
  emitter.load_program(a.machine);
  a.machine.length = static_cast<u32>(v.length);
  a.machine.padded = static_cast<u32>(v.padded);
  for (int axis = 0; axis < v.rank; ++axis) a.sizes[axis] = divisor(v.axes[axis].size);
  if (leaping >= 0) {
    const u32 size = a.sizes[leaping].value;
    a.sizes[leaping] = divisor(divide_up<u32>(size, kMapRun));
    a.leaping[leaping] = 1;
    a.full = size - (kMapRun - 1) * a.sizes[leaping].value;
    a.threads = vectors / size * a.sizes[leaping].value;
  }
  for (int i = 0; i < tensors.count; ++i) {
    const Tensor& x = tensors.all[i];
    Operand<kAxes>& operand = i == 0 ? a.machine.output : a.machine.sources[i - 1];
    operand = {.data = x.data, .step = static_cast<int>(v.axes[0].strides[i]), .type = x.type};
    i64 others = 0;
    for (int axis = 0; axis < v.rank; ++axis) {
      operand.strides[axis] = static_cast<int>(v.axes[axis].strides[i]);
      if (axis > 0) others |= operand.strides[axis];
    }
    if (leaping >= 0)
      operand.leap = operand.strides[leaping] * static_cast<int>(a.sizes[leaping].value) * (leaping == 0 ? 4 : 1);
    if (i > 0 && i - 1 != a.machine.program[0].operand && is_worth_prefetching(x))
      a.machine.prefetched |= 1U << (i - 1);
    const bool is_padded = x.padded >= 0 && x.padded == tensors.all[0].padded;
    operand.spacing = spacing_of(x.data, x.type, operand.step, others, is_padded || v.length % 4 == 0);
  }
  const int which = (leaping >= 0 ? 1 : 0) + (is_lean(*emitter.step.code, tensors) ? 2 : 0);
  emitter.launch(kModule, variant(kAxes == 3 ? Kernel::map_3_axes_1 : Kernel::map_6_axes_1, which),
                 blocks_for(a.threads, kMapThreads), a);
}

bool try_fast_map(Emitter& emitter, const Tensors& tensors) {
  const Vectors v = choose_vectors(tensors);
  constexpr i64 kMost = i64{1} << 30;
  i64 vectors = 1;
  for (int axis = 0; axis < v.rank; ++axis) {
    vectors *= v.axes[axis].size;
    if (std::ranges::any_of(v.axes[axis].strides, [](i64 stride) { return std::abs(stride) >= kMost; })) return false;
  }
  if (v.rank > kMostMapAxes || vectors >= kMost || v.padded >= kMost) return false;
  (v.rank <= 3 ? launch_map<3> : launch_map<kMostMapAxes>)(emitter, tensors, v, static_cast<u32>(vectors));
  return true;
}

void evaluate(Emitter& emitter, const Tensors& tensors, const std::vector<Term>& terms) {
  EvaluateArguments a{
      .sources = tensors.count - 1, .overflow = emitter.overflow_word(), .space = tensors.work(-1).finish()};
  for (int i = 0; i < tensors.count; ++i) {
    a.data[i] = tensors.all[i].data;
    a.types[i] = tensors.all[i].type;
  }
  std::array<u8, kMostInstructions> registers{};
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const Term& term = terms[i];
    registers.at(i) = static_cast<u8>(term.source >= 0 ? term.source : a.sources + a.instructions);
    if (term.source >= 0) continue;
    Instruction& made = a.program[a.instructions++];
    made = {term.op,
            term.operands[0] >= 0 ? terms[term.operands[0]].type : term.type,
            term.type,
            {},
            emitter(term.constant)};
    for (std::size_t k = 0; k < 3; ++k) made.operands[k] = registers.at(std::max(term.operands.at(k), 0));
  }
  emitter.launch(kModule, Kernel::evaluate_any, striding(a.space.count), a);
}

void emit_map(Emitter& emitter) {
  const Step& step = emitter.step;
  Tensors tensors{{emitter.output()}, 1};
  for (const Access& source : step.sources) tensors.all[tensors.count++] = emitter.tensor(source);
  const Tensor& y = tensors.all[0];
  const bool copies = step.formula.terms.size() == 1 && tensors.count == 2;
  const auto along = [&](const Tensor& x) {
    return std::ranges::find(x.strides.begin(), x.strides.begin() + x.rank, 1) - x.strides.begin();
  };
  // A plain copy moves whole chunks, which for halves is twice what a map's thread does.
  if (copies && y.padded < 0 &&
      (!step.code || (along(y) == along(tensors.all[1]) && along(y) < y.rank && y.dims[along(y)] % 4 == 0))) {
    return emit_copy(emitter, y, tensors.all[1]);
  }
  if (step.code && try_fast_map(emitter, tensors)) return;
  if (y.padded >= 0) {
    Tensors whole{{y}, 1};
    whole.all[0].dims[y.padded] = padded_length(y.dims[y.padded], y.type);
    evaluate(emitter, whole, {{.type = y.type}});
  }
  evaluate(emitter, tensors, step.formula.terms);
}

void emit_literal(Emitter& emitter) {
  const Tensor y = emitter.output();
  LiteralArguments a{y.data, 0, y.type};
  for (const Term& term : emitter.step.formula.terms) a.values[a.count++] = emitter(term.constant);
  emitter.launch(kModule, Kernel::literal_any, {{1}, {kMostLiterals}}, a);
}

void emit_sequence(Emitter& emitter) {
  const auto& op = emitter.op<ir::Generate>();
  const Tensor y = emitter.output();
  const u64 seed = op.seeded ? op.seed : ir::mixed(emitter.bindings().seed, op.serial);
  emitter.launch(kModule, Kernel::generate_any, striding(y.count()),
                 GenerateArguments{y.data, y.count(), ir::mixed(seed, emitter.bindings().run), op.sequence});
}

constexpr Form kSequenceForm{"sequence", &kModule, emit_sequence};

/// x with the result's dimensions.
Access spread(Access x, const Dims& dims) {
  const auto added = static_cast<int>(dims.size()) - x.rank();
  x.dims.insert(x.dims.begin(), added, 1);
  x.strides.insert(x.strides.begin(), added, 0);
  if (x.padded >= 0) x.padded += added;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dims[axis] != 1 || dims[axis] == 1) continue;
    x.dims[axis] = dims[axis];
    x.whole = false;
    if (x.padded == axis) x.padded = -1;
  }
  return x;
}

}  // namespace

const Form kMapForm{"element-wise", &kModule, emit_map};
const Form kLiteralForm{"sizes", &kModule, emit_literal};

void emit_copy(Emitter& emitter, const Tensor& to, const Tensor& from) {
  Iteration<2> work;
  for (int axis = 0; axis < to.rank; ++axis) work.add(to.dims[axis], {to.strides[axis], from.strides[axis]});
  work.simplify();
  const int bytes = bytes_of(to.type) * work.widen(bytes_of(to.type), to.data, from.data);
  const CopyArguments a{to.data, from.data, bytes, work.finish()};
  if (a.space.count > 0) emitter.launch(kModule, Kernel::copy_any, striding(a.space.count), a);
}

void lower(Lowering& to, const Node& node, const ir::Elementwise& op) {
  const Ref y = node.outputs[0];
  Step step{.form = &kMapForm, .formula = {.exact = to.is_exact(y)}};
  Term result{op.op, y.type()};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Ref x = node.inputs[i];
    if (i > 0 && x == node.inputs[0]) {
      result.operands.at(i) = 0;
      continue;
    }
    result.operands.at(i) = static_cast<int>(step.formula.terms.size());
    const auto element = ir::uniform_element(x);
    step.formula.terms.push_back({.type = x.type(),
                                  .source = element ? Term::kNoSource : static_cast<int>(step.sources.size()),
                                  .constant = element.value_or(0)});
    if (!element) step.sources.push_back(spread(to.read(x), y.dims()));
  }
  step.formula.terms.push_back(result);

  // Along an axis where no source varies, the result is made once.
  Dims dims = y.dims();
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (!std::ranges::all_of(step.sources, [axis](const Access& x) { return x.strides[axis] == 0; })) continue;
    if (dims[axis].least() < 1 && !step.sources.empty()) continue;  // they may have no element to read
    dims[axis] = 1;
    for (Access& x : step.sources) x.dims[axis] = 1;
  }

  // The layout is that of the latest source that has every element.
  const Access* main = nullptr;
  for (const Access& x : step.sources) {
    const bool full = std::ranges::count(x.strides, 0) == std::ranges::count(dims, 1);
    const auto rank = [&](const Access& each) { return std::pair(!to.buffer_of(each).fixed, each.buffer); };
    if (full && (main == nullptr || rank(x) > rank(*main))) main = &x;
  }
  const Axes order = main != nullptr ? order_of(*main, to.sizes()) : ir::axes_between(0, y.rank());
  const bool pads = main != nullptr && main->padded >= 0 && main->type == y.type() && assemble(step.formula, false);
  if (dims == y.dims()) {
    step.outputs = {y.rank() > 0 ? to.place(y, order, pads) : to.place_densely(y)};
  } else {
    step.outputs = {to.allocate(y.type(), dims, order, false, y->fixed ? std::optional(y->key) : std::nullopt)};
    to.define(y, spread(step.outputs[0], y.dims()));
  }
  to.add(std::move(step));
}

void lower(Lowering& to, const Node& node, const ir::Generate& op) {
  to.add({&kSequenceForm, op, {}, {to.place_densely(node.outputs[0])}});
}

}  // namespace iw::engine
