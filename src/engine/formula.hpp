#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/dim.hpp"
#include "kernels/common/machine.hpp"

namespace iw::engine {

/// One value of a formula: an operator on earlier ones, a constant, or an element that is read.
struct Term {
  static constexpr int kNoSource = -1;
  /// What the step itself computed.
  static constexpr int kOwnResult = -2;

  kernels::Opcode op = kernels::Opcode::kConstant;
  kernels::Type type = kernels::Type::kNone;
  int source = kNoSource;
  ir::Dim constant = 0;
  std::array<int, 3> operands{-1, -1, -1};
};

/// Element-wise work, whose result is its last term.
struct Formula {
  std::vector<Term> terms;
  /// Its arithmetic may not be regrouped.
  bool exact = false;
};

/// A formula as a program for `kernels::Machine`.
struct Code {
  std::vector<kernels::Action> actions;
  /// The actions whose immediate is known only when planning.
  std::vector<std::pair<int, ir::Dim>> immediates;
};

/// Nothing if the machine lacks one of its operators or types, or has too little room.
std::optional<Code> assemble(const Formula& formula, bool as_epilogue);

}  // namespace iw::engine
