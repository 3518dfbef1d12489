#include "passes/magnitudes.hpp"

#include <algorithm>
#include <cmath>

#include "passes/passes.hpp"

namespace iw::passes {
namespace {

using kernels::Reduction;

template <typename Element>
Magnitude sampled(i64 count, Type type, const Element& element) {
  constexpr i64 kMostSamples = 1 << 14;
  const i64 samples = std::min(count, kMostSamples);
  Magnitude found{0, 0};
  for (i64 i = 0; i < samples; ++i) {
    // At no regular stride, which might meet only some of a matrix's columns.
    const i64 index = count == samples ? i : static_cast<i64>(mixed(i, 0) % static_cast<u64>(count));
    const double size = std::abs(kernels::as_double(kernels::cast(element(index), type, Type::kDouble)));
    if (!std::isfinite(size)) continue;
    found.most = std::max(found.most, size);
    if (size > 0) found.least = std::min(found.least, size);
    found.typical += size * size / static_cast<double>(samples);
  }
  return {found.most, std::sqrt(found.typical), found.least};
}

double count_of(Dim dim) {
  return dim.known() ? static_cast<double>(dim.value()) : 1;
}

class Estimator {
 public:
  Estimator(const Graph& graph, ConstantMagnitudes& constants) : all(graph.value_count()), constants_(constants) {
    for (const Node* node : graph.nodes) {
      for (const Ref input : node->inputs) {
        if (input && input->producer == nullptr && is_real(input.type())) all[input->id] = of_source(input);
      }
      if (node->outputs.empty() || !is_real(node->outputs[0].type())) continue;
      Magnitude& made = all[node->outputs[0]->id] = of_result(*node);
      // Only the extremes matter, and estimates that could grow would drift in a deep network.
      if (!node->outputs[0]->fixed && !made.is_huge() && !is_view(node->op)) made = {1, std::min(made.typical, 1.0)};
    }
  }

  std::vector<Magnitude> all;

 private:
  [[nodiscard]] Magnitude of(Ref x) const { return x ? all[x->id] : Magnitude{0, 0}; }

  Magnitude of_source(Ref x) {
    if (x->contents && x->fixed)
      return sampled(std::ssize(*x->contents), x.type(), [&](i64 i) { return (*x->contents)[i].value(); });
    if (!x->constant) return {};
    const auto [found, is_new] = constants_.try_emplace(x->key);
    if (is_new && !x->constant->dropped)
      found->second =
          sampled(x.count().value(), x.type(), [&](i64 i) { return element_of(*x->constant, x.type(), i); });
    return found->second;
  }

  [[nodiscard]] Magnitude larger(Ref a, Ref b) const {
    return {std::max(of(a).most, of(b).most), std::max(of(a).typical, of(b).typical)};
  }

  static Magnitude times(Magnitude a, Magnitude b) {
    return {std::max(a.most * b.typical, a.typical * b.most), a.typical * b.typical};
  }

  [[nodiscard]] Magnitude of_elementwise(Opcode op, Ref y) const {
    const Ref a = y.input(0);
    const Ref b = y.input(1);
    const Magnitude x = of(a);
    switch (op) {
      case Opcode::kAdd:
      case Opcode::kSub:
        return larger(a, b);
      case Opcode::kWhere:
        return larger(b, y.input(2));
      case Opcode::kMul:
        return times(x, of(b));
      case Opcode::kDiv:
        return of(b).typical > 0 ? Magnitude{x.most / of(b).typical, x.typical / of(b).typical} : x;
      case Opcode::kMin:
      case Opcode::kMax:  // a bound is often the type's limit, and seldom the result
        return a->fixed == b->fixed ? larger(a, b) : of(a->fixed ? b : a);
      case Opcode::kSqrt:
        return {std::sqrt(x.most), std::sqrt(x.typical)};
      case Opcode::kCast:
      case Opcode::kNeg:
      case Opcode::kAbs:
      case Opcode::kPRelu:
        return x;
      case Opcode::kTanh:
      case Opcode::kErf:
      case Opcode::kSin:
        return {1, std::min(x.typical, 1.0)};
      default:
        return {};
    }
  }

  /// Of sums of `terms` products. What is huge in the input need not be in the result.
  [[nodiscard]] Magnitude of_product(Ref y, double terms) const {
    const double typical = of(y.input(0)).typical * of(y.input(1)).typical * std::sqrt(terms);
    return {std::max(typical, of(y.input(2)).most), std::max(typical, of(y.input(2)).typical)};
  }

  [[nodiscard]] Magnitude of_reduction(const Reduce& op, Ref y) const {
    const Magnitude x = of(y.input(0));
    double terms = 1;
    for (const int axis : op.axes) terms *= y->fixed ? count_of(y.input(0).dim(axis)) : 1;
    if (op.reduction == Reduction::kSumSquares) return times(times(x, x), {terms, terms});
    return op.reduction == Reduction::kSum || op.reduction == Reduction::kSumMagnitudes ? times(x, {terms, terms}) : x;
  }

  [[nodiscard]] Magnitude of_concatenation(const Node& node) const {
    Magnitude whole{0, 0};
    for (const Ref part : node.inputs) {
      whole.most = std::max(whole.most, of(part).most);
      const bool counts = of(part).typical > 0 && part->fixed == node.outputs[0]->fixed;
      if (counts && (whole.typical == 0 || of(part).typical < whole.typical)) whole.typical = of(part).typical;
    }
    return whole;
  }

  [[nodiscard]] Magnitude of_result(const Node& node) const {
    const Ref y = node.outputs[0];
    if (const auto* work = y.made_by<Elementwise>()) return of_elementwise(work->op, y);
    if (const auto* reduction = y.made_by<Reduce>()) return of_reduction(*reduction, y);
    if (y.made_by<Concat>()) return of_concatenation(node);
    if (y.made_by<Linear>() || y.made_by<MatMul>()) return of_product(y, count_of(y.input(0).dim(-1)));
    if (y.made_by<Conv>()) return of_product(y, count_of(product(std::span(y.input(1).dims()).subspan(2))));
    if (y.made_by<GroupNorm>()) return larger(y.input(1), y.input(2));
    if (y.made_by<Attention>()) return of(y.input(2));
    if (y.made_by<Pad>()) return {larger(y.input(0), y.input(1)).most, of(y.input(0)).typical};
    const bool moves =
        is_view(node.op) || y.made_by<Index>() || y.made_by<Pool>() || y.made_by<Resize>() || y.made_by<GridSample>();
    return moves ? of(y.input(0)) : Magnitude();
  }

  ConstantMagnitudes& constants_;
};

}  // namespace

std::vector<Magnitude> estimate_magnitudes(const Graph& graph, ConstantMagnitudes& constants) {
  return Estimator(graph, constants).all;
}

}  // namespace iw::passes
