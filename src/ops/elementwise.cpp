#include <algorithm>
#include <array>
#include <cfloat>
#include <numbers>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

template <Opcode kOp>
Results unary(const Call& call) {
  return map(kOp, call.input(0));
}

template <Opcode kOp>
Results binary(const Call& call) {
  return map(kOp, call.input(0), call.input(1));
}

template <Opcode kOp>
Results swapped(const Call& call) {
  return map(kOp, call.input(1), call.input(0));
}

template <Opcode kOp>
Results variadic(const Call& call) {
  Ref total;
  for (const Ref x : call.all_inputs()) total = total ? map(kOp, total, x) : x;
  return total;
}

Ref below(Ref x, double bound) {
  return map(Opcode::kLess, x, scalar(x, bound));
}

Ref above(Ref x, double bound) {
  return map(Opcode::kLess, scalar(x, bound), x);
}

Ref relu(Ref x) {
  return map(Opcode::kMax, x, scalar(x, 0));
}

Ref hard_sigmoid(Ref x, double alpha, double beta) {
  return clamp(x * alpha + beta, 0, 1);
}

Ref leaky(Ref x, double slope) {
  return map(Opcode::kPRelu, x, scalar(x, 1) * slope);
}

Ref swish(Ref x, double alpha) {
  return x * map(Opcode::kSigmoid, x * alpha);
}

Ref elu(Ref x, double alpha, double inner = 1) {
  return where(below(x, 0), map(Opcode::kExpm1, x * inner) * alpha, x);
}

Ref biased(const Call& call) {
  return call.has_input(1) ? call.input(0) + call.input(1) : call.input(0);
}

Results power(const Call& call) {
  const Ref x = call.input(0);
  const Ref y = call.input(1);
  const auto exponent = y.count() == 1 && y.rank() <= x.rank() ? uniform_number(y) : std::nullopt;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (x.type() == y.type() || (!is_real(x.type()) && !is_real(y.type())))
    return map(Opcode::kPow, x, cast(y, x.type()));
  const Type wide = is_narrow_real(x.type()) && y.type() != Type::kDouble ? Type::kFloat : Type::kDouble;
  return cast(map(Opcode::kPow, cast(x, wide), cast(y, wide)), x.type());
}

Results clip(const Call& call) {
  Ref x = call.input(0);
  const double largest = x.type() == Type::kDouble  ? DBL_MAX
                         : x.type() == Type::kHalf  ? kLargestHalf
                         : x.type() == Type::kFloat ? FLT_MAX
                                                    : 0x1.FEp127;
  const auto bound = [&](const char* name, std::size_t index, double limit) {
    if (call.has_input(index)) return reshape(with_dims(call.input(index), Dims(call.input(index).rank(), 1)), {});
    if (call.find(name) != nullptr) return scalar(x, std::clamp<double>(call.real(name, 0), -largest, largest));
    return is_real(x.type()) ? scalar(x, limit) : Ref();
  };
  if (const Ref low = bound("min", 1, -largest)) x = map(Opcode::kMax, x, low);
  if (const Ref high = bound("max", 2, largest)) x = map(Opcode::kMin, x, high);
  return x;
}

Results is_infinite(const Call& call) {
  const Ref x = call.input(0);
  const auto is = [&](const char* wanted, double value) {
    return map(Opcode::kEqual, x, scalar(x, call.flag(wanted, true) ? value : NAN));
  };
  return map(Opcode::kOr, is("detect_positive", INFINITY), is("detect_negative", -INFINITY));
}

Results shrink(const Call& call) {
  const Ref x = cast(call.input(0), call.input(0).type() == Type::kDouble ? Type::kDouble : Type::kFloat);
  const double bias = call.real("bias", 0);
  const double lambda = call.real("lambd", 0.5F);
  return cast(where(below(x, -lambda), x + bias, where(above(x, lambda), x + -bias, scalar(x, 0))),
              call.input(0).type());
}

constexpr std::array<std::string_view, 6> kActivations{"Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid"};

using C = const Call&;
using R = Results;
// clang-format off
constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary<Opcode::kAbs>}, {"Neg", unary<Opcode::kNeg>}, {"Sign", unary<Opcode::kSign>},
    {"Floor", unary<Opcode::kFloor>}, {"Ceil", unary<Opcode::kCeil>}, {"Round", unary<Opcode::kRound>},
    {"Sqrt", unary<Opcode::kSqrt>}, {"Exp", unary<Opcode::kExp>}, {"Log", unary<Opcode::kLog>},
    {"Erf", unary<Opcode::kErf>}, {"Sigmoid", unary<Opcode::kSigmoid>}, {"Softplus", unary<Opcode::kSoftplus>},
    {"Sin", unary<Opcode::kSin>}, {"Cos", unary<Opcode::kCos>}, {"Tan", unary<Opcode::kTan>},
    {"Asin", unary<Opcode::kAsin>}, {"Acos", unary<Opcode::kAcos>}, {"Atan", unary<Opcode::kAtan>},
    {"Sinh", unary<Opcode::kSinh>}, {"Cosh", unary<Opcode::kCosh>}, {"Tanh", unary<Opcode::kTanh>},
    {"Asinh", unary<Opcode::kAsinh>}, {"Acosh", unary<Opcode::kAcosh>}, {"Atanh", unary<Opcode::kAtanh>},
    {"Add", binary<Opcode::kAdd>}, {"Sub", binary<Opcode::kSub>}, {"Mul", binary<Opcode::kMul>},
    {"Div", binary<Opcode::kDiv>}, {"Pow", power}, {"Clip", clip}, {"IsInf", is_infinite}, {"Shrink", shrink},
    {"Sum", variadic<Opcode::kAdd>}, {"Max", variadic<Opcode::kMax>}, {"Min", variadic<Opcode::kMin>},
    {"Equal", binary<Opcode::kEqual>}, {"Less", binary<Opcode::kLess>}, {"Greater", swapped<Opcode::kLess>},
    {"LessOrEqual", binary<Opcode::kLessOrEqual>}, {"GreaterOrEqual", swapped<Opcode::kLessOrEqual>},
    {"And", binary<Opcode::kAnd>}, {"Or", binary<Opcode::kOr>}, {"Xor", binary<Opcode::kXor>},
    {"BitwiseAnd", binary<Opcode::kAnd>}, {"BitwiseOr", binary<Opcode::kOr>}, {"BitwiseXor", binary<Opcode::kXor>},
    {"BitwiseNot", [](C c) -> R { return map(Opcode::kXor, c.input(0), scalar(c.input(0), -1)); }},
    {"BitShift", [](C c) -> R {
       return map(c.choice("direction", {"LEFT", "RIGHT"}) == 0 ? Opcode::kShiftLeft : Opcode::kShiftRight, c.input(0),
                  c.input(1)); }},
    {"Mod", [](C c) -> R { return map(c.flag("fmod") ? Opcode::kRemainder : Opcode::kMod, c.input(0), c.input(1)); }},
    {"Mean", [](C c) -> R {
       return variadic<Opcode::kAdd>(c).values[0] / scalar(c.input(0), static_cast<double>(c.inputs.size())); }},
    {"Not", [](C c) -> R { return negation(c.input(0)); }},
    {"IsNaN", [](C c) -> R { return negation(map(Opcode::kEqual, c.input(0), c.input(0))); }},
    {"Where", [](C c) -> R { return where(c.input(0), c.input(1), c.input(2)); }},
    {"Cast", [](C c) -> R { return cast(c.input(0), c.type("to")); }},
    {"CastLike", [](C c) -> R { return cast(c.input(0), c.input(1).type()); }},
    {"BitCast", [](C c) -> R { return bit_cast(c.input(0), c.type("to")); }},
    {"Reciprocal", [](C c) -> R { return scalar(c.input(0), 1) / c.input(0); }},
    {"Relu", [](C c) -> R { return relu(c.input(0)); }},
    {"LeakyRelu", [](C c) -> R { return leaky(c.input(0), c.real("alpha", 0.01F)); }},
    {"PRelu", binary<Opcode::kPRelu>},
    {"ThresholdedRelu", [](C c) -> R {
       return where(above(c.input(0), c.real("alpha", 1)), c.input(0), scalar(c.input(0), 0)); }},
    {"Elu", [](C c) -> R { return elu(c.input(0), c.real("alpha", 1)); }},
    {"Celu", [](C c) -> R { return elu(c.input(0), c.real("alpha", 1), 1.0 / c.real("alpha", 1)); }},
    {"Selu", [](C c) -> R { return elu(c.input(0), c.real("alpha", 1.67326319F)) * c.real("gamma", 1.05070102F); }},
    {"HardSigmoid", [](C c) -> R { return hard_sigmoid(c.input(0), c.real("alpha", 0.2F), c.real("beta", 0.5F)); }},
    {"HardSwish", [](C c) -> R { return c.input(0) * hard_sigmoid(c.input(0), 1.0 / 6, 0.5); }},
    {"Softsign", [](C c) -> R { return c.input(0) / (map(Opcode::kAbs, c.input(0)) + 1.0); }},
    {"Mish", [](C c) -> R { return c.input(0) * map(Opcode::kTanh, map(Opcode::kSoftplus, c.input(0))); }},
    {"Swish", [](C c) -> R { return swish(c.input(0), c.real("alpha", 1)); }},
    {"Gelu", [](C c) -> R { return gelu(c.input(0), c.choice("approximate", {"none", "tanh"}) == 1); }},
    {"com.microsoft::Gelu", [](C c) -> R { return gelu(c.input(0), false); }},
    {"com.microsoft::BiasGelu", [](C c) -> R { return gelu(biased(c), false); }},
    {"com.microsoft::FastGelu", [](C c) -> R { return gelu(biased(c), true); }},
    {"com.microsoft::QuickGelu", [](C c) -> R { return swish(c.input(0), c.real("alpha", 1.702F)); }},
});
// clang-format on

}  // namespace

Ref gelu(Ref x, bool by_tanh) {
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Ref curve = by_tanh ? map(Opcode::kTanh, (x * x * (0.044715 * kRootTwoOverPi) + kRootTwoOverPi) * x)
                            : map(Opcode::kErf, x * (1 / std::numbers::sqrt2));
  return x * (curve * 0.5 + 0.5);
}

const char* unknown_activation(const onnx::Node& node) {
  const onnx::Attribute* const name = node.find("activation");
  const bool known = name == nullptr || name->texts.empty() || std::ranges::count(kActivations, name->texts[0]) > 0;
  return known ? nullptr : "the engine lacks its activation";
}

Ref activate(Ref x, const Call& call, std::vector<float> parameters) {
  parameters.resize(2);
  // clang-format off
  switch (call.choice("activation", {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid"})) {
    case 0: return x;
    case 1: return relu(x);
    case 2: return map(Opcode::kTanh, x);
    case 3: return map(Opcode::kSigmoid, x);
    case 4: return leaky(x, parameters[0]);
    case 5: return clamp(x, parameters[0], parameters[1]);
    default: return hard_sigmoid(x, parameters[0], parameters[1]);
  }
  // clang-format on
}

Family elementwise_operators() {
  return kOperators;
}

}  // namespace iw::ops
