#include "engine/formula.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace iw::engine {
namespace {

using kernels::Action;
using kernels::Affine;
using kernels::Opcode;
using kernels::Type;
using kernels::Verb;

/// An action on earlier items, or a leaf: a source, a constant, or the step's own result.
struct Item {
  Action action{};
  int a = -1;
  int b = -1;
  int source = Term::kNoSource;
  ir::Dim constant = 0;  // a float
  int readers = 0;

  [[nodiscard]] bool is_leaf() const { return a < 0; }
  [[nodiscard]] bool is_unary() const { return a >= 0 && b < 0; }
  [[nodiscard]] bool is_affine() const { return is_unary() && action.verb == Verb::kNone && !action.gated; }
};

using Cubic = std::array<double, 4>;

std::optional<Cubic> times(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (std::size_t i = 0; i < a.size() * b.size(); ++i) {
    const double part = a.at(i / b.size()) * b.at(i % b.size());
    const std::size_t degree = i / b.size() + i % b.size();
    if (part != 0 && degree >= product.size()) return std::nullopt;
    if (part != 0) product.at(degree) += part;
  }
  return product;
}

bool is_identity(const Affine& affine) {
  return affine.scale == 1 && affine.shift == 0;
}

std::optional<Affine> composed(const Affine& first, const Affine& second) {
  const Affine both{first.scale * second.scale,
                    first.shift == 0 ? second.shift : first.shift * second.scale + second.shift};
  return std::isnormal(both.scale) && std::abs(both.scale) < 1e18 && std::isfinite(both.shift) ? std::optional(both)
                                                                                               : std::nullopt;
}

std::optional<Verb> verb_of(Opcode op) {
  // clang-format off
  switch (op) {
    case Opcode::kAdd: return Verb::kAdd;
    case Opcode::kSub: return Verb::kSub;
    case Opcode::kMul: case Opcode::kAnd: return Verb::kMul;
    case Opcode::kDiv: return Verb::kDiv;
    case Opcode::kPow: return Verb::kPow;
    case Opcode::kMin: return Verb::kMin;
    case Opcode::kMax: case Opcode::kOr: return Verb::kMax;
    case Opcode::kPRelu: return Verb::kPRelu;
    case Opcode::kEqual: return Verb::kEqual;
    case Opcode::kLess: return Verb::kLess;
    case Opcode::kLessOrEqual: return Verb::kLessOrEqual;
    case Opcode::kAbs: return Verb::kAbs;
    case Opcode::kFloor: return Verb::kFloor;
    case Opcode::kCeil: return Verb::kCeil;
    case Opcode::kRound: return Verb::kRound;
    case Opcode::kSqrt: return Verb::kSqrt;
    case Opcode::kExp: return Verb::kExp;
    case Opcode::kLog: return Verb::kLog;
    case Opcode::kSoftplus: return Verb::kSoftplus;
    case Opcode::kSigmoid: return Verb::kSigmoid;
    case Opcode::kTanh: return Verb::kTanh;
    case Opcode::kErf: return Verb::kErf;
    case Opcode::kSin: return Verb::kSin;
    case Opcode::kCos: return Verb::kCos;
    default: return std::nullopt;
  }
  // clang-format on
}

/// The verb that gives the same with its operands exchanged.
std::optional<Verb> mirrored(Verb verb) {
  // clang-format off
  switch (verb) {
    case Verb::kAdd: case Verb::kMul: case Verb::kMax: case Verb::kMin: case Verb::kEqual: case Verb::kMerge: return verb;
    case Verb::kSub: return Verb::kSubFrom;
    case Verb::kDiv: return Verb::kDivInto;
    case Verb::kLess: return Verb::kGreater;
    case Verb::kLessOrEqual: return Verb::kGreaterOrEqual;
    default: return std::nullopt;
  }
  // clang-format on
}

/// Turns terms into items, and gathers scales, shifts and gates into the actions beside them.
class Selector {
 public:
  explicit Selector(const Formula& formula) : formula_(formula) {}

  /// The result's item.
  std::optional<int> select() {
    std::vector<int> readers(formula_.terms.size());
    for (const Term& term : formula_.terms) {
      for (const int operand : term.operands) {
        if (operand >= 0) ++readers[operand];
      }
    }
    for (const Term& term : formula_.terms) {
      const auto item = item_for(term, &term == &formula_.terms.back());
      if (!item) return std::nullopt;
      items[*item].readers += readers[of_terms_.size()];
      of_terms_.push_back(*item);
    }
    return of_terms_.back();
  }

  std::vector<Item> items;

 private:
  int add(const Item& item) {
    items.push_back(item);
    items.back().readers = 0;
    return static_cast<int>(items.size()) - 1;
  }

  [[nodiscard]] std::optional<float> number(int index) const {
    const Item& item = items[index];
    if (!item.is_leaf() || item.source != Term::kNoSource || !item.constant.known()) return std::nullopt;
    return kernels::as_float(item.constant.value());
  }

  [[nodiscard]] bool is_spare(int index) const { return !items[index].is_leaf() && items[index].readers <= 1; }

  std::optional<int> item_for(const Term& term, bool is_result) {
    const bool real = term.type == Type::kFloat || term.type == Type::kHalf;
    const bool read = term.op == Opcode::kConstant;
    if (!real && term.type != Type::kBool &&
        (term.type != Type::kUint8 || !(read || (is_result && term.op == Opcode::kCast))))
      return std::nullopt;
    if (read)
      return add({.source = term.source,
                  .constant = apply(Opcode::kCast, real ? Type::kFloat : term.type, Type::kFloat, term.constant)});

    const auto operand = [&](std::size_t which) {
      return term.operands.at(which) < 0 ? -1 : of_terms_[term.operands.at(which)];
    };
    const int a = operand(0);
    const Type from = formula_.terms[term.operands[0]].type;
    if (term.op == Opcode::kCast) {
      if (term.type == Type::kBool) return std::nullopt;
      if (term.type == Type::kHalf && from == Type::kFloat && !is_result) return unary({.verb = Verb::kToHalf}, a);
      --items[a].readers;
      return a;
    }
    if (term.op == Opcode::kWhere) {
      const int if_set = add({{Verb::kKeepIf}, operand(1), a});
      return add({{Verb::kMerge}, if_set, add({{Verb::kKeepUnless}, operand(2), a})});
    }
    if (term.op == Opcode::kQuantise) {
      const auto step = number(operand(1));
      const auto low = number(operand(2));
      if (!step || !low) return std::nullopt;
      return unary({.verb = Verb::kQuantise, .low = *low, .high = *low + 255, .step = *step}, a);
    }
    if (const auto action = term.op == Opcode::kTanh ? cubic_tanh(term.operands[0]) : std::nullopt) return action;
    if (term.op == Opcode::kNeg) return affine(a, {-1});
    if (term.op == Opcode::kExpm1) return affine(unary({.verb = Verb::kExp}, a), {1, -1});
    const auto verb = verb_of(term.op);
    if (!verb || (term.type == Type::kBool && term.op == Opcode::kAdd)) return std::nullopt;
    return operand(1) < 0 ? unary({.verb = *verb}, a) : binary(*verb, a, operand(1));
  }

  /// The coefficients of a term as a polynomial of the term `x`, from degree 0 up.
  [[nodiscard]] std::optional<Cubic> as_cubic(int index, int x, int depth = 0) const {
    if (index == x) return Cubic{0, 1};
    const Term& term = formula_.terms[index];
    if (const auto constant = number(of_terms_[index])) return Cubic{*constant};
    const bool raises = term.op == Opcode::kPow && number(of_terms_[term.operands[1]]) == 3;
    if (depth > 6 || (!raises && term.op != Opcode::kAdd && term.op != Opcode::kMul)) return std::nullopt;
    const auto a = as_cubic(term.operands[0], x, depth + 1);
    const auto b = raises && a ? times(*a, *a) : as_cubic(term.operands[1], x, depth + 1);
    if (!a || !b) return std::nullopt;
    if (term.op != Opcode::kAdd) return times(*a, *b);
    Cubic sum{};
    std::ranges::transform(*a, *b, sum.begin(), std::plus());
    return sum;
  }

  /// The tanh(a x + b x x x) of one form of GELU.
  std::optional<int> cubic_tanh(int argument) {
    for (int x = argument - 1; x >= std::max(argument - 16, 0) && !formula_.exact; --x) {
      const auto c = as_cubic(argument, x);
      if (!c || (*c)[0] != 0 || (*c)[2] != 0 || !((*c)[1] > 0.1 && (*c)[1] < 10 && (*c)[3] > 1e-6 && (*c)[3] < 10))
        continue;
      return add({{.verb = Verb::kCubicTanh,
                   .before = {static_cast<float>((*c)[1])},
                   .low = static_cast<float>((*c)[3] / std::pow((*c)[1], 3))},
                  of_terms_[x]});
    }
    return std::nullopt;
  }

  int affine(int a, const Affine& next) {
    Item made = items[a];
    if (is_spare(a) && !made.action.gated && is_identity(made.action.after)) {
      made.action.after = next;
      return add(made);
    }
    if (is_spare(a) && !formula_.exact && (!made.action.gated || next.shift == 0)) {
      if (const auto both = composed(made.action.after, next)) {
        made.action.after = *both;
        return add(made);
      }
    }
    return add({{.after = next}, a});
  }

  int unary(Action action, int a) {
    if (!is_spare(a) || !items[a].is_affine()) return add({action, a});
    action.before = items[a].action.after;
    return add({action, items[a].a});
  }

  int clamp(int a, float low, float high) {
    Item made = items[a];
    if (!is_spare(a) || made.action.verb != Verb::kClamp || made.action.gated || !is_identity(made.action.after) ||
        low != -INFINITY) {
      return unary({.verb = Verb::kClamp, .low = low, .high = high}, a);
    }
    made.action.high = std::min(made.action.high, high);
    return add(made);
  }

  int product(int a, int b) {
    if (a == b) return add({{Verb::kSquare}, a});
    float scale = 1;
    for (int* side : {&a, &b}) {
      const Item& item = items[*side];
      if (formula_.exact || !is_spare(*side) || !item.is_affine() || item.action.after.shift != 0 || scale != 1)
        continue;
      scale = item.action.after.scale;
      *side = item.a;
    }
    if (items[a].is_unary() && items[a].a == b) std::swap(a, b);
    Item made = items[b];
    const bool gates = made.is_unary() && made.a == a && is_spare(b) && !made.action.gated;
    made.action.gated = true;
    const int result = add(gates ? made : Item{{Verb::kMul}, a, b});
    return scale == 1 ? result : affine(result, {scale});
  }

  int binary(Verb verb, int a, int b) {
    if (number(a) && !number(b) && mirrored(verb)) {
      std::swap(a, b);
      verb = *mirrored(verb);
    }
    const auto k = number(b);
    if (!k || std::isnan(*k)) return verb == Verb::kMul ? product(a, b) : add({{verb}, a, b});
    // clang-format off
    switch (verb) {
      case Verb::kAdd: return affine(a, {1, *k});
      case Verb::kSub: return affine(a, {1, -*k});
      case Verb::kSubFrom: return affine(a, {-1, *k});
      case Verb::kMul: return affine(a, {*k});
      case Verb::kMax: return clamp(a, *k, INFINITY);
      case Verb::kMin: return clamp(a, -INFINITY, *k);
      case Verb::kPRelu: return unary({.verb = Verb::kLeaky, .low = *k}, a);
      default: return add({{verb}, a, b});
    }
    // clang-format on
  }

  const Formula& formula_;
  std::vector<int> of_terms_;
};

/// Orders items for the accumulator, and keeps those that are needed again in temporaries.
class Scheduler {
 public:
  Scheduler(std::vector<Item> items, int temporaries) : items_(std::move(items)), temporaries_(temporaries, -1) {}

  std::optional<Code> schedule(int result) {
    for (Item& item : items_) item.readers = 0;
    items_[result].readers = 1;
    for (int index = result; index >= 0; --index) {
      const Item& item = items_[index];
      if (item.source == Term::kOwnResult) held_ = index;
      for (const int operand : {item.a, item.b}) {
        if (item.readers > 0 && operand >= 0) ++items_[operand].readers;
      }
    }
    for (int index = 0; index <= result; ++index) {
      if (!items_[index].is_leaf() && items_[index].readers > 0 && !compute(index)) return std::nullopt;
    }
    if (held_ != result) append({Verb::kLoad}, result);
    return code_.actions.size() <= kernels::kMostActions ? std::optional(code_) : std::nullopt;
  }

 private:
  void append(Action action, int operand) {
    action.save = std::exchange(save_, 0);
    action.bare = !action.gated && is_identity(action.before) && is_identity(action.after);
    if (operand >= 0) {
      const Item& item = items_[operand];
      const auto kept = std::ranges::find(temporaries_, operand);
      if (kept != temporaries_.end()) {
        action.operand = static_cast<kernels::u8>(kernels::kFirstTemporary + (kept - temporaries_.begin()));
      } else if (item.source >= 0) {
        action.operand = static_cast<kernels::u8>(item.source);
      } else if (item.constant.known()) {
        action.low = kernels::as_float(item.constant.value());
      } else {
        code_.immediates.emplace_back(code_.actions.size(), item.constant);
      }
    }
    code_.actions.push_back(action);
  }

  bool compute(int index) {
    Item item = items_[index];
    if (item.b >= 0 && item.b == held_ && item.a != held_ && mirrored(item.action.verb)) {
      std::swap(item.a, item.b);
      item.action.verb = *mirrored(item.action.verb);
    }
    const bool needed_again = held_ >= 0 && items_[held_].readers > (held_ == item.a ? 1 : 0);
    if (needed_again && std::ranges::count(temporaries_, held_) == 0) {
      const auto vacant = std::ranges::find(temporaries_, -1);
      if (vacant == temporaries_.end()) return false;
      *vacant = held_;
      save_ = static_cast<kernels::u8>(1 + (vacant - temporaries_.begin()));
    }
    if (held_ != item.a && item.is_affine()) {
      append({.verb = Verb::kLoad, .after = item.action.after}, item.a);
    } else {
      if (held_ != item.a) append({Verb::kLoad}, item.a);
      append(item.action, item.b);
    }
    for (const int operand : {item.a, item.b}) {
      if (operand >= 0 && --items_[operand].readers == 0) std::ranges::replace(temporaries_, operand, -1);
    }
    held_ = index;
    return true;
  }

  std::vector<Item> items_;
  std::vector<int> temporaries_;
  int held_ = -1;
  kernels::u8 save_ = 0;
  Code code_;
};

}  // namespace

std::optional<Code> assemble(const Formula& formula, bool as_epilogue) {
  const auto is_bytes = [](const Term& term) { return bytes_of(term.type) == 1; };
  if (as_epilogue && std::ranges::any_of(formula.terms, is_bytes)) return std::nullopt;
  Selector selector(formula);
  const auto result = selector.select();
  if (!result) return std::nullopt;
  // A program that needs both temporaries is faster as a map, which has more warps to hide their trips to memory.
  auto code = Scheduler(std::move(selector.items), as_epilogue ? 1 : kernels::kTemporaries).schedule(*result);
  return code && (!as_epilogue || std::ranges::all_of(code->actions, kernels::suits_epilogue, &Action::verb))
             ? code
             : std::nullopt;
}

}  // namespace iw::engine
