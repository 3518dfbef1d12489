// A decoder's embeddings are often its last product's weights too, and may be a third of the model.

#include <set>

#include "passes/passes.hpp"

namespace iw::passes {
namespace {

/// Names an axis of a matrix, however that is transposed.
std::pair<u64, int> source_of(Ref matrix, int axis) {
  return matrix.made_by<Transpose>() ? std::pair(matrix.input(0)->key, 1 - axis) : std::pair(matrix->key, axis);
}

}  // namespace

void tie_embeddings(Graph& graph, const Options& /*options*/) {
  std::set<std::pair<u64, int>> columns;
  for (const Node* node : graph.nodes) {
    if (std::holds_alternative<Linear>(node->op) && !node->outputs[0]->fixed)
      columns.insert(source_of(node->inputs[1], 1));
  }
  graph.rewrite([&](const Node& node) -> Ref {
    const auto* const op = std::get_if<Index>(&node.op);
    if (op == nullptr || op->scatter || op->indexed.size() != 1 || node.outputs[0]->fixed) return {};
    const Ref table = node.inputs[0];
    if (table.rank() != 2 || !columns.contains(source_of(table, op->indexed[0]))) return {};
    Index tied{.indexed = {1}, .follows = op->follows, .is_tied = true};
    for (int& axis : tied.follows) axis = std::min(axis, 0);
    const Ref y = node.outputs[0];
    return graph.add(std::move(tied), {move_axis(table, op->indexed[0], 1), node.inputs[1]}, y.type(), y.dims());
  });
}

}  // namespace iw::passes
