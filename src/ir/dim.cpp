#include "ir/dim.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/shape.hpp"
#include "ir/sizes.hpp"

namespace iw::ir {
namespace {

using Kind = Atom::Kind;
using Terms = std::vector<Monomial>;

constexpr double kUnbounded = 1e19;
// Larger polynomials are not multiplied out.
constexpr std::size_t kMostTerms = 16;
constexpr std::size_t kHighestDegree = 8;

Sizes& owner(Dim a, Dim b = 0, Dim c = 0) {
  return *(!a.known() ? a : !b.known() ? b : c).expression()->owner;
}

Terms terms_of(Dim dim) {
  return dim.known() ? Terms{{{}, dim.value()}} : dim.expression()->terms;
}

i64 times(i64 a, i64 b) {
  return static_cast<i64>(static_cast<u64>(a) * static_cast<u64>(b));
}

Dim bounded(Dim dim) {
  if (dim.known()) return dim;
  const Terms& terms = dim.expression()->terms;
  if (terms.size() <= kMostTerms && terms.front().atoms.size() <= kHighestDegree) return dim;
  return owner(dim).atom({Kind::kWhole, dim}, dim.least(), dim.most());
}

Dim condition(Kind kind, Dim a, Dim b) {
  const Dim made = owner(a, b).atom({kind, a, b}, 0, 1);
  const auto holds = owner(a, b).assumed(made);
  return holds ? Dim(*holds ? 1 : 0) : made;
}

/// Whether a - b says how they compare, which it does not where it may wrap around.
bool subtracts_safely(Dim a, Dim b) {
  const auto modest = [](Dim dim) { return dim.known() ? std::abs(dim.least()) < 1e15 : dim.least() > -1e18; };
  return modest(a) && modest(b);
}

Dim quotient_by_number(Dim a, i64 b) {
  Sizes& sizes = owner(a);
  Terms whole;
  Terms rest;
  i64 common = b;
  for (const Monomial& term : a.expression()->terms) {
    const i64 part = term.atoms.empty() || term.coefficient % b == 0 ? quotient(term.coefficient, b).value() : 0;
    whole.push_back({term.atoms, part});
    rest.push_back({term.atoms, (Dim(term.coefficient) - times(part, b)).value()});
    if (!term.atoms.empty()) common = std::gcd(common, rest.back().coefficient % b);
  }
  for (Monomial& term : rest) term.coefficient /= common;
  b /= common;
  Dim remainder = sizes.polynomial(std::move(rest));
  if (remainder.known()) return sizes.polynomial(std::move(whole));

  // (x / c + k) / b is (x + c k) / (b c).
  const Monomial& first = remainder.expression()->terms.front();
  if (first.atoms.size() == 1 && first.coefficient == 1) {
    const Atom inner = sizes.atom(first.atoms[0]);
    const Dim shift = remainder - sizes.polynomial({first});
    const bool small = inner.b.known() && inner.b.value() > 0 && inner.b.value() < (1 << 30) && b < (1 << 30);
    if (inner.kind == Kind::kQuotient && shift.known() && small) {
      remainder = inner.a + inner.b * shift;
      b *= inner.b.value();
    }
  }
  const auto divisor = static_cast<double>(b);
  return sizes.polynomial(std::move(whole)) + sizes.atom({Kind::kQuotient, remainder, b},
                                                         std::floor(remainder.least() / divisor),
                                                         std::floor(remainder.most() / divisor));
}

/// The same number, with the remainders that it adds up spelt out, so that they may cancel.
Dim spelt_out(Dim dim, int depth) {
  if (dim.known() || depth == 0) return dim;
  Sizes& sizes = owner(dim);
  Dim sum = 0;
  for (const Monomial& term : terms_of(dim)) {
    const bool is_whole = term.atoms.size() == 1 && sizes.atom(term.atoms[0]).kind == Kind::kWhole;
    sum = sum +
          (is_whole ? spelt_out(sizes.atom(term.atoms[0]).a, depth - 1) * term.coefficient : sizes.polynomial({term}));
  }
  return sum;
}

std::optional<Dim> apply_as_algebra(Opcode op, Dim a, Dim b) {
  // clang-format off
  switch (op) {
    case Opcode::kAdd: return a + b;
    case Opcode::kSub: return a - b;
    case Opcode::kMul: return a * b;
    case Opcode::kNeg: return 0 - a;
    case Opcode::kMin: return minimum(a, b);
    case Opcode::kMax: return maximum(a, b);
    case Opcode::kEqual: return equal(a, b);
    case Opcode::kLess: return less(a, b);
    case Opcode::kLessOrEqual: return at_most(a, b);
    default: break;
  }
  // clang-format on
  const bool natural = a.least() >= 0 && b.least() >= 0;
  if (op == Opcode::kAbs && natural) return a;
  if (op == Opcode::kDiv && natural) return quotient(a, b);
  if (op == Opcode::kDiv && b.least() > 0 && b.known()) return exact_quotient(a, b);
  if (b.least() > 0 && (op == Opcode::kMod || (op == Opcode::kRemainder && natural))) {
    // A size that has been padded to whole windows is often padded again.
    if (b.known() && exact_quotient(spelt_out(a, 2), b)) return 0;
    const Dim rest = a - quotient(a, b) * b;
    return rest.known() ? rest : owner(rest).atom({Kind::kWhole, rest}, 0, b.most() - 1);
  }
  return std::nullopt;
}

}  // namespace

Dim Dim::of(const Expression& expression) noexcept {
  Dim dim;
  dim.expression_ = &expression;
  return dim;
}

bool Dim::depends_on_data() const noexcept {
  return !known() && expression_->facts.on_data;
}

double Dim::least() const noexcept {
  return known() ? static_cast<double>(value_) : expression_->facts.least;
}

double Dim::most() const noexcept {
  return known() ? static_cast<double>(value_) : expression_->facts.most;
}

u64 Dim::hash() const noexcept {
  return known() ? static_cast<u64>(value_) : expression_->facts.hash;
}

Dim operator+(Dim a, Dim b) {
  if (a.known() && b.known()) return static_cast<i64>(static_cast<u64>(a.value()) + static_cast<u64>(b.value()));
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Terms terms = terms_of(a);
  for (Monomial& term : terms_of(b)) terms.push_back(std::move(term));
  return bounded(owner(a, b).polynomial(std::move(terms)));
}

Dim operator-(Dim a, Dim b) {
  return a == b ? 0 : a + b * -1;
}

Dim operator*(Dim a, Dim b) {
  if (a.known() && b.known()) return times(a.value(), b.value());
  if (a == 1 || b == 0) return b;
  if (b == 1 || a == 0) return a;
  Terms terms;
  const Terms others = terms_of(b);
  for (const Monomial& left : terms_of(a)) {
    for (const Monomial& right : others) {
      terms.push_back({{}, times(left.coefficient, right.coefficient)});
      std::ranges::merge(left.atoms, right.atoms, std::back_inserter(terms.back().atoms));
    }
  }
  return bounded(owner(a, b).polynomial(std::move(terms)));
}

std::optional<Dim> exact_quotient(Dim a, Dim b) {
  if (b == 0) return std::nullopt;
  const Monomial lead = terms_of(b).front();
  Dim result = 0;
  for (std::size_t round = 0; a != 0; ++round) {
    const Monomial top = terms_of(a).front();
    if (round > kMostTerms || !std::ranges::includes(top.atoms, lead.atoms)) return std::nullopt;
    Monomial part{{}, quotient(top.coefficient, lead.coefficient).value()};
    if (times(part.coefficient, lead.coefficient) != top.coefficient) return std::nullopt;
    std::ranges::set_difference(top.atoms, lead.atoms, std::back_inserter(part.atoms));
    const Dim step = part.atoms.empty() ? part.coefficient : owner(a).polynomial({part});
    result = result + step;
    a = a - step * b;
  }
  return result;
}

Dim quotient(Dim a, Dim b) {
  if (b == 0 || b == 1 || b == -1) return a * b;
  if (a.known() && b.known()) {
    const i64 whole = a.value() / b.value();
    return whole * b.value() != a.value() && (a.value() < 0) != (b.value() < 0) ? whole - 1 : whole;
  }
  if (b.known() && b.value() > 0) return quotient_by_number(a, b.value());
  if (const auto exact = exact_quotient(a, b); exact && b.least() > 0) return *exact;
  const bool natural = a.least() >= 0 && b.least() >= 0;
  return owner(a, b).atom({Kind::kQuotient, a, b}, natural ? 0 : -kUnbounded, natural ? a.most() : kUnbounded);
}

Dim quotient_up(Dim a, Dim b) {
  return quotient(a + b - 1, b);
}

Dim minimum(Dim a, Dim b) {
  if (at_most(a, b) == 1) return a;
  if (at_most(b, a) == 1) return b;
  return owner(a, b).atom({Kind::kMin, a, b}, std::min(a.least(), b.least()), std::min(a.most(), b.most()));
}

Dim maximum(Dim a, Dim b) {
  if (at_most(a, b) == 1) return b;
  if (at_most(b, a) == 1) return a;
  return owner(a, b).atom({Kind::kMax, a, b}, std::max(a.least(), b.least()), std::max(a.most(), b.most()));
}

Dim product(std::span<const Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

Dim less(Dim a, Dim b) {
  if (a.known() && b.known()) return a.value() < b.value() ? 1 : 0;
  if (a.most() < b.least()) return 1;
  if (a == b || a.least() > b.most()) return 0;
  if (subtracts_safely(a, b)) {
    a = a - std::exchange(b, 0);
    if (a.most() < 0 || a.least() >= 0) return a.most() < 0 ? 1 : 0;
  }
  return condition(Kind::kLess, a, b);
}

Dim at_most(Dim a, Dim b) {
  return 1 - less(b, a);
}

Dim equal(Dim a, Dim b) {
  if (a.known() && b.known()) return a == b ? 1 : 0;
  if (owner(a, b).same(a, b)) return 1;
  if (a.most() < b.least() || a.least() > b.most()) return 0;
  if (subtracts_safely(a, b) && ((a - b).least() > 0 || (a - b).most() < 0)) return 0;
  return a.hash() < b.hash() ? condition(Kind::kEqual, a, b) : condition(Kind::kEqual, b, a);
}

Dim either(Dim a, Dim b) {
  return b == 1 ? b : select(a, 1, b);
}

Dim select(Dim condition, Dim if_set, Dim otherwise) {
  if (condition.known() || if_set == otherwise) return condition != 0 ? if_set : otherwise;
  return owner(condition).atom({Kind::kSelect, condition, if_set, otherwise},
                               std::min(if_set.least(), otherwise.least()), std::max(if_set.most(), otherwise.most()));
}

Dim apply(Opcode op, Type from, Type to, Dim a, Dim b, Dim c) {
  if (a.known() && b.known() && c.known()) {
    return kernels::rounded(kernels::apply(op, from, to, a.value(), b.value(), c.value()), to);
  }
  if (op == Opcode::kWhere) return select(a, b, c);
  // Sizes are taken to fit in 32 bits where a model casts them to that.
  const auto is_size = [](Type type, Dim dim) {
    return type == Type::kInt64 || (type == Type::kInt32 && dim.least() > -1e18 && dim.most() < 1e18);
  };
  if (op == Opcode::kCast && is_size(to, a) && (from == Type::kBool || is_size(from, a))) return a;
  if (op == Opcode::kCast && to == Type::kBool && !is_real(from)) return 1 - equal(a, 0);
  if (is_size(from, a) && is_size(from, b)) {
    if (const auto result = apply_as_algebra(op, a, b)) return *result;
  }
  const bool truth = to == Type::kBool;
  return owner(a, b, c).atom({Kind::kApply, a, b, c, op, from, to}, truth ? 0 : -kUnbounded, truth ? 1 : kUnbounded);
}

std::string to_text(std::span<const Dim> dims) {
  std::vector<std::int64_t> numbers;
  for (const Dim dim : dims) numbers.push_back(dim.known() ? dim.value() : -1);
  return iw::to_text(numbers);
}

}  // namespace iw::ir
