#pragma once

#include <array>
#include <optional>

#include "cuda/conv/arguments.hpp"

namespace iw::fuse {

using cuda::conv::Activation;
using cuda::conv::Curve;

/// A function of one value x: a polynomial p(x), or p(x) (gain curve(q(x)) + lift) + offset.
///
/// Exporters spell one activation in many ways. Doing each node's arithmetic on formulas brings them all to the form
/// that the kernels evaluate, with no pattern for any. An operation gives nothing if its result has no such form.
class Formula {
 public:
  using Result = std::optional<Formula>;

  /// x itself.
  Formula() = default;

  [[nodiscard]] Result scaled(double scale, double shift) const;
  [[nodiscard]] Result clamped(double low, double high) const;
  [[nodiscard]] Result through(Curve curve, double slope = 0) const;
  [[nodiscard]] Result times(const Formula& other) const;
  [[nodiscard]] Result plus(const Formula& other) const;

  [[nodiscard]] bool is_linear() const { return curve_ == Curve::kNone && degree(outer_) == 1; }
  [[nodiscard]] bool is_identity() const { return is_linear() && scale() == 1 && shift() == 0; }
  [[nodiscard]] double scale() const { return outer_[1]; }
  [[nodiscard]] double shift() const { return outer_[0]; }

  /// False for a bare square or cube, which only serve inside others.
  [[nodiscard]] bool is_activation() const { return curve_ != Curve::kNone || is_linear(); }
  [[nodiscard]] Activation activation() const;

 private:
  using Polynomial = std::array<double, 4>;

  static int degree(const Polynomial& p);
  [[nodiscard]] bool is_bare_curve() const { return curve_ != Curve::kNone && degree(outer_) == 0; }
  [[nodiscard]] Result if_representable() const;

  Polynomial outer_{0, 1, 0, 0};
  Curve curve_ = Curve::kNone;
  Polynomial inner_{};
  double low_ = 0;
  double high_ = 0;
  double gain_ = 1;
  double lift_ = 0;
  double offset_ = 0;
};

}  // namespace iw::fuse
