#pragma once

#include <deque>
#include <exception>
#include <unordered_map>

#include "ir/dim.hpp"

namespace iw::ir {

class Sizes;

/// What polynomials are made of.
struct Atom {
  enum class Kind : std::uint8_t { kSymbol, kWhole, kQuotient, kMin, kMax, kLess, kEqual, kSelect, kApply };

  Kind kind = Kind::kSymbol;
  Dim a{};  // a symbol's number
  Dim b{};
  Dim c{};
  Opcode op = Opcode::kConstant;
  Type from = Type::kNone;
  Type to = Type::kNone;

  bool operator==(const Atom&) const = default;
};

struct Monomial {
  std::vector<int> atoms;  // sorted
  i64 coefficient = 0;

  bool operator==(const Monomial&) const = default;
};

/// What is known of an atom or an expression without its value.
struct Facts {
  double least = 0;
  double most = 0;
  bool on_data = false;
  int depth = 0;
  u64 hash = 0;
};

struct Expression {
  Sizes* owner;
  int id;
  std::vector<Monomial> terms;  // the leading one first
  Facts facts;
};

/// The values of expressions, once their symbols have values.
class Evaluation {
 public:
  explicit Evaluation(const Sizes& sizes) noexcept : sizes_(&sizes) {}

  void set(int symbol, i64 value);
  i64 operator()(Dim dim) {
    const Expression* const expression = dim.expression();
    if (expression == nullptr) return dim.value();
    const auto id = static_cast<std::size_t>(expression->id);
    return id < results_.size() && results_[id] ? *results_[id] : compute(*expression);
  }
  std::vector<i64> operator()(std::span<const Dim> dims);

 private:
  i64 compute(const Expression& expression);
  i64 compute(int id);

  const Sizes* sizes_;
  std::vector<i64> symbols_;
  std::vector<std::optional<i64>> atoms_;
  std::vector<std::optional<i64>> results_;
};

/// The graph cannot be built before a run shows its inputs.
struct NeedsInputs : std::exception {};

/// One graph's expressions, and what it assumes about them.
///
/// Where an operator's meaning turns on a size, such as whether it is 1 and so broadcasts, the graph is built for the
/// likely case and keeps the condition as a guard. Inputs that fail a guard get a graph of their own, built with their
/// values as hints. So passes see sizes as plain as a model of fixed shape has.
class Sizes {
 public:
  struct Guard {
    Dim condition;
    bool holds;
  };

  explicit Sizes(bool has_hints) : has_hints_(has_hints), hints_(*this), typical_(*this) {}
  Sizes(const Sizes&) = delete;
  Sizes& operator=(const Sizes&) = delete;

  /// Symbols are numbered in order.
  Dim add_symbol(double least, double most, i64 hint, bool on_data = false);
  [[nodiscard]] int symbols() const noexcept { return symbols_; }

  /// The condition must not depend on data.
  bool assume(Dim condition, bool likely);
  bool assume_equal(Dim a, Dim b);
  /// Assumes where it can, and selects where the condition depends on data.
  Dim choose(Dim condition, bool likely, Dim if_set, Dim otherwise);
  /// Its value in the hints, as a guard. Throws `NeedsInputs` without them.
  i64 fix(Dim dim);
  [[nodiscard]] const std::vector<Guard>& guards() const noexcept { return guards_; }

  /// Notes that the two are equal in every run that gets this far.
  void unify(Dim a, Dim b);
  [[nodiscard]] bool same(Dim a, Dim b) const { return a == b || representative(a) == representative(b); }
  /// For a message: its value in the hints, or -1.
  i64 shown(Dim dim) { return dim.known() || (has_hints_ && !dim.depends_on_data()) ? hints_(dim) : -1; }
  /// A value for choices that affect only speed.
  i64 typical(Dim dim) { return typical_(dim); }

  Dim polynomial(std::vector<Monomial> given);
  Dim atom(const Atom& atom, double least, double most);
  [[nodiscard]] const Atom& atom(int id) const { return atoms_[id].first; }
  [[nodiscard]] std::optional<bool> assumed(Dim condition) const;

 private:
  [[nodiscard]] Dim representative(Dim dim) const;

  bool has_hints_;
  Evaluation hints_;
  Evaluation typical_;
  int symbols_ = 0;
  std::deque<std::pair<Atom, Facts>> atoms_;
  std::deque<Expression> expressions_;
  std::unordered_multimap<u64, int> atoms_by_hash_;
  std::unordered_multimap<u64, const Expression*> expressions_by_hash_;
  std::vector<Guard> guards_;
  std::unordered_map<const Expression*, bool> assumed_;
  std::unordered_map<const Expression*, Dim> equals_;
};

/// The order of terms: by degree, and then by atoms.
bool leads(const Monomial& a, const Monomial& b);

}  // namespace iw::ir
