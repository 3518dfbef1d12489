#include "engine/endings.hpp"

#include <optional>
#include <span>

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

/// It has no data if x is not one, or is of another type.
Plain plain(const GemmArguments& a, const Operand<4>& x, Type type) {
  const Epilogue& e = a.epilogue;
  const i64 images = a.rows / (e.height * e.width);
  const i64 pitch = e.width > 1 ? x.strides[2] : e.height > 1 ? x.strides[1] : x.strides[0];
  const bool even =
      (e.height == 1 || x.strides[1] == pitch * e.width) && (images == 1 || x.strides[0] == pitch * e.width * e.height);
  return x.type == type && x.spacing == Spacing::kVector && even && pitch >= 0 ? Plain{x.data, static_cast<u32>(pitch)}
                                                                               : Plain();
}

std::optional<Ending> usual_ending(const GemmArguments& a, Type type) {
  const Epilogue& e = a.epilogue;
  Ending ending{.output = plain(a, e.output, type)};
  std::span<const Action> rest(e.program, e.actions);
  const auto take = [&](Verb verb, Plain& operand, bool shared_by_rows, bool wide = false) {
    if (rest.empty() || !is_bare(rest.front(), verb) || rest.front().operand >= kFirstTemporary) return false;
    const Plain found = plain(a, e.sources[rest.front().operand], wide ? Type::kFloat : type);
    if (found.data == nullptr || (shared_by_rows && found.pitch != 0)) return false;
    operand = found;
    rest = rest.subspan(1);
    return true;
  };
  take(Verb::kMul, ending.scales, false);
  take(Verb::kAdd, ending.shifts, true);
  take(Verb::kAdd, ending.addend, false);
  ending.wide_slopes = take(Verb::kPRelu, ending.slopes, false, true);
  if (ending.wide_slopes || take(Verb::kPRelu, ending.slopes, false)) {
    ending.activation.verb = Verb::kPRelu;
  } else if (!rest.empty() && rest.front().save == 0) {
    const Action& action = rest.front();
    const bool is_gelu =
        (action.verb == Verb::kErf || action.verb == Verb::kCubicTanh) && action.after.scale == action.after.shift;
    if (action.gated ? action.verb == Verb::kClamp || action.verb == Verb::kSigmoid || is_gelu
                     : is_bare(action, Verb::kClamp) || is_bare(action, Verb::kLeaky)) {
      ending.activation = action;
      rest = rest.subspan(1);
    }
  }
  take(Verb::kAdd, ending.last, false);
  return rest.empty() && ending.output.data != nullptr ? std::optional(ending) : std::nullopt;
}

std::optional<Requantising> requantising_of(const Action& action) {
  const bool suits = action.verb == Verb::kQuantise && !action.gated && action.save == 0 && action.before == Affine() &&
                     action.after.shift == 0;
  return suits ? std::optional(Requantising{action.step, action.low, action.high, action.after.scale}) : std::nullopt;
}

/// The source that `actions` add to the accumulator, and its scale.
std::optional<std::pair<u8, float>> scaled_addend(std::span<const Action> actions) {
  const Action& first = actions.front();
  if (first.operand >= kFirstTemporary || !is_bare(actions.back(), Verb::kAdd)) return std::nullopt;
  if (actions.size() == 1) return std::pair(first.operand, 1.0F);
  const bool loads = actions.size() == 2 && first.verb == Verb::kLoad && first.save == 1 && first.after.shift == 0 &&
                     actions.back().operand == kFirstTemporary;
  return loads ? std::optional(std::pair(first.operand, first.after.scale)) : std::nullopt;
}

std::optional<Ending> levels_ending(const GemmArguments& a) {
  const Epilogue& e = a.epilogue;
  const std::span<const Action> program(e.program, e.actions);
  if (program.size() < 2 || !is_bare(program[0], Verb::kMul) || program[0].operand >= kFirstTemporary) return {};
  const auto of_either_type = [&](const Operand<4>& x, bool& wide) {
    wide = x.type == Type::kFloat;
    return plain(a, x, wide ? Type::kFloat : Type::kHalf);
  };
  Ending ending;
  LevelsEnding& levels = ending.levels;
  ending.output = of_either_type(e.output, levels.wide_output);
  const Plain factors = plain(a, e.sources[program[0].operand], Type::kFloat);
  const auto first = requantising_of(program[1]);
  if (ending.output.data == nullptr || factors.data == nullptr || factors.pitch != 0 || !first) return {};
  levels.factors = static_cast<const float*>(factors.data);
  levels.first = *first;
  if (program.size() == 2) return ending;

  const auto addend = program.size() > 3 ? scaled_addend(program.subspan(2, program.size() - 3)) : std::nullopt;
  const auto second = requantising_of(program.back());
  if (!addend || !second) return {};
  ending.addend = of_either_type(e.sources[addend->first], levels.wide_addend);
  levels.addend_scale = addend->second;
  levels.second = *second;
  return ending.addend.data != nullptr ? std::optional(ending) : std::nullopt;
}

}  // namespace

Ending ending_of(const GemmArguments& a, Type type) {
  if (a.phases > 1 || a.has_gaps || a.crop_y != 0 || a.crop_x != 0 || a.epilogue.length != a.epilogue.padded) return {};
  if (const auto usual = usual_ending(a, type)) return *usual;
  // It does not watch for overflow.
  return type == Type::kHalf && a.epilogue.overflow == nullptr ? levels_ending(a).value_or(Ending()) : Ending();
}

void schedule_ending(GemmArguments& a, bool may_add_early) {
  Ending& ending = a.ending;
  if (ending.output.data == nullptr) return;
  a.epilogue.prefetched = 0;
  if (ending.levels.factors != nullptr) {
    ending.prefetched = ending.output;  // it only says that there is something to fetch
    return;
  }
  ending.early = may_add_early && ending.addend.data != nullptr && ending.scales.data == nullptr;
  for (const Plain& source : {ending.scales, ending.last, ending.early ? Plain() : ending.addend}) {
    if (source.pitch != 0) ending.prefetched = source;
  }
}

}  // namespace iw::engine
