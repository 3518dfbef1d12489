// Makes fewer copies out of concatenations.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "passes/passes.hpp"

namespace iw::passes {
namespace {

bool is_made_in_runs(const Node& node) {
  return node.when == 1 && node.outputs.size() == 1 && !node.outputs[0]->fixed;
}

/// A slice of a last axis, behind reshapes and negations.
struct Half {
  Ref whole;
  Dim start;
  Dim step;
  Dim length;
  double sign;
};

std::optional<Half> as_half(Ref x) {
  constexpr int kLongestChain = 4;
  double sign = 1;
  for (int link = 0; link < kLongestChain && (x.made_by<Reshape>() || is(x, Opcode::kNeg)); ++link) {
    if (is(x, Opcode::kNeg)) sign = -sign;
    x = x.input(0);
  }
  const auto* const op = x.made_by<Slice>();
  const auto is_whole = [&](int axis) { return takes_whole_axis(x, axis); };
  if (op == nullptr || !x.dim(-1).known() || 2 * x.dim(-1) != x.input(0).dim(-1) ||
      !std::ranges::all_of(axes_between(0, x.rank() - 1), is_whole)) {
    return std::nullopt;
  }
  return Half{x.input(0), op->starts.back(), op->steps.back(), x.dim(-1), sign};
}

/// The (-b, a) of a rotary embedding, where a and b are the halves of each row, or its even and odd elements.
Ref as_exchange(const Node& node) {
  const auto* const op = std::get_if<Concat>(&node.op);
  if (op == nullptr || node.inputs.size() != 2 || !is_made_in_runs(node)) return {};
  const Ref y = node.outputs[0];
  if (op->axis != y.rank() - 1 || !is_real(y.type()) || y.rank() >= kernels::kMostMapAxes) return {};
  const auto first = as_half(node.inputs[0]);
  const auto second = as_half(node.inputs[1]);
  if (!first || !second || first->whole != second->whole || first->step != second->step || second->start != 0 ||
      first->sign == second->sign || first->whole.rank() >= kernels::kMostMapAxes) {
    return {};
  }
  const bool alternate = first->step == 2;
  const Dim run = alternate ? 1 : first->length;
  if ((!alternate && first->step != 1) || first->start != run || node.inputs[0].dim(-1) != run ||
      node.inputs[1].dim(-1) != run) {
    return {};
  }
  const int last = first->whole.rank() - 1;
  const Ref pairs = regroup(first->whole, last, last + 1, alternate ? Dims{first->length, 2} : Dims{2, run});
  const Ref signs =
      concat({filled(y.graph(), y.type(), first->sign, {1}), filled(y.graph(), y.type(), second->sign, {1})}, 0);
  return reshape(reverse(pairs, alternate ? last + 1 : last) * (alternate ? signs : unsqueeze(signs, 1)), y.dims());
}

/// Follows values whose rows are all rows of one other value, as after the rolls and windows of a Swin block.
class RowMoves {
 public:
  explicit RowMoves(Graph& graph) : graph_(graph) {
    for (const Node* node : graph.nodes) follow(*node);
    for (const Node* node : graph.nodes) {
      if (ends_several_copies(*node)) ++ends_[hash_of(node->outputs[0].dims())];
    }
  }

  /// One gather, if the node ends moves that would take several copies.
  Ref gathered(const Node& node) {
    if (!ends_several_copies(node)) return {};
    const Ref y = node.outputs[0];
    // Each run numbers the rows of open sizes anew, which only several blocks repay.
    if (!y.count().known() && ends_[hash_of(y.dims())] < 2) return {};
    Ref source = moved_.at(y->id).source;
    if (source->replacement != nullptr) source = source->replacement;
    const Ref places = places_in(y);
    return gather(merge_axes(source, 0, source.rank() - 1), pick(places, y.rank() - 1, 0), 0);
  }

 private:
  struct Moved {
    Ref source;
    Op op;
    std::vector<Ref> inputs;
    int joins = 0;  // on the longest way from the source
    int links = 0;
    int movers = 0;  // among its readers
  };

  static u64 hash_of(const Dims& dims) {
    u64 hash = 0;
    for (const Dim dim : dims) hash = mixed(hash, dim.hash());
    return hash;
  }

  [[nodiscard]] bool ends_several_copies(const Node& node) const {
    const auto found = node.outputs.empty() ? moved_.end() : moved_.find(node.outputs[0]->id);
    return found != moved_.end() && found->second.joins >= 2 && found->second.movers < node.outputs[0]->readers;
  }

  static bool keeps_rows(const Node& node) {
    // A narrower row would cost less to copy than its index does.
    constexpr i64 kLeastRowBytes = 32;
    if (!is_made_in_runs(node) || node.inputs.empty() || !node.inputs[0]) return false;
    const Ref x = node.inputs[0];
    const Ref y = node.outputs[0];
    if (x.rank() < 2 || y.rank() < 2 || x.dim(-1) != y.dim(-1) || !y.dim(-1).known() ||
        y.dim(-1).value() * bytes_of(y.type()) < kLeastRowBytes || std::ranges::any_of(y.dims(), &Dim::depends_on_data))
      return false;
    const int last = y.rank() - 1;
    if (const auto* op = y.made_by<Transpose>()) return op->order.back() == last;
    if (const auto* op = y.made_by<Concat>()) return op->axis != last;
    return y.made_by<Reshape>() || (y.made_by<Slice>() && takes_whole_axis(y, last));
  }

  void follow(const Node& node) {
    constexpr int kMostLinks = 32;
    if (!keeps_rows(node)) return;
    Moved made{{}, node.op, node.inputs};
    for (const Ref x : node.inputs) {
      const auto found = moved_.find(x->id);
      const Ref source = found != moved_.end() ? found->second.source : x;
      if (made.source && made.source != source) return;
      made.source = source;
      if (found == moved_.end()) continue;
      made.joins = std::max(made.joins, found->second.joins);
      made.links = std::max(made.links, found->second.links + 1);
    }
    if (made.links > kMostLinks) return;
    if (std::holds_alternative<Concat>(node.op)) ++made.joins;
    for (const Ref x : node.inputs) {
      if (const auto found = moved_.find(x->id); found != moved_.end()) ++found->second.movers;
    }
    moved_.emplace(node.outputs[0]->id, std::move(made));
  }

  /// The same moves, of the rows' numbers. They depend on sizes alone, so blocks share them.
  Ref places_in(Ref y) {
    Ref& places = places_[y->id];
    if (places) return places;
    Dims dims = y.dims();
    dims.back() = 1;
    const auto found = moved_.find(y->id);
    if (found == moved_.end()) return places = reshape(indices(graph_, product(dims)), dims);
    std::vector<Ref> inputs;
    for (const Ref x : found->second.inputs) inputs.push_back(places_in(x));
    return places = graph_.add(found->second.op, std::move(inputs), Type::kInt64, std::move(dims));
  }

  Graph& graph_;
  std::unordered_map<int, Moved> moved_;
  std::unordered_map<int, Ref> places_;
  std::unordered_map<u64, int> ends_;  // how many have each shape
};

}  // namespace

void nest_concatenations(Graph& graph, const Options& /*options*/) {
  struct Joined {
    std::vector<Ref> parts;
    Ref whole;
  };
  // The latest on each axis that begins, and that ends, with each value.
  std::map<std::pair<int, int>, Joined> by_first;
  std::map<std::pair<int, int>, Joined> by_last;
  graph.rewrite([&](const Node& node) -> Ref {
    const auto* const op = std::get_if<Concat>(&node.op);
    if (op == nullptr || !is_made_in_runs(node) || node.inputs[0]->producer == nullptr) return {};
    const std::vector<Ref>& parts = node.inputs;
    Joined& head = by_first[{parts.front()->id, op->axis}];
    Joined& tail = by_last[{parts.back()->id, op->axis}];
    const auto is_shorter = [&](const Joined& other) { return other.whole && other.parts.size() < parts.size(); };
    std::vector<Ref> fewer;
    if (is_shorter(head) && std::equal(head.parts.begin(), head.parts.end(), parts.begin())) {
      fewer.assign(parts.begin() + std::ssize(head.parts) - 1, parts.end());
      fewer.front() = head.whole;
    } else if (is_shorter(tail) && std::equal(tail.parts.rbegin(), tail.parts.rend(), parts.rbegin())) {
      fewer.assign(parts.begin(), parts.end() - std::ssize(tail.parts) + 1);
      fewer.back() = tail.whole;
    }
    const Ref y = node.outputs[0];
    const Ref nested = fewer.empty() ? Ref() : graph.add(*op, std::move(fewer), y.type(), y.dims());
    head = tail = {parts, nested ? nested : y};
    return nested;
  });
}

void view_exchanged_halves(Graph& graph, const Options& /*options*/) {
  graph.rewrite(as_exchange);
}

void gather_moved_rows(Graph& graph, const Options& /*options*/) {
  RowMoves moves(graph);
  graph.rewrite([&](const Node& node) { return moves.gathered(node); });
}

}  // namespace iw::passes
