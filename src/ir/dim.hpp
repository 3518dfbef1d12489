#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/common/scalar.hpp"

namespace iw::ir {

using kernels::i64;
using kernels::Opcode;
using kernels::Type;
using kernels::u64;

struct Expression;

/// A number, or an expression over the sizes and host-read values of a model's inputs. Expressions are polynomials in
/// one canonical form, so those that algebra shows to be equal compare equal. Arithmetic wraps around.
/// An element that is known on the host is a `Dim` too, holding a `kernels::Scalar`.
class Dim {
 public:
  Dim(i64 value = 0) noexcept : value_(value) {}  // NOLINT(google-explicit-constructor): numbers are sizes
  static Dim of(const Expression& expression) noexcept;

  [[nodiscard]] bool known() const noexcept { return expression_ == nullptr; }
  /// Only if `known`.
  [[nodiscard]] i64 value() const noexcept { return value_; }
  [[nodiscard]] const Expression* expression() const noexcept { return expression_; }
  /// It is known only once part of the model has run.
  [[nodiscard]] bool depends_on_data() const noexcept;
  [[nodiscard]] double least() const noexcept;
  [[nodiscard]] double most() const noexcept;
  [[nodiscard]] u64 hash() const noexcept;

  /// Whether they are the same for every input. See `equal` for a condition.
  bool operator==(const Dim&) const = default;

 private:
  i64 value_;
  const Expression* expression_ = nullptr;
};

using Dims = std::vector<Dim>;

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// Rounds down, and is 0 for a divisor of 0.
Dim quotient(Dim a, Dim b);
Dim quotient_up(Dim a, Dim b);
/// Where `b` divides `a` as a polynomial.
std::optional<Dim> exact_quotient(Dim a, Dim b);
Dim minimum(Dim a, Dim b);
Dim maximum(Dim a, Dim b);
Dim product(std::span<const Dim> dims);

// Conditions are 0 or 1.
Dim less(Dim a, Dim b);
Dim at_most(Dim a, Dim b);
Dim equal(Dim a, Dim b);
Dim either(Dim a, Dim b);
Dim select(Dim condition, Dim if_set, Dim otherwise);

/// Any element-wise operator, as `kernels::apply` does it, with the result rounded to its type.
Dim apply(Opcode op, Type from, Type to, Dim a, Dim b = 0, Dim c = 0);

/// "[1, 3, ?, ?]".
std::string to_text(std::span<const Dim> dims);

constexpr u64 mixed(u64 seed, u64 value) noexcept {
  u64 x = (seed ^ seed >> 29U) * 0xBF58476D1CE4E5B9ULL + value + 0x9E3779B97F4A7C15ULL;
  x = (x ^ x >> 31U) * 0x94D049BB133111EBULL;
  return x ^ x >> 32U;
}

}  // namespace iw::ir
