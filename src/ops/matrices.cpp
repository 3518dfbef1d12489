#include <algorithm>
#include <array>
#include <cctype>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

Ref flipped_if(bool flips, Ref x) {
  return flips && x.rank() > 1 ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
}

Ref gemm(const Call& call) {
  const Ref y = matmul(flipped_if(call.flag("transA"), call.input(0, 2, 2)),
                       flipped_if(call.flag("transB"), call.input(1, 2, 2))) *
                call.real("alpha", 1);
  const float beta = call.real("beta", 1);
  return call.has_input(2) && beta != 0 ? y + broadcast_to(call.input(2) * beta, y.dims()) : y;
}

Results fused_gemm(const Call& call) {
  return activate(gemm(call), call, {call.real("activation_alpha", 0), call.real("activation_beta", 0)});
}

Results fused_matmul(const Call& call) {
  const auto side = [&](std::size_t index, const char* flips, const char* batch_last) {
    const Ref x = call.input(index);
    return flipped_if(call.flag(flips), call.flag(batch_last) && x.rank() > 2 ? move_axis(x, 0, x.rank() - 2) : x);
  };
  return matmul(side(0, "transA", "transBatchA"), side(1, "transB", "transBatchB")) * call.real("alpha", 1);
}

/// An operand of Einsum, with a letter for each axis. Those of an ellipsis are the characters from 1 on.
struct Labelled {
  Ref value;
  std::string letters;

  [[nodiscard]] bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  [[nodiscard]] int axis(char letter) const { return static_cast<int>(letters.find(letter)); }

  [[nodiscard]] Ref ordered(const std::string& order) const {
    Axes axes;
    for (const char letter : order) axes.push_back(axis(letter));
    return transpose(value, std::move(axes));
  }

  void take_diagonals() {
    for (int second = 1; second < value.rank(); ++second) {
      const int first = axis(letters[second]);
      if (first == second) continue;
      const Dim size = value.dim(first);
      value.graph().require_equal(size, value.dim(second), "it takes a diagonal of {}", {value.dims()});
      value = slice(merge_axes(move_axis(value, second, first), first, first + 2), first, 0, size, size + 1);
      letters.erase(second--, 1);
    }
  }

  void sum_all_but(const std::string& kept) {
    for (int each = value.rank() - 1; each >= 0; --each) {
      if (kept.find(letters[each]) != std::string::npos) continue;
      value = pick(reduce(kernels::Reduction::kSum, value, {each}), each, 0);
      letters.erase(each, 1);
    }
  }
};

std::string spelt_out(std::string term, int ellipsis_rank) {
  const std::size_t dots = term.find("...");
  std::string axes;
  for (int back = ellipsis_rank; back > 0; --back) axes += static_cast<char>(back);
  return dots == std::string::npos ? term : term.replace(dots, 3, axes);
}

Labelled contract(Labelled a, Labelled b, const std::string& kept) {
  a.sum_all_but(kept + b.letters);
  b.sum_all_but(kept + a.letters);
  std::string batch;
  std::string rows;
  std::string summed;
  std::string columns;
  for (const char letter : a.letters)
    (!b.has(letter) ? rows : kept.find(letter) != std::string::npos ? batch : summed) += letter;
  std::ranges::copy_if(b.letters, std::back_inserter(columns), [&](char letter) { return !a.has(letter); });
  for (const char letter : summed) {
    const Dim size = broadcast_dims(a.value.graph(), {a.value.dim(a.axis(letter))}, {b.value.dim(b.axis(letter))})[0];
    for (Labelled* side : {&a, &b}) {
      Dims dims = side->value.dims();
      dims[side->axis(letter)] = size;
      side->value = broadcast_to(side->value, dims);
    }
  }

  const auto first = static_cast<int>(batch.size());
  const auto as_matrices = [first](Ref x, std::size_t row_axes) {
    const int middle = first + static_cast<int>(row_axes);
    return merge_axes(merge_axes(x, middle, x.rank()), first, middle);
  };
  const Ref left = a.ordered(batch + rows + summed);
  const Ref right = b.ordered(batch + summed + columns);
  Dims inner(left.dims().begin() + first, left.dims().end() - std::ssize(summed));
  inner.insert(inner.end(), right.dims().end() - std::ssize(columns), right.dims().end());
  return {regroup(matmul(as_matrices(left, rows.size()), as_matrices(right, summed.size())), first, first + 2, inner),
          batch + rows + columns};
}

Results einsum(const Call& call) {
  const onnx::Attribute* const given = call.find("equation");
  if (given == nullptr || given->texts.empty()) invalid("its attribute 'equation' is missing");
  std::string equation = given->texts.front();
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const auto refuse = [&] { invalid("its equation '{}' does not fit its inputs", given->texts.front()); };
  const auto is_label = [](char letter) {
    return letter > 0 && (letter <= kernels::kMostAxes || std::isalpha(letter) != 0);
  };

  std::vector<Labelled> operands;
  std::string all;
  int ellipsis_rank = 0;
  std::string rest = equation.substr(0, arrow) + ',';
  for (const Ref x : call.all_inputs()) {
    const std::size_t comma = rest.find(',');
    if (comma == std::string::npos) refuse();
    const std::string term = rest.substr(0, comma);
    rest.erase(0, comma + 1);
    const int own = term.find("...") != std::string::npos ? x.rank() + 3 - static_cast<int>(term.size()) : 0;
    ellipsis_rank = std::max(ellipsis_rank, own);
    Labelled& operand = operands.emplace_back(Labelled{x, spelt_out(term, own)});
    if (std::cmp_not_equal(operand.letters.size(), x.rank()) || !std::ranges::all_of(operand.letters, is_label))
      refuse();
    all += operand.letters;
    operand.take_diagonals();
  }
  std::string output = spelt_out(arrow != std::string::npos ? equation.substr(arrow + 2) : "...", ellipsis_rank);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) output += letter;
  }
  const auto fits = [&](char letter) {
    return std::ranges::count(output, letter) == 1 && std::ranges::count(all, letter) > 0;
  };
  if (!rest.empty() || !std::ranges::all_of(output, fits)) refuse();

  Labelled result = operands.front();
  for (std::size_t i = 1; i < operands.size(); ++i) {
    std::string kept = output;
    for (std::size_t later = i + 1; later < operands.size(); ++later) kept += operands[later].letters;
    result = contract(result, operands[i], kept);
  }
  result.sum_all_but(output);
  return result.ordered(output);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"MatMul", [](const Call& call) -> Results { return matmul(call.input(0), call.input(1)); }},
    {"Gemm", [](const Call& call) -> Results { return gemm(call); }},
    {"Einsum", einsum},
    {"com.microsoft::FusedMatMul", fused_matmul},
    {"com.microsoft::FusedGemm", fused_gemm, 0, unknown_activation},
});

}  // namespace

Family matrix_operators() {
  return kOperators;
}

}  // namespace iw::ops
