#include "ir/sizes.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace iw::ir {
namespace {

// Evaluation recurses.
constexpr int kDeepestExpression = 400;
constexpr i64 kTypicalSize = 192;

}  // namespace

bool leads(const Monomial& a, const Monomial& b) {
  return a.atoms.size() != b.atoms.size() ? a.atoms.size() > b.atoms.size() : a.atoms < b.atoms;
}

void Evaluation::set(int symbol, i64 value) {
  if (symbols_.size() <= static_cast<std::size_t>(symbol)) symbols_.resize(symbol + 1);
  symbols_[symbol] = value;
}

std::vector<i64> Evaluation::operator()(std::span<const Dim> dims) {
  std::vector<i64> values;
  values.reserve(dims.size());
  for (const Dim dim : dims) values.push_back((*this)(dim));
  return values;
}

i64 Evaluation::compute(const Expression& expression) {
  u64 sum = 0;
  for (const Monomial& term : expression.terms) {
    auto part = static_cast<u64>(term.coefficient);
    for (const int atom : term.atoms) part *= static_cast<u64>(compute(atom));
    sum += part;
  }
  if (results_.size() <= static_cast<std::size_t>(expression.id)) results_.resize(2 * expression.id + 1);
  return *(results_[expression.id] = static_cast<i64>(sum));
}

i64 Evaluation::compute(int id) {
  if (atoms_.size() <= static_cast<std::size_t>(id)) atoms_.resize(2 * id + 1);
  if (atoms_[id]) return *atoms_[id];
  const Atom& atom = sizes_->atom(id);
  const i64 a = (*this)(atom.a);
  const i64 b = (*this)(atom.b);
  const i64 c = (*this)(atom.c);
  const auto result = [&]() -> Dim {
    using enum Atom::Kind;
    // clang-format off
    switch (atom.kind) {
      case kSymbol: return symbols_.at(a);
      case kWhole: return a;
      case kQuotient: return quotient(a, b);
      case kMin: return std::min(a, b);
      case kMax: return std::max(a, b);
      case kLess: return a < b ? 1 : 0;
      case kEqual: return a == b ? 1 : 0;
      case kSelect: return a != 0 ? b : c;
      default: return apply(atom.op, atom.from, atom.to, a, b, c);
    }
    // clang-format on
  };
  return *(atoms_[id] = result().value());
}

Dim Sizes::add_symbol(double least, double most, i64 hint, bool on_data) {
  const int symbol = symbols_++;
  hints_.set(symbol, hint);
  typical_.set(symbol, kTypicalSize);
  atoms_.emplace_back(Atom{Atom::Kind::kSymbol, symbol}, Facts{least, most, on_data, 0, mixed(1, symbol)});
  return polynomial({{{static_cast<int>(atoms_.size()) - 1}, 1}});
}

Dim Sizes::atom(const Atom& atom, double least, double most) {
  Facts facts{least, most};
  facts.hash = mixed(mixed(static_cast<u64>(atom.kind), static_cast<u64>(atom.op)),
                     static_cast<u64>(atom.from) << 8U | static_cast<u64>(atom.to));
  for (const Dim operand : {atom.a, atom.b, atom.c}) {
    facts.hash = mixed(facts.hash, operand.hash());
    facts.on_data = facts.on_data || operand.depends_on_data();
    if (!operand.known()) facts.depth = std::max(facts.depth, operand.expression()->facts.depth + 1);
  }
  if (facts.depth > kDeepestExpression) {
    fail(INDWELL_ERROR_UNSUPPORTED, "a size is computed through more than {} steps", kDeepestExpression);
  }
  const auto [first, last] = atoms_by_hash_.equal_range(facts.hash);
  auto found = std::find_if(first, last, [&](const auto& entry) { return atoms_[entry.second].first == atom; });
  if (found == last) {
    found = atoms_by_hash_.emplace(facts.hash, static_cast<int>(atoms_.size()));
    atoms_.emplace_back(atom, facts);
  }
  return polynomial({{{found->second}, 1}});
}

Dim Sizes::polynomial(std::vector<Monomial> given) {
  std::ranges::sort(given, leads);
  std::vector<Monomial> terms;
  for (Monomial& term : given) {
    if (terms.empty() || terms.back().atoms != term.atoms) {
      terms.push_back(std::move(term));
    } else {
      terms.back().coefficient = (Dim(terms.back().coefficient) + term.coefficient).value();
    }
  }
  std::erase_if(terms, [](const Monomial& term) { return term.coefficient == 0; });
  if (terms.empty()) return 0;
  if (terms.front().atoms.empty()) return terms.front().coefficient;

  Facts facts;
  for (const Monomial& term : terms) {
    auto least = static_cast<double>(term.coefficient);
    double most = least;
    facts.hash = mixed(facts.hash, term.coefficient);
    for (const int id : term.atoms) {
      const Facts& of = atoms_[id].second;
      const auto [low, high] = std::minmax({least * of.least, least * of.most, most * of.least, most * of.most});
      least = std::clamp(low, -1e30, 1e30);
      most = std::clamp(high, -1e30, 1e30);
      facts.hash = mixed(facts.hash, of.hash);
      facts.on_data = facts.on_data || of.on_data;
      facts.depth = std::max(facts.depth, of.depth);
    }
    facts.least += least;
    facts.most += most;
  }
  const auto [first, last] = expressions_by_hash_.equal_range(facts.hash);
  const auto found = std::find_if(first, last, [&](const auto& entry) { return entry.second->terms == terms; });
  if (found != last) return Dim::of(*found->second);
  expressions_.push_back({this, static_cast<int>(expressions_.size()), std::move(terms), facts});
  expressions_by_hash_.emplace(facts.hash, &expressions_.back());
  return Dim::of(expressions_.back());
}

std::optional<bool> Sizes::assumed(Dim condition) const {
  if (condition.known()) return condition.value() != 0;
  const auto found = assumed_.find(condition.expression());
  return found != assumed_.end() ? std::optional(found->second) : std::nullopt;
}

bool Sizes::assume(Dim condition, bool likely) {
  if (const auto holds = assumed(condition)) return *holds;
  if (condition.depends_on_data()) {
    fail(INDWELL_ERROR_UNSUPPORTED, "what it does turns on a value that is computed on the device");
  }
  const bool holds = has_hints_ ? hints_(condition) != 0 : likely;
  guards_.push_back({condition, holds});
  return assumed_[condition.expression()] = holds;
}

bool Sizes::assume_equal(Dim a, Dim b) {
  if (same(a, b)) return true;
  if (!assume(equal(representative(a), representative(b)), true)) return false;
  unify(a, b);
  return true;
}

Dim Sizes::choose(Dim condition, bool likely, Dim if_set, Dim otherwise) {
  if (if_set == otherwise || condition.depends_on_data()) return select(condition, if_set, otherwise);
  return assume(condition, likely) ? if_set : otherwise;
}

i64 Sizes::fix(Dim dim) {
  dim = representative(dim);
  if (dim.known()) return dim.value();
  if (!has_hints_ && !dim.depends_on_data()) throw NeedsInputs();
  const i64 value = hints_(dim);
  assume(atom({Atom::Kind::kEqual, dim, value}, 0, 1), true);
  unify(dim, value);
  return value;
}

Dim Sizes::representative(Dim dim) const {
  for (auto found = equals_.find(dim.expression()); found != equals_.end(); found = equals_.find(dim.expression())) {
    dim = found->second;
  }
  return dim;
}

void Sizes::unify(Dim a, Dim b) {
  a = representative(a);
  b = representative(b);
  if (a == b || a.depends_on_data() || b.depends_on_data()) return;
  if (!b.known()) {
    equals_.emplace(b.expression(), a);
  } else if (!a.known()) {
    equals_.emplace(a.expression(), b);
  }
}

}  // namespace iw::ir
