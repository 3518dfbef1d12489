#include "fuse/formula.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace iw::fuse {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

float narrowed_bound(double bound) {
  return static_cast<float>(std::abs(bound) > std::numeric_limits<float>::max() ? bound * kInfinity : bound);
}

}  // namespace

int Formula::degree(const Polynomial& p) {
  int highest = 3;
  while (highest > 0 && p[highest] == 0) --highest;
  return highest;
}

/// Coefficients are multiplied in pairs and then become floats, so each stays far from a float's limits.
Formula::Result Formula::if_representable() const {
  const auto moderate = [](double v) { return v == 0 || (std::abs(v) > 1e-18 && std::abs(v) < 1e18); };
  const bool fits = std::ranges::all_of(outer_, moderate) && std::ranges::all_of(inner_, moderate) && moderate(gain_) &&
                    moderate(lift_) && moderate(offset_);
  return fits && (curve_ != Curve::kNone || degree(outer_) > 0) ? Result(*this) : std::nullopt;
}

Formula::Result Formula::scaled(double scale, double shift) const {
  if (scale == 0) return std::nullopt;
  Formula result = *this;
  if (is_bare_curve()) {
    result.gain_ *= scale;
    result.lift_ = lift_ * scale + shift;
    return result.if_representable();
  }
  for (double& coefficient : result.outer_) coefficient *= scale;
  result.offset_ *= scale;
  (curve_ == Curve::kNone ? result.outer_[0] : result.offset_) += shift;
  return result.if_representable();
}

Formula::Result Formula::clamped(double low, double high) const {
  if (!(low <= high)) return std::nullopt;
  if (curve_ == Curve::kClamp && is_bare_curve() && gain_ == 1 && lift_ == 0) {
    Formula result = *this;
    result.low_ = std::clamp(low_, low, high);
    result.high_ = std::clamp(high_, low, high);
    return result;
  }
  Result result = through(Curve::kClamp, low);
  if (result) result->high_ = high;
  return result;
}

Formula::Result Formula::through(Curve curve, double slope) const {
  if (curve_ != Curve::kNone || (curve != Curve::kTanh && !is_linear())) return std::nullopt;
  Formula result;
  result.outer_ = {1, 0, 0, 0};
  result.curve_ = curve;
  result.inner_ = outer_;
  result.low_ = slope;
  return result;
}

Formula::Result Formula::times(const Formula& other) const {
  if (is_bare_curve() && other.is_linear()) {
    Formula result = *this;
    result.outer_ = other.outer_;
    return result;
  }
  if (is_linear() && other.is_bare_curve()) return other.times(*this);
  if (curve_ != Curve::kNone || other.curve_ != Curve::kNone || degree(outer_) + degree(other.outer_) > 3) return {};
  Formula result;
  result.outer_ = {};
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; i + j < 4; ++j) result.outer_[i + j] += outer_[i] * other.outer_[j];
  }
  return result.if_representable();
}

Formula::Result Formula::plus(const Formula& other) const {
  if (curve_ != Curve::kNone || other.curve_ != Curve::kNone) return std::nullopt;
  Formula result = *this;
  for (int i = 0; i < 4; ++i) result.outer_[i] += other.outer_[i];
  return result.if_representable();
}

Activation Formula::activation() const {
  if (is_identity()) return {};
  if (is_linear()) return clamped(-kInfinity, kInfinity)->activation();
  Activation a{.curve = curve_, .offset = static_cast<float>(offset_)};
  a.factor[0] = static_cast<float>(outer_[0]);
  a.factor[1] = static_cast<float>(outer_[1]);
  if (curve_ == Curve::kClamp) {
    a.inner[0] = static_cast<float>(inner_[0] * gain_ + lift_);
    a.inner[1] = static_cast<float>(inner_[1] * gain_);
    a.low = narrowed_bound((gain_ > 0 ? low_ : high_) * gain_ + lift_);
    a.high = narrowed_bound((gain_ > 0 ? high_ : low_) * gain_ + lift_);
    return a;
  }
  for (int i = 0; i < 4; ++i) a.inner[i] = static_cast<float>(inner_[i]);
  a.low = static_cast<float>(low_);
  a.gain = static_cast<float>(gain_);
  a.lift = static_cast<float>(lift_);
  return a;
}

}  // namespace iw::fuse
