#include "passes/passes.hpp"

#include <algorithm>
#include <array>
#include <ranges>

namespace iw::passes {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Graph&, const Options&);
};

constexpr auto kPasses = std::to_array<Pass>({
    {"use_quantised_forms", use_quantised_forms},
    {"drop_idle_work", drop_idle_work},
    {"settle_empty_phases", settle_empty_phases},
    {"slice_before_resizing", slice_before_resizing},
    {"nest_concatenations", nest_concatenations},
    {"view_exchanged_halves", view_exchanged_halves},
    {"gather_moved_rows", gather_moved_rows},
    {"fuse_norms", fuse_norms},
    {"fuse_attention", fuse_attention},  // before its scales are folded away
    {"fold_padding", fold_padding},
    {"fold_constants_into_weights", fold_constants_into_weights},
    {"fold_upsampling", fold_upsampling},
    {"merge_projections", merge_projections},  // once each has its bias
    {"tie_embeddings", tie_embeddings},        // once weights no longer change
});

bool is_discontinuous(Opcode op, Type result) {
  return is_comparison(op) || (op >= Opcode::kSign && op <= Opcode::kRound) || op == Opcode::kMod ||
         op == Opcode::kRemainder || op == Opcode::kQuantise || op == Opcode::kBitCast ||
         (op == Opcode::kCast && !is_real(result));
}

/// What comes from an activation whose last bits differ between libraries, and so has no ties to keep.
std::vector<bool> find_curved_values(const Graph& graph) {
  std::vector<bool> curved(graph.value_count());
  for (const Node* node : graph.nodes) {
    const Ref y = node->outputs.empty() ? Ref() : node->outputs.front();
    const bool carries = is(y, Opcode::kAdd) || is(y, Opcode::kMul);
    if (is(y, Opcode::kErf) || is(y, Opcode::kTanh) || is(y, Opcode::kSigmoid) ||
        (carries && std::ranges::any_of(node->inputs, [&](Ref x) { return curved[x->id]; }))) {
      curved[y->id] = true;
    }
  }
  return curved;
}

/// x, if the parts from `first` on are all of it in order. Moves `first` past them.
Ref rejoined(const std::vector<Ref>& parts, int axis, std::size_t& first) {
  const Ref whole = parts[first].made_by<Slice>() ? parts[first].input(0) : Ref();
  Dim covered = 0;
  for (std::size_t next = first; whole && next < parts.size(); ++next) {
    const auto* const part = parts[next].made_by<Slice>();
    Dims dims = whole.dims();
    dims[axis] = parts[next].dim(axis);
    if (part == nullptr || parts[next].input(0) != whole || parts[next].dims() != dims ||
        part->starts[axis] != covered || std::ranges::count(part->steps, 1) != whole.rank()) {
      break;
    }
    covered = covered + dims[axis];
    if (covered != whole.dim(axis)) continue;
    first = next + 1;
    return whole;
  }
  return parts[first++];
}

/// The floats that x is rounded from, in x's shape; or nothing.
Ref unrounded(Ref x) {
  constexpr std::size_t kMostViews = 8;
  std::vector<Ref> views;
  for (; x->producer != nullptr && is_view(x->producer->op) && views.size() < kMostViews; x = x.input(0))
    views.push_back(x);
  if (!is_narrow_real(x.type()) || !is(x, Opcode::kCast) || x.input(0).type() != Type::kFloat) return {};
  x = x.input(0);
  for (const Ref view : std::views::reverse(views)) x = x.graph().add(view->producer->op, {x}, x.type(), view.dims());
  return x;
}

Ref simplest(const Node& node) {
  const Ref y = node.outputs.empty() ? Ref() : node.outputs.front();
  if (const auto* joined = std::get_if<Concat>(&node.op)) {
    std::vector<Ref> parts;
    for (std::size_t next = 0; next < node.inputs.size();) parts.push_back(rejoined(node.inputs, joined->axis, next));
    return parts.size() < node.inputs.size() ? concat(parts, joined->axis) : Ref();
  }
  if (is(y, Opcode::kCast) && is(y.input(0), Opcode::kCast)) {
    const Ref x = y.input(0).input(0);
    if (is_narrow_real(x.type()) && y.input(0).type() == Type::kFloat && x.type() == y.type()) return x;
  }
  // Exporters round a grid only since the operator has one type, and a half cannot tell a wide frame's pixels apart.
  if (const Ref grid = y.made_by<GridSample>() ? unrounded(y.input(1)) : Ref())
    return y.graph().add(node.op, {y.input(0), grid}, y.type(), y.dims());
  if (is(y, Opcode::kWhere)) {
    if (const auto truth = uniform_number(y.input(0))) return broadcast_to(y.input(*truth != 0 ? 1 : 2), y.dims());
  }
  for (const auto& [op, neutral] : {std::pair(Opcode::kMul, 1), {Opcode::kDiv, 1}, {Opcode::kAdd, 0}}) {
    if (const auto found = with_number(y, op); found && found->second == neutral) return found->first;
  }
  return {};
}

bool is_spectrum(Ref x) {
  constexpr int kLongestChain = 16;
  for (int link = 0; link < kLongestChain && x->producer != nullptr; ++link, x = x.input(0)) {
    if (!is_view(x->producer->op) && !is(x, Opcode::kCast)) break;
  }
  return x.made_by<Fourier>() != nullptr;
}

}  // namespace

bool is(Ref x, Opcode op) {
  return x.made_by<Elementwise>() != nullptr && x.made_by<Elementwise>()->op == op;
}

bool is_private(Ref x) {
  return x->readers == 1 && x->producer != nullptr && x->producer->when == x.graph().when;
}

bool has_dims(Ref x, const Dims& dims) {
  return std::ranges::equal(x.dims(), dims, [&](Dim a, Dim b) { return x.graph().sizes->same(a, b); });
}

std::optional<double> number_beside(Ref x, Ref result) {
  const Ref other = result.input(result.input(0) == x ? 1 : 0);
  return has_dims(other, result.dims()) ? uniform_number(x) : std::nullopt;
}

std::optional<std::pair<Ref, double>> with_number(Ref x, Opcode op) {
  if (!is(x, op)) return std::nullopt;
  if (const auto number = number_beside(x.input(1), x)) return std::pair(x.input(0), *number);
  const auto number = op != Opcode::kDiv ? number_beside(x.input(0), x) : std::nullopt;
  return number ? std::optional(std::pair(x.input(1), *number)) : std::nullopt;
}

std::vector<bool> find_exact_values(const Graph& graph) {
  const std::vector<bool> curved = find_curved_values(graph);
  std::vector<bool> exact(graph.value_count());
  for (const Node* node : std::views::reverse(graph.nodes)) {
    const auto* const work = std::get_if<Elementwise>(&node->op);
    if (work == nullptr && !is_view(node->op) && !std::holds_alternative<Concat>(node->op)) continue;
    const Ref y = node->outputs.front();
    if (!exact[y->id] && (work == nullptr || !is_discontinuous(work->op, y.type()))) continue;
    if (is(y, Opcode::kQuantise) && curved[y.input(0)->id]) continue;
    for (const Ref input : node->inputs) exact[input->id] = true;
  }
  return exact;
}

void drop_idle_work(Graph& graph, const Options& /*options*/) {
  graph.rewrite(simplest);
}

void settle_empty_phases(Graph& graph, const Options& /*options*/) {
  graph.rewrite([](const Node& node) -> Ref {
    const Ref y = node.outputs.empty() ? Ref() : node.outputs.front();
    const Ref slope = is(y, Opcode::kAtan) ? y.input(0) : Ref();
    if (!is(slope, Opcode::kDiv) || !std::ranges::all_of(slope->producer->inputs, is_spectrum)) return {};
    const Ref zero = scalar(y, 0);
    const auto is_zero = [&](std::size_t part) { return map(Opcode::kEqual, slope.input(part), zero); };
    return map(Opcode::kAtan, where(map(Opcode::kAnd, is_zero(0), is_zero(1)), zero, slope));
  });
}

void optimise(Graph& graph, const Options& options) {
  if (options.observe) options.observe("import", graph);
  for (const Pass& pass : kPasses) {
    pass.run(graph, options);
    if (options.observe) options.observe(pass.name, graph);
  }
}

}  // namespace iw::passes
