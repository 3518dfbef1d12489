#include "passes/narrowing.hpp"

#include <algorithm>
#include <ranges>

namespace iw::passes {
namespace {

using kernels::Reduction;

enum class Role : std::uint8_t {
  kWide,       // it takes and gives floats
  kView,       // it has its input's type
  kMove,       // it has one type, and its results lie within the range of its operands
  kMap,        // it reads any types, and writes any
  kNorm,       // it has its input's type, and sums in floats
  kStatistic,  // it reads either type, and writes floats
  kProduct,
};

bool is_image_mean(const Reduce& op, Ref y) {
  return op.reduction == Reduction::kMean && op.axes == Axes{2, 3} && y.rank() == 4;
}

Role role_of(const Node& node) {
  if (node.outputs.size() != 1) return Role::kWide;
  const Ref y = node.outputs[0];
  const auto move_if = [](bool bounded) { return bounded ? Role::kMove : Role::kWide; };
  if (const auto* work = y.made_by<Elementwise>()) return work->op == Opcode::kBitCast ? Role::kWide : Role::kMap;
  if (node.inputs.empty() || node.inputs[0].type() != Type::kFloat) return Role::kWide;
  if (const auto* op = y.made_by<Reduce>()) return is_image_mean(*op, y) ? Role::kNorm : Role::kStatistic;
  if (y.type() != Type::kFloat) return Role::kWide;
  if (is_view(node.op)) return Role::kView;
  if (y.made_by<Conv>() || y.made_by<Linear>() || y.made_by<MatMul>() || y.made_by<Attention>()) return Role::kProduct;
  if (y.made_by<Normalise>() || y.made_by<GroupNorm>()) return Role::kNorm;
  if (const auto* op = y.made_by<Index>()) return move_if(!op->scatter);
  if (const auto* op = y.made_by<Pool>()) return move_if(op->pooling != kernels::Pooling::kWeighted);
  if (const auto* op = y.made_by<GridSample>()) return move_if(op->interpolation != kernels::Interpolation::kCubic);
  if (const auto* op = y.made_by<Resize>())
    return move_if(op->filter.interpolation != kernels::Interpolation::kCubic && std::abs(op->outside) <= kLargestHalf);
  return move_if(y.made_by<Concat>() || y.made_by<Pad>());
}

/// The first inputs of a product, a move or a norm, which have the type that it works in.
std::span<const Ref> operands_of(const Node& node) {
  if (std::holds_alternative<Concat>(node.op) || std::holds_alternative<Pad>(node.op)) return node.inputs;
  if (std::holds_alternative<Attention>(node.op)) return std::span(node.inputs).first(3);
  return std::span(node.inputs).first(role_of(node) == Role::kProduct ? 2 : 1);
}

// What a value's readers may wish of it, as bits.
constexpr unsigned kHalf = 1;
constexpr unsigned kEither = 2;
constexpr unsigned kFloat = 4;  // which counts only if no reader wishes otherwise
constexpr unsigned kExact = 8;  // a float, as are the values that lead to it from the last product
/// That product works on floats too, since a factor too large for a half would show what a half loses.
constexpr unsigned kDelicate = 16;

/// Whether a small error in that operand can be a large one in the result.
bool is_sensitive(Opcode op, std::size_t operand) {
  return is_comparison(op) || op == Opcode::kLog || op == Opcode::kSqrt || op == Opcode::kPow || op == Opcode::kExp ||
         op == Opcode::kSin || op == Opcode::kCos || op == Opcode::kTan || (op == Opcode::kDiv && operand == 1);
}

bool makes_whole_numbers(Opcode op, Type result) {
  return (op >= Opcode::kFloor && op <= Opcode::kRound) || op == Opcode::kMod || op == Opcode::kRemainder ||
         (op == Opcode::kCast && !is_real(result));
}

class Narrower {
 public:
  Narrower(Graph& graph, Ranges& ranges)
      : graph_(graph),
        ranges_(ranges),
        magnitudes_(estimate_magnitudes(graph, ranges.constants)),
        notes_(graph.value_count()) {}

  Narrowed run() {
    std::vector<Node*> nodes;
    std::ranges::copy_if(graph_.nodes, std::back_inserter(nodes),
                         [](const Node* node) { return node->outputs.empty() || !node->outputs[0]->fixed; });
    for (const std::size_t index : ranges_.large_inputs) note(graph_.inputs[index]).large = true;
    for (const Node* node : nodes) find_large(*node);
    for (Ref output : graph_.outputs) {
      note(output).wishes |= kFloat;
      while (output.made_by<Reshape>() || output.made_by<Transpose>()) output = output.input(0);
      note(output).exported = true;
    }
    for (const Node* node : std::views::reverse(nodes)) gather_wishes(*node);
    std::ranges::reverse(result_.exceptions);
    if (result_.half_products > 0) retype();
    return std::move(result_);
  }

 private:
  struct Note {
    bool large = false;  // it has been seen to overflow
    bool exported = false;
    bool from_halves = false;  // it is the result of a product that works on them
    unsigned wishes = 0;
    Role role = Role::kWide;  // its producer's
    std::size_t operands = 0;
    Ref stored{};  // if that is another value
  };

  Note& note(Ref x) { return notes_[x->id]; }
  bool fits(Ref x) { return !note(x).large && magnitudes_[x->id].fits_half(); }

  [[nodiscard]] bool is_among(const Node& node, const std::set<std::string>& names) const {
    return std::ranges::any_of(node.origins, [&](int origin) { return names.contains(graph_.origins[origin].output); });
  }

  void find_large(const Node& node) {
    if (node.outputs.empty()) return;
    Note& y = note(node.outputs[0]);
    y.role = role_of(node);
    const bool moves = y.role == Role::kView || y.role == Role::kMove;
    if (moves || y.role == Role::kProduct || y.role == Role::kNorm) y.operands = operands_of(node).size();
    y.large = (y.role != Role::kView && is_among(node, ranges_.large_results)) ||
              (moves && std::ranges::any_of(operands_of(node), [&](Ref x) { return note(x).large; }));
    if (y.role != Role::kView && is_among(node, ranges_.wide_nodes)) y.wishes |= kExact | kDelicate;
  }

  bool is_cache(Ref x) {
    while (x->producer != nullptr && is_view(x->producer->op)) x = x.input(0);
    return x.made_by<Concat>() && note(x).exported && x.input(0)->producer == nullptr && !x.input(0)->fixed;
  }

  /// Null if it can work on halves.
  const char* obstacle_of(const Node& product) {
    const auto operands = operands_of(product);
    if (is_among(product, ranges_.wide_nodes)) return "it overflowed";
    if (std::ranges::any_of(operands, [&](Ref x) { return note(x).large; })) return "its input overflowed";
    if (!std::ranges::all_of(operands, [&](Ref x) { return fits(x); }))
      return "constants make an operand too large or too small for fp16";
    if (std::holds_alternative<Attention>(product.op) && is_cache(product.inputs[1]))
      return "it reads a cache, all of which would have to be rounded on each run";
    if ((note(product.outputs[0]).wishes & kDelicate) != 0) return "its result meets a factor too large for fp16";
    return nullptr;
  }

  /// Whether an input is multiplied by more than a half can hold.
  bool amplifies(const Node& node) {
    const Ref y = node.outputs[0];
    if (is(y, Opcode::kDiv)) return y.input(1)->fixed && magnitudes_[y.input(1)->id].least * kLargestHalf < 1;
    const auto is_huge = [&](Ref x) { return x && x->fixed && magnitudes_[x->id].is_huge(); };
    return (is(y, Opcode::kMul) || note(y).role == Role::kProduct) && (is_huge(y.input(0)) || is_huge(y.input(1)));
  }

  /// Recurrent cells work in floats, but can read their inputs and weights as halves.
  bool may_take_halves(const Node& node) {
    if (!std::holds_alternative<Recurrent>(node.op)) return false;
    const Ref weights = node.inputs[1];
    return weights->fixed && weights.type() == Type::kFloat && fits(weights);
  }

  unsigned wish_for(const Node& node, std::size_t index) {
    if (node.outputs.empty()) return kExact;
    const Ref y = node.outputs[0];
    const Ref x = node.inputs[index];
    const Note& made = note(y);
    if (amplifies(node)) return kExact | kDelicate;
    const unsigned strict = made.wishes & (kExact | kDelicate);
    const unsigned loose = (made.wishes & (kHalf | kEither)) == 0 ? kFloat : kEither;
    switch (made.role) {
      case Role::kView:
        return made.wishes;
      case Role::kMove:
        return index >= made.operands ? kExact : fits(y) && !made.exported ? made.wishes : strict | kFloat;
      case Role::kMap: {
        const Opcode op = y.made_by<Elementwise>()->op;
        if (makes_whole_numbers(op, y.type())) return kExact;
        return is_sensitive(op, index) ? (is_comparison(op) ? 0 : strict) | kFloat : strict | loose;
      }
      case Role::kStatistic: {
        const bool spreads =
            is(x, Opcode::kExp) || is(x, Opcode::kPow) || (is(x, Opcode::kMul) && x.input(0) == x.input(1));
        return (is_real(y.type()) ? strict : 0) | (spreads ? kFloat : loose);
      }
      case Role::kNorm:
        return index >= made.operands || is_among(node, ranges_.wide_nodes) ? kExact : kEither;
      case Role::kProduct:
        if (index >= made.operands) return y.made_by<Attention>() ? kEither : kExact;  // its bias
        return made.from_halves ? kHalf : kFloat;
      case Role::kWide:
        break;
    }
    if (index == 0 && strict == 0 && may_take_halves(node)) return kHalf;
    const bool takes_places = (y.made_by<GridSample>() || y.made_by<RoiAlign>()) && index > 0;
    return takes_places || y.made_by<Suppress>() || y.made_by<Choose>() || is(y, Opcode::kBitCast) ? kExact
                                                                                                   : strict | kFloat;
  }

  void gather_wishes(const Node& node) {
    if (!node.outputs.empty() && note(node.outputs[0]).role == Role::kProduct) {
      const char* const obstacle = obstacle_of(node);
      note(node.outputs[0]).from_halves = obstacle == nullptr;
      if (obstacle == nullptr) ++result_.half_products;
      if (obstacle != nullptr && !node.origins.empty()) {
        const bool ends_in_its_product = std::holds_alternative<Attention>(node.op);
        result_.exceptions.push_back({ends_in_its_product ? node.origins.back() : node.origins.front(), obstacle});
      }
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i]) note(node.inputs[i]).wishes |= wish_for(node, i);
    }
  }

  /// What was never rounded stays a float, until all its readers wish for halves.
  Type storage_of(Ref y, bool was_rounded) {
    const Note& made = note(y);
    if (!fits(y) || made.exported || (made.wishes & kExact) != 0) return Type::kFloat;
    return made.wishes == kHalf || (was_rounded && (made.wishes & (kHalf | kEither)) != 0) ? Type::kHalf : Type::kFloat;
  }

  Ref as_type(Ref x, Type type) {
    if (!x || x.type() == type) return x;
    // Folding would round a size on the host, where nothing sees it overflow.
    return x->fixed ? cast(x, type) : graph_.add(Elementwise{Opcode::kCast}, {x}, type, x.dims());
  }

  /// The types that it works in, and that it stores. Its inputs are as they are stored.
  std::pair<Type, Type> types_of(const Node& node) {
    const Ref y = node.outputs[0];
    const Note& made = note(y);
    const auto is_half = [](Ref x) { return x && x.type() == Type::kHalf; };
    const bool was_rounded = std::ranges::any_of(node.inputs, is_half);
    const Type first = node.inputs.empty() ? Type::kFloat : node.inputs[0].type();
    switch (made.role) {
      case Role::kView:
        return {first, first};
      case Role::kMove: {
        const bool is_table = y.made_by<Index>() && node.inputs[0]->fixed;
        const Type type = storage_of(y, was_rounded || is_table);
        // Rounding a frame that is warped again and again would keep a second copy of it.
        return {y.made_by<GridSample>() && first == Type::kFloat ? first : type, type};
      }
      case Role::kMap: {
        const Type type = storage_of(y, was_rounded);
        return {type, type};
      }
      case Role::kNorm: {
        const auto* const rows = y.made_by<Normalise>();
        const bool standardises =
            y.made_by<GroupNorm>() || (rows != nullptr && rows->norm != kernels::RowNorm::kSoftmax &&
                                       rows->norm != kernels::RowNorm::kLogSoftmax);
        return {first, storage_of(y, was_rounded && standardises)};
      }
      case Role::kProduct:
        return {made.from_halves ? Type::kHalf : Type::kFloat, storage_of(y, made.from_halves)};
      default:
        return {Type::kFloat, storage_of(y, false)};
    }
  }

  void retype(Node& node) {
    std::vector<bool> narrowed(node.inputs.size());
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      Ref& x = node.inputs[i];
      if (!x || !note(x).stored) continue;
      x = note(x).stored;
      narrowed[i] = x.type() == Type::kHalf;
    }
    const Ref y = node.outputs.empty() ? Ref() : node.outputs[0];
    const Role role = y ? note(y).role : Role::kWide;
    const bool gives_floats = node.outputs.size() == 1 && y.type() == Type::kFloat;
    const auto [works, stores] = gives_floats ? types_of(node) : std::pair(Type::kFloat, Type::kFloat);
    if (may_take_halves(node) && narrowed[0]) {
      node.inputs[1] = as_type(node.inputs[1], Type::kHalf);
      narrowed[0] = false;
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (role == Role::kWide ? narrowed[i] : i < note(y).operands) node.inputs[i] = as_type(node.inputs[i], works);
    }
    graph_.nodes.push_back(&node);
    if (!gives_floats) return;
    y->type = works;
    Ref& stored = note(y).stored = as_type(y, stores);
    // The cast must join the epilogue, so that no half is stored. The view keeps readers from looking past it.
    if (works == Type::kHalf && stores == Type::kFloat) stored = graph_.add(Reshape{}, {stored}, stores, y.dims());
  }

  void retype() {
    graph_.stage = 0;
    for (Node* node : std::exchange(graph_.nodes, {})) {
      graph_.when = node->when;
      graph_.origin = node->origins.empty() ? -1 : node->origins.front();
      if (!node->outputs.empty() && node->outputs[0]->fixed) {
        graph_.nodes.push_back(node);
      } else {
        retype(*node);
      }
      if (std::holds_alternative<ReadBack>(node->op)) ++graph_.stage;
    }
    graph_.when = 1;
    graph_.origin = -1;
    for (Ref& output : graph_.outputs) {
      if (note(output).stored) output = as_type(note(output).stored, Type::kFloat);
    }
    graph_.sweep();
  }

  Graph& graph_;
  const Ranges& ranges_;
  std::vector<Magnitude> magnitudes_;
  std::vector<Note> notes_;
  Narrowed result_;
};

/// Halves can be fused where floats cannot: in wider heads, and with no TF32.
void fuse_attention_on_halves(Graph& graph, const Options& options) {
  fuse_attention(graph, options);
  // That looks past the scales of queries and keys, where the type may have changed.
  graph.rewrite([&](const Node& node) -> Ref {
    if (!std::holds_alternative<Attention>(node.op)) return {};
    const Ref y = node.outputs[0];
    std::vector<Ref> inputs = node.inputs;
    for (std::size_t i = 0; i < 2; ++i) inputs[i] = cast(inputs[i], y.type());
    return inputs != node.inputs ? graph.add(node.op, std::move(inputs), y.type(), y.dims()) : Ref();
  });
}

}  // namespace

Narrowed narrow_to_half(Graph& graph, const Options& options, Ranges& ranges) {
  Narrowed result = Narrower(graph, ranges).run();
  if (result.half_products > 0) fuse_attention_on_halves(graph, options);
  if (options.observe) options.observe("narrow_to_half", graph);
  return result;
}

}  // namespace iw::passes
