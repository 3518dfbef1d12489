// How far one result is from another.
#pragma once

#include <indwell/indwell.hpp>
#include <string>

namespace cli {

struct Difference {
  /// The largest difference over the largest expected magnitude. For indices, truths and what is no number, the share
  /// of elements that differ. Infinite where shapes, NaNs or Infs differ.
  double error = 0;
  /// Where the error is, or "" if there is none.
  std::string detail{};
};

Difference compare(const indwell::Result::Named& actual, const indwell::Result::Named& expected);

}  // namespace cli
